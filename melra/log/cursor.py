"""Following the rows of all streams, where writers do not wait for each other.

A row gets its position before its commit, so it can come into sight after later ones have. A
cursor therefore keeps each gap that it has passed, until all who might fill it have finished.

A server that crashes can lose rows that were in sight, and then gives their positions out again.
"""

from typing import NamedTuple

from melra.errors import StoreError
from melra.log.store import EVERY_ROW, ROW_SPAN, UNREACHABLE, Change, Reader

_ROWS_LOOKED_BACK_ON, _ROWS_REMEMBERED = 10_000, 1000


class _Gap(NamedTuple):
    after: int
    before: int
    writers: int  # all who might fill it have a lower number


class Cursor:
    def __init__(self, position: int) -> None:
        self._position, self._gaps = position, list[_Gap]()
        self._session: object = None
        self._recent: list[Change] = []

    @classmethod
    def at_the_end(cls, reader: Reader) -> "Cursor":
        back = _ROWS_REMEMBERED if reader.session() else 0
        cursor = cls(reader.position(_ROWS_LOOKED_BACK_ON if reader.open_transactions() else back))
        cursor.advance(reader)
        return cursor

    def rejoin(self, reader: Reader) -> None:
        """After a new connection, it goes back to the newest of its rows that is still there."""
        if self._recent and self._session is not reader.session():
            start = min(change.position for change in self._recent) - 1
            left = set(reader.changes([(start, self._position + 1)], EVERY_ROW))
            self._recent = [change for change in self._recent if change in left]
            end = self._position = max((each.position for each in self._recent), default=start)
            self._gaps = [
                gap._replace(before=min(gap.before, end + 1))
                for gap in self._gaps
                if gap.after < end
            ]
        self._session = reader.session()

    def advance(self, reader: Reader, limit: int = EVERY_ROW) -> list[Change]:
        """Gives each row once, and those of one stream in their order.

        After a new connection it raises until `rejoin`, since rows may have gone, and none says so.
        """
        if self._session not in (None, session := reader.session()):
            raise StoreError(UNREACHABLE, "the connection to the database was lost; look again")
        self._session, writers = session, reader.open_transactions()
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
        self._gaps, self._recent = gaps, [*self._recent, *found][-_ROWS_REMEMBERED:]
        return found
