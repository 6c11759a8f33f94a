"""A command outlives a killed engine, and a later owner takes its real outcome."""

import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

from tests.engine.harness import DONE, finish, witnessed
from tests.support.documents import EXIT_0, command, effect, node, typed, undo, write
from tests.support.machine import is_alive, last_task, require, statuses, until

HOLD = """
import os, sys, time
open("ledger", "a").write("a\\n")
while not os.path.exists("a.go"): time.sleep(0.005)
"""
PROGRAM = """
import json, sys
import melra

@melra.workflow
def body():
    return melra.effect(json.loads(open("request.json").read()))["stdout"]
"""


@pytest.fixture(params=["off", "required"])
def either(request, machine):
    """With no sandbox, and with one."""
    if request.param == "required":
        require("bwrap", "bubblewrap")
    machine.policy(sandbox=request.param)
    return machine


def held(then="", **more):
    return command("python3", "-S", "-c", HOLD + then, **{"evidence": [EXIT_0], **more})


def orphaned(machine, *nodes):
    run_id = machine.plan(*nodes)
    machine.kill_during(run_id, "a", release=False)
    return run_id


def ended(machine, *nodes):
    run_id = orphaned(machine, *nodes)
    machine.release("a")
    until(machine.no_attempt_is_running)
    return run_id


def waiting(machine, *args):
    owner = machine.spawn(*args)
    assert "waiting for the command" in owner.stderr.readline()
    return owner


def result_of(machine, run):
    return machine.melra("inspect", last_task(run, "a"), "--reveal")["task"]["result"]


def test_a_later_owner_waits_for_it_and_hands_its_output_on(either):
    printing = held("print('x' * 200_000); print('last')", fields={"maxOutputChars": 300_000})
    saving = write("saved", "${{ nodes.a.result.stdout }}")
    run_id = orphaned(either, node("a", printing), node("b", saving, "a"))
    owner = waiting(either, "workflow", "resume", run_id, "--yes")
    either.release("a")
    code, run, _ = finish(owner)
    assert (code, either.task_statuses(run, "a")) == (0, ["verified_success"])
    assert (either.work / "saved").read_text() == "x" * 200_000 + "\nlast\n"
    assert (either.ledger, os.listdir(either.home / "attempts")) == (["a"], [])


@pytest.mark.both_stores
def test_no_false_success_for_one_that_failed_though_its_reconciliation_holds(machine):
    failing = effect("a", hold=True, exit=3, **witnessed("a"))
    run = machine.resume(ended(machine, node("a", failing), node("b", effect("b"), "a")), exit=2)
    assert (machine.task_statuses(run, "a"), machine.ledger) == (["partial"], ["a"])
    result = result_of(machine, run)
    assert (result["exitCode"], result["stderr"]) == (3, "a went wrong\n")


def test_it_still_gets_all_of_a_large_input(either):
    reading = held("print(len(sys.stdin.read()))", fields={"input": "x" * 3_000_000})
    run = either.resume(ended(either, node("a", reading)))
    assert result_of(either, run)["stdout"] == "3000001\n"


@pytest.mark.parametrize(
    ("limit", "code"),
    [
        ({"fields": {"timeoutMs": 2500}}, "timed_out"),
        ({"budget": {"maxDurationMs": 2500}}, "budget_exhausted"),
    ],
)
def test_its_time_is_kept_with_no_engine(machine, limit, code):
    run_id = orphaned(machine, node("a", held(**limit)))
    until(machine.no_attempt_is_running)
    run = machine.resume(run_id, exit=2)
    assert statuses(run) == {"a": "recovery_required"}
    assert run["nodes"]["a"]["error"].startswith(code)
    assert (result_of(machine, run)["timedOut"], machine.outcome_files()) == (True, [])


def test_a_kill_before_the_supervisor_has_its_orders_costs_only_a_fresh_task(either):
    run_id = either.plan(node("a", effect("a")))
    either.die_resuming("orders", run_id)
    assert either.task_statuses(either.resume(run_id), "a") == ["failed", "verified_success"]
    assert either.ledger == ["a"]


@pytest.mark.parametrize("is_waited_for", [True, False])
def test_a_cancel_stops_it(either, is_waited_for):
    run_id = orphaned(either, node("a", effect("a", hold=True)))
    pid = either.pid_of("a")
    owner = is_waited_for and waiting(either, "workflow", "resume", run_id)
    either.call("workflow", "cancel", run_id)
    assert not owner or finish(owner)[0] == 2
    run = either.inspect(run_id)
    assert run["nodes"]["a"]["error"].startswith("cancelled")
    assert (result_of(either, run)["signal"], is_alive(pid)) == ("SIGTERM", False)


def test_a_cancel_lets_a_compensation_end(machine):
    held_undo = undo("z") | {"request": effect("a", hold=True)}
    run_id = machine.plan(
        node("z", effect("z")), typed("ask", "human_input", prompt="?"), held_undo
    )
    machine.resume(run_id, exit=4)
    first = machine.spawn("workflow", "cancel", run_id, "--compensate", "--yes")
    until(lambda: "a" in machine.ledger)
    first.kill()
    first.communicate()
    owner = waiting(machine, "workflow", "resume", run_id)
    machine.release("a")
    finish(owner)
    assert machine.task_statuses(machine.inspect(run_id), held_undo["id"]) == ["verified_success"]


def test_whoever_waits_can_be_interrupted(machine):
    run_id = orphaned(machine, node("a", effect("a", hold=True)))
    owner = waiting(machine, "workflow", "resume", run_id)
    owner.send_signal(signal.SIGINT)
    owner.send_signal(signal.SIGTERM)
    finish(owner)
    assert machine.inspect(run_id)["nodes"]["a"]["error"].startswith("interrupted")
    assert machine.no_attempt_is_running()


def test_whoever_waits_can_be_killed_in_turn(machine):
    run_id = orphaned(machine, node("a", effect("a", hold=True)))
    (owner := waiting(machine, "workflow", "resume", run_id)).kill()
    owner.communicate()
    machine.release("a")
    assert (machine.resume(run_id)["status"], machine.ledger) == (DONE, ["a"])


def test_a_worker_takes_its_outcome(machine):
    run_id = orphaned(machine, node("a", effect("a", hold=True)))
    machine.spawn("worker")
    until(lambda: "workflow.recovered" in machine.event_types(run_id))
    machine.release("a")
    until(lambda: machine.inspect(run_id)["status"] == DONE)


def test_a_python_workflow_is_given_its_result(machine):
    (machine.work / "app.py").write_text(PROGRAM)
    Path(machine.save(held("print('real')"))).rename(machine.work / "request.json")
    first = machine.spawn(*(run := ("workflow", "run", "app.py:body", "--id", "r", "--yes")))
    until(lambda: machine.ledger)
    first.kill()
    first.communicate()
    second = waiting(machine, *run)
    machine.release("a")
    assert finish(second)[0] == 0
    assert "real\\n" in machine.call("workflow", "inspect", "r", "--reveal").stdout


def test_nobody_can_deny_an_outcome_that_has_yet_to_be_recorded(machine):
    run_id = ended(machine, node("a", effect("a", hold=True)))
    task_id = last_task(machine.inspect(run_id), "a")
    assert f"workflow resume {run_id}" in machine.error("resolve", task_id, "--as", "not-applied")
    assert (machine.resume(run_id)["status"], machine.ledger) == (DONE, ["a"])


def test_the_outcome_is_sealed_at_rest(machine):
    ended(machine, node("a", held("print('canary-' * 100)")))
    (path,) = machine.outcome_files()
    assert path.stat().st_size > 700
    assert b"canary" not in path.read_bytes()


@pytest.mark.parametrize("harm", ["altered", "cut short", "deleted", "another task's"])
def test_no_false_success_from_an_outcome_that_is(machine, harm):
    run_id = ended(machine, node("a", effect("a", hold=True)))
    (path,) = machine.outcome_files()
    sealed = path.read_bytes()
    if harm == "deleted":
        shutil.rmtree(path.parent)
    elif harm == "another task's":
        other = machine.plan(node("b", effect("b", hold=True)))
        machine.kill_during(other, "b", release=False)
        machine.release("b")
        until(machine.no_attempt_is_running)
        next(each for each in machine.outcome_files() if each != path).replace(path)
    else:
        path.write_bytes(sealed[:-1] + bytes([sealed[-1] ^ 1]) * (harm == "altered"))
    assert statuses(machine.resume(run_id, exit=2)) == {"a": "recovery_required"}


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_command_in_a_sandbox_reaches_neither_its_supervisor_nor_the_outcome(machine):
    require("bwrap", "bubblewrap")
    prying = f"""
print(sorted(os.listdir("/proc/self/fd")))
for path in "/proc/1/mem", "/proc/1/environ", "/proc/1/fd/0", {str(machine.home / "attempts")!r}:
    try: os.open(path, os.O_RDONLY); print(path)
    except OSError: pass
os.kill(1, 9)
"""
    run = machine.resume(ended(machine, node("a", held(prying))))
    assert result_of(machine, run)["stdout"] == "['0', '1', '2', '3']\n"


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_memory_stays_bounded_however_much_it_prints(machine):
    machine.policy(sandbox="off")
    flood = (
        "for _ in range(300): os.write(1, b'x' * 2**20); os.write(2, b'x' * 2**20)\n"
        "peak = open(f'/proc/{os.getppid()}/status').read().partition('VmHWM:')[2].split()[0]\n"
        "open('peak', 'w').write(peak)"
    )
    machine.resume(ended(machine, node("a", held(flood, fields={"maxOutputChars": 1000}))))
    assert int((machine.work / "peak").read_text()) < 50 * 1024


def test_a_supervisor_that_is_killed_under_a_live_engine_leaves_doubt_and_no_process(machine):
    machine.policy(sandbox="off")
    owner = machine.start(machine.plan(node("a", effect("a", hold=True))), "a")
    pid = machine.pid_of("a")
    machine.kill_supervisor()
    assert statuses(finish(owner)[1]) == {"a": "recovery_required"}
    until(lambda: not is_alive(pid))
