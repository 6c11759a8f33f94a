"""An async body hears of its calls in the order that the log has them, live and on replay.

Otherwise gathered coroutines would go on in one order the first time and in another on replay,
and number their next calls differently.
"""

from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import anyio
    from anyio.abc import TaskGroup

# Enough turns of the loop for a coroutine that was woken to pass through a gather to its next call.
_SETTLING_TICKS = 8
_LOOK_AGAIN_SECONDS = 0.001
# With more calls than this under way, looking at each of them for every result would be quadratic.
_MOST_CALLS_WATCHED = 256


class Turns:
    """One scope's. Only its event loop touches it."""

    def __init__(self) -> None:
        # For each call that is under way: the sequence at which it finished, or 0.
        self.under_way: dict[str, Callable[[], int]] = {}
        self._queue: list[tuple[float, int, anyio.Event]] = []
        self._tickets = count()
        self._serving = False

    async def wait(self, sequence: float, tasks: "TaskGroup") -> None:
        import anyio

        heappush(self._queue, (sequence, next(self._tickets), turn := anyio.Event()))
        if not self._serving:
            self._serving = True
            tasks.start_soon(self._serve)
        await turn.wait()

    @property
    def is_contested(self) -> bool:
        return bool(self._queue or self.under_way)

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
        watched = self.under_way.values() if len(self.under_way) <= _MOST_CALLS_WATCHED else ()
        return any(0 < finished_at() < sequence for finished_at in watched)
