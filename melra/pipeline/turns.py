"""Async bodies hear of their calls one at a time, in the log's order, live and on replay.

After each, they are left to do all that follows from it. So gathered coroutines and called
workflows interleave on replay as they first did, and number their calls alike. A call that is not
yet over in the record goes on only once the whole record has been heard.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from heapq import heappop, heappush
from itertools import count
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import anyio
    from anyio.abc import TaskGroup

# The loop is shared, so there is no asking whether the bodies are at rest. This many of its
# rounds with no sign of them take a result up through four nested gathers or task groups.
_QUIET_ROUNDS = 16
_LOOK_AGAIN_SECONDS = 0.001


class Turns:
    """One pass's. `may_end` and `goes_on` are for any thread, and the rest for its loop."""

    def __init__(self, recorded_through: int) -> None:
        self.tasks: TaskGroup | None = None  # while an async body runs
        self._recorded_through = recorded_through
        self._is_replaying = recorded_through > 0
        self._record_heard: anyio.Event | None = None
        self._awaited: set[str] = set()
        self._ending: dict[str, Callable[[], int]] = {}
        self._expected: list[int] = []
        self._arrived: set[int] = set()
        self._queue: list[tuple[float, int, anyio.Event]] = []
        self._tickets = count()
        self._quiet_rounds = 0
        self._is_serving = False

    def stir(self) -> None:
        """A body has done something, and more may follow from it."""
        self._quiet_rounds = 0

    @contextmanager
    def awaiting(self, call_id: str, recorded_end: int | None = None) -> Iterator[None]:
        """While a call works towards its end. If that is in the log, later ones wait for it."""
        self.stir()
        self._awaited.add(call_id)
        if recorded_end:
            self._is_replaying = True
            heappush(self._expected, recorded_end)
        try:
            yield
        finally:
            self._awaited.discard(call_id)
            self._ending.pop(call_id, None)
            if recorded_end:
                self._arrived.add(recorded_end)

    def may_end(self, call_id: str, ended_at: Callable[[], int]) -> None:
        """Its end may be logged before the loop knows. `ended_at` gives the sequence, or else 0."""
        if call_id in self._awaited:
            self._ending[call_id] = ended_at

    def goes_on(self, call_id: str) -> None:
        self._ending.pop(call_id, None)

    async def wait(self, ended_at: int) -> None:
        """For the turn of a call that ended at that sequence."""
        self.stir()
        self._is_replaying |= ended_at <= self._recorded_through
        await self._enqueue(ended_at).wait()

    async def wait_for_the_record(self) -> None:
        if self._is_replaying:
            self._record_heard = self._record_heard or self._enqueue(self._recorded_through + 0.5)
            await self._record_heard.wait()

    def _enqueue(self, place: float) -> "anyio.Event":
        import anyio

        turn = anyio.Event()
        if self.tasks is None:
            turn.set()
            return turn
        heappush(self._queue, (place, next(self._tickets), turn))
        if not self._is_serving:
            self._is_serving = True
            self.tasks.start_soon(self._serve)
        return turn

    async def _serve(self) -> None:
        import anyio
        from anyio.lowlevel import checkpoint

        while self._queue:
            if self._quiet_rounds < _QUIET_ROUNDS:
                self._quiet_rounds += 1
                await checkpoint()
            elif self._an_earlier_one_is_coming(self._queue[0][0]):
                await anyio.sleep(_LOOK_AGAIN_SECONDS)
            else:
                (turn := heappop(self._queue)[-1]).set()
                self.stir()
                if turn is self._record_heard:
                    self._record_heard, self._is_replaying = None, False
        self._is_serving = False

    def _an_earlier_one_is_coming(self, place: float) -> bool:
        while self._expected and self._expected[0] in self._arrived:
            self._arrived.remove(heappop(self._expected))
        if self._expected and self._expected[0] < place:
            return True
        ending = self._ending.copy().items()
        return any(name in self._awaited and 0 < ended_at() < place for name, ended_at in ending)
