"""Where an engine keeps things, and how it lives in its host's process."""

import asyncio
import json
import sys
from threading import Barrier

import pytest

import melra
from tests.api import shop
from tests.api.world import BRIEFLY, PATIENCE, is_closed, meanwhile
from tests.support.documents import write
from tests.support.machine import until


@melra.workflow
def writing():
    return melra.effect(write("note.txt"))


def script(machine, text):
    done = machine.call("-c", text, program=[sys.executable], timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    return done


def test_with_no_home_it_reads_the_environment_as_the_command_does(machine, cli, monkeypatch):
    (elsewhere := machine.root / "elsewhere").mkdir()
    monkeypatch.setenv("MELRA_HOME", str(machine.home))
    monkeypatch.setenv("MELRA_WORKSPACE", str(elsewhere))
    with melra.Engine() as engine:
        for wait in engine.run(writing, run_id="r").waiting:
            engine.approve(wait.task_id)
        engine.run(writing, run_id="r")
    assert (elsewhere / "note.txt").read_text() == "text"
    assert cli.inspect("r")["status"] == "verified_complete"


@pytest.mark.parametrize("variable", ["MELRA_POLICY", "MELRA_DATABASE_URL"])
def test_only_an_engine_with_no_home_heeds_the_policy_and_database_variables(
    machine, monkeypatch, variable
):
    monkeypatch.setenv(variable, str(machine.root / "missing"))
    with pytest.raises(melra.MelraError), melra.Engine() as engine:
        engine.run(shop.order, "a")
    with melra.Engine(machine.home) as engine:
        assert engine.run(shop.order, "b").result == ["b", "last"]
    assert machine.ledger == ["b", "last"]


def test_a_policy_that_is_given_can_deny_a_step(machine):
    policy = machine.policy(mutations="deny")
    with melra.Engine(machine.home, policy=policy) as engine, pytest.raises(melra.RunFailed):
        engine.run(shop.order, "a")
    assert machine.ledger == []


def test_a_relative_home_stays_put_when_the_directory_changes(machine, monkeypatch):
    with melra.Engine(".melra") as engine:
        monkeypatch.chdir(machine.root)
        engine.run(shop.order, "a", run_id="r")
    with melra.Engine(machine.work / ".melra") as engine:
        assert engine.get("r").result == ["a", "last"]


def test_engines_with_different_homes_share_nothing(engine, machine):
    with melra.Engine(machine.root / "other") as other:
        assert other.run(shop.order, "a", run_id="r").result == ["a", "last"]
        assert engine.runs() == []
    assert engine.run(shop.order, "b", run_id="r").result == ["b", "last"]


def test_first_launches_that_race_all_open_the_store_and_run_one_id_once(machine):
    together = Barrier(6)

    def launch():
        together.wait()
        with melra.Engine(machine.home) as engine:
            return engine.run(shop.order, "a", run_id="r").result

    launches = [meanwhile(launch) for _ in range(6)]
    assert [each.result(PATIENCE) for each in launches] == [["a", "last"]] * 6
    assert machine.ledger == ["a", "last"]


def test_threads_run_and_look_through_one_engine_at_once(engine, world):
    together = Barrier(12)

    @melra.mutation
    def meet(number):
        together.wait(PATIENCE)
        engine.runs()
        return world.do(number)

    @melra.workflow
    def flow(number):
        return meet(number)

    runs = [meanwhile(engine.run, flow, number) for number in range(12)]
    assert [each.result(PATIENCE).result for each in runs] == sorted(world.calls) == [*range(12)]


def test_the_plain_engine_works_inside_a_running_loop_as_in_a_notebook(machine):
    async def cell():
        with melra.Engine(machine.home) as engine:
            plain, awaited = engine.run(shop.order, "a"), engine.run(shop.gathered, "b")
            nodes = [{"id": "n", "request": {"goal": "g", "operation": info}}]
            defined = engine.resume(engine.plan({"name": "d", "nodes": nodes}).id)
            started = engine.start(shop.gathered, "c").wait(PATIENCE)
            return [run.status for run in (plain, awaited, defined, started)]

    info = {"kind": "system", "action": "info"}
    assert asyncio.run(cell()) == ["verified_complete"] * 4


def test_after_a_fork_the_old_engine_says_so_and_a_new_one_works(machine):
    done = script(
        machine,
        """
import os, melra
from tests.api import shop
with melra.Engine() as engine:
    handle = engine.start(shop.asked, run_id="r")
    handle.wait()
    if os.fork() == 0:
        uses = [lambda: engine.run(shop.order, "x"), engine.runs, handle.wait, engine.recover]
        for use in uses:
            try:
                use()
            except melra.UsageError as error:
                print(error.code, flush=True)
        engine.close()
        with melra.Engine() as fresh:
            fresh.answer("r", "size", "small")
        os._exit(0)
    os.wait()
    print(handle.wait(20).result)
""",
    )
    assert done.stdout.split() == [*["engine_forked"] * 4, "small"]
    assert machine.ledger == ["first", "small"]


def test_it_prints_nothing_and_leaves_logging_and_signal_handlers_alone(machine):
    done = script(
        machine,
        """
import json, logging, signal, structlog, melra
from tests.api import shop
from tests.support.documents import definition, info, node
def host():
    handlers = [repr(signal.getsignal(number)) for number in sorted(signal.valid_signals())]
    return [handlers, repr(logging.root.handlers), logging.root.level, structlog.is_configured()]
seen = [host()]
look = melra.read(name="look")(lambda: seen.append(host()))
with melra.Engine() as engine:
    engine.run(melra.workflow(name="looking")(lambda: look()))
    engine.start(shop.gathered, "a").wait()
    engine.resume(engine.plan(definition(node("a", info()))).id)
print(json.dumps([*seen, host()]))
""",
    )
    before, during, after = json.loads(done.stdout)
    assert before == during == after
    assert done.stderr == ""


@pytest.mark.parametrize("how", ["run", "start"])
def test_closing_lets_the_running_step_end_and_starts_nothing_new(engine, machine, how):
    meanwhile(getattr(engine, how), shop.order, "slow", run_id="r")
    until(lambda: machine.ledger)
    closing = meanwhile(engine.close)
    until(lambda: is_closed(engine))
    assert not closing.done()
    machine.release("slow")
    closing.result(PATIENCE)
    with melra.Engine(machine.home) as again:
        assert again.get("r").nodes["shop_checked#1"].status == "verified_complete"
        assert machine.ledger == ["slow"]
        assert again.run(shop.order, "slow", run_id="r").result == ["slow", "last"]
    assert machine.ledger == ["slow", "last"]


def test_closing_does_not_wait_for_a_timer_and_tells_the_caller_of_run(engine):
    @melra.workflow
    def napping():
        melra.sleep(3600)

    running = meanwhile(engine.run, napping)
    until(lambda: [run for run in engine.runs() if run.nodes])
    engine.close()
    assert running.exception(PATIENCE).code == "engine_closed"


def test_closing_wakes_whoever_waits_on_a_handle(engine):
    @melra.workflow
    def napping():
        melra.sleep(3600)

    waiting = meanwhile(engine.start(napping).wait)
    engine.close()
    assert waiting.exception(PATIENCE).code == "engine_closed"


def test_a_closed_engine_refuses_work_and_its_runs_can_still_be_read(engine, machine):
    run = engine.run(shop.order, "a")
    engine.close()
    with pytest.raises(melra.UsageError, match="closed"):
        engine.start(shop.order, "b")
    assert run.result == machine.ledger == ["a", "last"]


def test_a_step_that_closes_its_own_engine_does_not_hang(machine):
    engine = melra.Engine(machine.home)

    @melra.mutation
    def shut_down():
        engine.close()

    @melra.workflow
    def flow():
        shut_down()

    running = meanwhile(engine.run, flow)
    assert until(running.done, BRIEFLY)
