"""An async body hears of its calls in the order that the log has them, live and on replay.

Otherwise gathered coroutines would go on in one order the first time and in another on replay,
and number their next calls differently.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from heapq import heappop, heappush
from itertools import count
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import anyio
    from anyio.abc import TaskGroup

# Enough turns of the loop for a coroutine that was woken to pass through a gather to its next call.
_SETTLING_TICKS = 8
_LOOK_AGAIN_SECONDS = 0.001


class Turns:
    """One scope's. `may_end` and `goes_on` are for any thread, and the rest for its loop."""

    def __init__(self) -> None:
        self._awaited: set[str] = set()
        self._ending: dict[str, Callable[[], int]] = {}
        self._queue: list[tuple[float, int, anyio.Event]] = []
        self._expected: list[int] = []
        self._arrived: set[int] = set()
        self._tickets = count()
        self._serving = False

    @contextmanager
    def awaiting(self, call_id: str, recorded_end: int | None = None) -> Iterator[None]:
        """While a call works towards its end. If that is in the log, later ones wait for it."""
        self._awaited.add(call_id)
        if recorded_end:
            heappush(self._expected, recorded_end)
        try:
            yield
        finally:
            self._awaited.discard(call_id)
            self._ending.pop(call_id, None)
            if recorded_end:
                self._arrived.add(recorded_end)

    def may_end(self, call_id: str, ended_at: Callable[[], int]) -> None:
        """A thread may be about to log the call's end. `ended_at` gives its sequence, or else 0."""
        self._ending[call_id] = ended_at

    def goes_on(self, call_id: str) -> None:
        self._ending.pop(call_id, None)

    async def wait(self, sequence: float, tasks: "TaskGroup") -> None:
        import anyio

        heappush(self._queue, (sequence, next(self._tickets), turn := anyio.Event()))
        if not self._serving:
            self._serving = True
            tasks.start_soon(self._serve)
        await turn.wait()

    @property
    def is_contested(self) -> bool:
        return bool(self._queue or self._awaited)

    async def _serve(self) -> None:
        import anyio
        from anyio.lowlevel import checkpoint

        while self._queue:
            for _ in range(_SETTLING_TICKS):
                await checkpoint()
            if self._an_earlier_one_is_coming(self._queue[0][0]):
                await anyio.sleep(_LOOK_AGAIN_SECONDS)
            else:
                heappop(self._queue)[-1].set()
        self._serving = False

    def _an_earlier_one_is_coming(self, sequence: float) -> bool:
        while self._expected and self._expected[0] in self._arrived:
            self._arrived.remove(heappop(self._expected))
        if self._expected and self._expected[0] < sequence:
            return True
        ending = self._ending.copy().items()
        return any(name in self._awaited and 0 < ended_at() < sequence for name, ended_at in ending)
