"""A command under its supervisor, as seen by the engine that starts it, or by a later one."""

import fcntl
import marshal
import os
import select
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import IO, NamedTuple, cast

from melra import notices
from melra.core.values import Fault
from melra.disk import FileLock
from melra.effects.attempt import INTERRUPTED, OUT_OF_TIME, Attempt
from melra.effects.patience import Patience, timed_out, within_timeout
from melra.effects.programs import inherited
from melra.effects.sandbox.bounds import INTERPRETER, PACKAGE
from melra.effects.sandbox.child import RETRIES, NotSetUp, complaint
from melra.effects.spawning import NotStarted, spawn
from melra.effects.terminal import outcome, supervisor
from melra.effects.terminal.launch import Launch
from melra.effects.terminal.model import TerminalOperation
from melra.effects.terminal.process import POLL_SECONDS, Ending
from melra.effects.terminal.spool import Writer

# Importing it here also leaves it compiled.
_SUPERVISOR = (
    f"import sys; sys.path.append(sys.argv[1]); import {supervisor.__name__.partition('.')[2]} "
    "as supervisor; supervisor.main(*map(int, sys.argv[2:]))"
)
# The supervisor keeps the time. These are for one that has itself been stopped, or is stuck.
_OVERDUE_MS = 10_000
_ANSWER_SECONDS = 10
_NOTHING = ("", None, False)


class Unreported(Exception):
    """The supervisor could not put the outcome on disk."""


class Orders(NamedTuple):
    operation: TerminalOperation
    attempt: Attempt
    key: bytes  # for this outcome alone
    spool: Writer | None = None  # for the supervisor to write


def run(launch: Launch, orders: Orders, held: Sequence[int] = ()) -> Ending:
    """`held` are further descriptors that stay open for as long as it runs."""
    path = orders.attempt.outcome_path
    assert path is not None
    if (file := FileLock.acquire(path)) is None:
        raise NotStarted(f"another process has {path}")
    with closing(file):
        # An earlier attempt may have left its outcome, or a request to stop.
        if os.fstat(file.descriptor).st_size:
            os.ftruncate(file.descriptor, 0)
        for _ in range(RETRIES):
            with suppress(NotSetUp):
                return _run(launch, orders, file.descriptor, held)
        return _run(launch, orders, file.descriptor, held)


def collect(orders: Orders) -> Ending | None:
    """Waits for a command that another engine started. None if it has left no outcome."""
    assert orders.attempt.outcome_path is not None
    try:
        file = os.open(orders.attempt.outcome_path, os.O_RDWR)
    except FileNotFoundError:
        return None
    try:
        if not _is_free(file):
            task_id = orders.attempt.task_id
            notices.warn(f"waiting for the command of task {task_id}", task_id=task_id)
        asked = _wait(lambda: _is_free(file), file, _patience(orders))
        return _ending(orders, file, asked)
    finally:
        os.close(file)


def _run(launch: Launch, orders: Orders, file: int, held: Sequence[int]) -> Ending:
    attempt = orders.attempt
    descriptors = (file, *attempt.inheritable, *held)
    argv = [str(INTERPRETER), "-I", "-S", "-B", "-c", _SUPERVISOR, str(PACKAGE)]
    argv = [*launch.wrapper(), *argv, *map(str, descriptors)]
    env = {} if launch.sandbox else inherited(["LD_LIBRARY_PATH"])  # Some Pythons need it.
    spool = [orders.spool.descriptor] if orders.spool else []
    with spawn(argv, Path("/"), env, [*descriptors, *spool]) as child:
        stdin, stdout, stderr = cast(list[IO[bytes]], [child.stdin, child.stdout, child.stderr])
        try:
            # If we die before it has all its orders, the supervisor takes this back.
            attempt.begin(child.pid)
            send(stdin, _encoded(launch, orders))
            asked = _wait(lambda: _has_hung_up(stdout), file, _patience(orders))
        finally:
            _kill(child)
        if not stdout.read():
            attempt.mark_unbegun()
            raise NotSetUp(f"its {launch.first_process} could not be set up ({complaint(stderr)})")
        if ending := _ending(orders, file, asked):
            return ending
        if said := complaint(stderr):
            raise Unreported(said)
        return Ending(-signal.SIGKILL, _NOTHING, _NOTHING, asked)


def send(pipe: IO[bytes], data: bytes) -> None:
    unsent = memoryview(data)
    with suppress(BrokenPipeError), pipe:
        while unsent:
            unsent = unsent[pipe.write(unsent) :]


def _kill(child: "subprocess.Popen[bytes]") -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)


def _patience(orders: Orders) -> Patience:
    timeout_ms = orders.operation.timeout_ms
    return within_timeout(timeout_ms, orders.attempt.reason_to_stop, extra_ms=_OVERDUE_MS)


def _wait(has_ended: Callable[[], bool], file: int, patience: Patience) -> Fault | None:
    """Gives the reason for which it asked the supervisor to stop, if it did."""
    while not has_ended():
        if fault := patience():
            with suppress(OSError):
                outcome.ask_to_stop(file)
            deadline = time.monotonic() + _ANSWER_SECONDS
            while not has_ended() and time.monotonic() < deadline:
                pass
            return fault
    return None


def _has_hung_up(pipe: IO[bytes]) -> bool:
    watching = select.poll()
    watching.register(pipe, select.POLLHUP)
    return bool(watching.poll(POLL_SECONDS * 1000))


def _is_free(file: int) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        time.sleep(POLL_SECONDS)
        return False
    return True


def _ending(orders: Orders, file: int, asked: Fault | None) -> Ending | None:
    if (found := outcome.read(file, orders.key)) is None:
        return None
    error, code, stopped, stdout, stderr = found
    if error:
        raise NotStarted(os.strerror(error))
    faults = {
        outcome.TIMEOUT: timed_out(orders.operation.timeout_ms),
        outcome.BUDGET: OUT_OF_TIME,
        # The engine that asked may have died since.
        outcome.ASKED: asked or orders.attempt.reason_to_stop() or INTERRUPTED,
    }
    return Ending(code, stdout, stderr, faults[stopped] if stopped else None)


def _encoded(launch: Launch, orders: Orders) -> bytes:
    """As bytes, since the supervisor has no locale."""
    operation, encode = orders.operation, os.fsencode
    timeout = (operation.timeout_ms / 1000, outcome.TIMEOUT)
    return marshal.dumps(
        {
            "argv": [*map(encode, launch.argv)],
            "cwd": encode(launch.cwd),
            "env": {encode(name): encode(value) for name, value in launch.env.items()},
            "writable": launch.bounds and [*map(encode, launch.bounds.writable)],
            "input": operation.stdin(),
            "kept": operation.kept_chars,
            "limits": [timeout, (orders.attempt.seconds_left, outcome.BUDGET)],
            "key": orders.key,
            "spool": orders.spool and (orders.spool.descriptor, orders.spool.key),
            "secrets": tuple(orders.attempt.secrets),
        }
    )
