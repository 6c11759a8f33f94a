"""A run's events as server-sent events."""

import math
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from typing import TypeVar

import anyio
from msgspec import json
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from melra.api.feed import Feed, despite_outage
from melra.api.update_feed import Item, UpdateFeed
from melra.core.values import Caller
from melra.engine.interruption import Interruption
from melra.errors import MelraError
from melra.log.cursor import Cursor
from melra.log.journal import Journal
from melra.server.http.guard import admitted
from melra.shown import Json

T = TypeVar("T")

MAX_STREAMS = 256
_POLL_SECONDS = 0.1
_KEEP_ALIVE_SECONDS = 15
_THREADS = 2
_MANY_ROWS = 10_000


class EventStreams:
    def __init__(self, journal: Journal, stopping: Interruption) -> None:
        self._journal, self._stopping = journal, stopping
        self._threads = anyio.CapacityLimiter(_THREADS)
        self._open = Counter[Caller]()
        self._cursor: Cursor | None = None
        self._appends, self._looked_at = 0, -math.inf

    async def send(
        self, feed: Feed | UpdateFeed, scope: Scope, receive: Receive, send: Send
    ) -> None:
        caller, still_holds, _ = admitted(scope)
        if self._open[caller] >= MAX_STREAMS:
            raise MelraError("server_busy", f"you have {MAX_STREAMS} streams open; close one")
        response = StreamingResponse(
            self._frames(feed, still_holds), media_type="text/event-stream"
        )
        self._open[caller] += 1
        try:
            await response(scope, receive, send)
        finally:
            self._open[caller] -= 1

    async def _frames(
        self, feed: Feed | UpdateFeed, may_look: Callable[[], bool]
    ) -> AsyncIterator[bytes]:
        """It outlasts the run's end, since a failed run can be retried."""
        yield b"retry: 1000\n\n"
        sent_at, read_up_to = time.monotonic(), None
        while not self._stopping.requested:
            entries: list[bytes] = []
            with despite_outage():
                if (appends := await self._recent_appends()) != read_up_to:
                    entries = await self._off_loop(lambda: _next_frames(feed))
                    read_up_to = None if entries else appends
            if not may_look():
                return
            if entries or time.monotonic() - sent_at > _KEEP_ALIVE_SECONDS:
                yield b"".join(entries) or b": still here\n\n"
                sent_at = time.monotonic()
            else:
                await anyio.sleep(_POLL_SECONDS)

    async def _recent_appends(self) -> int:
        """It grows with the log. All streams share one look, so idle ones cost nothing."""
        if time.monotonic() - self._looked_at >= _POLL_SECONDS:
            self._looked_at = time.monotonic()
            await self._off_loop(self._look)
        return self._appends

    def _look(self) -> None:
        with self._journal.read() as reader:
            # After a long silence, or an outage, it is quicker to begin again.
            cursor, self._cursor = self._cursor, None
            changes = len(cursor.advance(reader, _MANY_ROWS)) if cursor else _MANY_ROWS
            self._cursor = cursor if changes < _MANY_ROWS else Cursor.at_the_end(reader)
            self._appends += changes

    async def _off_loop(self, look: Callable[[], T]) -> T:
        return await anyio.to_thread.run_sync(look, limiter=self._threads)


def _next_frames(feed: Feed | UpdateFeed) -> list[bytes]:
    if isinstance(feed, UpdateFeed):
        return list(map(_frame_of_item, feed.read()))
    return [_frame(each.event) for each in feed.read()]


def _frame_of_item(item: Item) -> bytes:
    name = b"" if item.kind == "event" else b"event: %s\n" % item.kind.encode()
    place = item.sequence, item.offset
    return b"%sid: %d:%d\ndata: %s\n\n" % (name, *place, json.encode(item.data))


def _frame(event: Json) -> bytes:
    return b"id: %d\ndata: %s\n\n" % (event["sequence"], json.encode(event))
