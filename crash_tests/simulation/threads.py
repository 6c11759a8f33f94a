"""Threads that move only when the seed picks them. Each is a greenlet, so real code can block."""

from collections import deque
from math import inf
from queue import Empty

from greenlet import getcurrent, greenlet


class Killed(BaseException):
    """Unwinds a dead process's threads, once their history is over."""


class Thread(greenlet):
    def __init__(self, process, function):
        super().__init__(function, process.host.main_thread)
        self.process = process
        self.wakes_at = 0  # on the monotonic clock
        self.interrupt = None  # to be raised in it
        self._inbox = None

    def can_move(self, now):
        return bool(self._inbox or self.interrupt or self.wakes_at <= now)

    def wait(self, seconds=inf, inbox=None):
        """Until the time has passed or `inbox` has something, and then for as long as it takes."""
        if not self.process.is_dead:
            self.wakes_at, self._inbox = self.process.host.clock.monotonic() + seconds, inbox
            self.parent.switch()
        if self.process.is_dead:
            raise Killed
        interrupt, self.interrupt = self.interrupt, None
        if interrupt:
            raise interrupt


class Queue:
    """In place of `SimpleQueue`."""

    def __init__(self):
        self._items = deque()
        self.put = self._items.append

    def empty(self):
        return not self._items

    def get(self, timeout=None):
        if not self._items:
            getcurrent().wait(inf if timeout is None else timeout, self._items)
        return self.get_nowait()

    def get_nowait(self):
        if not self._items:
            raise Empty
        return self._items.popleft()


def pause(seconds=0):
    """A moment at which anything else may happen. A scheduler's turn has none."""
    if isinstance(thread := getcurrent(), Thread):
        thread.wait(seconds)


def this_process():
    return getcurrent().process
