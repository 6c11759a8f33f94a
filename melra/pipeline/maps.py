"""A `map` of steps, or one on threads, in an async body. Its end takes a turn, as a step's does.

Its items end in no fixed order and with no turns of their own, so its end is logged.
"""

from collections.abc import Awaitable, Callable
from typing import Any

from melra.core.commands import EndMap
from melra.errors import MelraError
from melra.loops import off_loop
from melra.pipeline.scope import Scope


class AwaitedMap:
    def __init__(self, scope: Scope, call_id: str, work: Callable[[], Awaitable[Any]]) -> None:
        self._scope, self._id, self._work = scope, call_id, work
        self._replay = scope.replay
        self._recorded_end = scope.replay.map_ends.get(call_id)
        self._error: Exception | None = None

    async def in_turn(self) -> Any:
        turns = self._replay.turns
        with turns.awaiting(self._id, self._recorded_end):
            results = await self._replay.detached(self._to_its_end)
        if ended_at := self._recorded_end or self._ended_at():
            await turns.wait(ended_at)
        if self._error:
            raise self._error
        return results

    async def _to_its_end(self) -> Any:
        results = None
        if self._recorded_end:
            # If a bug ended it, it may now go on to new calls, which must not overtake the record.
            await self._replay.turns.wait(self._recorded_end)
        else:
            await self._replay.turns.wait_for_the_record()
        try:
            results = await self._work()
        except Exception as error:
            self._error = error
        if not self._recorded_end:
            await off_loop(self._record_end)
            self._replay.missed_a_failure |= bool(self._error) and self._scope.has_unwound
        return results

    def _record_end(self) -> None:
        self._replay.turns.may_end(self._id, self._ended_at)
        try:
            self._replay.owner.commit(EndMap(self._id))
        except MelraError as error:
            raise self._scope.abort(error) from None

    def _ended_at(self) -> int:
        run = self._replay.owner.stream.state.run
        return run.map_ends.get(self._id, 0) if run else 0
