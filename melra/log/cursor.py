"""Following the rows of all streams, where writers do not wait for each other.

A row gets its position before its commit, so it can come into sight after later ones have. A
cursor therefore keeps each gap that it has passed, until all who might fill it have finished.

A server that crashes can lose rows that were in sight, and then gives their positions out again.
So a cursor ends with its connection, and `bookmarks` says where the next one is to begin.
"""

from typing import NamedTuple

from melra.errors import StoreError
from melra.log.store import EVERY_ROW, ROW_SPAN, UNREACHABLE, Change, EventRow, Reader

_ROWS_LOOKED_BACK_ON = 10_000


class _Gap(NamedTuple):
    after: int
    before: int
    writers: int  # all who might fill it have a lower number


class Cursor:
    """One that `is_kept` begins again at its `floor`, so no stranger may hold that back."""

    def __init__(self, position: int, *, is_kept: bool = False) -> None:
        self._is_kept = is_kept
        self._position, self._gaps = position, list[_Gap]()
        self._session: object = None

    @classmethod
    def at_the_end(cls, reader: Reader, *, is_kept: bool = False) -> "Cursor":
        rows_back = _ROWS_LOOKED_BACK_ON if reader.open_transactions() else 0
        cursor = cls(reader.position(rows_back), is_kept=is_kept)
        cursor.advance(reader)
        return cursor

    @property
    def floor(self) -> int:
        """Every row up to this position has been given, or was there before it began."""
        return self._gaps[0].after if self._gaps else self._position

    def advance_to_rows(self, reader: Reader, limit: int) -> list[tuple[int, EventRow]]:
        """As `advance`, with each row beside its position."""
        wanted = {change.position for change in self.advance(reader, limit)}
        rows = list[tuple[int, EventRow]]()
        while wanted and (page := reader.events_after(min(wanted) - 1, len(wanted))):
            rows += (each for each in page if each[0] in wanted)
            wanted = {position for position in wanted if position > page[-1][0]}
        return rows

    def advance(self, reader: Reader, limit: int = EVERY_ROW) -> list[Change]:
        """Gives each row once, and those of one stream in their order.

        After a new connection it raises, since rows may have gone, and none says so.
        """
        if self._session not in (None, session := reader.session()):
            raise StoreError(UNREACHABLE, "the connection to the database was lost; look again")
        self._session = session
        writers = reader.open_writers() if self._is_kept else reader.open_transactions()
        spans = [*self._gaps, _Gap(self._position, EVERY_ROW, writers.stop)]
        found = reader.changes([span[:2] for span in spans], limit)
        # What lies beyond a full page has not been looked at.
        looked_to = found[-1].position if len(found) == limit else EVERY_ROW
        positions, gaps = [change.position for change in reversed(found)], []
        for after, before, theirs in spans:
            while positions and positions[-1] < before:
                if positions[-1] - after > ROW_SPAN and writers.start < theirs:
                    gaps.append(_Gap(after, positions[-1], theirs))
                after = positions.pop()
            if before == EVERY_ROW:
                self._position = after
            elif before - after > ROW_SPAN and (writers.start < theirs or before > looked_to):
                gaps.append(_Gap(after, before, theirs))
        self._gaps = gaps
        return found
