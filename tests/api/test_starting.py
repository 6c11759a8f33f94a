"""`start` and `recover`: runs that an open engine keeps going."""

from threading import Barrier

import pytest

import melra
from tests.api import shop
from tests.api.world import BRIEFLY, PATIENCE, Declined, meanwhile, task_of
from tests.support.machine import until

pytestmark = pytest.mark.both_stores


def test_start_returns_once_the_run_is_durable_and_a_wait_that_times_out_leaves_it_going(
    either, machine, cli
):
    handle = either.start(shop.order, "slow", run_id="r")
    assert cli.inspect("r")["id"] == "r"
    for timeout in (0, 0.02):
        with pytest.raises(melra.TimedOut):
            handle.wait(timeout)
    machine.release("slow")
    assert handle.wait().result == machine.ledger == ["slow", "last"]


@pytest.mark.parametrize(
    ("workflow", "error"),
    [
        (shop.shipped, melra.RunFailed),
        (shop.doubted, melra.RecoveryRequired),
        (shop.buggy, KeyError),
    ],
)
def test_wait_raises_as_run_does_each_time(either, machine, workflow, error):
    handle = either.start(workflow)
    for _ in range(2):
        with pytest.raises(error):
            handle.wait(PATIENCE)
    assert len(machine.ledger) == 1


def test_starting_one_id_many_times_runs_it_once(engine, machine):
    starts = [meanwhile(engine.start, shop.order, "a", run_id="r") for _ in range(8)]
    results = [each.result(PATIENCE).wait(PATIENCE).result for each in starts]
    assert results == [machine.ledger] * 8 == [["a", "last"]] * 8


def test_an_approval_from_another_process_continues_it_with_nobody_waiting(engine, machine):
    task = task_of(engine.start(shop.approved, run_id="r").wait(PATIENCE))
    machine.melra("approve", task)
    until(lambda: engine.get("r").status == "verified_complete", PATIENCE)
    assert machine.ledger == ["first", "guarded"]


def test_a_wait_just_after_each_answer_never_reports_the_old_question(either, machine):
    @melra.workflow
    def flow():
        return [melra.ask("Next?", name=f"q{number}") for number in range(8)]

    handle = either.start(flow, run_id="r")
    with machine.open_engine() as other:
        for number in range(8):
            assert [wait.node_id for wait in handle.wait(PATIENCE).waiting] == [f"q{number}"]
            other.answer("r", f"q{number}", number)
    assert handle.wait(PATIENCE).result == [*range(8)]


def test_answers_that_race_their_questions_are_never_lost(engine):
    @melra.workflow
    def flow():
        return [melra.ask("Next?", name=f"q{number}") for number in range(3)]

    def converse(name):
        handle = engine.start(flow, run_id=name)
        for number in range(3):
            engine.answer(name, f"q{number}", number)
        return handle.wait(PATIENCE).result

    talks = [meanwhile(converse, f"r{number}") for number in range(20)]
    assert [each.result(PATIENCE) for each in talks] == [[0, 1, 2]] * 20


def test_a_resolution_continues_it(engine):
    handle = engine.start(shop.doubted)
    with pytest.raises(melra.RecoveryRequired) as parked:
        handle.wait(PATIENCE)
    engine.resolve(task_of(parked.value.run), melra.Applied(shop.Receipt(7, shop.Decimal(1))))
    assert handle.wait(PATIENCE).result == "(7, Decimal('1'))"


def test_timers_continue_it_and_an_unanswered_question_times_out(engine, world):
    @melra.workflow
    def flow():
        melra.sleep(1.1)
        try:
            return melra.ask("Anyone?", timeout=0.1)
        except melra.TimedOut:
            return "nobody"

    handle = engine.start(flow)
    until(lambda: engine.get(handle.id).status == "verified_complete", PATIENCE)
    assert handle.wait().result == "nobody"


def test_a_started_run_goes_on_after_a_retry_and_an_approval(engine, world):
    @melra.read
    def flaky():
        if world.calls.count(world.do("flaky")) == 1:
            raise Declined

    @melra.workflow
    def flow():
        flaky()
        return shop.guarded("guarded")

    handle = engine.start(flow, run_id="r")
    with pytest.raises(melra.RunFailed):
        handle.wait(PATIENCE)
    engine.approve(task_of(engine.retry("r")))
    assert handle.wait(BRIEFLY).result == "guarded"


def test_a_hundred_started_runs_are_under_way_at_once(engine, world):
    together = Barrier(100)

    @melra.mutation
    def meet(number):
        together.wait(PATIENCE)
        return world.do(number)

    @melra.workflow
    def flow(number):
        return meet(number)

    handles = [engine.start(flow, number) for number in range(100)]
    assert [each.wait(PATIENCE).result for each in handles] == sorted(world.calls) == [*range(100)]


def test_recover_adopts_unfinished_runs_and_leaves_a_pause_alone(engine, machine):
    engine.run(shop.order, "a", run_id="done")
    for name in ("answered", "waiting", "paused"):
        engine.run(shop.asked, run_id=name)
    engine.pause("paused")
    engine.answer("answered", "size", "small")
    engine.answer("paused", "size", "small")
    engine.close()
    with machine.open_engine() as again:
        handles = {handle.id: handle for handle in again.recover()}
        assert {name: each.wait(PATIENCE).status for name, each in handles.items()} == {
            "answered": "verified_complete",
            "waiting": "awaiting_input",
            "paused": "paused",
        }
        again.answer("waiting", "size", "large")
        assert handles["waiting"].wait(PATIENCE).result == "large"
    assert machine.ledger == ["a", "last", *["first"] * 3, "small", "large"]


def test_recover_passes_over_a_run_whose_code_is_not_loaded(engine, machine):
    (machine.work / "far.py").write_text("import melra\n@melra.workflow\ndef far_away(): ...\n")
    machine.melra("workflow", "plan", "far.py:far_away", "--id", "r")
    assert engine.recover() == []
    with pytest.raises(melra.UsageError, match="far_away"):
        engine.resume("r")
    assert engine.get("r").status == "planned"
