"""The streams that this process has in memory, for commits that reach from one to another."""

from collections import OrderedDict
from collections.abc import Callable
from weakref import WeakValueDictionary

from melra.log.stream import Stream

# A run that is sent one message, or told of one child's end, is likely to get the next as well.
_MOST_KEPT = 64


class SharedStreams:
    """Use it under the journal's lock. A stream that it gives may be behind the log."""

    def __init__(self, unloaded: Callable[[str], Stream]) -> None:
        self._unloaded = unloaded
        self._driven: WeakValueDictionary[str, Stream] = WeakValueDictionary()
        self._kept: OrderedDict[str, Stream] = OrderedDict()

    def __getitem__(self, stream_id: str) -> Stream:
        if stream := self._driven.get(stream_id):
            return stream
        if stream_id not in self._kept:
            self._kept[stream_id] = self._unloaded(stream_id)
        self._kept.move_to_end(stream_id)
        stream = self._kept[stream_id]
        if len(self._kept) > _MOST_KEPT:
            self._kept.popitem(last=False)
        return stream

    def take(self, stream_id: str) -> Stream | None:
        """For whoever is about to drive it, if it is in memory."""
        return self._kept.pop(stream_id, None) or self._driven.get(stream_id)

    def offer(self, stream: Stream) -> None:
        self._driven[stream.id] = stream
        self._kept.pop(stream.id, None)

    def withdraw(self, stream: Stream) -> None:
        """Its state is to be shown, and must not change any more."""
        if self._driven.get(stream.id) is stream:
            del self._driven[stream.id]
