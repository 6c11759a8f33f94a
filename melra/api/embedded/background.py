"""Adopted runs: each is driven whenever an answer, a decision or a timer arrives."""

import threading
import time
from collections import deque
from contextvars import Context
from dataclasses import dataclass, replace
from typing import Any

from melra.api.embedded.embedding import Embedding
from melra.api.embedded.run import Run, finished
from melra.api.lookup import open_run
from melra.api.troubles import log_trouble, trouble_of
from melra.core.decide.hosts import ON_OTHER_HOST
from melra.core.due import next_drive, next_wake
from melra.core.machines.run import ENDED, RunStatus
from melra.core.state import State
from melra.engine.options import POLL_SECONDS, Options
from melra.errors import MelraError, OwnedElsewhere, StoreError, WaitTimedOut
from melra.evidence.redaction import scrub
from melra.log.stream import Stream
from melra.loops import context_for_a_thread
from melra.pipeline.context import leave_runs
from melra.pipeline.values import exceptions

MAX_DRIVEN_AT_ONCE = 256
# A longer timer gives its thread back, at the price of a replay when it fires.
_LONGEST_NAP_MS = 1000
# Neither an owner's death nor a disk with room again appends an event to wake us.
_LOOK_AGAIN_MS = 500
_UNDER_WAY = (RunStatus.PLANNED, RunStatus.RUNNING)


@dataclass(eq=False)
class Adopted:
    id: str
    context: Context  # of whoever started it, which its steps see as they do under `run`
    fresh: bool = True  # it is driven once whatever its state, as `run` would
    queued: bool = False
    busy: bool = False
    sequence: int = 0  # as it was left
    wake_at: int | None = None
    error: BaseException | None = None
    cause: Exception | None = None
    logged: str | None = None  # the last trouble that was
    # Handed from its planning to its first drive, and from its last drive to whoever waits.
    stream: Stream | None = None


class Background:
    def __init__(self, embedding: Embedding) -> None:
        self._embedding = embedding
        self._journal = embedding.runtime.journal
        self._runs: dict[str, Adopted] = {}
        self._queue: deque[Adopted] = deque()
        self._workers = 0
        self._changed = threading.Condition()
        self._stopping = threading.Event()
        self._watcher: threading.Thread | None = None

    def adopt(self, run_id: str, loaded: Stream | None = None) -> Adopted:
        (context := context_for_a_thread()).run(leave_runs)
        with self._changed:
            if self._watcher is None:
                with self._embedding.runtime.journal.read() as reader:
                    position = reader.position()
                self._watcher = threading.Thread(target=self._watch, args=(position,), daemon=True)
                self._watcher.start()
            adopted = self._runs.setdefault(run_id, Adopted(run_id, context, stream=loaded))
            adopted.fresh, adopted.error, adopted.context = True, None, context
            self._enqueue(adopted)
        return adopted

    def ending(self, adopted: Adopted) -> Run[Any] | None:
        """What `run` would return or raise, or None while the run is still under way."""
        runtime = self._embedding.runtime
        with self._changed:
            if adopted.busy or adopted.fresh:
                return None
            error, cause, wake_at = adopted.error, adopted.cause, adopted.wake_at
            if adopted.stream and not error:
                return finished(self._embedding.view(adopted.stream), cause)
        with runtime.journal.read() as reader:
            head = reader.stream(adopted.id)
        if error and head and (head.sequence == adopted.sequence or isinstance(error, StoreError)):
            raise error
        is_due = wake_at is not None and wake_at <= runtime.journal.now()
        if head is None or head.status in _UNDER_WAY or (is_due and head.status not in ENDED):
            return None
        run = self._embedding.view(open_run(runtime, adopted.id))
        if run.status in _UNDER_WAY:
            return None
        runtime.journal.sync()
        return finished(run, cause)

    def wait(self, adopted: Adopted, timeout: float | None) -> Run[Any]:
        deadline = None if timeout is None else time.monotonic() + timeout
        while (run := self.ending(adopted)) is None:
            left = POLL_SECONDS if deadline is None else deadline - time.monotonic()
            if left <= 0:
                raise timed_out(adopted)
            with self._changed:
                self._changed.wait(min(left, POLL_SECONDS))
        return run

    def stop(self) -> None:
        self._stopping.set()
        if self._watcher:
            self._watcher.join()

    def _watch(self, position: int) -> None:
        seen = None
        while not self._stopping.wait(POLL_SECONDS):
            moved: dict[str, int] = {}
            try:
                if (news := self._journal.news(None)) != seen:
                    with self._journal.read() as reader:
                        ours = filter(self._runs.__contains__, reader.streams_changed(position))
                        moved = {row.id: row.sequence for row in map(reader.stream, ours) if row}
                        newest = reader.position()
                    position, seen = newest, news
            except MelraError:
                continue
            now = self._journal.now()
            with self._changed:
                for adopted in self._runs.values():
                    has_moved = moved.get(adopted.id, 0) > adopted.sequence
                    if has_moved or (adopted.wake_at is not None and adopted.wake_at <= now):
                        self._enqueue(adopted)

    def _enqueue(self, adopted: Adopted) -> None:
        """One that is busy is looked at again when its drive ends."""
        was_queued, adopted.queued = adopted.queued, True
        if not was_queued and not adopted.busy:
            self._queue.append(adopted)
            if self._workers < MAX_DRIVEN_AT_ONCE:
                self._workers += 1
                threading.Thread(target=self._work, name="melra-run", daemon=True).start()

    def _work(self) -> None:
        while adopted := self._take():
            ended = adopted.context.copy().run(self._drive, adopted)
            with self._changed:
                adopted.busy = False
                if ended and not adopted.fresh:
                    self._runs.pop(adopted.id, None)
                elif adopted.queued:
                    self._queue.append(adopted)
                self._changed.notify_all()

    def _take(self) -> Adopted | None:
        with self._changed:
            if not self._queue or self._embedding.closed:
                self._workers -= 1
                return None
            adopted = self._queue.popleft()
            adopted.queued, adopted.busy = False, True
            return adopted

    def _drive(self, adopted: Adopted) -> bool:
        """Says whether the run is over for good. One run's trouble never reaches the others."""
        fresh, adopted.fresh = adopted.fresh, False
        stream, adopted.stream = adopted.stream, None

        def work(options: Options) -> None:
            nonlocal stream
            options = replace(options, longest_wait_ms=_LONGEST_NAP_MS)
            stream = stream or open_run(self._embedding.runtime, adopted.id)
            due_at = next_drive(stream.state)
            if fresh or (due_at is not None and due_at <= self._journal.now()):
                adopted.error = None
                adopted.cause = self._embedding.proceed(stream, options) or adopted.cause
            adopted.wake_at = next_wake(stream.state)

        try:
            self._embedding.drive(work)
        except OwnedElsewhere:
            adopted.wake_at = self._journal.now() + _LOOK_AGAIN_MS
        except BaseException as error:
            may_pass = isinstance(error, StoreError) and error.code != "log_damaged"
            # Its own host goes on with it, and whoever waits here sees that.
            has_gone_home = isinstance(error, MelraError) and error.code == ON_OTHER_HOST
            adopted.error = None if has_gone_home else error
            adopted.wake_at = self._journal.now() + _LOOK_AGAIN_MS if may_pass else None
        _log_trouble(adopted, stream)
        if stream is None or (run := stream.state.run) is None:
            return False
        adopted.sequence = stream.state.sequence
        # A failed run is still watched, since it may be retried.
        if is_over := run.has_ended and run.status is not RunStatus.FAILED:
            adopted.stream = stream
        return is_over


def _log_trouble(adopted: Adopted, stream: Stream | None) -> None:
    """Nobody need ever wait for a started run, so nobody else would say that it has stopped."""
    trouble = trouble_of(stream.state) if stream and stream.state.run else None
    if (
        trouble is None
        and adopted.error
        and getattr(adopted.error, "code", None) != "engine_closed"
    ):
        trouble = f"cannot go on for now: {scrub(exceptions.summary(adopted.error))}"
    if trouble and trouble != adopted.logged:
        cause = adopted.error or adopted.cause
        # Our own errors say all that there is in their words.
        traced = None if isinstance(cause, MelraError) else cause
        log_trouble(stream.state if stream else State(adopted.id), trouble, traced)
    adopted.logged = trouble


def timed_out(adopted: Adopted) -> WaitTimedOut:
    return WaitTimedOut(f"run {adopted.id} is still under way, and goes on", code="wait_timed_out")
