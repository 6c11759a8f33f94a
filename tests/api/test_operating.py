"""The methods that mirror the command line."""

import json
from pathlib import Path

import pytest

import melra
from tests.api import shop
from tests.api.world import PATIENCE, Declined, meanwhile, task_of
from tests.support.documents import definition, info, node
from tests.support.machine import until

pytestmark = pytest.mark.both_stores

TWO_WAVES = definition(node("a", info()), node("b", info(), "a"))


@pytest.mark.parametrize("form", [dict, str, Path])
def test_a_definition_is_planned_and_then_advanced_by_waves(either, machine, form):
    run = either.plan(TWO_WAVES if form is dict else form(machine.save(TWO_WAVES)), run_id="r")
    assert run.status == "planned"
    nodes = either.advance("r").nodes
    assert nodes["a"].status == "verified_complete" != nodes["b"].status
    assert either.advance("r").status == "verified_complete"


def test_a_bad_definition_is_refused_with_its_problem(engine):
    with pytest.raises(melra.MelraError, match="nowhere"):
        engine.plan(definition(node("a", info(), "nowhere")))
    with pytest.raises(melra.MelraError, match=r"missing\.json"):
        engine.plan("missing.json")
    assert engine.runs() == []


@pytest.mark.parametrize(("halt", "status"), [("pause", "paused"), ("suspend", "suspended")])
def test_only_resume_lifts_an_operators_halt(either, machine, halt, status):
    either.run(shop.asked, run_id="r")
    assert getattr(either, halt)("r").status == status
    either.answer("r", "size", "small")
    assert either.run(shop.asked, run_id="r").status == status
    assert either.start(shop.asked, run_id="r").wait(PATIENCE).status == status
    assert machine.ledger == ["first"]
    either.resume("r")
    assert either.run(shop.asked, run_id="r").result == "small"
    assert machine.ledger == ["first", "small"]


def test_a_pause_lets_the_running_step_end_and_holds_the_next(engine, machine):
    running = meanwhile(engine.run, shop.order, "slow", run_id="r")
    until(lambda: machine.ledger)
    engine.pause("r")
    machine.release("slow")
    assert running.result(PATIENCE).status == "paused"
    assert machine.ledger == ["slow"]
    assert engine.resume("r").result == machine.ledger == ["slow", "last"]


@pytest.mark.parametrize("halt", ["pause", "suspend"])
def test_run_does_not_lift_a_halt_that_an_operator_put_on_a_buggy_run(engine, machine, halt):
    with pytest.raises(KeyError):
        engine.run(shop.buggy, run_id="r")
    held = getattr(engine, halt)("r").status
    (machine.work / "mended").touch()
    assert engine.run(shop.buggy, run_id="r").status == held


@pytest.mark.parametrize("compensate", [False, True])
def test_no_step_starts_after_a_cancel_and_the_undo_is_not_cancelled(engine, machine, compensate):
    running = meanwhile(engine.run, shop.order, "slow", run_id="r")
    until(lambda: machine.ledger)
    before = len(engine.events("r"))
    cancelling = meanwhile(engine.cancel, "r", compensate=compensate)
    until(lambda: len(engine.events("r")) > before)
    machine.release("slow")
    assert cancelling.result(PATIENCE).status == running.result(PATIENCE).status == "cancelled"
    assert engine.run(shop.order, "slow", run_id="r").status == "cancelled"
    assert machine.ledger == ["slow", *["undo-slow"] * compensate]


def test_a_cancelled_runs_approval_is_no_longer_open(either, machine):
    task = task_of(either.run(shop.approved, run_id="r"))
    assert either.cancel("r").waiting == []
    with pytest.raises(melra.MelraError):
        either.approve(task)
    assert machine.ledger == ["first"]


def test_retry_repeats_the_failure_that_ended_the_run_and_not_one_that_was_caught(either, world):
    @melra.mutation(fails_on=Declined)
    def charge(card):
        if world.calls.count(world.do(card)) == 1:
            raise Declined(card)
        return card

    @melra.workflow
    def flow():
        try:
            return charge("visa")
        except Declined:
            return charge("amex")

    with pytest.raises(melra.RunFailed):
        either.run(flow, run_id="r")
    assert either.retry("r").result == "amex"
    assert world.calls == ["visa", "amex", "amex"]


def test_runs_are_listed_newest_first_and_by_status(either):
    either.run(shop.order, "a", run_id="z")
    either.run(shop.asked, run_id="m")
    either.run(shop.order, "b", run_id="a")
    assert [run.id for run in either.runs()] == ["a", "m", "z"]
    assert [run.id for run in either.runs("awaiting_input")] == ["m"]
    with pytest.raises(melra.UsageError, match="awaiting_input"):
        either.runs("waiting")


def test_events_are_those_that_the_command_prints(engine, cli):
    engine.run(shop.approved, run_id="r")
    printed = cli.melra("workflow", "events", "r")["events"]
    assert json.loads(json.dumps(engine.events("r"))) == printed


@pytest.mark.parametrize(
    "method",
    ["get", "events", "advance", "resume", "retry", "pause", "suspend", "cancel", "approve"],
)
def test_an_unknown_id_is_named_in_the_error(engine, method):
    with pytest.raises(melra.MelraError, match="nobody"):
        getattr(engine, method)("nobody")


def test_a_run_whose_history_will_not_load_blocks_no_other_and_can_be_abandoned(
    engine, machine, cli
):
    engine.run(shop.asked, run_id="broken")
    engine.run(shop.asked, run_id="sound")
    engine.close()
    machine.sql("delete from events where stream = 'broken' and sequence = 2")
    with machine.open_engine() as again:
        (handle,) = again.recover()
        again.answer("sound", "size", "small")
        assert handle.wait(PATIENCE).result == "small"
        with pytest.raises(melra.MelraError, match="log_damaged"):
            again.run(shop.asked, run_id="broken")
    ended = cli.melra("workflow", "abandon", "broken", "--reason", "damaged")
    assert ended["status"] in ("failed", "cancelled")


def test_arguments_and_error_texts_reach_the_disk_only_sealed(engine, machine):
    @melra.read
    def load(text):
        raise ValueError(f"{text} is wrong")

    @melra.workflow
    def flow(text):
        load(text)

    with pytest.raises(melra.RunFailed):
        engine.run(flow, "quince-jelly")
    engine.close()
    stored = b"".join(path.read_bytes() for path in machine.home.rglob("*") if path.is_file())
    assert stored
    assert b"quince-jelly" not in stored
