"""The time of one test engine."""

import math
import time

from melra import clock


class Clock:
    """It runs as any clock does, and can be put forward. Its two readings never drift apart."""

    def __init__(self) -> None:
        self._skipped = 0.0
        self._epoch_ms = clock.now() - math.floor(1000 * time.monotonic())

    def monotonic(self) -> float:
        return time.monotonic() + self._skipped

    def now(self) -> int:
        return self._epoch_ms + math.floor(1000 * self.monotonic())

    def monotonic_at(self, moment: int) -> float:
        """Half a millisecond on, so that no rounding leaves `now` short of it."""
        return (moment - self._epoch_ms + 0.5) / 1000

    def skip_to(self, monotonic: float) -> None:
        self._skipped += max(0, monotonic - self.monotonic())
