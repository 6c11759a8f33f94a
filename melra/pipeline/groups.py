"""A `map` or a called workflow in an async body. Its end takes a turn, as a step's does."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from melra.core.commands import EndGroup
from melra.errors import MelraError
from melra.loops import off_loop
from melra.pipeline.pending import Pending
from melra.pipeline.scope import Scope


class Group:
    def __init__(self, scope: Scope, call_id: str, work: Callable[[], Awaitable[Any]]) -> None:
        self._scope, self._id, self._work = scope, call_id, work
        self._replay = scope.replay
        self._failure: Exception | None = None

    def pending(self) -> Pending:
        return self._scope.pending(self._id, self._in_turn())

    async def _in_turn(self) -> Any:
        turns, recorded_end = self._scope.turns, self._replay.group_ends.get(self._id)
        with turns.awaiting(self._id, recorded_end):
            value = await self._replay.detached(partial(self._to_its_end, recorded_end))
        ended_at = recorded_end or self._ended_at()
        if ended_at and (recorded_end or turns.is_contested) and self._replay.tasks:
            await turns.wait(ended_at, self._replay.tasks)
        if self._failure:
            raise self._failure
        return value

    async def _to_its_end(self, recorded_end: int | None) -> Any:
        value = None
        try:
            value = await self._work()
        except Exception as error:
            if self._replay.culprits(error) is None:
                raise  # A bug is no end: once mended, it will end later.
            self._failure = error
        if not recorded_end and not self._scope.closed:
            await off_loop(self._record_end)
        return value

    def _record_end(self) -> None:
        self._scope.turns.may_end(self._id, self._ended_at)
        try:
            self._replay.owner.commit(EndGroup(self._id))
        except MelraError as error:
            raise self._scope.abort(error) from None

    def _ended_at(self) -> int:
        run = self._replay.owner.stream.state.run
        return run.group_ends.get(self._id, 0) if run else 0
