"""Crash points: naming the boundaries that a run crosses, and dying at one of them."""

import os
import signal
import threading
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from melra.core.events import TaskStarted
from melra.engine.boundaries import Crossing
from melra.testing.roster import within


class CrashPoint(NamedTuple):
    """Counted by node, so that it means the same place however concurrent work interleaves."""

    boundary: str
    event: str | None  # of a commit: its intent, or else the first that it holds
    node: str | None
    occurrence: int
    run: str = ""  # a child or a later history, as the roster names it

    @property
    def place(self) -> str:
        return within(self.run, self.node)

    def __str__(self) -> str:
        what = f" of {self.event}" if self.event else ""
        again = f" (time {self.occurrence})" if self.occurrence > 1 else ""
        return f"{self.boundary}{what}{f' in {self.place}' if self.place else ''}{again}"


class Tripwire:
    """An observer that lists the points that it passes, and kills its process at `fatal`."""

    def __init__(
        self,
        fatal: CrashPoint | None = None,
        last_words: Callable[[Crossing], None] | None = None,
        name_of: Callable[[str], str] = lambda stream_id: "",
    ) -> None:
        self.passed: list[CrashPoint] = []
        self._fatal = fatal
        self._last_words, self._name_of = last_words, name_of
        self._counts: Counter[tuple[object, ...]] = Counter()
        self._lock = threading.Lock()

    def __call__(self, crossing: Crossing) -> None:
        types = [record.event.type for record in crossing.records]
        event = TaskStarted.type if TaskStarted.type in types else next(iter(types), None)
        place = (crossing.boundary.value, event, crossing.node_id)
        with self._lock:
            run = self._name_of(crossing.stream_id)
            self._counts[place, run] += 1
            self.passed.append(point := CrashPoint(*place, self._counts[place, run], run))
            if point == self._fatal:
                if self._last_words:
                    self._last_words(crossing)
                os.kill(os.getpid(), signal.SIGKILL)
