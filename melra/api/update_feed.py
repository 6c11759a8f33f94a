"""A run's events together with its updates, so that no event comes before an earlier update."""

from typing import NamedTuple

from melra.api.feed import Entry, Feed
from melra.api.views.updates import update_view
from melra.errors import LogDamaged
from melra.log.journal import Journal
from melra.log.projections import updates_of
from melra.log.updates import updates_after
from melra.shown import Json


class Item(NamedTuple):
    kind: str  # `event`, `update`, or `damage`, after which no more updates come
    data: Json
    sequence: int  # these two say where to go on from
    offset: int


class UpdateFeed:
    def __init__(
        self, journal: Journal, run_id: str, sequence: int, offset: int, *, reveal: bool
    ) -> None:
        self._journal, self._run_id, self._reveal = journal, run_id, reveal
        self._events = Feed(journal, run_id, after=sequence)
        self._sequence, self._offset = sequence, offset
        self._held: list[Entry] = []
        self._held_until: int | None = None  # an offset that had been stored when those were read
        self._is_damaged = False

    def read(self) -> list[Item]:
        """The next page. It is empty only if there is nothing new to show."""
        self._held = self._held or self._events.read()
        items = [] if self._is_damaged else self._updates()
        if not items or self._offset >= (self._held_until or 0):
            held, self._held, self._held_until = self._held, [], None
            items += (Item("event", e.event, e.event["sequence"], self._offset) for e in held)
        self._sequence = items[-1].sequence if items else self._sequence
        return items

    def _updates(self) -> list[Item]:
        try:
            with self._journal.read() as reader:
                if self._held and self._held_until is None:
                    last = reader.last_event(updates_of(self._run_id))
                    self._held_until = last.sequence if last else 0
                page = updates_after(self._journal.keys, reader, self._run_id, self._offset)
        except LogDamaged as damage:
            self._is_damaged = True
            error = {"code": damage.code, "message": damage.message}
            return [Item("damage", error, self._sequence, self._offset)]
        self._offset = page[-1][0] if page else self._offset
        return [
            Item("update", update_view(offset, update, reveal=self._reveal), self._sequence, offset)
            for offset, update in page
        ]
