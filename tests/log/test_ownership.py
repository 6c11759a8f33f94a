"""Only a death frees a lock, epochs fence a displaced owner, and a fork inherits nothing."""

import shutil
import sys

import pytest

import melra
from melra.disk import NamedLock
from tests.engine.harness import DONE, finish, witnessed
from tests.support.documents import effect, node
from tests.support.machine import last_task, statuses, until

FORKING = """
import os, sys, threading, time
import melra

@melra.mutation(check=lambda: melra.Applied(None))
def hold() -> None:
    is_held.set()
    time.sleep(100)

@melra.workflow
def forking_flow() -> None:
    hold()

engine, is_held = melra.Engine(), threading.Event()
if sys.argv[1:] == ["again"]:
    sys.exit(print(engine.resume("run").status))
journal = engine._embedding.runtime.journal
engine.start(forking_flow, run_id="run")
is_held.wait()
with journal.lock:
    is_parent = os.fork()
if is_parent:
    os._exit(0)
for transaction in (journal.read, lambda: journal.write(synced=True)):
    try:
        with transaction():
            print("used", flush=True)
    except melra.MelraError as error:
        print(error.code, flush=True)
while not os.path.exists("child.go"):
    time.sleep(0.005)
"""
# As on PostgreSQL, where an owner that is cut off loses its lock and lives on.
WITHOUT_ITS_LOCK = """
from types import SimpleNamespace
from melra.cli import main
from melra.log.sqlite.store import SqliteStore

SqliteStore.lock = lambda *args: SimpleNamespace(remove=lambda: None, is_held=True)
main()
"""
RACING = """
import os, sys
from pathlib import Path
from melra.disk import NamedLock

taken = 0
while taken < 300:
    if lock := NamedLock.acquire(Path(), "run"):
        os.mkdir("inside")
        os.rmdir("inside")
        lock.remove()
        taken += 1
"""


def displace(machine):
    """Takes a run from an owner that is alive."""
    run_id = machine.plan(node("a", effect("a", hold=True)), node("b", effect("b"), "a"))
    program = [sys.executable, "-c", WITHOUT_ITS_LOCK]
    owner = machine.spawn("workflow", "resume", run_id, "--yes", program=program)
    until(lambda: "a" in machine.ledger)
    machine.outcome_files()[0].unlink()  # Another host would not have it, and could not wait.
    assert statuses(machine.resume(run_id, exit=2)) == {"a": "recovery_required", "b": "pending"}
    return run_id, owner


def test_a_displaced_owner_is_fenced_and_dispatches_nothing_more(machine):
    run_id, owner = displace(machine)
    task_id = last_task(machine.inspect(run_id), "a")
    assert machine.code("resolve", task_id, "--as", "not-applied") == "task_still_in_flight"
    machine.release("a")
    code, _, stderr = finish(owner)
    assert (code, "workflow_lease_held" in stderr) == (1, True)
    assert machine.ledger == ["a"]
    assert machine.melra("log", "verify")["ok"]


def test_an_outcome_that_arrives_late_settles_a_parked_task(machine):
    run_id, owner = displace(machine)
    machine.release("a")
    finish(owner)
    assert machine.resume(run_id)["status"] == DONE
    assert machine.ledger == ["a", "b"]


def test_an_outcome_that_arrives_late_is_a_conflict_on_a_settled_task(machine):
    run_id, owner = displace(machine)
    machine.melra("resolve", last_task(machine.inspect(run_id), "a"), "--as", "applied")
    machine.release("a")
    finish(owner)
    assert "task.conflicted" in machine.event_types(run_id)


def test_each_change_of_owner_raises_the_epoch(machine):
    run_id = machine.plan(node("a", effect("a")))
    for _ in range(3):
        machine.melra("workflow", "resume", run_id, exit=3)
    events = machine.melra("workflow", "events", run_id)["events"]
    assert [e["data"]["epoch"] for e in events if e["type"] == "owner.changed"] == [1, 2, 3]


@pytest.mark.both_stores
def test_a_forked_child_can_neither_use_the_store_nor_keep_its_dead_parents_run(machine):
    (machine.work / "forking.py").write_text(FORKING)
    parent = machine.spawn("forking.py", program=[sys.executable])
    try:
        parent.wait()
        assert [parent.stdout.readline() for _ in range(2)] == ["store_forked\n"] * 2
        with machine.open_engine() as engine:
            until(lambda: not engine._embedding.runtime.journal.is_owned("run"), 30)
        assert machine.call("forking.py", "again", program=[sys.executable]).stdout == f"{DONE}\n"
    finally:
        machine.release("child")


def clean_up(machine):
    """As a clean-up of stale locks or temporary files would."""
    for each in machine.home.iterdir():
        if each.is_dir():
            shutil.rmtree(each)
        elif each.suffix == ".lock":
            each.unlink()


def test_a_lock_is_held_by_one_at_a_time(machine):
    racers = [machine.spawn(program=[sys.executable, "-c", RACING]) for _ in range(3)]
    assert [(each.communicate()[1], each.returncode) for each in racers] == [("", 0)] * 3


def test_a_lock_excludes_its_own_process_and_only_its_own_name(tmp_path):
    held, other = NamedLock.acquire(tmp_path, "a"), NamedLock.acquire(tmp_path, "b")
    assert (other.is_held, NamedLock.acquire(tmp_path, "a")) == (True, None)
    assert list(tmp_path.iterdir()) == []
    held.remove()
    other.remove()
    NamedLock.acquire(tmp_path, "a").remove()


@pytest.mark.both_stores
def test_a_clean_up_of_the_home_leaves_a_live_owner_its_run(machine):
    run_id = machine.plan(node("a", effect("a", hold=True)))
    owner = machine.start(run_id, "a")
    clean_up(machine)
    assert machine.code("workflow", "resume", run_id, "--yes") == "workflow_lease_held"
    machine.release("a")
    assert (finish(owner)[0], machine.ledger) == (0, ["a"])


def test_a_command_whose_trace_was_deleted_is_not_taken_to_have_ended(machine):
    run_id = machine.plan(
        node("a", effect("a", hold=True, **witnessed("a"))), node("b", effect("b"), "a")
    )
    machine.kill_during(run_id, "a", release=False)
    clean_up(machine)
    for _ in range(2):
        assert "may still be running" in machine.resume(run_id, exit=2)["nodes"]["a"]["error"]
    assert machine.ledger == ["a"]


def test_a_clean_up_lets_nobody_deny_or_undo_a_step_that_runs_on(machine):
    effects = []

    @melra.mutation(
        timeout=0.01, check=lambda: melra.NotApplied(), undo=lambda _: effects.append("refund")
    )
    def overdue_charge() -> None:
        until((machine.work / "go").exists)
        effects.append("charge")

    flow = melra.workflow(name="overdue")(lambda: overdue_charge())
    with machine.open_engine() as engine:
        for _ in range(2):
            with pytest.raises(melra.RecoveryRequired, match="may still be running") as parked:
                engine.run(flow, run_id="r")
            clean_up(machine)
        engine.resolve(parked.value.run.waiting[0].task_id, melra.Applied())
        clean_up(machine)
        with pytest.raises(melra.Refused, match="nothing is undone yet"):
            engine.cancel("r", compensate=True)
        (machine.work / "go").touch()
        until(lambda: effects)
        assert (engine.resume("r").status, effects) == ("cancelled", ["charge", "refund"])
