"""The server's clock, so that hosts whose own clocks differ agree on when a timer is due."""

import time


class ServerClock:
    def __init__(self) -> None:
        self._ahead_ms = time.time() * 1000 - _ticks_ms()

    def now(self) -> int:
        return int(_ticks_ms() + self._ahead_ms)

    def asking(self) -> float:
        return _ticks_ms()

    def heard(self, server_ms: float, asked_at: float) -> None:
        """It was read between the question and now, so a slow answer corrects nothing."""
        least, most = server_ms - _ticks_ms(), server_ms - asked_at
        self._ahead_ms = min(max(self._ahead_ms, least), most)


def _ticks_ms() -> float:
    return time.monotonic() * 1000
