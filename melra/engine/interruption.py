"""Ctrl-C and its kin."""

import math
import time

from melra.engine.listeners import Listeners

STOP_GRACE_SECONDS = 5


class Interruption:
    """`request` is safe in a signal handler, and from any thread, so its listeners must be too.

    The first request starts nothing new and gives running changes a moment to end, since
    stopping one puts it in doubt. The second stops them at once.
    """

    def __init__(self) -> None:
        self.requested = False
        self.listeners = Listeners()
        self._grace_ends = math.inf

    def request(self) -> None:
        self._grace_ends = 0 if self.requested else time.monotonic() + STOP_GRACE_SECONDS
        self.drain()

    def drain(self) -> None:
        """Starts nothing new, and lets what is running take as long as it needs."""
        self.requested = True
        self.listeners.notify()

    @property
    def grace_left(self) -> float:
        return self._grace_ends - time.monotonic()

    @property
    def grace_is_over(self) -> bool:
        return self.grace_left <= 0
