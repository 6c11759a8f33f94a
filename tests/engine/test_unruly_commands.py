"""Commands that crash, outlive their engine, or leave workers behind."""

import pytest

from tests.engine.harness import DONE, witnessed
from tests.support.documents import EXIT_0, command, effect, exists, node, typed, undo, write
from tests.support.machine import is_alive, last_task, statuses, until

# Popen closes the inherited lock in the worker, and this script ends when its supervisor does.
STARTS_A_WORKER = """
import subprocess, sys, time
subprocess.Popen([sys.executable, "effect.py", "worker", "0", "hold"])
while True:
    print("working", flush=True)
    time.sleep(0.01)
"""
EXITS_0_WHEN_STOPPED = """
import os, signal
signal.signal(15, lambda *_: os._exit(0))
print("row 1", flush=True)
open("out", "w")
signal.pause()
"""


def slow(script, **more):
    return command("python3", "-S", "-c", script, fields={"timeoutMs": 2000}, **more)


@pytest.mark.parametrize(
    "script",
    ["import signal; open('out', 'w'); signal.pause()", EXITS_0_WHEN_STOPPED],
    ids=["killed", "exits 0"],
)
def test_no_false_success_for_a_command_that_timed_out_halfway(machine, script):
    task = machine.task(slow(script, evidence=[exists("out")]), "--yes", exit=2)["task"]
    assert task["status"] == "recovery_required"
    assert "seen to stop before its end" in task["error"]


@pytest.mark.parametrize("is_witnessed", [False, True])
def test_only_its_reconciliation_settles_a_command_that_was_cancelled(machine, is_witnessed):
    more = witnessed("a") if is_witnessed else {}
    run_id = machine.plan(node("a", effect("a", hold=True, evidence=[exists("a.done")], **more)))
    machine.kill_during(run_id, "a", release=False)
    until((machine.work / "a.done").exists)
    machine.call("workflow", "cancel", run_id)
    expected = "verified_success" if is_witnessed else "recovery_required"
    assert machine.task_statuses(machine.inspect(run_id), "a") == [expected]


def test_the_output_of_a_command_that_was_stopped_does_not_flow_on(machine):
    stopped = node("a", slow(EXITS_0_WHEN_STOPPED, reconciliation=[exists("out")]))
    run = machine.run(stopped, node("b", write("saved", "${{ nodes.a.result.stdout }}")), exit=2)
    assert (statuses(run)["a"], (machine.work / "saved").exists()) == (DONE, False)
    assert "when it was stopped" in run["nodes"]["b"]["error"]


def test_no_false_success_for_a_command_that_was_seen_to_crash(machine):
    script = "import os; open('out', 'w'); os.kill(os.getpid(), 9)"
    crashed = machine.task(
        command("python3", "-c", script, evidence=[exists("out")]), "--yes", exit=2
    )
    assert crashed["task"]["status"] == "recovery_required"


def test_no_false_success_an_exit_code_that_was_seen_after_a_timeout_is_judged(machine):
    script = (
        "import os, signal; signal.signal(15, lambda *_: os._exit(1)); "
        "open('out', 'w'); signal.pause()"
    )
    done = machine.task(slow(script, reconciliation=[exists("out")]), "--yes", exit=2)
    assert (done["task"]["status"], done["output"]["exitCode"]) == ("partial", 1)


def test_a_worker_that_has_closed_the_lock_still_counts_as_running(machine):
    machine.policy(sandbox="off")  # In one, the worker would end with the script.
    run_id = machine.plan(node("a", command("python3", "-c", STARTS_A_WORKER, evidence=[EXIT_0])))
    machine.kill_during(run_id, "worker", release=False)
    machine.kill_supervisor()
    until(machine.no_attempt_is_running)
    task_id = last_task(machine.resume(run_id, exit=2), "a")
    assert machine.code("resolve", task_id, "--as", "not-applied") == "task_still_in_flight"
    pid = machine.pid_of("worker")
    machine.release("worker")
    until(lambda: not is_alive(pid))
    assert machine.melra("resolve", task_id, "--as", "failed")["status"] == "failed"


def test_nothing_is_undone_while_a_change_that_was_called_applied_still_runs(machine):
    machine.policy(sandbox="off")
    run_id = machine.plan(node("a", effect("a", hold=True)), undo("a"))
    machine.kill_during(run_id, "a", release=False)
    machine.kill_supervisor()
    assert machine.code("workflow", "cancel", run_id, "--compensate") == "workflow_not_cancelled"
    machine.melra("resolve", last_task(machine.inspect(run_id), "a"), "--as", "applied")
    assert machine.code("workflow", "resume", run_id, "--yes") == "task_still_in_flight"
    assert machine.ledger == ["a"]
    pid = machine.pid_of("a")
    machine.release("a")
    until(lambda: not is_alive(pid))
    assert machine.resume(run_id, exit=2)["status"] == "cancelled"
    assert machine.ledger == ["a", "undo-a"]


def test_the_failures_that_open_a_circuit_do_not_block_their_own_rollback(machine):
    failing = typed("all", "parallel", "a", branches=[[effect(name, exit=1)] for name in "xyz"])
    run = machine.run(node("a", effect("a")), failing, undo("a"), exit=2)
    assert (run["status"], run["nodes"]["a"]["status"]) == ("failed", DONE)
    assert machine.ledger[-1] == "undo-a"
