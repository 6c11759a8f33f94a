"""Filling a store, and mistreating the commands that keep it."""

import resource
import signal
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

from tests.support.documents import definition, info, node
from tests.support.machine import until


def engine_of(machine):
    return machine.open_engine(workspace=machine.work)


def finish_runs(machine, *run_ids, padding=0):
    with engine_of(machine) as engine:
        for run_id in run_ids:
            read = node("look", info(goal="look" + "." * padding))
            engine.resume(engine.plan(definition(read), run_id=run_id).id)


@contextmanager
def kept_busy(machine):
    """Another connection finishes run after run. Gives the ids of those finished so far."""
    stop, finished = threading.Event(), []

    def work():
        while not stop.is_set():
            finish_runs(machine, run_id := f"busy-{len(finished)}")
            finished.append(run_id)

    thread = threading.Thread(target=work)
    thread.start()
    try:
        until(lambda: finished)
        yield finished
        assert thread.is_alive(), "the other writer met an error"
    finally:
        stop.set()
        thread.join()


def kill_after(machine, function, call, *args):
    program = [sys.executable, str(Path(__file__).with_name("dying.py")), function, str(call)]
    done = machine.call(*args, program=program)
    assert done.returncode == -signal.SIGKILL, done.stderr


def limited(name, most):
    """Options for a command whose process has that resource limit."""
    return {"preexec_fn": lambda: resource.setrlimit(getattr(resource, name), (most, most))}
