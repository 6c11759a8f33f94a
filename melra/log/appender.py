"""Appending within one transaction. All that it adds to a stream is stored together."""

from msgspec import Raw, Struct

from melra.core.events import Record
from melra.core.evolve import evolve
from melra.log import codec
from melra.log.store import Reader, Writer
from melra.log.stream import Stream


class Appender(Struct):
    writer: Writer
    _session: object = None  # if the database can crash, and leave this process running
    _stream: Stream | None = None
    _held: list[Record] = []
    _encoded: list[Raw] = []
    _current: dict[str, Stream] = {}  # by id, the last that it was turned to
    is_torn: bool = False  # an append failed part of the way, so nothing may be committed

    def turn_to(self, stream: Stream) -> None:
        """Brings its state up to date, for records that are to follow."""
        if stream is not self._stream:
            if self._held:
                self.flush()
            self._stream = None
            if self._current.get(stream.id) is stream and stream.state.sequence:
                self._stream = stream
                return
            if self._session is not stream.session:
                # A crash may have lost its derived rows, even if it has lost none of its events.
                if stream.state.sequence:
                    stream.reload(self.writer)
                stream.session = self._session
            if stream.damage or not (
                self.writer.presumes(stream.id, stream.head_hash) or stream.is_new
            ):
                stream.catch_up(self.writer)
                if stream.contention:
                    stream.note_contention()
            elif stream.contention:
                stream.contention -= 1
            self._stream = self._current[stream.id] = stream

    def turned_to(self, stream_id: str) -> Stream | None:
        return self._current.get(stream_id)

    def add(self, records: list[Record]) -> None:
        """Encodes them now, so that one which cannot be stored fails its own caller alone."""
        self._encoded += codec.encode_events(records)
        self._held += records

    def reader(self) -> Reader:
        """It sees all that has been added."""
        self.flush()
        return self.writer

    def rewind(self) -> None:
        """Rids the stream's state of events that were applied to it and never added."""
        stream = self._stream
        assert stream is not None
        stream.forget()
        stream.catch_up(self.writer)
        if stream.damage and self._held:
            raise stream.damage
        for record in self._held:
            evolve(stream.state, record.event, record.at)

    def flush(self) -> None:
        if self._held and self._stream:
            self.is_torn = True
            self._stream.append(self.writer, self._held, self._encoded)
            self._held, self._encoded, self.is_torn = [], [], False
