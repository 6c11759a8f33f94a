"""`run`, a known run id, and the `Run` that comes back."""

from decimal import Decimal
from functools import partial

import pytest

import melra
from melra.engine import outcomes
from melra.engine.jobs import Call
from tests.api import shop
from tests.api.world import BRIEFLY, PATIENCE, Declined, meanwhile, task_of
from tests.support.machine import until

pytestmark = pytest.mark.both_stores


def test_a_complete_run_has_its_id_status_result_and_nodes(either):
    run = either.run(shop.order, name="a", run_id="r")
    assert (run.id, run.status, run.waiting) == ("r", "verified_complete", [])
    assert run.result == ["a", "last"]
    assert "shop_checked#1" in run.nodes
    assert run.nodes["shop_checked#2"].status == "verified_complete"


def test_a_waiting_run_has_no_result_and_says_what_it_needs(either):
    asked, approved = either.run(shop.asked), either.run(shop.approved)
    (question,), (approval,) = asked.waiting, approved.waiting
    assert (question.node_id, question.reason) == ("size", "awaiting_input")
    assert (question.prompt, question.choices) == ("Which size?", ("small", "large"))
    assert (approval.node_id, approval.reason) == ("shop_guarded#1", "awaiting_approval")
    assert approval.arguments == {"name": "guarded"}
    with pytest.raises(melra.MelraError, match="awaiting_input"):
        _ = asked.result


def test_every_keyword_but_run_id_belongs_to_the_workflow(either):
    @melra.workflow
    def flow(workflow, timeout, self, interruption):
        return [workflow, timeout, self, interruption]

    given = {"workflow": 1, "timeout": 2, "self": 3, "interruption": 4}
    assert either.run(flow, **given).result == [1, 2, 3, 4]
    assert either.start(flow, **given).wait(PATIENCE).result == [1, 2, 3, 4]


def test_a_known_id_gives_the_finished_run_and_appends_nothing(engine, machine):
    engine.run(shop.order, "a", run_id="r")
    before = engine.events("r")
    assert engine.run(shop.order, name="a", run_id="r").result == machine.ledger == ["a", "last"]
    assert engine.events("r") == before


@pytest.mark.parametrize("how", ["run", "start"])
def test_a_known_id_with_other_arguments_or_another_workflow_is_a_conflict(engine, machine, how):
    engine.run(shop.order, "a", run_id="r")
    with pytest.raises(melra.Conflict, match="`name`"):
        getattr(engine, how)(shop.order, "b", run_id="r")
    with pytest.raises(melra.Conflict, match="order"):
        getattr(engine, how)(shop.mapped, "a", run_id="r")
    assert machine.ledger == ["a", "last"]


@pytest.mark.parametrize("run_id", ["", "a\nb", "x" * 1000, 42])
def test_an_unusable_id_is_refused_before_anything_is_recorded(engine, run_id):
    with pytest.raises(melra.MelraError):
        engine.run(shop.order, "a", run_id=run_id)
    assert engine.runs() == []


def test_a_known_id_raises_its_failure_again_without_repeating_it(either, world):
    @melra.mutation(fails_on=Declined)
    def charge():
        raise Declined(world.do("no funds"))

    @melra.workflow
    def flow():
        charge()

    for _ in range(2):
        with pytest.raises(melra.RunFailed) as failed:
            either.run(flow, run_id="r")
        assert failed.value.run.status == "failed"
        assert repr(failed.value.__cause__) == "Declined('no funds')"
    assert world.calls == ["no funds"]


def test_a_second_thread_waits_for_the_live_owner_and_gets_its_result(engine, machine):
    runs = [meanwhile(engine.run, shop.order, "slow", run_id="r") for _ in range(4)]
    until(lambda: machine.ledger)
    assert not any(each.done() for each in runs)
    machine.release("slow")
    assert [each.result(PATIENCE).result for each in runs] == [["slow", "last"]] * 4
    assert machine.ledger == ["slow", "last"]


def test_a_step_may_run_another_workflow_as_a_run_of_its_own(engine):
    @melra.idempotent
    def child():
        return engine.run(shop.order, "a", run_id=str(melra.step_key())).result

    @melra.workflow
    def parent():
        return child()

    assert engine.run(parent).result == ["a", "last"]
    assert len(engine.runs()) == 2


def test_a_step_that_runs_its_own_run_is_refused_instead_of_waiting_for_itself(engine):
    @melra.idempotent
    def again():
        engine.run(flow, run_id="r")

    @melra.workflow
    def flow():
        again()

    running = meanwhile(engine.run, flow, run_id="r")
    assert isinstance(running.exception(BRIEFLY), melra.MelraError)


def test_a_body_may_not_drive_an_engine(engine, machine):
    @melra.workflow
    def flow():
        engine.run(shop.order, "a")

    with pytest.raises(melra.UsageError, match="in a step"):
        engine.run(flow)
    assert machine.ledger == []


def test_an_approval_is_recorded_with_who_and_why_and_then_the_step_runs(either, machine):
    either.approve(task_of(either.run(shop.approved, run_id="r")), by="ada", reason="looks right")
    assert machine.ledger == ["first"]
    assert either.run(shop.approved, run_id="r").result == machine.ledger == ["first", "guarded"]
    assert any("ada" in str(each) and "looks right" in str(each) for each in either.events("r"))


def test_a_rejection_fails_the_run_undoes_and_cannot_be_approved_after(either, machine):
    either.reject(task := task_of(either.run(shop.approved, run_id="r")), by="ada", reason="dear")
    with pytest.raises(melra.MelraError):
        either.approve(task)
    with pytest.raises(melra.RunFailed) as failed:
        either.run(shop.approved, run_id="r")
    assert isinstance(failed.value.__cause__, melra.Rejected)
    assert machine.ledger == ["first", "undo-first"]
    assert any("ada" in str(each) and "dear" in str(each) for each in either.events("r"))


def test_an_equal_answer_does_nothing_and_a_different_one_is_a_conflict(either):
    either.run(shop.asked, run_id="r")
    with pytest.raises(melra.MelraError, match="small"):
        either.answer("r", "size", "medium")
    either.answer("r", "size", "small", by="ada", reason="it fits")
    before = either.events("r")
    assert any("ada" in str(each) and "it fits" in str(each) for each in before)
    either.answer("r", "size", "small")
    assert either.events("r") == before
    with pytest.raises(melra.Conflict):
        either.answer("r", "size", "large")
    assert either.run(shop.asked, run_id="r").result == "small"
    either.answer("r", "size", "small")


@pytest.mark.parametrize("bad", ["caf\udce9.csv", 7, b"bytes"])
def test_what_is_not_text_is_refused_by_name_and_records_nothing(either, bad):
    task = task_of(either.run(shop.approved, run_id="r"))
    before = either.events("r")
    for name, call in [
        ("reason", lambda: either.approve(task, reason=bad)),
        ("reason", lambda: either.reject(task, reason=bad)),
        ("reason", lambda: either.resolve(task, melra.NotApplied(), reason=bad)),
        ("reason", lambda: either.answer("r", "size", "small", reason=bad)),
        ("name", lambda: either.answer("r", bad, "small")),
    ]:
        with pytest.raises(melra.UsageError, match=f"{name}= must be Unicode text"):
            call()
    for lookup in (either.get, either.resume, either.approve):
        with pytest.raises(melra.MelraError, match="not_found"):
            lookup(bad)
    assert either.events("r") == before


def test_an_early_answer_is_kept_and_does_not_satisfy_the_next_question(engine):
    @melra.workflow
    def flow():
        return [melra.ask("Go?", name="go"), melra.ask("What?"), melra.ask("And?")]

    engine.run(flow, run_id="r")
    engine.answer("r", "ask", {"total": Decimal("1.10")})
    engine.answer("r", "go", None)
    assert [wait.node_id for wait in engine.run(flow, run_id="r").waiting] == ["ask#2"]
    engine.answer("r", "ask#2", "")
    assert engine.run(flow, run_id="r").result == [None, {"total": Decimal("1.10")}, ""]


def test_doubt_is_raised_until_a_person_resolves_it_with_a_result(either, machine):
    for _ in range(2):
        with pytest.raises(melra.RecoveryRequired) as parked:
            either.run(shop.doubted, run_id="r")
    outcome = melra.Applied(shop.Receipt(7, Decimal("1.10")))
    either.resolve(task_of(parked.value.run), outcome, by="ada", reason="saw it")
    assert either.run(shop.doubted, run_id="r").result == "(7, Decimal('1.10'))"
    assert machine.ledger == ["lossy"]
    assert any("ada" in str(each) and "saw it" in str(each) for each in either.events("r"))


def test_resolving_as_not_applied_permits_one_fresh_attempt(engine, machine):
    with pytest.raises(melra.RecoveryRequired) as parked:
        engine.run(shop.doubted, run_id="r")
    with pytest.raises(melra.UsageError):
        engine.resolve(task_of(parked.value.run), melra.Unknown())
    engine.resolve(task_of(parked.value.run), melra.NotApplied())
    with pytest.raises(melra.RecoveryRequired):
        engine.run(shop.doubted, run_id="r")
    assert machine.ledger == ["lossy", "lossy"]


def timing_out(world):
    @melra.mutation(timeout=0.05, check=lambda: melra.NotApplied())
    def slow():
        return world.hold("slow")

    @melra.workflow
    def flow():
        return slow()

    return flow


def test_a_timed_out_mutation_is_not_tried_again_while_it_may_still_land(engine, world):
    flow = timing_out(world)

    for _ in range(2):
        with pytest.raises(melra.RecoveryRequired) as parked:
            engine.run(flow, run_id="r")
    with pytest.raises(melra.MelraError):
        engine.resolve(task_of(parked.value.run), melra.NotApplied())
    handle = engine.start(flow, run_id="r")
    world.release("slow")
    until(lambda: engine.get("r").status == "verified_complete", PATIENCE)
    assert [handle.wait().result] == world.calls == ["slow"]


def test_nor_while_its_late_result_is_on_its_way_to_the_log(engine, world, monkeypatch):
    flow = timing_out(world)

    def held_up(*args, **more):
        yield Call(partial(world.hold, "report"))
        return (yield from outcomes.commit_outcome(*args, **more))

    with pytest.raises(melra.RecoveryRequired):
        engine.run(flow, run_id="r")
    monkeypatch.setattr("melra.engine.task.commit_outcome", held_up)
    world.release("slow")
    world.reached("report")

    with pytest.raises(melra.RecoveryRequired) as parked:
        engine.run(flow, run_id="r")
    with pytest.raises(melra.MelraError, match="task_still_in_flight"):
        engine.resolve(task_of(parked.value.run), melra.NotApplied())
    engine.start(flow, run_id="r")
    world.release("report")
    until(lambda: engine.get("r").status == "verified_complete", PATIENCE)
    assert world.calls == ["slow", "report"]
