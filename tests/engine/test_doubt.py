"""What the engine concludes, by itself, about a change that was interrupted."""

import shutil

import pytest

from tests.engine.harness import DONE, clock_moved, witnessed
from tests.support.documents import EXIT_0, command, effect, exists, node, write
from tests.support.machine import last_task, statuses, until


def test_no_false_success_exit_zero_does_not_make_up_for_missing_evidence(machine):
    done = machine.task(effect("a", evidence=[EXIT_0, exists("other")]), "--yes", exit=2)
    assert (done["task"]["status"], done["receipt"]["success"]) == ("partial", False)


def test_no_false_success_evidence_does_not_make_up_for_a_bad_exit_code(machine):
    done = machine.task(effect("a", exit=1, evidence=[exists("a.done")]), "--yes", exit=2)
    assert done["task"]["status"] == "partial"


@pytest.mark.parametrize("field", ["evidence", "reconciliation"])
def test_evidence_that_turned_true_settles_a_killed_change_as_reconciled(machine, field):
    change = effect("a", hold=True, **{field: [exists("effect.py"), exists("a.done")]})
    run_id = machine.plan(node("a", change), node("b", effect("b"), "a"))
    machine.kill_during(run_id, "a")
    run = machine.resume(run_id)
    assert machine.report(run, "a")["receipts"][-1]["reconciled"]
    assert "workflow.recovered" in machine.event_types(run_id)
    assert machine.ledger == ["a", "b"]


UNPROVEN = {
    "held before dispatch": {"evidence": [exists("effect.py")]},
    "needs the lost result": {"evidence": [EXIT_0, exists("a.done")]},
    "holds only in part": {"reconciliation": [exists("a.done"), exists("other")]},
    "is overruled by reconciliation": {
        "evidence": [exists("a.done")],
        "reconciliation": [exists("effect.py")],
    },
}


@pytest.mark.parametrize("case", UNPROVEN)
def test_no_false_success_after_a_kill_from_evidence_that(machine, case):
    change = effect("a", hold=True, **UNPROVEN[case])
    run_id = machine.plan(node("a", change), node("b", effect("b"), "a"))
    machine.kill_during(run_id, "a")
    for _ in range(2):
        run = machine.resume(run_id, exit=2)
        assert statuses(run) == {"a": "recovery_required", "b": "pending"}
    assert machine.ledger == ["a"]


def test_no_false_success_a_reconciled_change_is_still_verified(machine):
    change = effect("a", hold=True, evidence=[exists("other")], **witnessed("a"))
    run_id = machine.plan(node("a", change))
    machine.kill_during(run_id, "a")
    assert machine.task_statuses(machine.resume(run_id, exit=2), "a") == ["partial"]


@pytest.mark.parametrize(
    "rival",
    [write("a.done"), effect("a", evidence=[exists("a.done")])],
    ids=["a file write", "a command with the same evidence"],
)
def test_no_false_success_when_the_evidence_came_from(machine, rival):
    run_id, _ = machine.parked(node("a", effect("a", **witnessed("a"))))
    rival_id = machine.task(rival, "--yes")["task"]["id"]
    machine.melra("log", "rebuild")
    run = machine.resume(run_id, exit=2)
    assert run["status"] == "recovery_required"
    assert rival_id in run["nodes"]["a"]["error"]


def test_no_false_success_when_the_evidence_came_from_a_task_that_was_written_off(machine):
    run_id, _ = machine.parked(node("a", effect("a", **witnessed("a"))))
    other = machine.plan(node("a", effect("a", hold=True, **witnessed("a"))))
    machine.kill_during(other, "a")
    machine.melra("resolve", last_task(machine.inspect(other), "a"), "--as", "failed")
    assert machine.resume(run_id, exit=2)["status"] == "recovery_required"


def test_no_false_success_from_a_file_that_is_absent_because_the_whole_workspace_is(machine):
    (workspace := machine.root / "removable").mkdir()
    (workspace / "old").touch()
    machine.env["MELRA_WORKSPACE"] = str(workspace)
    gone = {"type": "file_absent", "path": "old"}
    removal = command("python3", "-c", "import os; os.remove('old')", evidence=[gone])
    run_id, _ = machine.parked(node("a", removal))
    workspace.rename(machine.root / "moved")
    run = machine.melra("workflow", "resume", run_id, exit=2)
    assert "workspace_missing" in run["nodes"]["a"]["error"]
    assert machine.inspect(run_id)["status"] == "recovery_required"


def test_no_false_success_while_the_orphaned_command_is_still_running(machine):
    machine.policy(sandbox="off")  # In one, it would end with its supervisor.
    run_id = machine.plan(node("a", effect("a", hold=True, **witnessed("a"))))
    machine.kill_during(run_id, "a", release=False)
    machine.kill_supervisor()
    assert machine.resume(run_id, exit=2)["status"] == "recovery_required"
    machine.release("a")
    until(machine.no_attempt_is_running)
    run = machine.resume(run_id)
    assert [each["success"] for each in machine.report(run, "a")["receipts"]] == [False, True]
    assert machine.ledger == ["a"]


def test_no_false_failure_missing_evidence_does_not_prove_that_nothing_happened(machine):
    run_id, task_id = machine.parked(node("a", effect("a", **witnessed("a"))))
    assert machine.resume(run_id, exit=2)["nodes"]["a"]["taskIds"] == [task_id]
    assert "workflow.recovery_required" in machine.event_types(run_id)
    assert machine.ledger == []


@pytest.mark.parametrize(
    "limit",
    [{"fields": {"timeoutMs": 300}}, {"budget": {"maxDurationMs": 1000}}],
    ids=["timeoutMs", "its budget"],
)
def test_no_false_failure_when_a_change_runs_past(machine, limit):
    done = machine.task(effect("a", hold=True, **limit), "--yes", exit=2)
    assert done["task"]["status"] == "recovery_required"
    assert done["output"]["timedOut"]
    assert machine.no_attempt_is_running()


def test_no_false_failure_when_a_signal_ends_the_command(machine):
    script = "import os; os.kill(os.getpid(), 9)"
    done = machine.task(command("python3", "-S", "-c", script), "--yes", exit=2)
    assert done["task"]["status"] == "recovery_required"


def test_no_false_failure_when_the_attempts_trace_is_lost(machine):
    run_id = machine.plan(node("a", effect("a", hold=True)))
    machine.kill_during(run_id, "a")
    shutil.rmtree(machine.home / "attempts")
    assert machine.task_statuses(machine.resume(run_id, exit=2), "a") == ["recovery_required"]
    assert machine.ledger == ["a"]


def test_a_command_that_could_not_be_started_fails_without_doubt(machine):
    done = machine.task(effect("a", fields={"cwd": "nowhere"}), "--yes", exit=2)
    assert done["task"]["status"] == "failed"


def test_a_change_that_never_began_gets_a_fresh_task_that_keeps_its_approval(machine):
    run_id = machine.plan(node("a", effect("a")))
    machine.die_resuming("begin", run_id)
    run = machine.melra("workflow", "resume", run_id)
    assert machine.task_statuses(run, "a") == ["failed", "verified_success"]
    assert machine.ledger == ["a"]


def test_a_fresh_task_does_not_keep_an_approval_that_has_expired(machine):
    run_id = machine.plan(node("a", effect("a")))
    machine.die_resuming("begin", run_id)
    with clock_moved(hours=1):
        run = machine.melra("workflow", "resume", run_id, exit=3)
    assert machine.task_statuses(run, "a") == ["failed", "awaiting_approval"]
    assert machine.ledger == []


def test_a_node_gets_three_fresh_tasks_at_most_until_a_person_retries(machine):
    run_id = machine.plan(node("a", effect("a")))
    for _ in range(4):
        machine.die_resuming("begin", run_id)
    run = machine.resume(run_id, exit=2)
    assert (run["status"], machine.ledger) == ("failed", [])
    assert machine.task_statuses(run, "a") == ["failed"] * 4
    assert machine.melra("workflow", "retry", run_id, "--yes")["status"] == DONE
    assert machine.ledger == ["a"]


def test_a_cancel_after_a_kill_gives_no_fresh_task(machine):
    run_id = machine.plan(node("a", effect("a")))
    machine.die_resuming("begin", run_id)
    run = machine.melra("workflow", "cancel", run_id, "--yes")
    assert (run["status"], len(run["nodes"]["a"]["taskIds"])) == ("cancelled", 1)
    assert machine.ledger == []


def test_a_read_that_was_interrupted_is_simply_read_again(machine):
    (machine.work / "note").write_text("hello")
    run_id = machine.plan(node("a", command("cat", "note", budget={"maxRetries": 0})))
    machine.die_resuming("spawn", run_id)
    assert machine.task_statuses(machine.resume(run_id), "a") == ["verified_success"]


def test_a_lone_task_is_reconciled_when_its_request_is_sent_again(machine):
    change = effect("a", hold=True, requestKey="key", **witnessed("a"))
    owner = machine.spawn("run", "--request", machine.save(change), "--yes")
    until(lambda: machine.ledger)
    assert machine.code("run", "--request", machine.save(change)) == "task_still_in_flight"
    owner.kill()
    owner.wait()
    machine.lose_outcomes("a")
    assert machine.task(change)["receipt"]["reconciled"]
    assert machine.ledger == ["a"]


def test_only_started_changes_are_in_doubt_and_unrelated_work_goes_on(machine):
    run_id = machine.plan(*(node(name, effect(name, hold=name == "a")) for name in "abc"))
    owner = machine.spawn("workflow", "resume", run_id, "--yes", "--concurrency", 1)
    until(lambda: machine.ledger)
    owner.kill()
    owner.wait()
    machine.lose_outcomes("a")
    run = machine.resume(run_id, exit=2)
    assert statuses(run) == {"a": "recovery_required", "b": DONE, "c": DONE}
    assert sorted(machine.ledger) == ["a", "b", "c"]
