"""Events as they are appended, by any process. It loads no stream, and writes nothing."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from typing import NamedTuple, TypeVar

from melra.api.views.events import event_view
from melra.core import events as ev
from melra.core.state import State
from melra.core.values import Origin, Place
from melra.errors import StoreError
from melra.log import codec
from melra.log.cursor import Cursor
from melra.log.journal import Journal
from melra.log.projections import updates_of
from melra.log.store import EVERY_ROW, UNREACHABLE, EventRow, Reader
from melra.shown import Json

T = TypeVar("T")
_PAGE_ROWS = 500
_MOST_REMEMBERED = 4096
_UPDATES, _MOST_UPDATES_PASSED = updates_of(""), 10_000


class Entry(NamedTuple):
    event: Json  # redacted, as `workflow events` shows it
    place: Place | None  # the node that it, or its task, is about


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

    It begins with up to `last` events from the past, or else just `after` that sequence of the run.
    """

    def __init__(
        self,
        journal: Journal,
        run_id: str | None = None,
        last: int = 0,
        *,
        after: int | None = None,
    ) -> None:
        self._journal, self._run_id = journal, run_id
        self._origins: dict[str, Origin] = {}
        self._places: dict[str, Place | None] = {}
        self._unread: deque[Entry] = deque()
        self._has_read = False
        self._after = 0  # a sequence in the run, or in the first row to be read
        self._first_stream: str | None = None  # of that row, which a prune may take before then
        with journal.read() as reader:
            if run_id is None:
                self._cursor = self._going_back(reader, last)
            elif after is not None:
                self._after = after
            elif row := reader.last_event(run_id):
                records = codec.decode_row(journal.keys, row)
                self._after = max(0, (records[-1].sequence if records else row.sequence) - last)

    def read(self, limit: int = _PAGE_ROWS) -> list[Entry]:
        """The next page. It is empty only if there is nothing new to show."""
        while len(self._unread) < limit and self._read_rows(min(limit, _PAGE_ROWS)):
            pass
        return [self._unread.popleft() for _ in range(min(limit, len(self._unread)))]

    def _going_back(self, reader: Reader, events: int) -> Cursor:
        if not events:
            return Cursor.at_the_end(reader)
        # No row has less than one, but for those of updates.
        start = reader.position(min(events + _MOST_UPDATES_PASSED, EVERY_ROW))
        for change in reversed(reader.changes([(start, EVERY_ROW)], EVERY_ROW)):
            if change.stream.startswith(_UPDATES):
                continue
            row = reader.row_at(change.stream, change.sequence)
            count = len((row and codec.decode_row(self._journal.keys, row)) or [row])
            if (events := events - count) <= 0:
                self._after, self._first_stream = change.sequence - 1 - events, change.stream
                return Cursor(change.position - 1)
        return Cursor(start)

    def _read_rows(self, limit: int) -> bool:
        """Says whether there were any. Its place moves only once all of them have been read."""
        after, entries = self._after, list[Entry]()
        with self._journal.read() as reader:
            if self._run_id is None:
                cursor = copy(self._cursor)
                cursor.rejoin(reader)
                changes = cursor.advance(reader, limit)
                rows: Iterable[EventRow | None] = (
                    reader.row_at(each.stream, each.sequence)
                    for each in changes
                    if not each.stream.startswith(_UPDATES)
                )
            else:
                rows = self._rows_of_run(reader, self._run_id, limit)
            is_news = False
            for row in (each for each in rows if each and isinstance(each.sequence, int)):
                records = self._records(reader, row)
                after = after if row.stream in (self._run_id, self._first_stream) else 0
                entries += self._entries(reader, row, [r for r in records if r.sequence > after])
                end = records[-1].sequence if records else row.sequence
                is_news |= end > after
                after = max(after, end) if self._run_id else 0
        if self._run_id is None:
            self._cursor, is_news = cursor, bool(changes)
        self._after, self._has_read = after, self._has_read or is_news
        self._unread += entries
        return is_news

    def _rows_of_run(self, reader: Reader, run_id: str, limit: int) -> list[EventRow | None]:
        """The first may be partly read."""
        later = reader.events(run_id, self._after, limit)
        sound = [row for row in later if isinstance(row.sequence, int)]
        is_next = sound and sound[0].sequence == self._after + 1
        return [None if is_next or self._has_read else reader.row_at(run_id, self._after), *sound]

    def _records(self, reader: Reader, row: EventRow) -> list[ev.Record]:
        """None of what is damaged or pruned."""
        if not isinstance(row.sequence, int) or row.type == ev.StreamPruned.type:
            return []
        before, keys = reader.row_at(row.stream, row.sequence - 1), self._journal.keys
        is_sound = codec.follows(keys, row, before.hash if before else b"")
        return (codec.decode_row(keys, row) or []) if is_sound else []

    def _entries(self, reader: Reader, row: EventRow, records: list[ev.Record]) -> Iterator[Entry]:
        """None of the store's own events."""
        if records and (origin := self._origin(reader, row.stream)):
            for record in records:
                view = event_view(State(row.stream, origin=origin), record)
                node_id = view["data"].get("nodeId")
                yield Entry(view, Place(node_id) if node_id else self._place(reader, record.event))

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
