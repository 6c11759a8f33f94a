"""`melra worker --metrics`."""

import socket
from contextlib import suppress

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

import melra
from melra import clock
from melra.api.metrics import Metrics
from melra.engine.runtime import Runtime
from melra.engine.settings import Settings
from tests.pipeline.world import Declined
from tests.support.machine import until

APP = """\
import os, time
import melra

one = melra.Limit("one", concurrency=1)

@melra.mutation(limit=one)
def hold(item: int) -> None:
    while not os.path.exists("hold.go"):
        time.sleep(0.005)

@melra.mutation
def lose() -> None:
    raise OSError("no reply")

@melra.workflow
def metered() -> None:
    hold.map([1, 2], concurrency=2)
    lose()
"""


def samples(families):
    return {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}


class Served:
    def __init__(self, machine, *flags):
        self.process = machine.spawn("worker", "--metrics", "0", *flags)
        said = next(line for line in self.process.stderr if "metrics at" in line)
        self.url = said.split()[-1].removesuffix("/metrics")

    def get(self, path):
        return httpx.get(self.url + path, trust_env=False, verify=False, timeout=30)

    def health(self):
        return (found := self.get("/health")).status_code, found.text.strip()

    def once(self, key, value):
        def scraped():
            found = samples(text_string_to_metric_families(self.get("/metrics").text))
            return found.get(key) == value and found

        return until(scraped)


@pytest.mark.both_stores
def test_it_serves_the_stores_counts_and_its_own_times(machine):
    (machine.work / "metered.py").write_text(APP)
    served = Served(machine, "--app", "metered.py")
    assert served.url.startswith("http://127.0.0.1:")
    until(lambda: served.health() == (200, "ok"))
    with machine.engine() as engine:
        engine.enqueue("metered:metered")
        engine.enqueue("elsewhere:unknown")

    found = served.once(("melra_limit_waiters", "one"), 1)
    assert (found["melra_limit_holders", "one"], found["melra_runs", "running"]) == (1, 1)
    assert found["melra_oldest_run_age_seconds", "recovery_required"] == 0
    machine.release("hold")
    served.once(("melra_runs", "recovery_required"), 1)
    found = served.once(("melra_step_duration_seconds_count", "error", "lose"), 1)
    assert found["melra_step_duration_seconds_count", "ok", "hold"] == 2
    assert found["melra_limit_wait_seconds_count", "one"] == 2
    assert 0 < found["melra_limit_wait_seconds_sum", "one"] < 120
    assert (found["melra_queued_runs",], found["melra_runs", "failed"]) == (1, 0)
    assert found["melra_oldest_run_age_seconds", "queued"] > 0
    assert found["melra_store_up",] == 1

    machine.policy(preapproved="everything")
    assert until(lambda: (said := served.health())[0] == 503 and said) == (503, "policy_invalid")
    assert served.get("/").status_code == 404
    assert httpx.head(f"{served.url}/health", trust_env=False, verify=False).status_code == 503
    served.process.terminate()
    assert served.process.wait() == 0


def test_a_parked_runs_age_is_since_it_was_parked(world, machine, monkeypatch):
    def later(seconds):
        monkeypatch.setattr(clock, "_skipped_ms", clock._skipped_ms + 1000 * seconds)

    lose = world.step(
        "lose",
        check=lambda item: melra.Unknown("down"),
        raises={"lose:first": Declined(), "lose:second": Declined()},
    )

    @melra.workflow
    def losing(name):
        if name == "first":
            melra.ask("Go on?")
        lose(name)

    def run(name):
        with suppress(melra.RecoveryRequired):
            world.engine.run(losing, name, run_id=name)

    def age_in_hours():
        found = samples(metrics.collect())
        return round(found["melra_oldest_run_age_seconds", "recovery_required"] / 3600)

    with Runtime(Settings.from_environment(machine.env)) as runtime:
        (metrics := Metrics()).watch(runtime)
        for name in ("first", "second"):
            run(name)
            later(3600)
        world.engine.answer("first", "ask", "yes")
        run("first")  # It was planned first, and parked last.
        later(3600)
        assert age_in_hours() == 2
        run("second")  # Its check is asked again.
        assert age_in_hours() == 2
        world.engine.resolve(world.engine.get("second").waiting[0].task_id, melra.Applied(None))
        assert age_in_hours() == 1
        metrics.close()


def test_it_is_unhealthy_while_it_waits_for_its_database(machine):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        machine.env["MELRA_DATABASE_URL"] = f"postgresql://127.0.0.1:{closed.getsockname()[1]}/x"
        served = Served(machine)
        assert served.health() == (503, "starting")
        served.once(("melra_store_up",), 0)


def test_a_port_that_cannot_be_had_is_refused(machine):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert machine.code("worker", "--metrics", taken.getsockname()[1]) == "port_unavailable"
    assert "write a whole number, 0 to 65535" in machine.error("worker", "--metrics", "localhost")
