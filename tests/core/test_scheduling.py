"""What is due, and when."""

import copy

import pytest

from melra.core import commands as cmd
from melra.core import plan
from melra.core.decide import decide
from melra.core.due import Check, Start, Wake
from melra.core.machines.run import RunStatus
from melra.core.values import Brief, Cause, Reply
from melra.errors import Conflict, Refused
from tests.core.rig import ASK, CHANGE, FAILS, HOLDS, READ, UNCLEAR, Rig, op


def due_nodes(rig):
    return [work.node_id for work in rig.due()]


def test_a_node_is_due_as_soon_as_its_own_dependencies_complete():
    rig = Rig(
        op("last", READ, "slow", "after-quick"),
        op("slow"),
        op("quick"),
        op("after-quick", READ, "quick"),
    )
    assert due_nodes(rig) == ["slow", "quick"]
    rig.start()
    rig.finish("quick")
    assert due_nodes(rig) == ["after-quick"]
    rig.complete("after-quick")
    assert due_nodes(rig) == []
    rig.finish("slow")
    rig.complete("last")
    assert rig.status == "verified_complete"


def test_decide_and_due_leave_the_state_as_it_was():
    rig = Rig(op("a"), op("b", CHANGE, "a"))
    rig.start()
    before = copy.deepcopy(rig.state)
    assert decide(rig.state, cmd.Claim(), rig.now)
    assert decide(rig.state, cmd.Cancel("someone"), rig.now)
    rig.due()
    assert rig.state == before


def test_nodes_may_be_added_while_the_run_goes():
    rig = Rig(closed=False)
    for name, after in (("first", ()), ("second", ("first",))):
        rig.do(cmd.AddNodes((op(name, CHANGE, *after),)))
        rig.complete(name)
        assert rig.status == "running"
    with pytest.raises(Conflict):
        rig.do(cmd.AddNodes((op("first"),)))
    rig.do(cmd.CloseGraph())
    assert rig.status == "verified_complete"
    with pytest.raises(Refused):
        rig.do(cmd.AddNodes((op("late"),)))


def test_a_run_shows_the_gravest_wait_once_nothing_can_proceed():
    rig = Rig(op("doubt"), op("ask", ASK), plan.Question("question", (), "?", 10), op("free"))
    rig.start()
    rig.park("doubt")
    assert rig.status == "running"
    rig.finish("free")
    assert rig.status == "recovery_required"
    rig.resolve("doubt", "applied")
    assert rig.status == "awaiting_approval"
    rig.approve("ask")
    rig.complete("ask")
    assert rig.status == "awaiting_input"


@pytest.mark.parametrize("stop", [cmd.Halt(RunStatus.PAUSED, "someone"), cmd.Cancel("someone")])
def test_a_start_that_was_due_before_a_pause_or_cancel_does_nothing(stop):
    rig = Rig(op("pay"))
    (work,) = rig.due(Start)
    rig.do(stop)
    assert not rig.admit(work)
    assert rig.state.tasks == {}


def test_the_same_start_twice_plans_one_task():
    rig = Rig(op("pay"))
    (work,) = rig.due(Start)
    assert (rig.admit(work), rig.admit(work)) == (True, False)
    assert len(rig.state.tasks) == 1


def test_a_failure_stops_new_work_and_waits_for_what_is_running():
    rig = Rig(plan.Parallel("both", (), ((CHANGE, CHANGE), (CHANGE,))), op("next", CHANGE, "both"))
    rig.start()
    rig.finish("both", FAILS, index=1)
    assert (rig.status, rig.due()) == ("running", [])
    rig.finish("both", index=0)
    assert (rig.status, rig.nodes) == ("failed", {"both": "failed", "next": "pending"})
    assert len(rig.state.tasks) == 2


@pytest.mark.parametrize(("evidence", "tasks"), [(HOLDS, 2), (FAILS, 1)])
def test_a_condition_is_tested_once_and_runs_that_list(evidence, tasks):
    rig = Rig(
        op("look", READ), plan.Condition("if", ("look",), "look", b"[]", (CHANGE, CHANGE), (READ,))
    )
    rig.complete("look")
    assert rig.due() == [Check("if", b"[]", b"{}")]
    rig.do(cmd.ReportCheck("if", (evidence,)))
    rig.crash()
    assert rig.due(Check) == []
    rig.complete(*["if"] * tasks)
    assert rig.status == "verified_complete"


def test_a_condition_that_cannot_be_tested_takes_neither_list():
    rig = Rig(
        op("look", READ), plan.Condition("if", ("look",), "look", b"[]", (CHANGE,), (CHANGE,))
    )
    rig.complete("look")
    rig.do(cmd.ReportCheck("if", (UNCLEAR,)))
    assert (rig.status, rig.due()) == ("recovery_required", [])
    rig.crash()
    assert [type(work) for work in rig.due()] == [Check]


@pytest.mark.parametrize(
    ("tests", "status"),
    [
        ([FAILS, HOLDS], "verified_complete"),
        ([FAILS] * 3, "failed"),
        ([UNCLEAR], "recovery_required"),
    ],
)
def test_a_loop_goes_round_until_its_predicate_holds(tests, status):
    rig = Rig(plan.Loop("loop", (), (CHANGE,), 3, b"[]"))
    for evidence in tests:
        rig.complete("loop")
        rig.do(cmd.ReportCheck("loop", (evidence,)))
    assert (rig.status, len(rig.state.tasks)) == (status, len(tests))


def test_an_early_answer_is_kept_and_a_different_one_is_refused():
    rig = Rig(op("first"), plan.Question("ask", ("first",), "?", 10, ("yes", "no")))
    rig.do(cmd.Answer("ask", Reply("yes"), "someone"))
    assert rig.do(cmd.Answer("ask", Reply("yes"), "someone")) == []
    with pytest.raises(Conflict):
        rig.do(cmd.Answer("ask", Reply("no"), "someone"))
    rig.complete("first")
    rig.start()
    assert rig.status == "verified_complete"


def test_a_read_backs_off_doubling_and_then_fails():
    rig, waits = Rig(op("look", READ)), []
    for _ in range(2):
        rig.start()
        rig.fail("look")
        (wake,) = rig.due(Wake)
        waits.append(wake.at - rig.now)
        rig.now = wake.at
    rig.start()
    rig.fail("look")
    assert (waits, rig.task("look").attempts, rig.status) == ([100, 200], 3, "failed")


def test_a_clock_that_steps_back_does_not_strand_a_retry():
    rig = Rig(op("look", READ))
    rig.start()
    rig.fail("look")
    rig.now -= 3_600_000
    assert len(rig.due(Start)) == 1


@pytest.mark.parametrize("brief", [Brief("", "", 60_000, 5, 1), Brief("", "", 50, 5, 10)])
def test_a_read_that_has_no_budget_to_retry_says_so(brief):
    rig = Rig(op("look", READ), brief=brief)
    rig.start()
    rig.fail("look")
    assert rig.task("look").status == "budget_exhausted"


def test_a_run_spends_its_budget_only_while_something_executes():
    rig = Rig(op("a"), op("b", CHANGE, "a"), op("c", CHANGE, "b"), max_duration_ms=1000)
    for name in ("a", "b"):
        rig.now += 1_000_000
        rig.start()
        rig.now += 600
        rig.finish(name)
    rig.start()
    assert (rig.task("c").status, rig.task("c").attempts) == ("budget_exhausted", 0)


def test_a_change_that_fails_is_not_retried():
    rig = Rig(op("pay"))
    rig.start()
    rig.fail("pay", cause=Cause.ERROR)
    assert (rig.status, rig.task("pay").attempts, rig.due()) == ("failed", 1, [])
