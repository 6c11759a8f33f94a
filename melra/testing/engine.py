"""`TestEngine`: an engine with a throwaway store, mocks, and time that can be skipped."""

from collections.abc import Callable, Iterable
from datetime import datetime
from functools import partial
from typing import Any

from melra.api.embedded.embedding import StrPath, Work
from melra.api.embedded.engine import Engine
from melra.effects.python.declaration import Duration, invalid, milliseconds
from melra.engine.schedules import loaded
from melra.pipeline.callables import Workflow
from melra.testing.embedding import SkippingEmbedding
from melra.testing.mocks import NOTHING, Call

Mockable = Callable[..., Any] | str
Raised = Exception | type[Exception]
SideEffect = Callable[..., Any] | Iterable[Any] | Exception
Schedules = Iterable[Workflow[..., Any]]


class TestEngine(Engine):
    """An `Engine` for a test. Its store, its mocks and its time are its own, and end with it.

    While `run` or `wait` is waiting, sleeps, backoffs, delays and rates take no real time.
    """

    __test__ = False  # or pytest would collect it from every module that imports it
    _embedding: SkippingEmbedding

    def __init__(self, *, workspace: StrPath | None = None, policy: StrPath | None = None) -> None:
        self._embedding = SkippingEmbedding(workspace, policy)

    def mock(
        self,
        step: Mockable,
        /,
        *,
        returns: Any = NOTHING,
        raises: Raised | None = None,
        side_effect: SideEffect | None = None,
    ) -> None:
        """Replaces the function of a step, an undo or a check. All else about the step stays.

        `side_effect` is a function of the same arguments, or a list with an outcome for each call.
        """
        self._open().mocks.add(step, returns, raises, side_effect)

    def calls(self, step: Mockable, /) -> list[Call]:
        """A `unittest.mock.call` for each time that it has been executed, mocked or not."""
        return self._embedding.mocks.calls(step)

    def now(self) -> datetime:
        """This engine's time, in UTC."""
        return self._embedding.now()

    def skip(self, duration: Duration, *, schedules: Schedules | None = None) -> None:
        """Lets that much time pass with a worker there, and returns once all has come to rest.

        `schedules` lists the scheduled workflows that are to fire: by default, all that are loaded.
        """
        self._wait_for(self._skipping(duration, schedules))

    def _skipping(self, duration: Duration, schedules: Schedules | None) -> Work[None]:
        seconds = milliseconds(duration, "engine.skip's duration") / 1000
        names = None if schedules is None else _names_of(schedules)
        return partial(self._embedding.skip, seconds, names)

    def _open(self) -> SkippingEmbedding:
        self._embedding.runtime  # noqa: B018 (it may have been closed)
        return self._embedding


def _names_of(schedules: Schedules) -> set[str]:
    if isinstance(schedules, str) or not isinstance(schedules, Iterable):
        raise invalid(f"schedules= of engine.skip must be a list, not {schedules!r:.80}")
    names = set()
    for each in schedules:
        if not (isinstance(each, Workflow) and each._declared.name in loaded()):
            message = "schedules= of engine.skip takes workflows that have @melra.schedule"
            raise invalid(f"{message}, and {each!r:.80} is not one")
        names.add(each._declared.name)
    return names
