"""Events as they are appended, by any process. It loads no stream, and writes nothing."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from melra.api.views.events import event_view
from melra.core import events as ev
from melra.core.state import State
from melra.core.values import Origin, Place
from melra.errors import StoreError
from melra.log import codec
from melra.log.bookmarks import Bookmark, Landmark, Start
from melra.log.cursor import Cursor
from melra.log.journal import Journal
from melra.log.projections import OWN_PREFIX
from melra.log.store import EVERY_ROW, UNREACHABLE, EventRow, Reader
from melra.shown import Json

T = TypeVar("T")
_PAGE_ROWS = 500
_MOST_REMEMBERED = 4096
_MOST_OWN_ROWS_PASSED = 10_000
_Marked = tuple[EventRow, Bookmark]


class Entry(NamedTuple):
    event: Json  # redacted, as `workflow events` shows it
    place: Place | None  # the node that it, or its task, is about
    bookmark: Bookmark  # for a feed that is to go on after it


@contextmanager
def despite_outage() -> Iterator[None]:
    """For whoever follows a feed, which keeps its place: the next page is only delayed."""
    try:
        yield
    except StoreError as error:
        if error.code != UNREACHABLE:
            raise


class Feed:
    """Of one run, or of the whole store.

    It begins with up to `last` events from the past, or else just `after` a bookmark, or that
    sequence of the run.
    """

    def __init__(
        self,
        journal: Journal,
        run_id: str | None = None,
        last: int = 0,
        *,
        after: int | Bookmark | None = None,
    ) -> None:
        self._journal, self._run_id = journal, run_id
        self._origins: dict[str, Origin] = {}
        self._places: dict[str, Place | None] = {}
        self._unread: deque[Entry] = deque()
        # Rows that have been read, for when it goes back after a lost connection.
        self._recent: deque[bytes] = deque(maxlen=_MOST_REMEMBERED)
        self._read_already: frozenset[bytes] = frozenset()
        self._bookmark: Bookmark | None = None
        with journal.read() as reader:
            self._session = reader.session()
            if isinstance(after, Bookmark):
                self._bookmark = after
                self._begin(after.start(reader, run_id))
            elif run_id is None:
                self._go_back(reader, last)
            else:
                sequence = self._last_of_run(reader, run_id) - last if after is None else after
                self._begin(Start(0, run_id, max(0, sequence)))

    def read(self, limit: int = _PAGE_ROWS) -> list[Entry]:
        """The next page. It is empty only if there is nothing new to show."""
        while len(self._unread) < limit and self._read_rows(min(limit, _PAGE_ROWS)):
            pass
        return [self._unread.popleft() for _ in range(min(limit, len(self._unread)))]

    def _begin(self, start: Start) -> None:
        self._cursor, self.has_gone_back = Cursor(start.position, is_kept=True), start.has_gone_back
        self._first_stream, self._after, self._has_read = start.stream, start.sequence, False

    def _go_back(self, reader: Reader, events: int) -> None:
        if events:
            position, sequence = self._before_the_last(reader, events)
            self._bookmark = Bookmark.at(reader, position, sequence)
            self._begin(self._bookmark.start(reader, None) if self._bookmark else Start())
        else:
            self._begin(Start())
            self._cursor = Cursor.at_the_end(reader, is_kept=True)
            self._bookmark = Bookmark.at(reader, self._cursor.floor)

    def _before_the_last(self, reader: Reader, events: int) -> tuple[int, int]:
        """The position of a row, and the sequence in it that so many events follow."""
        # No row has less than one, but for the store's own.
        start = reader.position(min(events + _MOST_OWN_ROWS_PASSED, EVERY_ROW))
        for change in reversed(reader.changes([(start, EVERY_ROW)], EVERY_ROW)):
            if change.stream.startswith(OWN_PREFIX):
                continue
            row = reader.row_at(change.stream, change.sequence)
            count = len((row and codec.decode_row(self._journal.keys, row)) or [row])
            if (events := events - count) <= 0:
                return change.position, change.sequence - 1 - events
        return start, EVERY_ROW

    def _last_of_run(self, reader: Reader, run_id: str) -> int:
        if (row := reader.last_event(run_id)) is None:
            return 0
        records = codec.decode_row(self._journal.keys, row)
        return records[-1].sequence if records else row.sequence

    def _read_rows(self, limit: int) -> bool:
        """Says whether there were any. Its place moves only once all of them have been read."""
        with self._journal.read() as reader:
            if reader.session() is not self._session:
                self._rejoin(reader)
            cursor, after, bookmark = copy(self._cursor), self._after, self._bookmark
            if self._run_id is None:
                rows = self._rows_of_store(reader, cursor, limit)
            else:
                rows = self._rows_of_run(reader, self._run_id, limit)
            entries, is_news = list[Entry](), bool(rows) and self._run_id is None
            for row, mark in rows:
                records = self._records(reader, row)
                after = after if row.stream in (self._run_id, self._first_stream) else 0
                if row.hash not in self._read_already:
                    unread = [record for record in records if record.sequence > after]
                    entries += self._entries(reader, row, unread, mark)
                end = records[-1].sequence if records else row.sequence
                if self._run_id:
                    is_news, after = is_news or end > after, max(after, end)
                    bookmark = replace(mark, sequence=after)
                else:
                    after, bookmark = 0, mark
        self._cursor, self._after, self._bookmark = cursor, after, bookmark
        self._has_read |= is_news
        self._recent += (row.hash for row, _ in rows if is_news)
        self._unread += entries
        return is_news

    def _rejoin(self, reader: Reader) -> None:
        """A server that has been reached anew may have lost rows, and put others in their place."""
        if self._bookmark:
            self._begin(self._bookmark.start(reader, self._run_id))
        else:
            self._begin(Start(0, self._first_stream, self._after))
        self._session, self._read_already = reader.session(), frozenset(self._recent)

    def _rows_of_store(self, reader: Reader, cursor: Cursor, limit: int) -> list[_Marked]:
        rows = cursor.advance_to_rows(reader, limit)
        fallback = Landmark.behind(reader, rows[0][0]) if rows else None
        return [
            (row, Bookmark(Landmark.of(at, row), EVERY_ROW, min(at, cursor.floor), fallback))
            for at, row in rows
        ]

    def _rows_of_run(self, reader: Reader, run_id: str, limit: int) -> list[_Marked]:
        """The first may be partly read."""
        rows = [r for r in reader.events(run_id, self._after, limit) if isinstance(r.sequence, int)]
        is_next = rows and rows[0].sequence == self._after + 1
        if not (is_next or self._has_read) and (first := reader.row_at(run_id, self._after)):
            rows.insert(0, first)
        return [(row, Bookmark(Landmark.of(row.sequence, row))) for row in rows]

    def _records(self, reader: Reader, row: EventRow) -> list[ev.Record]:
        """None of what is damaged, pruned, or the store's own."""
        is_hidden = row.type == ev.StreamPruned.type or row.stream.startswith(OWN_PREFIX)
        if is_hidden or not isinstance(row.sequence, int):
            return []
        before, keys = reader.row_at(row.stream, row.sequence - 1), self._journal.keys
        is_sound = codec.follows(keys, row, before.hash if before else b"")
        return (codec.decode_row(keys, row) or []) if is_sound else []

    def _entries(
        self, reader: Reader, row: EventRow, records: list[ev.Record], bookmark: Bookmark
    ) -> Iterator[Entry]:
        if records and (origin := self._origin(reader, row.stream)):
            for record in records:
                view = event_view(State(row.stream, origin=origin), record)
                node_id = view["data"].get("nodeId")
                place = Place(node_id) if node_id else self._place(reader, record.event)
                yield Entry(view, place, replace(bookmark, sequence=record.sequence))

    def _origin(self, reader: Reader, stream_id: str) -> Origin | None:
        """Kept, because the event that holds it also holds the run's inputs, which may be large."""
        if stream_id not in self._origins:
            first = codec.record_at(self._journal.keys, reader, stream_id, 1)
            if first and isinstance(first.event, ev.RunCreated | ev.SoloTaskCreated):
                _remember(self._origins, stream_id, first.event.origin)
        return self._origins.get(stream_id)

    def _place(self, reader: Reader, event: ev.Event) -> Place | None:
        if not isinstance(event, ev.TaskEvent):
            return None
        if event.task_id not in self._places:
            planned: ev.Event | None = event
            if not isinstance(event, ev.TaskPlanned) and (task := reader.task(event.task_id)):
                first = codec.record_at(
                    self._journal.keys, reader, task.stream, task.first_sequence
                )
                planned = first.event if first else None
            place = planned.place if isinstance(planned, ev.TaskPlanned) else None
            _remember(self._places, event.task_id, place)
        return self._places[event.task_id]


def _remember(known: dict[str, T], key: str, value: T) -> None:
    if len(known) >= _MOST_REMEMBERED:
        known.clear()
    known[key] = value
