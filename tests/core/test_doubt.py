"""Interrupted work, and each way out of doubt."""

import pytest

from melra.core import commands as cmd
from melra.core import plan
from melra.core.due import Reconcile, Start, Verify
from melra.core.machines.run import RunStatus
from melra.core.values import Cause
from melra.errors import Refused
from tests.core.rig import ASK, CHANGE, FAILS, HOLDS, READ, UNCLEAR, Rig, op, undo


def test_an_interrupted_read_runs_again_without_using_a_retry():
    rig = Rig(op("look", READ))
    for _ in range(5):
        rig.start()
        rig.crash()
    rig.complete("look")
    assert (rig.status, rig.task("look").attempts) == ("verified_complete", 6)


def test_an_interrupted_change_is_reconciled_and_never_started():
    rig = Rig(op("pay"))
    rig.start()
    rig.crash()
    assert [type(work) for work in rig.due()] == [Reconcile]


def test_a_crash_while_verifying_only_verifies_again():
    rig = Rig(op("pay"))
    rig.start()
    rig.do(cmd.ReportResult(rig.task("pay").id, b'{"paid":true}'))
    rig.crash()
    assert [(type(work), work.result) for work in rig.due()] == [(Verify, b'{"paid":true}')]


def test_a_change_that_is_shown_applied_is_verified_as_usual():
    rig = Rig(op("pay"))
    rig.start()
    rig.crash()
    rig.find("pay", cmd.Applied((HOLDS,)))
    (settled, *_) = rig.do(cmd.ReportEvidence(rig.task("pay").id, (FAILS,)))
    assert (settled.status, settled.reconciled) == ("partial", True)


@pytest.mark.parametrize("evidence", [(), (UNCLEAR,), (HOLDS, UNCLEAR)])
def test_no_false_success_and_no_false_failure_without_conclusive_evidence(evidence):
    rig = Rig(op("pay"))
    rig.start()
    task_id = rig.task("pay").id
    rig.do(cmd.ReportResult(task_id, b"{}"), cmd.ReportEvidence(task_id, evidence))
    assert rig.status == "recovery_required"


def test_a_parked_task_is_asked_again_once_for_each_owner_with_one_receipt():
    rig = Rig(op("pay"))
    rig.start()
    rig.park("pay")
    assert rig.due() == []
    rig.crash()
    assert len(rig.due(Reconcile)) == 1
    rig.find("pay", cmd.Unknown("still nothing"))
    assert (rig.due(), len(rig.task("pay").settlements)) == ([], 1)


def test_after_an_owners_death_a_node_gets_three_fresh_tasks_and_no_more():
    rig = Rig(op("pay"))
    while rig.due(Start):
        rig.start()
        rig.crash()
        rig.find("pay", cmd.NotApplied("it never began"))
    assert (rig.status, len(rig.state.tasks)) == ("failed", 4)


@pytest.mark.parametrize(
    ("cause", "status"),
    [(Cause.ERROR, "failed"), (Cause.BUDGET, "budget_exhausted"), (Cause.CANCELLED, "cancelled")],
)
def test_other_doubt_that_turns_out_not_applied_gets_no_fresh_task(cause, status):
    rig = Rig(op("pay"))
    rig.start()
    rig.fail("pay", no_effect=False, cause=cause)
    rig.find("pay", cmd.NotApplied("it never began"))
    assert (rig.task("pay").status, rig.due()) == (status, [])


def test_a_fresh_task_keeps_the_approval_and_a_retried_one_does_not():
    rig = Rig(op("pay", ASK))
    rig.start()
    rig.approve("pay")
    rig.start()
    rig.park("pay")
    rig.resolve("pay", "not-applied")
    rig.start()
    assert (len(rig.state.tasks), rig.task("pay").status) == (2, "running")
    rig.fail("pay")
    rig.do(cmd.Retry("someone"))
    rig.start()
    assert (len(rig.state.tasks), rig.status) == (3, "awaiting_approval")


def test_a_late_outcome_settles_a_parked_task_and_is_a_conflict_on_a_settled_one():
    rig = Rig(op("parked"), op("settled"))
    rig.start()
    rig.park("parked")
    rig.park("settled")
    rig.resolve("settled", "failed")
    rig.finish("parked")
    rig.finish("settled")
    assert (rig.task("parked").status, rig.task("parked").conflicts) == ("verified_success", 0)
    assert (rig.task("settled").status, rig.task("settled").conflicts) == ("failed", 1)


def test_nothing_is_undone_and_no_run_ends_while_a_change_is_in_doubt():
    rig = Rig(op("doubt"), op("done"), op("bad"), undo("doubt"), undo("done"))
    rig.start()
    rig.finish("done")
    rig.park("doubt")
    rig.fail("bad")
    assert (rig.status, rig.due()) == ("recovery_required", [])
    rig.resolve("doubt", "applied")
    for name in ("undo-doubt", "undo-done"):
        assert [work.node_id for work in rig.due()] == [name]
        rig.complete(name)
    assert rig.status == "failed"
    with pytest.raises(Refused, match="undone"):
        rig.do(cmd.Retry("someone"))


@pytest.mark.parametrize(("partial", "status"), [(False, "skipped"), (True, "ready")])
def test_a_partial_change_is_undone_only_if_the_compensation_says_so(partial, status):
    rig = Rig(op("pay"), undo("pay", partial=partial))
    rig.start()
    rig.finish("pay", FAILS)
    assert rig.nodes["undo-pay"] == status


@pytest.mark.parametrize(("resolution", "ends"), [("applied", "compensated"), ("failed", "failed")])
def test_a_failed_compensation_holds_the_rest_until_a_person_settles_it(resolution, ends):
    rig = Rig(op("a"), op("b", CHANGE, "a"), op("c", CHANGE, "b"), undo("a"), undo("b"))
    rig.complete("a", "b")
    for name in ("c", "undo-b"):
        rig.start()
        rig.fail(name)
    assert (rig.status, rig.due()) == ("recovery_required", [])
    with pytest.raises(Refused, match="never interrupts"):
        rig.do(cmd.Cancel("someone"))
    rig.resolve("undo-b", resolution)
    rig.complete("undo-a")
    assert (rig.status, rig.nodes["undo-b"]) == ("failed", ends)


def test_retry_verifies_a_partial_change_again_and_repeats_it_only_when_named():
    rig = Rig(op("pay"))
    rig.start()
    rig.finish("pay", FAILS)
    task_id = rig.task("pay").id
    rig.do(cmd.Retry("someone"))
    assert [type(work) for work in rig.due()] == [Verify]
    rig.do(cmd.ReportEvidence(task_id, (FAILS,)))
    with pytest.raises(Refused, match=task_id):
        rig.do(cmd.Retry("someone", frozenset(["another"])))
    rig.do(cmd.Retry("someone", frozenset([task_id])))
    rig.complete("pay")
    assert (rig.status, len(rig.state.tasks)) == ("verified_complete", 2)


def test_abandoning_claims_nothing_about_a_task_and_undoes_nothing():
    rig = Rig(op("done"), op("doubt", CHANGE, "done"), undo("done"))
    rig.complete("done")
    rig.start()
    rig.crash()
    rig.do(cmd.Abandon("someone", "enough"))
    assert (rig.status, rig.task("doubt").status) == ("cancelled", "recovery_required")
    assert rig.nodes["undo-done"] == "skipped"
    rig.resolve("doubt", "not-applied")
    assert (rig.status, rig.due()) == ("cancelled", [])


def test_an_approval_that_was_taken_back_is_not_kept_for_a_fresh_task():
    rig = Rig(op("book"), op("pay", CHANGE, "book"), undo("book", ASK))
    rig.complete("book")
    rig.start("pay")
    rig.fail("pay")
    rig.start("undo-book")
    rig.approve("undo-book")
    rig.do(cmd.Reject(rig.task("undo-book").id, "tester"))
    rig.resolve("undo-book", "not-applied")
    rig.start("undo-book")
    assert rig.task("undo-book").status == "awaiting_approval"


def parked_on_a_lost_result(*others):
    rig = Rig(op("pay"), plan.Condition("if", ("pay",), "pay", b"[]", (), ()), *others)
    rig.start()
    rig.crash()
    rig.find("pay", cmd.Applied((HOLDS,)))
    rig.do(cmd.ReportEvidence(rig.task("pay").id, ()))
    rig.do(cmd.ReportCheck("if", (UNCLEAR,)))
    assert rig.nodes["if"] == "recovery_required"
    return rig


def test_a_lost_result_can_be_supplied_while_the_run_is_paused():
    rig = parked_on_a_lost_result()
    rig.do(cmd.Halt(RunStatus.PAUSED, "tester"))
    rig.do(cmd.Resolve(rig.task("pay").id, cmd.Resolution.APPLIED, "tester", result=b"{}"))
    assert rig.task("pay").result == b"{}"


def test_a_retry_tests_a_condition_that_was_parked_when_the_run_failed():
    rig = parked_on_a_lost_result(op("other", ASK))
    rig.do(cmd.Reject(rig.task("other").id, "tester"))
    rig.do(cmd.Retry("tester"))
    assert (rig.status, rig.nodes["if"]) == ("running", "ready")


def test_a_lost_result_is_still_taken_after_other_doubt_has_been_resolved():
    rig = parked_on_a_lost_result(op("other"))
    rig.find("other", cmd.Unknown("nothing shows it"))
    rig.resolve("other", "applied")
    rig.do(cmd.Resolve(rig.task("pay").id, cmd.Resolution.APPLIED, "tester", result=b"{}"))
    assert rig.task("pay").result == b"{}"
