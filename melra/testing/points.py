"""Crash points: naming the boundaries that a run crosses, and dying at one of them."""

import os
import signal
import threading
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from melra.core.events import TaskStarted
from melra.engine.boundaries import Crossing


class CrashPoint(NamedTuple):
    """Counted by node, so that it means the same place however concurrent work interleaves."""

    boundary: str
    event: str | None  # of a commit: its intent, or else the first that it holds
    node: str | None
    occurrence: int

    def __str__(self) -> str:
        what = f" of {self.event}" if self.event else ""
        again = f" (time {self.occurrence})" if self.occurrence > 1 else ""
        return f"{self.boundary}{what}{f' in {self.node}' if self.node else ''}{again}"


class Tripwire:
    """An observer that lists the points that it passes, and kills its process at `fatal`."""

    def __init__(
        self,
        fatal: CrashPoint | None = None,
        last_words: Callable[[Crossing], None] | None = None,
    ) -> None:
        self.passed: list[CrashPoint] = []
        self._fatal = fatal
        self._last_words = last_words
        self._counts: Counter[tuple[str, str | None, str | None]] = Counter()
        self._lock = threading.Lock()

    def __call__(self, crossing: Crossing) -> None:
        types = [record.event.type for record in crossing.records]
        event = TaskStarted.type if TaskStarted.type in types else next(iter(types), None)
        place = (crossing.boundary.value, event, crossing.node_id)
        with self._lock:
            self._counts[place] += 1
            self.passed.append(point := CrashPoint(*place, self._counts[place]))
            if point == self._fatal:
                if self._last_words:
                    self._last_words(crossing)
                os.kill(os.getpid(), signal.SIGKILL)
