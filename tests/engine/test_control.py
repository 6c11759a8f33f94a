"""Steering a run from outside its owner: halts, cancels, replies and signals."""

import os
import signal
import subprocess

import pytest

from tests.engine.harness import DONE, finish
from tests.support.documents import effect, node, typed
from tests.support.machine import is_alive, last_task, phrase_for, require, statuses, until

HELD, NEXT = node("a", effect("a", hold=True)), node("b", effect("b"), "a")


@pytest.mark.parametrize(("verb", "status"), [("pause", "paused"), ("suspend", "suspended")])
def test_a_halt_lets_the_running_change_finish_and_starts_nothing_new(machine, verb, status):
    run_id = machine.plan(HELD, NEXT)
    owner = machine.start(run_id, "a")
    assert machine.melra("workflow", verb, run_id)["status"] == status
    machine.release("a")
    code, run, _ = finish(owner)
    assert (code, run["status"], statuses(run)["a"]) == (5, status, DONE)
    assert machine.code("workflow", "advance", run_id, "--yes") == "workflow_halted"
    assert machine.ledger == ["a"]
    assert machine.resume(run_id)["status"] == DONE
    assert machine.code("workflow", verb, run_id) == "workflow_not_haltable"


def test_a_live_owner_goes_on_when_a_pause_is_lifted(machine):
    run_id = machine.plan(HELD, NEXT)
    owner = machine.start(run_id, "a")
    machine.melra("workflow", "pause", run_id)
    assert machine.code("workflow", "resume", run_id) == "workflow_lease_held"
    machine.release("a")
    assert finish(owner)[1]["status"] == DONE


def test_no_false_failure_a_cancel_stops_a_running_change_and_leaves_it_in_doubt(machine):
    run_id = machine.plan(HELD, NEXT)
    owner = machine.start(run_id, "a")
    pid = machine.pid_of("a")
    run = machine.melra("workflow", "cancel", run_id, exit=1)
    assert statuses(run) == {"a": "recovery_required", "b": "cancelled"}
    assert finish(owner)[0] == 2
    assert not is_alive(pid)
    machine.melra("resolve", last_task(run, "a"), "--as", "not-applied")
    assert machine.resume(run_id, exit=2)["status"] == "cancelled"
    assert machine.ledger == ["a"]


def test_a_cancel_stops_a_running_read_without_doubt(machine):
    run_id = machine.plan(node("a", machine.blocked_read()), NEXT)
    owner = machine.start(run_id)
    until(lambda: "task.started" in machine.event_types(run_id))
    run = machine.melra("workflow", "cancel", run_id)
    assert machine.task_statuses(run, "a") == ["cancelled"]
    assert finish(owner)[0] == 2


def test_a_cancel_withdraws_what_was_waiting_for_approval(machine):
    run = machine.melra("workflow", "resume", machine.plan(node("a", effect("a"))), exit=3)
    machine.melra("workflow", "cancel", run["id"])
    assert machine.code("approve", last_task(run, "a")) == "task_not_awaiting_approval"
    machine.resume(run["id"], "--approval", phrase_for(run["nodes"]["a"]), exit=2)
    assert machine.ledger == []


def test_a_live_owner_acts_on_approvals_and_answers_from_other_processes(machine):
    run_id = machine.plan(
        HELD,
        node("approved", effect("approved")),
        node("phrased", effect("phrased")),
        typed("ask", "human_input", prompt="Well?"),
    )
    resume = ("workflow", "resume", run_id)
    run = machine.melra(*resume, exit=3)
    owner = machine.spawn(*resume, "--approval", phrase_for(run["nodes"]["a"]))
    until(lambda: machine.ledger)
    machine.melra("approve", last_task(run, "approved"))
    until(lambda: "approved" in machine.ledger)
    replies = ("--approval", phrase_for(run["nodes"]["phrased"]), "--input", "ask=yes")
    assert machine.code(*resume, *replies) == "workflow_lease_held"
    until(lambda: "phrased" in machine.ledger)
    machine.release("a")
    assert finish(owner)[1]["status"] == DONE
    assert machine.ledger == ["a", "approved", "phrased"]


def interrupt(owner, number):
    os.killpg(owner.pid, number)
    until(lambda: "stopping" in owner.stderr.readline())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_one_interrupt_lets_the_running_change_finish_and_starts_nothing_new(machine, number):
    run_id = machine.plan(HELD, NEXT)
    owner = machine.start(run_id, "a")
    interrupt(owner, number)
    machine.release("a")
    code, run, _ = finish(owner)
    assert (code, statuses(run)) == (130, {"a": DONE, "b": "ready"})
    assert machine.resume(run_id)["status"] == DONE
    assert machine.ledger == ["a", "b"]


def test_a_lost_terminal_stops_no_change_however_often_it_is_heard_of(machine):
    run_id = machine.plan(HELD, node("look", machine.blocked_read()), NEXT)
    owner = machine.start(run_id, "a")
    until(lambda: machine.event_types(run_id).count("task.started") == 2)
    owner.send_signal(signal.SIGHUP)
    until(lambda: "task.attempt_failed" in machine.event_types(run_id))
    owner.send_signal(signal.SIGHUP)
    machine.release("a")
    code, run, _ = finish(owner)
    assert (code, statuses(run)["a"], machine.ledger) == (130, DONE, ["a"])


def test_a_second_interrupt_stops_the_change_and_leaves_it_in_doubt(machine):
    run_id = machine.plan(HELD, NEXT)
    owner = machine.start(run_id, "a")
    pid = machine.pid_of("a")
    interrupt(owner, signal.SIGINT)
    owner.send_signal(signal.SIGINT)
    assert finish(owner)[0] == 130
    assert not is_alive(pid)
    assert machine.resume(run_id, exit=2)["status"] == "recovery_required"
    assert machine.ledger == ["a"]


def test_a_signal_that_reaches_a_read_as_well_as_the_engine_is_no_failure(machine):
    require("pgrep", package="procps")
    run_id = machine.plan(node("a", machine.blocked_read(budget={"maxRetries": 0})))
    owner, pipe = machine.start(run_id), machine.work / "pipe"
    with pipe.open("w"):  # It opens once the command is reading.
        command = int(subprocess.check_output(["pgrep", "-P", str(owner.pid)]))
        for pid in (owner.pid, command):
            os.kill(pid, signal.SIGTERM)
        assert finish(owner)[0] == 130
    pipe.unlink()
    pipe.touch()
    assert machine.task_statuses(machine.resume(run_id), "a") == ["verified_success"]


def test_an_interrupt_stops_a_read_and_leaves_it_to_be_read_again(machine):
    run_id = machine.plan(node("a", machine.blocked_read(budget={"maxRetries": 0})))
    owner = machine.start(run_id)
    until(lambda: "task.started" in machine.event_types(run_id))
    interrupt(owner, signal.SIGINT)
    assert finish(owner)[0] == 130
    (machine.work / "pipe").unlink()
    (machine.work / "pipe").touch()
    assert machine.task_statuses(machine.resume(run_id), "a") == ["verified_success"]
