"""One attempt at a task, and the trace that a change leaves in the home while it is open.

The trace is a file that answers two questions after a crash:

- *Did it begin?* The file is written before the intent and says "not begun". That is replaced,
  and synced, before the point of no return: either the words, or the whole file.
- *May it still be running?* The file is locked, and a command's processes inherit the lock. It
  also names their process group.

Only a trace that holds something proves anything. One that is missing or empty may have been
deleted under a process that lives on.

Beside a command's trace is the file in which its supervisor leaves the outcome.
"""

import math
import os
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from melra import disk
from melra.core.values import Cause, Fault, StepKeys
from melra.disk import FileLock, NamedLock
from melra.effects import groups
from melra.effects.syncs import sync_directory
from melra.effects.terminal.outcome import NOT_BEGUN, is_written
from melra.errors import StoreError
from melra.loops import EventLoop

if TYPE_CHECKING:
    from melra.core.state import State
    from melra.effects.transcript import Transcript

# As long as the words that it replaces, so that no truncation is needed.
_BEGUN, _REFUSED = b"begun\n".rjust(len(NOT_BEGUN)), b"refused\n"
_OUTCOME, _SUCCESSOR = ".outcome", ".next"
# A process that is being spawned holds every descriptor of ours for a moment.
_RELEASE_WAIT_SECONDS = 0.25
_LOOK_AGAIN_SECONDS = 0.02
_MAX_TRACE_BYTES = 256

CANCELLED = Fault("cancelled", "it was cancelled while it ran", Cause.CANCELLED)
INTERRUPTED = Fault("interrupted", "the process running it was told to stop", Cause.INTERRUPTED)
OUT_OF_TIME = Fault("budget_exhausted", "it ran past budget.maxDurationMs", Cause.BUDGET)


class Tenant(NamedTuple):
    """Whose attempt it is. What an adapter keeps between tasks is kept apart by this."""

    run_id: str | None = None
    client: str | None = None  # an OAuth client's principal


class Attempt:
    tenant = Tenant()
    principal = ""  # as its request names it, so it parts only those who wish to be apart
    number = 1  # among its task's attempts
    repeats = False  # its author says that the change is idempotent
    secrets: tuple[str, ...] = ()  # values that nothing may store or show
    outcome_path: Path | None = None  # if its outcome is kept until the log has it
    once_recorded: Callable[[], None] | None = None  # drops what is kept for as long as that
    loop: EventLoop | None = None  # for an async check
    # For its transcript
    state: "State"  # that has its task, even after a failed commit has made the stream forget it
    unrecorded: object = None  # the arguments that its request has only by digest
    is_being_checked = False  # it has been reopened for its check
    is_over = False  # so whatever still has its context works for others
    transcript: "Transcript | None" = None  # once it has logged or raised
    traceback: list[str] | None = None  # until that is in its transcript
    _deadline = math.inf
    _stop: Fault | None = None
    _ask: Callable[[], Fault | None] | None = None

    def __init__(
        self, task_id: str, trace: FileLock | None = None, is_change: bool = False
    ) -> None:
        self.task_id, self.keys = task_id, StepKeys(task_id)
        self.has_trace, self._trace = trace is not None, trace
        self.is_change = is_change or self.has_trace

    @property
    def inheritable(self) -> tuple[int, ...]:
        """Descriptors that a child process must keep open."""
        return (self._trace.descriptor,) if self._trace else ()

    @property
    def provably_unbegun(self) -> bool:
        return self._traced() == NOT_BEGUN

    @property
    def was_refused(self) -> bool:
        return self._traced() == _REFUSED

    @property
    def has_lost_its_trace(self) -> bool:
        return not self._traced()

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def allow(self, duration_ms: int) -> None:
        self._deadline = time.monotonic() + duration_ms / 1000

    def stop_when(self, reason: Callable[[], Fault | None]) -> None:
        """`reason` is asked whenever the adapter asks, on any thread."""
        self._ask = reason

    def reason_to_stop(self) -> Fault | None:
        self._stop = self._stop or (self._ask() if self._ask else None)
        return self._stop or (OUT_OF_TIME if time.monotonic() >= self._deadline else None)

    def keep_outcome(self) -> None:
        assert self._trace is not None
        self.outcome_path = _outcome_beside(self._trace.path)

    def drop_outcome(self) -> None:
        if self.outcome_path:
            with suppress(OSError):
                self.outcome_path.unlink()
        if self.once_recorded:
            self.once_recorded()

    def begin(self, leader: int | None = None) -> None:
        """`leader` is the first of its processes, if that has been started already."""
        if self._trace:
            self._rewrite(self._trace, _BEGUN if leader is None else groups.describe(leader))
            disk.sync(self._trace.descriptor)

    def begin_with_others(self) -> None:
        """As `begin`, but changes can share its sync. Not for one whose child has the lock.

        A file that has never said "not begun" takes the trace's name. A power cut may leave it
        empty, which is no false proof, so only the directory needs a sync.
        """
        if (old := self._trace) is None:
            return
        with suppress(FileNotFoundError), ExitStack() as stack:
            stack.callback(os.close, directory := os.open(old.path.parent, os.O_RDONLY))
            if os.fstat(old.descriptor).st_nlink:
                self._trace = old.replace(_SUCCESSOR, _RELEASE_WAIT_SECONDS)
                os.pwrite(self._trace.descriptor, _BEGUN, 0)
                sync_directory(directory)
                return
        # A clean-up has deleted the trace. A power cut could bring it back, with its old words.
        self.begin()

    def mark_unbegun(self) -> None:
        """Also keeps a proof that the attempt never landed, before tidying away its source."""
        if self._trace:
            self._rewrite(self._trace, NOT_BEGUN)

    def mark_refused(self) -> None:
        """Its target has refused all that was sent. That stands until it begins again."""
        if self._trace:
            self._rewrite(self._trace, _REFUSED)
            disk.sync(self._trace.descriptor)

    def note_process(self, pid: int) -> None:
        """Lets a later owner find its processes, even those that have closed the lock."""
        if self._trace:
            with suppress(OSError):
                os.pwrite(self._trace.descriptor, groups.describe(pid), 0)

    def close(self) -> None:
        if self._trace:
            self._trace.close()

    def discard(self) -> None:
        """Call it once nothing depends on the trace any more."""
        self.drop_outcome()
        if self._trace:
            with suppress(OSError):
                self._trace.remove()

    def _traced(self) -> bytes:
        return os.pread(self._trace.descriptor, _MAX_TRACE_BYTES, 0) if self._trace else b""

    @staticmethod
    def _rewrite(trace: FileLock, words: bytes) -> None:
        # ext4 writes out a file that has been truncated, even one that was empty already.
        if os.fstat(trace.descriptor).st_size > len(words):
            os.ftruncate(trace.descriptor, 0)
        os.pwrite(trace.descriptor, words, 0)


class Traces:
    """The traces of one stream's changes."""

    def __init__(self, home: Path, stream_label: str) -> None:
        self._home = home
        self._directory = home / "attempts"
        self._prefix = f"{stream_label}."

    def open(self, task_id: str, *, repeats: bool = False) -> Attempt:
        """For a change whose intent is about to be committed."""
        attempt = self._lock(task_id, _RELEASE_WAIT_SECONDS)
        if attempt is None:
            raise disk.store_error(BlockingIOError("another process has it"), self._path(task_id))
        try:
            # An owner that has been ousted must not undo another's mark.
            if repeats or attempt.has_lost_its_trace:
                attempt.mark_unbegun()
        except OSError as error:
            attempt.discard()
            raise disk.store_error(error, self._path(task_id)) from error
        return attempt

    def hold(self, task_id: str, wait_seconds: float = _RELEASE_WAIT_SECONDS) -> NamedLock | None:
        """For a call that runs on in this process, perhaps after its run has been let go."""
        try:
            return NamedLock.acquire(self._home, self._prefix + task_id, wait_seconds)
        except OSError as error:
            raise disk.store_error(error, self._home) from error

    def reopen(self, task_id: str, wait_seconds: float = _RELEASE_WAIT_SECONDS) -> Attempt | None:
        """For an attempt that is in doubt. None while it may still be running."""
        if (unheld := self.hold(task_id, wait_seconds)) is None:
            return None
        unheld.remove()
        if attempt := self._lock(task_id, wait_seconds):
            attempt.keep_outcome()
        return attempt

    def follow(self, task_id: str) -> Attempt:
        """For waiting on an attempt that may outlive its engine. It holds no lock."""
        attempt = Attempt(task_id, is_change=True)
        attempt.outcome_path = _outcome_beside(self._path(task_id))
        return attempt

    def forget(self, task_id: str) -> None:
        """For an attempt that is known to be over, whatever it has left running."""
        with suppress(OSError):
            self._path(task_id).unlink()

    def has_outcome(self, task_id: str) -> bool:
        with suppress(OSError):
            return is_written(_outcome_beside(self._path(task_id)).stat().st_size)
        return False

    def _lock(self, task_id: str, wait_seconds: float) -> Attempt | None:
        path, deadline = self._path(task_id), time.monotonic() + wait_seconds
        try:
            if (trace := FileLock.acquire(path, wait_seconds)) is None:
                return None
        except OSError as error:
            raise disk.store_error(error, path) from error
        while groups.is_alive(os.pread(trace.descriptor, _MAX_TRACE_BYTES, 0)):
            if time.monotonic() >= deadline:
                trace.close()
                return None
            time.sleep(_LOOK_AGAIN_SECONDS)
        return Attempt(task_id, trace)

    def describe_holder(self, task_id: str) -> str:
        with suppress(OSError, ValueError, IndexError):
            group = int(self._path(task_id).read_bytes().split()[0])
            return f"its command is still running (process group {group})"
        return "it may still be running"

    def still_running(self, suspects: Iterable[str] = ()) -> str | None:
        """A task, among `suspects` and those with a trace, whose attempt has not ended."""
        for task_id in dict.fromkeys((*suspects, *self._task_ids())):
            if (attempt := self.reopen(task_id)) is None:
                return task_id
            attempt.close()
        return None

    def sweep(self, keep: Iterable[str]) -> None:
        """Removes what a crash left behind, except the traces of the tasks in `keep`."""
        with suppress(OSError, StoreError):
            found = set(self._task_ids())
            for task_id in found and found.difference(keep):
                if attempt := self.reopen(task_id, wait_seconds=0):
                    attempt.discard()

    def _task_ids(self) -> list[str]:
        try:
            names = os.listdir(self._directory)
        except FileNotFoundError:
            return []
        ours = (name.removesuffix(_OUTCOME) for name in names if name.startswith(self._prefix))
        return [name.removeprefix(self._prefix) for name in ours]

    def _path(self, task_id: str) -> Path:
        return self._directory / f"{self._prefix}{task_id}"


def _outcome_beside(trace: Path) -> Path:
    return trace.with_name(trace.name + _OUTCOME)
