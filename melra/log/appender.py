"""Appending within one transaction. Neighbouring appends to a stream are stored as one."""

from melra.core.events import Record
from melra.core.evolve import evolve
from melra.log.store import EventRow, Reader, Writer
from melra.log.stream import Stream


class Appender:
    __slots__ = ("_held", "_may_presume", "_rows", "_stream", "_writer", "is_torn")

    def __init__(self, writer: Writer, *, may_presume: bool) -> None:
        self._writer = writer
        self._may_presume = may_presume
        self._stream: Stream | None = None
        self._held: list[Record] = []
        self._rows: list[EventRow] = []
        self.is_torn = False  # an append failed part of the way, so nothing may be committed

    def turn_to(self, stream: Stream) -> None:
        """Brings its state up to date, for records that are to follow."""
        if stream is not self._stream:
            self.flush()
            self._stream = None
            if not (self._may_presume and stream.is_presumed_by(self._writer)):
                stream.catch_up(self._writer)
            self._stream = stream

    def add(self, records: list[Record]) -> list[EventRow]:
        """Encodes them now, so that one which cannot be stored fails its own caller alone."""
        assert self._stream is not None
        rows = self._stream.encode(records, self._rows[-1] if self._rows else None)
        self._rows += rows
        self._held += records
        return rows

    def reader(self) -> Reader:
        """It sees all that has been added."""
        self.flush()
        return self._writer

    def rewind(self) -> None:
        """Rids the stream's state of events that were applied to it and never added."""
        stream = self._stream
        assert stream is not None
        stream.forget()
        stream.catch_up(self._writer)
        if stream.damage and self._held:
            raise stream.damage
        for record in self._held:
            evolve(stream.state, record.event, record.at)

    def flush(self) -> None:
        if self._held and self._stream:
            self.is_torn = True
            self._stream.store(self._writer, self._rows)
            self._held, self._rows, self.is_torn = [], [], False
