"""Where a frozen store is thawed, and what is asked of it."""

import shutil
from contextlib import contextmanager
from pathlib import Path

from melra.disk import FileLock
from melra.log.sqlite.schema import FORMAT_VERSION
from tests.engine.harness import QuickMachine

HERE = Path(__file__).parent
# A run keeps the path of its workspace, so the store is made and thawed in one place.
PLACE = Path("/tmp/melra-frozen-store")
SCHEMA = "frozen"


def archive_of(number):
    return HERE / f"format-{number}.tar.gz"


RELEASED = [number for number in range(1, FORMAT_VERSION + 1) if archive_of(number).exists()]


@contextmanager
def machine_in_place():
    lock = FileLock.acquire(PLACE.with_suffix(".lock"), wait_seconds=100)
    assert lock, f"another test is stuck in {PLACE}"
    shutil.rmtree(PLACE, ignore_errors=True)
    PLACE.mkdir(mode=0o700)
    machine = QuickMachine(PLACE)
    machine.env["LOGNAME"] = "operator"
    try:
        yield machine
    finally:
        machine.close()
        shutil.rmtree(PLACE)
        lock.remove()


def shown(machine):
    """All that can be looked at, by id."""
    runs = [run["id"] for run in machine.melra("workflow", "list")["workflows"]]
    return {
        "runs": {run: machine.inspect(run, "--reveal") for run in runs},
        "events": {run: machine.melra("workflow", "events", run)["events"] for run in runs},
        "tasks": tasks_shown(machine),
    }


def tasks_shown(machine, run=None):
    listed = machine.melra("tasks", "--limit", 1000)["tasks"]
    tasks = [task["id"] for task in listed if run in (None, task.get("workflowId"))]
    return {task: machine.melra("inspect", task, "--reveal") for task in tasks}


def proofs(tasks):
    return {name: (task["receipts"], task.get("certificate")) for name, task in tasks.items()}
