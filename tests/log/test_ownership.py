"""Epochs fence a displaced owner, and a fork inherits neither store nor lock."""

import sys

from tests.engine.harness import DONE, finish
from tests.support.documents import effect, info, node
from tests.support.machine import last_task, statuses

FORKING = """
import os, sys, time
from melra.engine.runtime import Runtime
from melra.engine.settings import Settings
from melra.errors import MelraError

journal = Runtime(Settings.from_environment(os.environ)).journal
lock = journal.own(sys.argv[1])
if os.fork():
    os._exit(0)
for transaction in (journal.read, lambda: journal.write(synced=True)):
    try:
        with transaction():
            print("used", flush=True)
    except MelraError as error:
        print(error.code, flush=True)
while not os.path.exists("child.go"):
    time.sleep(0.005)
"""


def displace(machine):
    """Takes a run from an owner that is alive, by unlinking its lock file."""
    run_id = machine.plan(node("a", effect("a", hold=True)), node("b", effect("b"), "a"))
    owner = machine.start(run_id, "a")
    (lock,) = (machine.home / "owners").iterdir()
    lock.unlink()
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


def test_a_forked_child_can_neither_use_the_store_nor_keep_its_dead_parents_run(machine):
    run_id = machine.plan(node("a", info()))
    parent = machine.spawn(run_id, program=[sys.executable, "-c", FORKING])
    try:
        parent.wait()
        assert [parent.stdout.readline() for _ in range(2)] == ["store_forked\n"] * 2
        assert machine.resume(run_id)["status"] == DONE
    finally:
        machine.release("child")
