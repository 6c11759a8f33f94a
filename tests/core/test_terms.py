"""`after`, `when`, `onFailure` and `for_each`: which nodes run, and what a failure means."""

import pytest
from msgspec.structs import replace

from melra.core import commands as cmd
from melra.core import plan
from melra.core.due import Prepare, Start
from melra.core.values import Cause, Fault
from tests.core.rig import CHANGE, CONTINUES, FAILS, HAS_WHEN, HOLDS, Rig, op, undo

NULL = Fault("expression_failed", "its value is null")
CONTINUES_WITH_WHEN = replace(HAS_WHEN, continues=True)


def followers_of_first(terms):
    plans = op("first"), op("needs", CHANGE, "first"), op("after")
    return Rig(*plans, terms={"first": terms, "after": plan.Terms(after=("first",))})


def for_each(items, concurrency, terms=HAS_WHEN):
    each = plan.ForEach("each", (), (CHANGE,), 10, concurrency)
    rig = Rig(each, terms={"each": terms})
    rig.do(cmd.PrepareNode("each", replace(each, items=(b"0",) * items)))
    return rig


def items_due(rig):
    return [work.place.lane for work in rig.due(Start)]


def test_a_false_when_skips_what_depends_on_the_node_and_frees_what_comes_after_it():
    rig = followers_of_first(HAS_WHEN)
    assert rig.due() == [Prepare("first")]
    rig.do(cmd.SkipNode("first"))
    assert rig.nodes == {"first": "skipped", "needs": "skipped", "after": "ready"}
    rig.complete("after")
    assert rig.status == "verified_complete"


def test_a_tolerated_failure_does_the_same_and_the_run_ends_partially_complete():
    rig = followers_of_first(CONTINUES)
    rig.start()
    assert rig.nodes["after"] == "pending"
    rig.fail("first")
    assert rig.nodes == {"first": "failed", "needs": "skipped", "after": "ready"}
    rig.complete("after")
    assert rig.status == "partially_complete"


def test_an_expression_that_fails_fails_the_run_before_any_task():
    rig = followers_of_first(HAS_WHEN)
    rig.do(cmd.FailNode("first", NULL))
    assert (rig.status, rig.state.tasks) == ("failed", {})


def test_a_retry_leaves_a_tolerated_failure_alone():
    rig = followers_of_first(CONTINUES)
    for name in ("first", "after"):
        rig.start()
        rig.fail(name)
    rig.do(cmd.Retry("someone"))
    assert rig.nodes == {"first": "failed", "needs": "skipped", "after": "ready"}


def test_a_tolerated_failure_undoes_nothing():
    rig = Rig(op("book"), op("mail"), undo("book"), terms={"mail": CONTINUES})
    rig.complete("book")
    rig.start()
    rig.fail("mail")
    assert (rig.status, rig.nodes["undo-book"]) == ("partially_complete", "skipped")


@pytest.mark.parametrize("ending", [cmd.SkipNode("pay"), cmd.FailNode("pay", NULL)])
def test_an_approved_task_is_withdrawn_if_its_node_ends_without_it(ending):
    pay = op("pay", CHANGE, "gate", gate="gate")
    rig = Rig(plan.Gate("gate", (), "pay"), pay, terms={"pay": CONTINUES_WITH_WHEN})
    rig.start()
    rig.approve("pay")
    rig.do(ending)
    assert rig.state.run.has_ended
    assert (rig.task("pay").status, rig.task("pay").attempts) == ("cancelled", 0)


def test_an_expression_that_needs_a_lost_result_waits_until_a_person_supplies_it():
    rig = Rig(op("pay"), op("mail", CHANGE, "pay"), terms={"mail": HAS_WHEN})
    rig.start()
    paid = rig.task("pay").id
    rig.do(cmd.ReportResult(paid, None), cmd.ReportEvidence(paid, (HOLDS,)))
    rig.do(cmd.BlockNode("mail", paid))
    assert (rig.status, rig.due()) == ("recovery_required", [])
    rig.do(cmd.Resolve(paid, cmd.Resolution.APPLIED, "someone", result=b"{}"))
    assert rig.due() == [Prepare("mail")]


def test_a_for_each_starts_an_item_only_when_another_has_ended():
    rig = for_each(items=3, concurrency=2)
    assert items_due(rig) == [0, 1]
    rig.start()
    rig.park("each")
    assert items_due(rig) == []
    rig.finish("each", index=0)
    assert items_due(rig) == [2]


def test_a_for_each_with_no_items_is_complete():
    assert for_each(items=0, concurrency=1).status == "verified_complete"


def test_a_for_each_that_may_fail_runs_every_item_first():
    rig = for_each(2, 1, CONTINUES_WITH_WHEN)
    rig.start()
    rig.fail("each")
    assert items_due(rig) == [1]
    rig.complete("each")
    assert (rig.status, rig.nodes) == ("partially_complete", {"each": "failed"})


def test_an_item_that_is_tried_afresh_keeps_its_place():
    rig = for_each(2, 1, CONTINUES_WITH_WHEN)
    rig.start()
    rig.fail("each", cause=Cause.INTERRUPTED)
    assert items_due(rig) == [0]
    rig.start()
    rig.park("each")
    rig.resolve("each", "not-applied")
    assert items_due(rig) == [0]


def test_no_item_starts_while_its_node_waits_for_a_lost_result():
    rig = for_each(2, 2)
    first, second = rig.due(Start)
    rig.admit(first)
    rig.admit(replace(second, dispatch=False))
    (planned,) = rig.due(Start)
    lost = rig.task("each", 0).id
    rig.do(cmd.ReportResult(lost, None), cmd.ReportEvidence(lost, (HOLDS,)))
    rig.do(cmd.BlockNode("each", lost))
    assert not rig.admit(planned)
    assert rig.status == "recovery_required"


def test_an_item_that_a_retry_verifies_again_waits_for_a_place_for_its_next_request():
    each = plan.ForEach("each", (), (CHANGE, CHANGE), 10, 1)
    rig = Rig(each, terms={"each": replace(HAS_WHEN, continues=True)})
    rig.do(cmd.PrepareNode("each", replace(each, items=(b"0",) * 2)))
    for _ in range(2):
        rig.start()
        rig.finish("each", FAILS)
    rig.do(cmd.Retry("someone"))
    for index in range(2):
        rig.do(cmd.ReportEvidence(rig.task("each", index).id, (HOLDS,)))
    for lane in range(2):
        assert items_due(rig) == [lane]
        rig.complete("each")
    assert rig.status == "verified_complete"
