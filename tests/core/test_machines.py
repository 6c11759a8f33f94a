"""Each row of the three tables is taken by the real rules, and nothing else is allowed."""

from itertools import product

import pytest
from msgspec.structs import replace

from crash_tests import simulation
from melra.core import commands as cmd
from melra.core import events as ev
from melra.core import forking, plan
from melra.core.due import due_at_call, start_in_lane
from melra.core.evolve import evolve
from melra.core.limits import Launch
from melra.core.machines.node import NODE, NodeStatus
from melra.core.machines.run import RUN, RunStatus
from melra.core.machines.table import Machine
from melra.core.machines.task import TASK
from melra.core.state import State
from melra.core.step import step
from melra.core.ties import Fork
from melra.core.values import Cause, Fault, Place, Program, Reply, Source
from melra.errors import IllegalMove
from tests.core.rig import (
    ASK,
    CHANGE,
    CONTINUES,
    FAILS,
    HAS_WHEN,
    HOLDS,
    READ,
    TTL_MS,
    UNCLEAR,
    Rig,
    op,
    undo,
)

MACHINES = (TASK, NODE, RUN)
# A row that fewer than one history in a thousand takes has a scenario of its own.
SEEDS = range(3_000)


def resolve_an_undo_that_failed(cause, resolution):
    rig = Rig(op("book"), op("pay", CHANGE, "book"), undo("book"))
    rig.complete("book")
    rig.start()
    rig.fail("pay")
    rig.start()
    rig.fail("undo-book", cause=cause)
    rig.resolve("undo-book", resolution)
    assert rig.status == "failed"


def retry_when_all_that_is_left_is_skipped(slow_fails):
    pay = op("pay", CHANGE, "gate", "slow", "unwanted", gate="gate")
    terms = {"slow": CONTINUES, "unwanted": HAS_WHEN}
    rig = Rig(op("slow"), op("unwanted"), plan.Gate("gate", (), "pay"), pay, terms=terms)
    rig.do(cmd.SkipNode("unwanted"))
    rig.start()
    rig.approve("pay")
    rig.reject("pay")
    rig.fail("slow") if slow_fails else rig.finish("slow")
    rig.do(cmd.Retry("someone"))
    assert rig.status == ("partially_complete" if slow_fails else "verified_complete")


def retry_a_cancelled_node_behind_failed_items():
    each = plan.ForEach("each", (), (CHANGE,), 10, 1)
    terms = {"each": replace(HAS_WHEN, continues=True), "after": plan.Terms(after=("each",))}
    rig = Rig(each, op("other"), op("after", ASK), terms=terms)
    rig.do(cmd.PrepareNode("each", replace(each, items=(b"0",))))
    rig.start()
    rig.fail("each")
    rig.start("after")
    rig.fail("other")
    assert rig.nodes["after"] == "cancelled"
    rig.do(cmd.Retry("someone"))
    assert rig.nodes["after"] == "pending"


def find_that_a_stopped_change_was_not_applied(cause, was_parked):
    rig = Rig(op("pay"))
    rig.start()
    if cause is Cause.CANCELLED:
        rig.do(cmd.Cancel("someone", False))
    rig.fail("pay", no_effect=False, cause=cause)
    if was_parked:
        rig.find("pay", cmd.Unknown("nothing shows it"))
    rig.find("pay", cmd.NotApplied("its check"))
    assert rig.task("pay").status == (
        "cancelled" if cause is Cause.CANCELLED else "budget_exhausted"
    )


def hear_after_a_crash_how_a_change_stopped():
    rig = Rig(op("pay"))
    rig.start()
    rig.crash()
    rig.do(cmd.ReportFailure(rig.task("pay").id, Fault("broken", "it broke"), False, b"{}"))
    assert rig.task("pay").partial_result == b"{}"


def end_while_halted(halt, fails):
    rig = Rig(op("pay"), terms={"pay": CONTINUES})
    rig.start()
    rig.do(cmd.Halt(halt, "someone"))
    rig.fail("pay") if fails else rig.finish("pay")
    if not rig.state.run.has_ended:
        rig.do(cmd.Resume("someone"))
    assert rig.status == ("partially_complete" if fails else "verified_complete")


def cancel_a_read_that_waits_for_its_judge():
    rig = Rig(op("look", READ))
    rig.start()
    task_id = rig.task("look").id
    asking = cmd.ReportEvidence(task_id, (HOLDS,), questions=("good?",), judgement_ttl_ms=TTL_MS)
    rig.do(cmd.ReportResult(task_id, b"{}"), asking, cmd.Cancel("someone", False))
    assert rig.task("look").status == "cancelled"


def look_again_at_a_parked_change(evidence, questions):
    rig = Rig(op("pay"))
    rig.start()
    rig.finish("pay", UNCLEAR)
    task_id = rig.task("pay").id
    weighed = cmd.ReportEvidence(task_id, (evidence,), questions=questions, judgement_ttl_ms=TTL_MS)
    rig.do(weighed)
    assert rig.task("pay").status == ("waiting_user" if questions else "partial")


def consent_in_the_commit_of_the_intent():
    rig = Rig(op("pay", ASK))
    rig.start()
    assert rig.nodes["pay"] == "awaiting_approval"
    assert rig.admit(start_in_lane(rig.state, rig.state.nodes["pay"], 0, rig.now), consent=True)


def program(*plans):
    return Rig(*plans, closed=False, program=Program(b"{}"))


def put_back_a_message_that_was_taken():
    rig = program(plan.Receive("hear", (), ("say",)))
    rig.do(cmd.Deliver(ev.MessageDelivered("say", Reply("hi"), "someone")), cmd.BeginNode("hear"))
    rig.do(cmd.PutBack("hear"))
    assert (rig.nodes["hear"], len(rig.state.run.inbox.letters)) == ("cancelled", 1)


def hear_that_a_child_needs_approval_while_waiting_for_a_message():
    source = Source("workflow", "child", "")
    spawn = plan.Spawn("spawn", (), "child", source, "", Program(b"{}"), Launch())
    rig = program(spawn, plan.Receive("hear", (), ("say",)))
    rig.do(cmd.BeginNode("spawn"), cmd.AddNodes((plan.Join("join", (), "child"),)))
    rig.do(cmd.BeginNode("join"), cmd.BeginNode("hear"))
    rig.do(cmd.ReportWaiting(("hear", "join"), ()))
    assert rig.status == "awaiting_input"
    rig.do(cmd.ReportChild(ev.ChildChanged("child", RunStatus.AWAITING_APPROVAL)))
    assert rig.status == "awaiting_approval"
    for status in (RunStatus.PAUSED, RunStatus.RUNNING):
        rig.do(cmd.ReportChild(ev.ChildChanged("child", status)))
    assert rig.nodes["join"] == "running"


def return_while_a_call_awaits_approval():
    rig = program(plan.Call("pay", (), ASK, True))
    rig.admit(due_at_call(rig.state, rig.state.nodes["pay"], rig.now))
    rig.do(cmd.ReportWaiting(("pay",), ()))
    rig.do(cmd.CloseGraph())
    assert rig.status == "verified_complete"


def resolve_one_branch_while_another_awaits_approval():
    rig = Rig(plan.Parallel("both", (), ((ASK,), (CHANGE,))))
    rig.start()
    rig.park("both")
    rig.resolve("both", "applied")
    assert rig.status == "awaiting_approval"


def give_up_an_undo_that_was_rejected_and_retry():
    rig = Rig(op("book"), op("pay", CHANGE, "book"), undo("book", ASK))
    rig.complete("book")
    rig.start()
    rig.fail("pay")
    rig.start()
    rig.reject("undo-book")
    rig.resolve("undo-book", "failed")
    rig.do(cmd.Retry("someone"))
    assert rig.nodes["undo-book"] == "pending"


def inherit_a_change_in_a_fork():
    source = Rig(op("pay"))
    source.complete("pay")
    added = [each.event for each in source.log if isinstance(each.event, ev.NodeAdded)]
    fork = State("fork")
    step(fork, forking.creation(source.state, Fork("run", "pay"), "another", added, ()), 0)
    step(fork, [cmd.Claim()], 0)
    step(fork, [cmd.Inherit(Place("pay"), "inherited", CHANGE)], 0)
    assert fork.run.status == "verified_complete"


def test_random_histories_keep_every_promise_and_take_every_row(monkeypatch):
    taken, move = set(), Machine.move

    def watched(machine, *row):
        taken.add((machine.name, *row))
        return move(machine, *row)

    monkeypatch.setattr(Machine, "move", watched)
    rows = {(machine.name, *row) for machine in MACHINES for row in machine.legal}
    for cause, resolution in product((Cause.ERROR, Cause.BUDGET), ("applied", "failed")):
        resolve_an_undo_that_failed(cause, resolution)
    for slow_fails in (False, True):
        retry_when_all_that_is_left_is_skipped(slow_fails)
    retry_a_cancelled_node_behind_failed_items()
    for cause, was_parked in product((Cause.CANCELLED, Cause.BUDGET), (False, True)):
        find_that_a_stopped_change_was_not_applied(cause, was_parked)
    for halt, fails in product((RunStatus.PAUSED, RunStatus.SUSPENDED), (False, True)):
        end_while_halted(halt, fails)
    look_again_at_a_parked_change(FAILS, ())
    look_again_at_a_parked_change(HOLDS, ("good?",))
    hear_after_a_crash_how_a_change_stopped()
    cancel_a_read_that_waits_for_its_judge()
    consent_in_the_commit_of_the_intent()
    put_back_a_message_that_was_taken()
    hear_that_a_child_needs_approval_while_waiting_for_a_message()
    inherit_a_change_in_a_fork()
    return_while_a_call_awaits_approval()
    resolve_one_branch_while_another_awaits_approval()
    give_up_an_undo_that_was_rejected_and_retry()
    for seed in SEEDS:
        for violation in simulation.campaign(1, seed).violations:
            pytest.fail(violation.detail)
        if taken == rows:
            break
    assert taken == rows


@pytest.mark.parametrize("machine", MACHINES, ids=lambda machine: machine.name)
def test_a_move_that_is_not_in_the_table_raises_and_names_the_state_and_the_event(machine):
    statuses, events = list(type(machine.first)), {move.event for move in machine.moves}
    for source, event, target in set(product(statuses, events, statuses)) - machine.legal:
        with pytest.raises(IllegalMove) as raised:
            machine.move(source, event, target)
        assert f"from {source} to" in raised.value.message
        assert event in raised.value.message


def test_at_most_once_no_event_takes_a_started_change_back_to_planned():
    rig = Rig(op("pay"))
    rig.start()
    task_id = rig.task("pay").id
    for event in (
        ev.TaskAttemptFailed(task_id, Fault("any", "")),
        ev.TaskStarted(task_id),
        ev.TaskAssessed(task_id, rig.task("pay").assessment),
        rig.log[-3].event,  # its own task.planned
    ):
        with pytest.raises(IllegalMove):
            evolve(rig.replayed(), event, rig.now)


def test_a_completed_node_moves_again_only_to_put_a_message_back():
    ways_out = [row[1] for row in NODE.legal if row[0] is NodeStatus.VERIFIED_COMPLETE]
    assert ways_out == ["workflow.message_put_back"]
