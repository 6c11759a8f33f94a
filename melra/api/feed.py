"""Events as they are appended, by any process. It loads no stream, and writes nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from melra.api.views.events import event_view
from melra.core import events as ev
from melra.core.state import State
from melra.core.values import Origin, Place
from melra.errors import StoreError
from melra.log import codec
from melra.log.journal import Journal
from melra.log.store import UNREACHABLE, EventRow, Reader
from melra.shown import Json

_PAGE_EVENTS = 500
_ORIGINS_KEPT = 1024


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
        with journal.read() as reader:
            if run_id is None:
                newest = reader.position()
            else:
                newest = row.sequence if (row := reader.last_event(run_id)) else 0
        # A sequence in the run, or else a position in the store.
        self._cursor = max(0, newest - last) if after is None else after

    def read(self, limit: int = _PAGE_EVENTS) -> list[Entry]:
        """The next page. It is empty only if there is nothing new to show."""
        while True:
            with self._journal.read() as reader:
                if not (page := self._next_page(reader, limit)):
                    return []
                entries = [entry for _, row in page if (entry := self._entry(reader, row))]
            self._cursor = page[-1][0]
            if entries:
                return entries

    def _next_page(self, reader: Reader, limit: int) -> list[tuple[int, EventRow]]:
        if self._run_id is None:
            return reader.events_after(self._cursor, limit)
        rows = reader.events(self._run_id, self._cursor, limit)
        return [(row.sequence, row) for row in rows if isinstance(row.sequence, int)]

    def _entry(self, reader: Reader, row: EventRow) -> Entry | None:
        """None for what is damaged or pruned, and for the store's own events."""
        if not self._is_sound(reader, row) or not (origin := self._origin(reader, row.stream)):
            return None
        if (record := codec.decode_event(self._journal.keys, row)) is None:
            return None
        view = event_view(State(row.stream, origin=origin), record)
        node_id = view["data"].get("nodeId")
        return Entry(view, Place(node_id) if node_id else self._place_of_task(reader, row))

    def _is_sound(self, reader: Reader, row: EventRow) -> bool:
        if not isinstance(row.sequence, int) or row.type == ev.StreamPruned.type:
            return False
        before = _row_at(reader, row.stream, row.sequence - 1)
        return codec.follows(self._journal.keys, row, before.hash if before else b"")

    def _origin(self, reader: Reader, stream_id: str) -> Origin | None:
        """Kept, because the event that holds it also holds the run's inputs, which may be large."""
        if stream_id not in self._origins:
            if len(self._origins) >= _ORIGINS_KEPT:
                self._origins.clear()
            first = self._event_at(reader, stream_id, 1)
            if isinstance(first, ev.RunCreated | ev.SoloTaskCreated):
                self._origins[stream_id] = first.origin
        return self._origins.get(stream_id)

    def _place_of_task(self, reader: Reader, row: EventRow) -> Place | None:
        task = reader.task(row.task) if row.task else None
        planned = self._event_at(reader, row.stream, task.first_sequence) if task else None
        return planned.place if isinstance(planned, ev.TaskPlanned) else None

    def _event_at(self, reader: Reader, stream_id: str, sequence: int) -> ev.Event | None:
        row = _row_at(reader, stream_id, sequence)
        record = codec.decode_event(self._journal.keys, row) if row else None
        return record.event if record else None


def _row_at(reader: Reader, stream_id: str, sequence: int) -> EventRow | None:
    rows = reader.events(stream_id, sequence - 1, 1)
    return rows[0] if rows and rows[0].sequence == sequence else None
