"""Blocking code, called from the server's loop.

With anyio's `to_thread`, only a second task could tell the code that its caller was cancelled. An
executor's threads would hold up the exit.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import TypeVar

from melra.engine.threads import get_within
from melra.loops import context_for_a_thread, start_thread

T = TypeVar("T")
_Inbox = SimpleQueue[Callable[[], None]]


class CallThreads:
    """As many as there are calls. With no `idle_seconds` they never end."""

    def __init__(self, idle_seconds: float | None = None) -> None:
        self._idle_seconds = idle_seconds
        self._idle: list[_Inbox] = []

    def start(self, function: Callable[[], T]) -> asyncio.Future[T]:
        """Cancelling the future does not stop it."""
        try:
            inbox = self._idle.pop()
        except IndexError:
            start_thread(partial(self._serve, inbox := _Inbox()), "melra-call")
        ended = asyncio.Future[T]()
        inbox.put(partial(context_for_a_thread().run, self._call, inbox, function, ended))
        return ended

    def _call(self, inbox: _Inbox, function: Callable[[], T], ended: asyncio.Future[T]) -> None:
        try:
            end = partial(ended.set_result, function())
        except BaseException as error:
            end = partial(ended.set_exception, error)
        # Idle before its caller hears, so that the caller's next call can have it.
        self._idle.append(inbox)
        with suppress(RuntimeError):  # The loop has closed.
            ended.get_loop().call_soon_threadsafe(lambda: ended.cancelled() or end())

    def _serve(self, inbox: _Inbox) -> None:
        while True:
            try:
                get_within(inbox, self._idle_seconds)()
            except Empty:
                with suppress(ValueError):  # It has just been given a call.
                    self._idle.remove(inbox)
                    return
