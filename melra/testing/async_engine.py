"""`AsyncTestEngine`: the same test engine, awaited."""

from datetime import datetime
from functools import partial
from typing import Any, cast

from melra.api.embedded.async_engine import AsyncEngine, _await
from melra.api.embedded.embedding import StrPath
from melra.effects.python.declaration import Duration
from melra.testing.engine import Mockable, Raised, Schedules, SideEffect, TestEngine
from melra.testing.mocks import NOTHING, Call


class AsyncTestEngine(AsyncEngine):
    """As `TestEngine`, for use in `async with`. `mock`, `calls` and `now` are not awaited."""

    def __init__(self, *, workspace: StrPath | None = None, policy: StrPath | None = None) -> None:
        super().__init__()
        self._open = partial(TestEngine, workspace=workspace, policy=policy)

    def mock(
        self,
        step: Mockable,
        /,
        *,
        returns: Any = NOTHING,
        raises: Raised | None = None,
        side_effect: SideEffect | None = None,
    ) -> None:
        self._engine.mock(step, returns=returns, raises=raises, side_effect=side_effect)

    def calls(self, step: Mockable, /) -> list[Call]:
        return self._engine.calls(step)

    def now(self) -> datetime:
        return self._engine.now()

    async def skip(self, duration: Duration, *, schedules: Schedules | None = None) -> None:
        await _await(self._engine, self._engine._skipping(duration, schedules))

    @property
    def _engine(self) -> TestEngine:
        return cast(TestEngine, super()._engine)
