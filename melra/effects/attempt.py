"""One attempt at a task, and the trace that a change leaves in the home while it is open.

The trace is a file that answers two questions after a crash:

- *May it still be running?* The file is locked, and a command's processes inherit the lock.
- *Did it begin?* The file is written before the intent and says "not begun". That is erased,
  and synced, before the point of no return. Only those words prove anything: a trace that is
  missing or empty says nothing.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

from melra import disk
from melra.core.values import Cause, Fault
from melra.disk import FileLock

_NOT_BEGUN = b"not begun\n"
# A process that is being spawned holds every descriptor of ours for a moment.
_RELEASE_WAIT_SECONDS = 0.25

_OUT_OF_TIME = Fault("budget_exhausted", "it ran past budget.maxDurationMs", Cause.BUDGET)


class Attempt:
    def __init__(self, task_id: str, trace: FileLock | None = None) -> None:
        self.task_id = task_id
        self._trace = trace
        self._deadline = float("inf")
        self._stop: Fault | None = None

    @property
    def is_change(self) -> bool:
        return self._trace is not None

    @property
    def inheritable(self) -> tuple[int, ...]:
        """Descriptors that a child process must keep open."""
        return (self._trace.descriptor,) if self._trace else ()

    @property
    def provably_unbegun(self) -> bool:
        return self._trace is not None and os.pread(self._trace.descriptor, 64, 0) == _NOT_BEGUN

    def allow(self, duration_ms: int) -> None:
        self._deadline = time.monotonic() + duration_ms / 1000

    def stop(self, why: Fault) -> None:
        """Asks it to end early. May be called from any thread."""
        self._stop = self._stop or why

    def reason_to_stop(self) -> Fault | None:
        return self._stop or (_OUT_OF_TIME if time.monotonic() >= self._deadline else None)

    def begin(self) -> None:
        if self._trace:
            os.ftruncate(self._trace.descriptor, 0)
            disk.sync(self._trace.descriptor)

    def mark_unbegun(self) -> None:
        """Also keeps a proof that the attempt never landed, before tidying away its source."""
        if self._trace:
            os.ftruncate(self._trace.descriptor, 0)
            os.pwrite(self._trace.descriptor, _NOT_BEGUN, 0)

    def note_process(self, pid: int) -> None:
        """Lets a later owner tell a person which process to wait for."""
        if self._trace:
            with suppress(OSError):
                os.pwrite(self._trace.descriptor, b"%d\n" % pid, 0)

    def close(self) -> None:
        if self._trace:
            self._trace.close()

    def discard(self) -> None:
        """Call it once the log says how the attempt ended."""
        if self._trace:
            with suppress(OSError):
                self._trace.remove()


class Traces:
    """The traces of one stream's changes."""

    def __init__(self, home: Path, stream_label: str) -> None:
        self._directory = home / "attempts"
        self._prefix = f"{stream_label}."

    def open(self, task_id: str) -> Attempt:
        """For a change whose intent is about to be committed."""
        attempt = self.reopen(task_id)
        if attempt is None:
            raise BlockingIOError(f"{self._path(task_id)} is locked by another process")
        try:
            attempt.mark_unbegun()
        except OSError:
            attempt.discard()
            raise
        return attempt

    def reopen(self, task_id: str) -> Attempt | None:
        """For an attempt that is in doubt. None while it may still be running."""
        trace = FileLock.acquire(self._path(task_id), _RELEASE_WAIT_SECONDS)
        return Attempt(task_id, trace) if trace else None

    def describe_holder(self, task_id: str) -> str:
        with suppress(OSError, ValueError):
            group = int(self._path(task_id).read_bytes())
            return f"its command is still running (process group {group})"
        return "it may still be running"

    def sweep(self, keep: set[str]) -> None:
        """Removes what a crash left behind, except the traces of the tasks in `keep`."""
        with suppress(OSError):
            for path in self._directory.glob(f"{self._prefix}*"):
                unwanted = path.name.removeprefix(self._prefix) not in keep
                if unwanted and (trace := FileLock.acquire(path)):
                    trace.remove()

    def _path(self, task_id: str) -> Path:
        return self._directory / f"{self._prefix}{task_id}"
