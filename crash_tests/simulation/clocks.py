"""The two clocks. Only the wall clock can jump."""

from math import ceil

START = 1_000_000


class Clock:
    def __init__(self):
        self.elapsed_ms = 0
        self.lost_ms = 0  # by all its steps back
        self._gained_ms = 0
        self._offset_ms = START

    def now(self):
        return self.elapsed_ms + self._offset_ms

    @property
    def fastest_ms(self):
        """It takes every step forward and none back, so no clock shows more time as passed."""
        return self.elapsed_ms + self._gained_ms

    def monotonic(self):
        return self.elapsed_ms / 1000

    def advance_to(self, monotonic):
        self.elapsed_ms = max(self.elapsed_ms + 1, ceil(1000 * monotonic))

    def jump(self, ms):
        self._offset_ms += ms
        self.lost_ms += max(0, -ms)
        self._gained_ms += max(0, ms)
