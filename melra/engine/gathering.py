"""A queue in which busy threads wait a moment for each other, so that they share one commit.

Left to a lock, each would commit alone: whoever holds it also keeps the rest from getting ready.
A thread with no company never waits.
"""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Generic, TypeVar

T = TypeVar("T")

# The first to come goes on once nobody has joined it for one pause, and after the last in any case.
_PAUSE_SECONDS = 0.0005
_MOST_PAUSES = 8
# The rest rely on others to wake them, unless those have been interrupted.
_PATIENCE_SECONDS = 0.1
_BATCHES_REMEMBERED = 3


class _Ticket(Generic[T]):
    __slots__ = ("is_served", "is_taken", "item", "sleep", "thread", "will_return")

    def __init__(self, item: T, will_return: bool) -> None:
        self.item = item
        self.will_return = will_return
        self.thread = threading.get_ident()
        self.is_taken = self.is_served = False
        self.sleep: threading.Lock | None = None  # held for as long as its thread should wait


class Gathering(Generic[T]):
    def __init__(
        self, lock: AbstractContextManager[object], serve: Callable[[list[T]], None]
    ) -> None:
        self._lock = lock
        self._serve = serve
        self._tickets: deque[_Ticket[T]] = deque()
        self._to_wake: deque[_Ticket[T]] = deque()
        self._recent: deque[set[int]] = deque(maxlen=_BATCHES_REMEMBERED)
        self._expected: set[int] = set()  # the threads of the recent batches

    def join(self, item: T, *, will_return: bool) -> None:
        """Returns once `serve` has had the item, on any thread, unless that was interrupted."""
        expected = self._expected
        if will_return and not self._tickets and expected == {threading.get_ident()}:
            # It has had no company lately, so there is nobody to wait for or to wake.
            with self._lock:
                return self._serve([item])
        ticket = _Ticket(item, will_return)
        try:
            self._tickets.append(ticket)
            if len(self._tickets) < len(expected) + (ticket.thread not in expected):
                self._wait(ticket)
            if not ticket.is_served:
                with self._lock:
                    if not ticket.is_served:
                        self._serve_all()
        except BaseException:
            # Served later, it would be an intent that nobody carries out.
            with self._lock, suppress(ValueError):
                self._tickets.remove(ticket)
            raise
        finally:
            if self._to_wake:
                self._wake_next()

    def _wait(self, ticket: _Ticket[T]) -> None:
        (sleep := threading.Lock()).acquire()
        ticket.sleep, waiting = sleep, len(self._tickets)
        try:
            if ticket.is_served:
                return
            if waiting == 1 and self._wait_as_first(ticket, sleep):
                return
            if waiting > 1 or ticket.is_taken:
                # To queue for the lock instead would start a convoy behind it.
                sleep.acquire(timeout=_PATIENCE_SECONDS)
        finally:
            ticket.sleep = None

    def _wait_as_first(self, ticket: _Ticket[T], sleep: threading.Lock) -> bool:
        """Says whether it was woken."""
        waiting = 1
        for _ in range(_MOST_PAUSES):
            # Those who are still to be woken will be here soon.
            coming = min(len(self._to_wake) // 4, _MOST_PAUSES)
            if sleep.acquire(timeout=_PAUSE_SECONDS * (1 + coming)):
                return True
            if len(self._tickets) <= waiting:
                break
            waiting = len(self._tickets)
        return False

    def _serve_all(self) -> None:
        tickets = [self._tickets.popleft() for _ in range(len(self._tickets))]
        self._expect_again(tickets)
        try:
            self._serve([ticket.item for ticket in tickets])
        finally:
            for ticket in tickets:
                ticket.is_served = True
                if ticket.sleep:
                    self._to_wake.append(ticket)

    def _expect_again(self, tickets: list[_Ticket[T]]) -> None:
        self._recent.append(threads := set())
        for ticket in tickets:
            ticket.is_taken = True
            threads.add(ticket.thread)
            if not ticket.will_return:
                for batch in self._recent:
                    batch.discard(ticket.thread)
        self._expected = threads.union(*self._recent)

    def _wake_next(self) -> None:
        """Each wakes one more as it leaves. Woken together, they would only fight for the GIL."""
        while True:
            try:
                sleep = self._to_wake.popleft().sleep
            except IndexError:
                return None
            if sleep:
                return sleep.release()
