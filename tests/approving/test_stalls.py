"""When nobody is driving something, every page says so, and why."""

import shlex
from contextlib import closing

import pytest

from melra.api import drivers
from melra.api.caller_scope import OperatorScope
from melra.api.overview import Overview
from melra.api.read_only import ReadOnlyViews
from melra.api.shell import shell_view
from melra.api.waits import Waits
from melra.engine.runtime import Runtime
from melra.engine.settings import Settings
from tests.approving.console import ask, start
from tests.cli.terminal import Terminal
from tests.support.documents import definition, effect, info, node, typed
from tests.support.machine import last_task, until


class Looking:
    def __init__(self, runtime):
        self.viewer, self.views = OperatorScope(runtime), ReadOnlyViews(runtime.journal)
        self.waits = Waits(runtime.journal, self.views)

    def stalls(self):
        return [each["driver"] for each in self.waits.list_for(self.viewer, "stall")["waits"]]

    def standing(self, run_id):
        """The list and the run's own page must agree."""
        row = {"id": run_id, "status": self.viewer.run_row(run_id).status}
        (listed,) = Overview(self.viewer.runtime.journal, self.waits).annotated(self.viewer, [row])
        with self.views.state(run_id) as state:
            assert self.views.standing(state).get("standing") == listed.get("standing")
        return listed.get("standing")


@pytest.fixture
def looking(machine, monkeypatch):
    monkeypatch.setattr(drivers, "GRACE_MS", 0)
    monkeypatch.setattr(drivers, "WORKERS_GRACE_MS", 0)
    with Runtime(Settings.from_environment(machine.env)) as runtime:
        runtime.ensure_store()
        yield Looking(runtime)


def test_a_resolved_run_wants_a_worker_and_the_command_that_is_given_ends_that(machine, looking):
    run_id, task_id = machine.parked(node("a", effect("a")), node("b", info(), "a"))
    assert (looking.stalls(), looking.standing(run_id)) == ([], None)
    machine.melra("resolve", task_id, "--as", "applied")
    (driver,) = looking.stalls()
    assert (driver["kind"], looking.standing(run_id)) == ("no_worker", "undriven")
    machine.spawn(*shlex.split(driver["next"][0]["command"])[1:])
    until(lambda: looking.viewer.run_row(run_id).status == "verified_complete")
    assert looking.stalls() == []


def test_a_worker_without_the_code_drives_nothing_but_will_wake_a_sleeper(machine, looking):
    sleeper = machine.plan(typed("nap", "sleep", durationMs=3_600_000))
    process = machine.spawn("workflow", "resume", sleeper)
    until(lambda: "wakeAt" in machine.inspect(sleeper))
    assert (looking.stalls(), looking.standing(sleeper)) == ([], None)
    process.kill()
    process.wait()
    (driver,) = looking.stalls()
    assert (driver["kind"], "wakeAt" in driver) == ("no_worker", True)

    run_id = start(machine, "refunds", "--set", "count=1", exit=3)
    machine.spawn("worker")
    until(lambda: not looking.stalls())
    assert looking.standing(sleeper) == "asleep"
    machine.melra("approve", last_task(machine.inspect(run_id), "refund#1[0]"))
    (driver,) = until(looking.stalls)
    assert (driver["kind"], driver["code"]) == ("worker", [f"{machine.work}/shop.py"])
    assert machine.ledger == []


def test_what_no_worker_would_take_says_so_and_what_was_only_planned_is_left_alone(
    machine, looking
):
    planned = machine.plan(node("a", info()))
    task_id = ask(machine, effect("a"))
    assert (looking.stalls(), looking.standing(planned)) == ([], None)
    machine.melra("approve", task_id)
    (driver,) = looking.stalls()
    assert (driver["kind"], driver["next"][0]["command"]) == (
        "by_hand",
        f"melra run --task {task_id}",
    )


@pytest.mark.long
def test_a_queue_and_a_line_with_no_worker_are_stalls(machine, looking):
    limited = info(limit={"name": "hourly", "rate": 1, "perMs": 3_600_000})
    path = machine.save(definition(node("a", limited), node("b", limited, "a")))
    machine.melra("workflow", "run", path, "--no-wait")
    machine.melra("workflow", "enqueue", machine.save(definition(node("a", info()))))
    found = [(each["kind"], each.get("isInLine")) for each in looking.stalls()]
    assert found == [("no_worker", None), ("no_worker", True)]


@pytest.mark.parametrize(
    ("url", "shown", "wants"),
    [
        (
            "postgresql://ada:hunter2@db/shop?sslmode=require",
            "ada@db/shop?sslmode=require&schema=melra",
            1,
        ),
        ("postgres://db/shop?schema=two&pass%77ord=hunter2", "db/shop?schema=two", 1),
        ("postgresql:///shop?host=/run", "/shop?host=/run&schema=melra", 0),
    ],
)
def test_a_command_names_its_database_and_no_password(url, shown, wants):
    settings = Settings.from_environment({"MELRA_HOME": "/a home", "MELRA_DATABASE_URL": url})
    shell = shell_view(settings, None)
    home, database = shlex.split(shell["variables"])  # and no policy, to spare the shell's
    assert (home, database) == ("MELRA_HOME=/a home", f"MELRA_DATABASE_URL=postgresql://{shown}")
    assert shell["wants"] == ["PGPASSWORD"] * wants


def test_the_terminals_lists_have_the_same_words(machine):
    machine.melra("reject", ask(machine, effect("a")))
    machine.die_resuming("spawn", machine.plan(node("b", effect("b"))))
    with closing(Terminal(machine, ["tasks"], columns=200)) as terminal:
        said = terminal.finish()
    assert ("rejected" in said, "cancelled" in said) == (True, False)
    assert "(its process has died)" in said
