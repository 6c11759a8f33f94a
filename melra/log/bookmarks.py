"""A reader's place in the log, to keep outside it.

A position is not enough, since a crash or a restore can take the newest rows away and give their
positions to others. But what is lost is always the last to have been committed. So while a row is
still there, no row that has come since stands before it, and it vouches for the reader's place.
"""

from base64 import b64decode, urlsafe_b64encode
from typing import NamedTuple
from zlib import crc32

from msgspec import DecodeError, msgpack

from melra.core.values import Value
from melra.errors import Refused
from melra.log.projections import STORE_STREAM
from melra.log.sealing import Keys
from melra.log.store import EVERY_ROW, ROW_SPAN, EventRow, Reader

_HASH_BYTES, _CHECK_BYTES = 6, 4
# More than a crash is likely to lose.
_ROWS_TO_FALL_BACK = 1000


class Landmark(Value):
    place: int  # a row's position, or for the reader of one run, its sequence
    hash: bytes

    @classmethod
    def of(cls, place: int, row: EventRow) -> "Landmark":
        return cls(place, row.hash[:_HASH_BYTES] if isinstance(row.hash, bytes) else b"")

    @classmethod
    def behind(cls, reader: Reader, position: int) -> "Landmark | None":
        found = reader.events_after(max(0, position - _ROWS_TO_FALL_BACK * ROW_SPAN), 1)
        return cls.of(*found[0]) if found else None

    def row(self, reader: Reader, run_id: str | None) -> EventRow | None:
        """None if it is there no longer."""
        if run_id is None:
            found = reader.events_after(self.place - 1, 1)
        else:
            found = [(row.sequence, row) for row in reader.events(run_id, self.place - 1, 1)]
        return next((row for place, row in found if Landmark.of(place, row) == self), None)


class Start(NamedTuple):
    """Where to read on from."""

    position: int = 0
    stream: str | None = None  # of the next row, if that has been read in part
    sequence: int = 0  # and how far
    has_gone_back: bool = False  # as the log is no longer what the reader saw


class Bookmark(Value):
    last: Landmark  # the row that was read last
    sequence: int = EVERY_ROW  # and the last of its events
    floor: int = 0  # every row up to this position has been read
    fallback: Landmark | None = None

    @classmethod
    def at(cls, reader: Reader, position: int, sequence: int = EVERY_ROW) -> "Bookmark | None":
        """For a reader of the whole store who begins there. None if no row has that position."""
        for found, row in reader.events_after(position - 1, 1):
            if found == position:
                return cls(Landmark.of(found, row), sequence, found, Landmark.behind(reader, found))
        return None

    def start(self, reader: Reader, run_id: str | None) -> Start:
        """It may lie before the bookmark, and never lies after."""
        if (row := self.last.row(reader, run_id)) is None:
            earlier = (
                self.fallback.place if self.fallback and self.fallback.row(reader, None) else 0
            )
            return Start(min(self.floor, earlier), has_gone_back=True)
        if run_id is None and self.floor < self.last.place:
            return Start(self.floor)
        return Start(self.last.place - 1, row.stream, self.sequence)


class Cursors:
    """Bookmarks as text, for the reader of one store, or of one run in it."""

    def __init__(self, keys: Keys, reader: Reader, run_id: str | None) -> None:
        # A store's first row is like no other's, and goes with it when it is moved or restored.
        first = reader.row_at(STORE_STREAM, 1)
        self._store = Landmark.of(0, first).hash if first else b""
        self._run = keys.digest("cursor", run_id)[:_HASH_BYTES] if run_id else b""

    def text_of(self, bookmark: Bookmark) -> str:
        body = msgpack.encode((self._store, self._run, bookmark))
        return urlsafe_b64encode(body + _check(body)).decode().rstrip("=")

    def bookmark_of(self, text: str) -> Bookmark:
        store, run, bookmark = _decoded(text)
        if store != self._store:
            raise Refused(
                "cursor_foreign",
                "that cursor is from another store. Check MELRA_HOME and MELRA_DATABASE_URL, or "
                "begin without it",
            )
        if run != self._run:
            watched = "another run" if run and self._run else "one run" if run else "every run"
            message = f"that cursor is from watching {watched}"
            raise Refused("cursor_foreign", f"{message}. Watch the same, or begin without it")
        return bookmark


def _decoded(text: str) -> tuple[bytes, bytes, Bookmark]:
    try:
        whole = b64decode(text + "=" * (-len(text) % 4), altchars="-_", validate=True)
        if _check(body := whole[:-_CHECK_BYTES]) == whole[-_CHECK_BYTES:]:
            return msgpack.decode(body, type=tuple[bytes, bytes, Bookmark])
    except (ValueError, DecodeError):
        pass
    raise Refused(
        "cursor_invalid",
        f"{text!r:.40} is not a cursor. Give the whole `cursor` of a line that `melra watch` has "
        "printed, with no quotes in it",
    )


def _check(body: bytes) -> bytes:
    return crc32(body).to_bytes(_CHECK_BYTES)
