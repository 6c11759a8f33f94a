"""Undoing what a run has done, when it fails or is cancelled."""

import pytest

from tests.engine.harness import DONE, finish, missing_file, witnessed
from tests.support.documents import effect, info, node, typed, undo
from tests.support.machine import last_task, phrase_for, statuses, until

A, B = node("a", effect("a")), node("b", effect("b"), "a")
FAILURE = node("fail", missing_file(), "b")
QUESTION = typed("ask", "human_input", "b", prompt="Well?")


def test_compensation_goes_last_finished_first_and_one_at_a_time(machine):
    run_id = machine.plan(
        node("a", effect("a", hold=True)),
        node("b", effect("b")),
        node("fail", missing_file(), "a", "b"),
        undo("b"),
        undo("a", effect("undo-a", hold=True)),
    )
    owner = machine.start(run_id, "a", "b")
    until(lambda: statuses(machine.inspect(run_id))["b"] == DONE)
    machine.release("a")
    until(lambda: "undo-a" in machine.ledger)
    run = machine.inspect(run_id)
    assert (run["status"], run["nodes"]["undo-b"]["taskIds"]) == ("running", [])
    machine.release("undo-a")
    _, run, _ = finish(owner)
    assert run["status"] == "failed"
    assert statuses(run)["undo-a"] == statuses(run)["undo-b"] == "compensated"
    assert machine.ledger[2:] == ["undo-a", "undo-b"]


def test_compensation_is_skipped_when_the_run_succeeds(machine):
    assert statuses(machine.run(A, undo("a"))) == {"a": DONE, "undo-a": "skipped"}
    assert machine.ledger == ["a"]


@pytest.mark.parametrize(("included", "ledger"), [(False, ["a"]), (True, ["a", "undo-a"])])
def test_a_partial_change_is_undone_only_with_include_partial(machine, included, ledger):
    partial = node("a", effect("a", exit=1))
    machine.run(
        partial, B, undo("a", includePartial=included), undo("b", includePartial=True), exit=2
    )
    assert machine.ledger == ledger


def test_compensation_waits_for_a_running_change_and_then_undoes_it_too(machine):
    run_id = machine.plan(node("a", effect("a", hold=True)), node("f", missing_file()), undo("a"))
    owner = machine.start(run_id, "a")
    until(lambda: statuses(machine.inspect(run_id))["f"] == "failed")
    assert statuses(machine.inspect(run_id))["undo-a"] == "pending"
    machine.release("a")
    assert finish(owner)[1]["status"] == "failed"
    assert machine.ledger == ["a", "undo-a"]


def test_nothing_is_compensated_until_a_change_that_timed_out_is_settled(machine):
    slow = node("b", effect("b", hold=True, fields={"timeoutMs": 200}), "a")
    run = machine.run(A, slow, node("f", missing_file(), "a"), undo("a"), undo("b"), exit=2)
    assert run["status"] == "recovery_required"
    assert "undo-a" not in machine.ledger
    machine.melra("resolve", last_task(run, "b"), "--as", "applied")
    assert machine.resume(run["id"], exit=2)["status"] == "failed"
    assert machine.ledger[-2:] == ["undo-b", "undo-a"]


@pytest.mark.parametrize(("verdict", "status"), [("applied", "compensated"), ("failed", "failed")])
def test_a_compensation_that_fails_holds_up_the_rest_until_resolved(machine, verdict, status):
    run = machine.run(A, B, FAILURE, undo("a"), undo("b", effect("undo-b", exit=1)), exit=2)
    assert machine.resume(run["id"], exit=2)["status"] == "recovery_required"
    assert machine.ledger == ["a", "b", "undo-b"]
    machine.melra("resolve", last_task(run, "undo-b"), "--as", verdict)
    run = machine.resume(run["id"], exit=2)
    assert (run["status"], statuses(run)["undo-b"]) == ("failed", status)
    assert machine.ledger == ["a", "b", "undo-b", "undo-a"]


def test_a_compensation_in_doubt_holds_up_the_rest_and_abandon_leaves_them_undone(machine):
    run_id = machine.plan(A, B, FAILURE, undo("a"), undo("b", effect("undo-b", hold=True)))
    machine.kill_during(run_id, "undo-b")
    assert machine.resume(run_id, exit=2)["status"] == "recovery_required"
    machine.melra("workflow", "abandon", run_id, "--reason", "by hand")
    assert machine.resume(run_id, exit=2)["status"] == "cancelled"
    assert machine.ledger == ["a", "b", "undo-b"]


def test_a_compensation_needs_approval_and_the_run_is_not_failed_before_that(machine):
    run_id = machine.plan(node("b", info()), FAILURE, undo("b"))
    run = machine.melra("workflow", "resume", run_id, exit=3)
    assert machine.ledger == []
    approval = phrase_for(run["nodes"]["undo-b"])
    run = machine.melra("workflow", "resume", run_id, "--approval", approval, exit=2)
    assert (run["status"], machine.ledger) == ("failed", ["undo-b"])


@pytest.mark.parametrize(("flags", "undone"), [([], []), (["--compensate"], ["undo-b", "undo-a"])])
def test_a_cancel_compensates_only_when_asked_to(machine, flags, undone):
    run = machine.run(A, B, QUESTION, undo("a"), undo("b"), exit=4)
    assert machine.melra("workflow", "cancel", run["id"], "--yes", *flags)["status"] == "cancelled"
    assert machine.ledger == ["a", "b", *undone]


def test_a_cancel_does_not_stop_the_compensation_of_a_failure(machine):
    run_id = machine.plan(A, B, FAILURE, undo("a"), undo("b", effect("undo-b", hold=True)))
    owner = machine.start(run_id, "undo-b")
    assert machine.code("workflow", "cancel", run_id) == "workflow_not_haltable"
    machine.release("undo-b")
    assert finish(owner)[1]["status"] == "failed"
    assert machine.ledger == ["a", "b", "undo-b", "undo-a"]


def test_a_cancel_stops_a_running_change_but_not_the_compensation_that_follows(machine):
    held = node("a", effect("a", hold=True, **witnessed("a")))
    run_id = machine.plan(held, undo("a"))
    owner = machine.start(run_id, "a")
    run = machine.melra("workflow", "cancel", run_id, "--compensate")
    assert statuses(run) == {"a": DONE, "undo-a": "compensated"}
    assert finish(owner)[1]["status"] == "cancelled"
