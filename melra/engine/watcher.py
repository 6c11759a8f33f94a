"""One look at the log, for all that wait on it. It runs only while something does."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from melra.engine.jobs import Job, Wait
from melra.engine.listeners import Listener, Listeners
from melra.engine.scheduler import Scheduler
from melra.log.cursor import Cursor
from melra.log.journal import Journal

# How soon another process's append is noticed.
POLL_SECONDS = 0.025
_CLOCK_STEP_MS = 1000


class Watcher:
    def __init__(self, journal: Journal, scheduler: Scheduler) -> None:
        self._journal, self._scheduler = journal, scheduler
        self._listeners: dict[str | None, Listeners] = {}
        self._is_polling = False

    @contextmanager
    def watching(self, stream_id: str | None, listener: Listener) -> Iterator[None]:
        """Calls `listener` when the stream, or with None any stream, may have moved."""
        listeners = self._listeners.setdefault(stream_id, Listeners())
        if not self._is_polling:
            self._is_polling = True
            self._scheduler.spawn(self._poll())
        try:
            with listeners.including(listener):
                yield
        finally:
            if not listeners:
                del self._listeners[stream_id]

    def announce(self, stream_id: str) -> None:
        """For this process's own appends, from any thread."""
        if stream_id in self._listeners or None in self._listeners:
            self._scheduler.post(lambda: self._tell([stream_id, None]))

    def _poll(self) -> Job[None]:
        journal, seen, clock = self._journal, None, 0.0
        cursor: Cursor | None = None
        yield Wait(None, POLL_SECONDS)
        while self._listeners:
            with suppress(Exception):  # Whatever it is, the next look may fare better.
                if (news := journal.news()) != seen:
                    # Timers count on the monotonic clock, which a step or a suspend leaves behind.
                    before, clock = clock, journal.now() - 1000 * self._scheduler.monotonic()
                    last, cursor = cursor if abs(clock - before) < _CLOCK_STEP_MS else None, None
                    cursor, seen = self._look(last), news
            yield Wait(None, POLL_SECONDS)
        self._is_polling = False

    def _look(self, cursor: Cursor | None) -> Cursor:
        """With no cursor, as after an outage, anything may have happened."""
        moved = [] if cursor else list(self._listeners)
        with self._journal.read() as reader:
            if cursor:
                changed = {change.stream: None for change in cursor.advance(reader)}
                moved = [*changed, None] if changed else []
            cursor = cursor or Cursor.at_the_end(reader)
        self._tell(moved)
        return cursor

    def _tell(self, stream_ids: list[str | None]) -> None:
        for stream_id in stream_ids:
            if listeners := self._listeners.get(stream_id):
                listeners.notify()
