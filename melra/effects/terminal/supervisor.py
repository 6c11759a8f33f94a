"""The process that runs a change's command, and needs no engine to see it to its end.

It feeds the command, keeps its output and its time, and leaves the outcome on disk. In a sandbox it
is the first process, in place of `init.py`. The other end is `supervised.py`.

Every command waits for it to start. So it is loaded from outside our package, and what it imports
is named relatively, and imports next to nothing.
"""

import marshal
import os
import select
import sys
import time

from ..sandbox.init import signals, start
from . import outcome
from .capture import Kept, captures
from .spool import Writer

_LOOK_MS = 20
_TERMINATION_GRACE_SECONDS = 1.0
_PIPE_BYTES = 1 << 20  # the most that one holds


def main(outcome_file: int, trace: int, *held: int) -> None:
    """Its orders come on stdin, and only once the trace says that the attempt has begun."""
    try:
        orders = marshal.load(sys.stdin.buffer)
    except EOFError:
        os.ftruncate(trace, 0)
        os.pwrite(trace, outcome.NOT_BEGUN, 0)
        return
    writable = orders["writable"]
    # Outside a sandbox the trace's lock is how a process that leaves our session is tracked.
    for descriptor in (outcome_file,) if writable is None else (outcome_file, trace, *held):
        os.set_inheritable(descriptor, False)
    if spool := orders["spool"] and Writer(*orders["spool"]):
        os.set_inheritable(spool.descriptor, False)
    command = _Command(orders["input"], orders["kept"], orders["secrets"], spool)
    error = command.start(orders["argv"], orders["cwd"], orders["env"], writable)
    stopped = None if error else command.see_out(orders["limits"], outcome_file)
    try:
        stdout, stderr = command.last_output()
        outcome.write(outcome_file, orders["key"], (error, command.code, stopped, stdout, stderr))
    except OSError as failure:
        _say(2, str(failure))
    finally:
        _end_all()


class _Command:
    def __init__(
        self,
        stdin: bytes,
        kept_chars: tuple[int, int],
        secrets: tuple[str, ...],
        spool: Writer | None,
    ) -> None:
        self._spool = spool
        self.code = self._pid = 0
        self._is_running = False
        self._unsent = memoryview(stdin)
        (theirs, self._stdin), out, err, (self._woken, waking) = (os.pipe() for _ in range(4))
        self._streams = (theirs, out[1], err[1])
        stdout, stderr = captures(kept_chars, secrets, spool)
        self._captures = {out[0]: stdout, err[0]: stderr}
        self._pipes = select.poll()
        for pipe in (self._stdin, *self._captures, self._woken, waking):
            os.set_blocking(pipe, False)
        for pipe in (*self._captures, self._woken):
            self._pipes.register(pipe, select.POLLIN)
        self._pipes.register(self._stdin, select.POLLOUT)
        signals.set_wakeup_fd(waking, warn_on_full_buffer=False)
        signals.signal(signals.SIGCHLD, lambda *_: None)

    def start(
        self, argv: list[bytes], cwd: bytes, env: dict[bytes, bytes], writable: list[bytes] | None
    ) -> int:
        """Gives an errno, or 0."""
        try:
            self._pid = start(argv, cwd, env, writable, lambda: _say(1, "starting"), self._streams)
        except ChildProcessError as error:
            return error.errno or 1
        self._is_running = True
        for stream in self._streams:
            os.close(stream)
        return 0

    def see_out(self, limits: list[tuple[float, str]], outcome_file: int) -> str | None:
        """Waits for its end, and says why it had to be stopped, if it had."""
        seconds, why = min(limits)
        deadline = time.monotonic() + seconds
        while self._pump():
            if time.monotonic() >= deadline:
                return self._stop(why)
            if outcome.is_asked_to_stop(outcome_file):
                return self._stop(outcome.ASKED)
        return None

    def last_output(self) -> list[Kept]:
        """It waits for no more, since a process that was left behind may hold the pipes open."""
        for pipe, capture in self._captures.items():
            capture.add(_available(pipe) or b"")
            capture.add(b"")
        if self._spool:
            self._spool.flush()
        return [capture.kept() for capture in self._captures.values()]

    def _stop(self, why: str) -> str:
        _signal_all(signals.SIGTERM)
        deadline = time.monotonic() + _TERMINATION_GRACE_SECONDS
        while self._pump():
            if time.monotonic() >= deadline:
                os.kill(self._pid, signals.SIGKILL)
        return why

    def _pump(self) -> bool:
        """Moves input and output for a moment, and says whether it is still running."""
        for pipe, _ in self._pipes.poll(_LOOK_MS):
            if pipe == self._stdin:
                self._feed()
            elif (data := _available(pipe)) == b"":
                self._pipes.unregister(pipe)
            elif data and pipe in self._captures:
                self._captures[pipe].add(data)
        if self._spool:
            self._spool.flush_if_due()
        # The first process of a sandbox also inherits its orphans.
        while self._is_running and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == self._pid:
                self.code, self._is_running = os.waitstatus_to_exitcode(ended[1]), False
        return self._is_running

    def _feed(self) -> None:
        try:
            self._unsent = self._unsent[os.write(self._stdin, self._unsent) :]
        except BlockingIOError:
            return
        except BrokenPipeError:
            self._unsent = memoryview(b"")
        if not self._unsent:
            self._pipes.unregister(self._stdin)
            os.close(self._stdin)


def _available(pipe: int) -> bytes | None:
    try:
        return os.read(pipe, _PIPE_BYTES)
    except BlockingIOError:
        return None


def _say(descriptor: int, words: str) -> None:
    try:  # noqa: SIM105 (importing contextlib would add to every command's start)
        os.write(descriptor, f"{words}\n".encode())
    except OSError:
        pass  # The engine has died.


def _signal_all(number: int) -> None:
    """All else in the sandbox, or with none our own process group."""
    try:  # noqa: SIM105
        os.kill(-1 if os.getpid() == 1 else 0, number)
    except (ProcessLookupError, PermissionError):
        pass


def _end_all() -> None:
    """Our lock is free only after that, so nothing changes while the evidence is weighed."""
    os.kill(0, signals.SIGCONT)  # The command may have stopped the sandbox's outer process.
    _signal_all(signals.SIGKILL)
    try:
        while True:
            os.wait()
    except ChildProcessError:
        os._exit(0)
