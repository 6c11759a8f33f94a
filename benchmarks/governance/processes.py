"""The command line in processes of its own, to be killed or raced.

They are forked from a server that has the engine imported, so one starts in milliseconds.
"""

import multiprocessing
import os
import signal
import time
from contextlib import closing
from unittest.mock import patch

from benchmarks.governance.doors import call_main
from benchmarks.governance.fence import fence
from benchmarks.governance.judges import Unmet, expect

_PATIENCE_SECONDS = 30
_POLL_SECONDS = 0.002
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload([f"{__package__}.warm"])


class Child:
    """`melra ARGS`, from `go` on. It kills itself at `dies_at`: a boundary, and maybe an event."""

    def __init__(self, world, *args, dies_at=None):
        self._pipe, theirs = _FORKS.Pipe()
        given = (world.cli.arguments(*args), dict(os.environ), fence().open_ports, dies_at)
        self._process = _FORKS.Process(target=_live, args=(theirs, *given))
        with theirs:
            self._process.start()
        world.enter_context(closing(self))
        self._pipe.recv()

    def go(self):
        self._pipe.send("go")
        return self

    def signal(self, number):
        os.kill(self._process.pid, number)

    def wait(self):
        self._process.join(_PATIENCE_SECONDS)
        if self._process.exitcode is None:
            raise Unmet("a process did not end")
        return self._process.exitcode

    def wait_for_death(self):
        expect(self.wait(), -signal.SIGKILL, "the exit code of a process that was to be killed")

    def close(self):
        self._process.kill()
        self._process.join()
        self._pipe.close()


def race(world, *commands):
    """All are ready before any begins."""
    for child in [child.go() for child in [Child(world, *args) for args in commands]]:
        child.wait()


def until(condition):
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise Unmet("what the case waited for never happened")
        time.sleep(_POLL_SECONDS)


def _live(pipe, args, environment, ports, dies_at):
    fence().open_ports.update(ports)
    os.environ.clear()
    os.environ.update(environment)

    def observe(crossing):
        events = [type(record.event) for record in crossing.records]
        if dies_at in ((crossing.boundary, event) for event in (None, *events)):
            os.kill(os.getpid(), signal.SIGKILL)

    pipe.send("ready")
    pipe.recv()
    # `--verbose` is the command line's one way to give the engine an observer.
    with patch("melra.cli.verbose.log_to_stderr", return_value=observe):
        raise SystemExit(call_main(["--verbose", *args])[0])
