"""One look at the log, for all that wait on it. It runs only while something does."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from msgspec import Struct

from melra.engine.jobs import Job, Signal, Wait
from melra.engine.listeners import Listener, Listeners
from melra.engine.scheduler import Scheduler
from melra.log.cursor import Cursor
from melra.log.journal import Journal

# How soon another process's append is noticed.
POLL_SECONDS = 0.025
# Just after somebody has come to expect news, it looks this often, and then less and less.
_EAGER_SECONDS, _SHARE_OF_THE_WAIT = 0.0005, 1 / 8
_ASKING_SECONDS = 0.005  # A server that has told of nothing is asked no more often.
_CLOCK_STEP_MS = 1000


class Watcher:
    def __init__(self, journal: Journal, scheduler: Scheduler) -> None:
        self._journal, self._scheduler = journal, scheduler
        self._listeners: dict[str | None, Listeners] = {}
        self._is_polling = False
        self._close_watches = 0
        self._expected_at, self._expecting = -math.inf, Signal()

    def watching(self, stream_id: str | None, listener: Listener) -> "_Watching":
        """Calls `listener` when the stream, or with None any stream, may have moved.

        If the log was looked at, it is given the sequence at which the newest row there begins.
        """
        if not self._is_polling:
            self._is_polling = True
            self._scheduler.spawn(self._poll())
        return _Watching(self._listeners, stream_id, listener)

    @contextmanager
    def closely(self) -> Iterator[None]:
        """For one who waits on another process's owner, whose work on PostgreSQL is not news."""
        self._close_watches += 1
        try:
            yield
        finally:
            self._close_watches -= 1

    def expect_news(self) -> None:
        """For a message, a child's end or an update, which may well come at once."""
        was_eager = self._interval() < 2 * _EAGER_SECONDS
        self._expected_at = self._scheduler.monotonic()
        if not was_eager:
            self._expecting.set()

    def announce(self, stream_id: str, sequence: float = math.inf) -> None:
        """For this process's own appends, from any thread."""
        if stream_id in self._listeners or None in self._listeners:
            self._scheduler.post(partial(self._tell, stream_id, sequence))

    def _poll(self) -> Job[None]:
        journal, seen, clock, asks_at = self._journal, None, 0.0, 0.0
        cursor: Cursor | None = None
        yield Wait(self._expecting, self._interval())
        while self._listeners:
            with suppress(Exception):  # Whatever it is, the next look may fare better.
                now, is_close = (
                    self._scheduler.monotonic(),
                    self._close_watches and journal.is_shared,
                )
                if (news := journal.news()) != seen or (is_close and now >= asks_at):
                    asks_at = now + _ASKING_SECONDS
                    # Timers count on the monotonic clock, which a step or a suspend leaves behind.
                    before, clock = clock, journal.now() - 1000 * now
                    last, cursor = cursor if abs(clock - before) < _CLOCK_STEP_MS else None, None
                    cursor, seen = self._look(last), news
            yield Wait(self._expecting, self._interval())
        self._is_polling = False

    def _interval(self) -> float:
        waited = self._scheduler.monotonic() - self._expected_at
        return min(POLL_SECONDS, _EAGER_SECONDS + waited * _SHARE_OF_THE_WAIT)

    def _look(self, cursor: Cursor | None) -> Cursor:
        """With no cursor, as after an outage, anything may have happened."""
        with self._journal.read() as reader:
            if had_cursor := cursor:
                moved = {change.stream: change.sequence for change in cursor.advance(reader)}
            else:
                cursor = Cursor.at_the_end(reader)
                moved = reader.last_rows([name for name in self._listeners if name is not None])
        for stream_id, sequence in moved.items():
            if listeners := self._listeners.get(stream_id):
                listeners.notify(sequence)
        if moved or not had_cursor:
            self._tell(None)
        return cursor

    def _tell(self, stream_id: str | None, sequence: float = math.inf) -> None:
        if stream_id is not None and (listeners := self._listeners.get(stream_id)):
            listeners.notify(sequence)
        if listeners := self._listeners.get(None):
            listeners.notify()


class _Watching(Struct):
    _by_stream: dict[str | None, Listeners]
    _stream_id: str | None
    _listener: Listener

    def __enter__(self) -> None:
        self._by_stream.setdefault(self._stream_id, Listeners())[self._listener] = None

    def __exit__(self, *error: object) -> None:
        del (listeners := self._by_stream[self._stream_id])[self._listener]
        if not listeners:
            del self._by_stream[self._stream_id]
