"""In what order a subscriber is told what it is owed. Times are on the monotonic clock."""

import math
from heapq import heappop, heappush
from itertools import count

from melra.core.machines.run import RunStatus
from melra.core.subscriptions import Occasion

# Most waits are over by then, or have become their run's status.
_WAIT_COUNTS_AFTER_SECONDS = 2
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 1, 300

_Heap = list[tuple[float, int, Occasion]]


class Agenda:
    """New ones go before retries. One that is taken out of `owed` is dropped here too."""

    def __init__(self, owed: dict[Occasion, None]) -> None:
        self._owed, self._numbers = owed, count()
        self._new: _Heap = []
        self._retries: _Heap = []
        self._backoffs: dict[Occasion, float] = {}
        self._waits: dict[tuple[str, RunStatus], Occasion] = {}  # among the new ones

    @property
    def backlog(self) -> int:
        return len(self._new)

    @property
    def next_at(self) -> float:
        return min((heap[0][0] for heap in (self._new, self._retries) if heap), default=math.inf)

    def add(self, occasion: Occasion, now: float, age_seconds: float) -> None:
        """A run's waits of one kind make one notice, and none if its status comes to say so."""
        kind = occasion.stream, occasion.status
        if not occasion.is_wait:
            if wait := self._waits.pop(kind, None):
                self.drop(wait)
            heappush(self._new, (now, next(self._numbers), occasion))
        elif self._waits.setdefault(kind, occasion) is occasion:
            delay = max(0, _WAIT_COUNTS_AFTER_SECONDS - max(0, age_seconds))
            heappush(self._new, (now + delay, next(self._numbers), occasion))
        else:
            self.drop(occasion)

    def take(self, now: float) -> Occasion | None:
        for heap in (self._new, self._retries):
            while heap and heap[0][0] <= now:
                occasion = heappop(heap)[2]
                if self._waits.get(kind := (occasion.stream, occasion.status)) is occasion:
                    del self._waits[kind]
                if occasion in self._owed:
                    return occasion
        return None

    def put_off(self, occasion: Occasion, now: float) -> None:
        doubled = max(_FIRST_RETRY_SECONDS, 2 * self._backoffs.get(occasion, 0))
        seconds = self._backoffs[occasion] = min(doubled, _LONGEST_RETRY_SECONDS)
        heappush(self._retries, (now + seconds, next(self._numbers), occasion))

    def drop(self, occasion: Occasion) -> None:
        self._owed.pop(occasion, None)
        self._backoffs.pop(occasion, None)
