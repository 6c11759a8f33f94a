"""The threads on which blocking code runs. Only the scheduler's own thread hands them out."""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import TypeVar

from melra import notices
from melra.loops import start_thread

T = TypeVar("T")
Callback = Callable[[], object]
Thread = SimpleQueue[Callback | None]  # its inbox; None ends it
Later = Callable[[float, Callback], object]

# Beyond this many, more are started only while none comes free: they may all be waiting for the
# very work that is queued.
_FREELY_STARTED = 256
_STALL_SECONDS, _STARTED_ON_A_STALL = 0.01, 16
_IDLE_SECONDS = 1
_BRIEF_SECONDS = 0.05


class Threads:
    def __init__(self, later: Later) -> None:
        self.busy = 0
        self._later = later
        self._idle: list[Thread] = []
        self._for_steps: deque[Callable[[Thread], None]] = deque()
        self._for_bodies: deque[Callable[[Thread], None]] = deque()
        self._ceiling = _FREELY_STARTED
        self._has_freed = self._is_minding = self._is_trimming = self._has_warned = False

    def take(self, then: Callable[[Thread], None], *, for_body: bool = False) -> None:
        (self._for_bodies if for_body else self._for_steps).append(then)
        self._hand_out()

    def give_back(self, thread: Thread) -> None:
        self.busy -= 1
        self._has_freed = True
        self._idle.append(thread)
        self._hand_out()
        if not self._is_trimming:
            self._is_trimming = True
            self._later(_IDLE_SECONDS, self.end_idle)

    def end_idle(self) -> None:
        self._is_trimming = False
        while self._idle and not (self._for_steps or self._for_bodies):
            self._idle.pop().put(None)

    def start(self) -> Thread:
        start_thread(partial(_serve, thread := Thread()))
        return thread

    def _hand_out(self) -> None:
        # One is kept from bodies, or they could all be waiting for steps that have none.
        for queue, needed in ((self._for_steps, 1), (self._for_bodies, 2)):
            while queue and self._has_idle(needed):
                self.busy += 1
                queue.popleft()(self._idle.pop())
        if (self._for_steps or self._for_bodies) and not self._is_minding:
            self._is_minding, self._has_freed = True, False
            self._later(_STALL_SECONDS, self._mind)

    def _has_idle(self, needed: int) -> bool:
        while len(self._idle) < needed and self.busy < self._ceiling:
            try:
                self._idle.append(self.start())
            except (RuntimeError, MemoryError):
                self._ceiling = self.busy
                if not self._has_warned:
                    notices.warn(f"no more than {self.busy} threads can be had, so some work waits")
                self._has_warned = True
        return len(self._idle) >= needed

    def _mind(self) -> None:
        self._is_minding = False
        stalled = 0 if self._has_freed else _STARTED_ON_A_STALL
        self._ceiling = max(_FREELY_STARTED, self.busy + stalled)
        self._hand_out()


def get_within(queue: SimpleQueue[T], seconds: float | None) -> T:
    """Raises `Empty` after that time.

    Before Python 3.13, `get` first takes a lock that is free, and waits for ever if its time has
    passed meanwhile. A look that does not wait leaves that lock taken.
    """
    try:
        return queue.get_nowait()
    except Empty:
        return queue.get(timeout=seconds)


def _serve(thread: Thread) -> None:
    while call := thread.get():
        call()
        del call  # or an idle thread would keep its last run in memory


class SharedThread:
    """Runs brief calls in order. If one of them is held up, another thread takes the rest."""

    def __init__(self, threads: Threads, later: Later, post: Callable[[Callback], None]) -> None:
        self._threads, self._later, self._post = threads, later, post
        self._calls: SimpleQueue[Callback] = SimpleQueue()
        self._server: int | None = None  # the thread's id, or 0 while one is being found
        self._served = 0
        self._is_minding = False

    def put(self, call: Callback) -> None:
        self._calls.put(call)
        self._staff()

    def step_aside(self) -> None:
        """For a call that is about to block. On any other thread it does nothing."""
        if self._server == threading.get_ident():
            self._server = None
            self._post(self._staff)

    def _staff(self) -> None:
        if self._calls.empty():
            return
        if self._server is None:
            self._server = 0
            self._threads.take(
                lambda thread: thread.put(partial(self._serve, thread)), for_body=True
            )
        if not self._is_minding:
            self._is_minding = True
            self._later(_BRIEF_SECONDS, partial(self._mind, self._served))

    def _mind(self, served: int) -> None:
        self._is_minding = False
        if self._server and served == self._served and not self._calls.empty():
            self._server = None
        self._staff()

    def _serve(self, thread: Thread) -> None:
        self._server = ident = threading.get_ident()
        with suppress(Empty):
            while self._server == ident:
                self._served += 1
                get_within(self._calls, _BRIEF_SECONDS)()
        self._post(partial(self._leave, thread, ident))

    def _leave(self, thread: Thread, ident: int) -> None:
        self._server = None if self._server == ident else self._server
        self._threads.give_back(thread)
        self._staff()
