"""The streams that calls have lately worked on, so that the next call reads only the news."""

import threading

from melra.core.machines.task import UNSTARTED
from melra.log.journal import Journal
from melra.log.paging import load_in_pages
from melra.log.stream import Stream

_MOST_STREAMS = 256
# As stored, which is several times less than in memory. The newest is kept whatever its size.
_MOST_BYTES = 16 << 20


class RecentStreams:
    """A stream is with one call at a time. Another that wants it meanwhile loads its own."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._lock = threading.Lock()
        self._streams: dict[str, tuple[Stream, int]] = {}  # with its size; the oldest comes first
        self._size_bytes = 0

    def take(self, stream_id: str) -> Stream:
        with self._lock:
            stream = self._remove(stream_id)
        if stream is None:
            return self._journal.stream(stream_id)
        # A commit that leaves derived rows for later may still come back to it, under this lock.
        with self._journal.lock:
            if stream.is_behind:
                self._journal.catch_up(stream)
                return stream
        return load_in_pages(stream, self._journal.read)

    def keep(self, stream: Stream) -> None:
        """Only if another call is likely, and all that it shows is known to be in the log."""
        state = stream.state
        if state.run:
            has_ended = state.run.has_ended
        else:
            has_ended = (
                stream.id not in state.tasks or state.tasks[stream.id].status not in UNSTARTED
            )
        if has_ended or stream.kept or stream.damage:
            return
        with self._lock:
            self._remove(stream.id)
            room_bytes = _MOST_BYTES - (size_bytes := stream.size_bytes)
            while self._streams and (
                len(self._streams) >= _MOST_STREAMS or self._size_bytes > room_bytes
            ):
                self._remove(next(iter(self._streams)))
            self._streams[stream.id] = stream, size_bytes
            self._size_bytes += size_bytes

    def _remove(self, stream_id: str) -> Stream | None:
        stream, size_bytes = self._streams.pop(stream_id, (None, 0))
        self._size_bytes -= size_bytes
        return stream


class Borrowed:
    """One call's streams."""

    def __init__(self, recent: RecentStreams) -> None:
        self._recent = recent
        self._streams: list[Stream] = []

    def borrow(self, stream_id: str) -> Stream:
        return self.add(self._recent.take(stream_id))

    def add(self, stream: Stream) -> Stream:
        self._streams.append(stream)
        return stream

    def give_back(self) -> None:
        while self._streams:
            self._recent.keep(self._streams.pop())
