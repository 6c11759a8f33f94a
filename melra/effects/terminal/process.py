"""A read or a job, which the engine tends itself, and what any command comes to."""

import os
import selectors
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple, cast

from melra.core.values import Fault
from melra.effects.sandbox.bounds import Bounds
from melra.effects.sandbox.child import Confined
from melra.effects.sandbox.refusals import refusal_in
from melra.effects.spawning import spawn
from melra.effects.terminal.capture import WAS_MASKED, Capture, Kept
from melra.evidence.inexact import INEXACT, MASKED
from melra.evidence.lookup import Result

POLL_SECONDS = 0.02
_TERMINATION_GRACE_SECONDS = 1.0
_DRAIN_SECONDS = 0.2
_CHUNK_BYTES = 65_536
_LAST_WORDS_CHARS = 4_000


Start = Callable[
    [Sequence[str], Path, Mapping[str, str], Sequence[int]], "subprocess.Popen[bytes] | Confined"
]


class Ending(NamedTuple):
    code: int | None  # negative for a signal, and None while it runs
    stdout: Kept
    stderr: Kept
    fault: Fault | None = None  # why it was stopped

    @property
    def exit_code(self) -> int | None:
        return None if self.code is None or self.code < 0 else self.code

    @property
    def signal_name(self) -> str | None:
        if (code := self.code) is None or code >= 0:
            return None
        return signal.Signals(-code).name if -code in set(signal.Signals) else f"signal {-code}"

    @property
    def status(self) -> Result:
        return {"exitCode": self.exit_code, "signal": self.signal_name}

    @property
    def output(self) -> Result:
        kept = {"stdout": self.stdout, "stderr": self.stderr}
        flaws = {name: flaw for name, (_, flaw, _) in kept.items() if flaw}
        inexact = {name: MASKED if flaw == WAS_MASKED else flaw for name, flaw in flaws.items()}
        return {
            **{name: text for name, (text, _, _) in kept.items()},
            "truncated": any(was_cut for _, _, was_cut in kept.values()),
            **({INEXACT: inexact} if inexact else {}),
        }

    def explained(self, bounds: Bounds | None) -> Result:
        """For the result of a command that has failed in a sandbox."""
        if bounds is None or not self.exit_code:
            return {}
        said = "\n".join(text[-_LAST_WORDS_CHARS:] for text, _, _ in (self.stdout, self.stderr))
        return {"sandboxRefusal": refusal} if (refusal := refusal_in(said, bounds)) else {}


class Process:
    def __init__(
        self,
        argv: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        stdout: Capture,
        stderr: Capture,
        inherited: Sequence[int] = (),
        start: Start = spawn,
    ) -> None:
        self.stdout, self.stderr = stdout, stderr
        self._child = start(argv, cwd, env, inherited)
        self.pid = self._child.pid
        self._stdin = cast(IO[bytes], self._child.stdin)
        self._unsent = memoryview(b"")
        self._close_when_sent = False
        self.lost_input = False
        os.set_blocking(self._stdin.fileno(), False)
        self._selector = selectors.PollSelector()
        for pipe, capture in ((self._child.stdout, stdout), (self._child.stderr, stderr)):
            self._selector.register(cast(IO[bytes], pipe), selectors.EVENT_READ, capture)

    @property
    def ending(self) -> Ending:
        return Ending(self._child.returncode, self.stdout.kept(), self.stderr.kept())

    @property
    def has_unsent_input(self) -> bool:
        return len(self._unsent) > 0

    @property
    def takes_input(self) -> bool:
        return not self._stdin.closed

    @property
    def is_busy(self) -> bool:
        """Whether there is output to read, or room for input, right now."""
        return bool(self._selector.select(0))

    def feed(self, data: bytes, *, last: bool) -> None:
        if not self.has_unsent_input:
            self._selector.register(self._stdin, selectors.EVENT_WRITE)
        self._unsent, self._close_when_sent = memoryview(bytes(self._unsent) + data), last
        self._write()

    def pump(self, seconds: float = POLL_SECONDS) -> bool:
        """Moves input and output for at most `seconds`, and says whether it is still running."""
        if self._selector.get_map():
            for key, _ in self._selector.select(seconds):
                self._read(key) if key.data else self._write()
        else:
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(seconds)
        return self._child.poll() is None

    def stop(self) -> None:
        """Asks it to end. `finish` then insists."""
        self._signal_group(signal.SIGTERM)
        deadline = time.monotonic() + _TERMINATION_GRACE_SECONDS
        while self.pump() and time.monotonic() < deadline:
            pass

    def finish(self) -> None:
        """Kills whatever is left of its process group, and reads the last of the output."""
        self._signal_group(signal.SIGKILL)
        self._child.wait()
        # A process that left the group may hold the pipes open for ever.
        deadline = time.monotonic() + _DRAIN_SECONDS
        overdue = False
        while self._selector.get_map() and not overdue:
            # One read always follows the deadline, or a stall here would lose output.
            overdue = time.monotonic() >= deadline
            self.pump()
        self.stdout.add(b"")
        self.stderr.add(b"")
        self._selector.close()
        for pipe in (self._stdin, self._child.stdout, self._child.stderr):
            cast(IO[bytes], pipe).close()

    def _signal_group(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, number)

    def _read(self, key: selectors.SelectorKey) -> None:
        data = os.read(key.fd, _CHUNK_BYTES)
        key.data.add(data)
        if not data:
            self._selector.unregister(key.fileobj)

    def _write(self) -> None:
        try:
            self._unsent = self._unsent[os.write(self._stdin.fileno(), self._unsent) :]
        except BlockingIOError:
            return
        except BrokenPipeError:
            self._unsent, self._close_when_sent = memoryview(b""), True
            self.lost_input = True
        if not self.has_unsent_input:
            self._selector.unregister(self._stdin)
            if self._close_when_sent:
                self._stdin.close()
