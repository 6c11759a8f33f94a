"""Sleeps, timeouts and judgements, and when each of them makes a run due."""

import pytest

from melra.core import commands as cmd
from melra.core import plan
from melra.core.decide.judging import open_judgements
from melra.core.due import next_drive, start_in_lane
from melra.core.machines.run import RunStatus
from melra.core.values import Fault, Program, Reply
from melra.errors import Refused
from tests.core.rig import ASK, CHANGE, HOLDS, READ, TTL_MS, Rig, op, undo

NAP = plan.Sleep("nap", (), 500)


def question(rig, name, *questions):
    task_id = rig.task(name).id
    report = cmd.ReportEvidence(task_id, (HOLDS,), questions=questions, judgement_ttl_ms=TTL_MS)
    rig.do(cmd.ReportResult(task_id, b"{}"), report)


def judge(rig, name, verdict, by="someone"):
    task = rig.task(name)
    rig.do(cmd.Judge(task.id, open_judgements(task)[0].id, cmd.Verdict(verdict), by))


def awaiting_a_judge(request, *questions):
    rig = Rig(op("work", request))
    rig.start()
    question(rig, "work", *questions)
    return rig


def test_a_sleep_outlives_its_owner_and_never_ends_early():
    rig = Rig(NAP)
    rig.start()
    rig.crash()
    assert (rig.status, next_drive(rig.state)) == ("running", rig.now + 500)
    rig.now += 499
    assert rig.do(cmd.Elapse("nap")) == []
    rig.pass_time(1)
    assert (rig.status, next_drive(rig.state)) == ("verified_complete", None)


def test_a_wait_for_a_person_shows_before_a_sleep_and_the_run_is_still_due_for_it():
    rig = Rig(NAP, op("pay", ASK))
    rig.start()
    assert (rig.status, next_drive(rig.state)) == ("awaiting_approval", rig.now + 500)
    rig.approve("pay")
    assert (rig.status, next_drive(rig.state)) == ("running", 0)


def test_a_paused_run_is_never_due_and_keeps_its_warning_until_it_is_resumed():
    rig, warning = Rig(op("pay")), Fault("restored", "it may have gone further")
    rig.do(cmd.Halt(RunStatus.PAUSED, "backup", warning), cmd.Halt(RunStatus.SUSPENDED, "someone"))
    assert (next_drive(rig.state), rig.state.run.warning) == (None, warning)
    rig.do(cmd.Resume("someone"))
    assert (next_drive(rig.state), rig.state.run.warning) == (0, None)


def test_a_question_whose_time_is_up_takes_no_answer_and_fails_its_node():
    rig = Rig(plan.Question("ask", (), "?", 10, timeout_ms=500))
    rig.start()
    rig.now = next_drive(rig.state)
    with pytest.raises(Refused, match="workflow_input_too_late"):
        rig.do(cmd.Answer("ask", Reply("yes"), "someone"))
    rig.pass_time(0)
    assert (rig.status, rig.state.run.error.code) == ("failed", "timed_out")


def test_success_needs_a_yes_to_every_question_from_somebody_else():
    rig = awaiting_a_judge(CHANGE, "good?", "sure?")
    with pytest.raises(Refused, match="semantic_judge_is_actor"):
        judge(rig, "work", "yes", by="agent:local")
    judge(rig, "work", "yes")
    assert rig.status == "awaiting_input"
    judge(rig, "work", "yes")
    assert rig.status == "verified_complete"


@pytest.mark.parametrize(
    ("kind", "verdict", "status"),
    [
        (CHANGE, "no", "partial"),
        (CHANGE, "cannot_tell", "recovery_required"),
        (READ, "cannot_tell", "partial"),
    ],
)
def test_any_other_verdict_settles_the_task_at_once(kind, verdict, status):
    rig = awaiting_a_judge(kind, "good?", "sure?")
    judge(rig, "work", verdict)
    assert rig.task("work").status == status


def test_a_judgement_that_lapses_parks_a_change_and_is_not_asked_again():
    rig = awaiting_a_judge(CHANGE, "good?")
    assert next_drive(rig.state) == rig.now + TTL_MS
    rig.pass_time(TTL_MS)
    rig.crash()
    assert (rig.status, rig.due(), next_drive(rig.state)) == ("recovery_required", [], None)


def test_nothing_is_undone_and_no_run_ends_while_a_change_awaits_a_judge():
    rig = Rig(op("book"), op("pay"), undo("book"))
    rig.start()
    question(rig, "book", "good?")
    rig.fail("pay")
    assert (rig.status, rig.nodes["undo-book"]) == ("awaiting_input", "pending")
    judge(rig, "book", "yes")
    rig.complete("undo-book")
    assert (rig.status, rig.nodes["undo-book"]) == ("failed", "compensated")


def test_a_waiting_program_becomes_due_when_a_late_outcome_needs_a_judge():
    rig = Rig(plan.Call("pay", (), CHANGE, True), closed=False, program=Program(b"{}", "app.py"))
    rig.admit(start_in_lane(rig.state, rig.state.nodes["pay"], 0, rig.now))
    rig.park("pay")
    rig.do(cmd.ReportWaiting(("pay",)))
    assert next_drive(rig.state) is None
    question(rig, "pay", "good?")
    assert next_drive(rig.state) == 0
    rig.do(cmd.ReportWaiting(("pay",)))
    assert next_drive(rig.state) == rig.now + TTL_MS
