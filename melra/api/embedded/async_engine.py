"""`AsyncEngine`: the same engine, awaited.

Whatever blocks goes to a worker thread. Async bodies, steps, checks and undos come back to the
caller's loop, so they can use clients that belong to it.
"""

from collections.abc import Callable, Coroutine, Mapping
from functools import partial
from types import TracebackType
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, overload

import anyio

from melra.api import runs
from melra.api.embedded.background import timed_out
from melra.api.embedded.embedding import StrPath
from melra.api.embedded.engine import Engine, Handle
from melra.api.embedded.run import Run
from melra.engine.options import POLL_SECONDS, Interruption
from melra.errors import UsageError
from melra.loops import EventLoop, off_loop
from melra.pipeline.callables import Workflow
from melra.pipeline.declaration import Duration, milliseconds
from melra.pipeline.findings import Applied, NotApplied

if TYPE_CHECKING:
    from melra.api.embedded.engine import Model

R = TypeVar("R")
T = TypeVar("T")

_FIRST_LOOK_SECONDS = 0.002


class AsyncHandle(Generic[R]):
    """A run that its engine drives in the background."""

    def __init__(self, handle: Handle[R]) -> None:
        self.id: str = handle.id
        self._handle = handle

    async def wait(self, timeout: Duration | None = None) -> Run[R]:
        """Returns or raises as `AsyncEngine.run` does. After `timeout` it raises `TimedOut`."""
        seconds = None if timeout is None else milliseconds(timeout, "timeout") / 1000
        adopted, pause = self._handle._adopted, _FIRST_LOOK_SECONDS
        look = partial(self._handle._background.ending, adopted)
        run = await off_loop(look)
        with anyio.move_on_after(seconds):
            while run is None:
                await anyio.sleep(pause := min(2 * pause, POLL_SECONDS))
                run = await off_loop(look)
        if run is None:
            raise timed_out(adopted)
        return run


class AsyncEngine:
    """As `Engine`, for use in `async with`."""

    def __init__(
        self,
        home: StrPath | None = None,
        *,
        workspace: StrPath | None = None,
        policy: StrPath | None = None,
        database_url: str | None = None,
    ) -> None:
        self._open = partial(
            Engine, home, workspace=workspace, policy=policy, database_url=database_url
        )
        self._opened: Engine | None = None

    async def __aenter__(self) -> Self:
        self._opened = await off_loop(self._open)
        self._opened._embedding.runtime.loop = EventLoop.current()
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        at: TracebackType | None,
    ) -> None:
        await self.close()

    async def close(self) -> None:
        if self._opened:
            with anyio.CancelScope(shield=True):
                await off_loop(self._opened.close, for_long=True)

    @overload
    async def run(
        self,
        workflow: Workflow[..., Coroutine[Any, Any, R]],
        /,
        *args: Any,
        run_id: str | None = None,
        **kwargs: Any,
    ) -> Run[R]: ...
    @overload
    async def run(
        self, workflow: Workflow[..., R], /, *args: Any, run_id: str | None = None, **kwargs: Any
    ) -> Run[R]: ...
    async def run(
        self, workflow: Workflow[..., Any], /, *args: Any, run_id: str | None = None, **kwargs: Any
    ) -> Run[Any]:
        """Cancelling it gives running steps a moment to end, and leaves the run resumable."""
        embedding = self._engine._embedding
        return await _interruptibly(
            partial(embedding.run, partial(embedding.plan, workflow, args, kwargs, run_id))
        )

    @overload
    async def start(
        self,
        workflow: Workflow[..., Coroutine[Any, Any, R]],
        /,
        *args: Any,
        run_id: str | None = None,
        **kwargs: Any,
    ) -> AsyncHandle[R]: ...
    @overload
    async def start(
        self, workflow: Workflow[..., R], /, *args: Any, run_id: str | None = None, **kwargs: Any
    ) -> AsyncHandle[R]: ...
    async def start(
        self, workflow: Workflow[..., Any], /, *args: Any, run_id: str | None = None, **kwargs: Any
    ) -> AsyncHandle[Any]:
        engine = self._engine
        return AsyncHandle(
            await off_loop(lambda: engine.start(workflow, *args, run_id=run_id, **kwargs))
        )

    async def recover(self) -> list[AsyncHandle[Any]]:
        return [AsyncHandle(handle) for handle in await off_loop(self._engine.recover)]

    async def plan(
        self,
        definition: "StrPath | Mapping[str, Any] | Model",
        inputs: Mapping[str, Any] | None = None,
        run_id: str | None = None,
    ) -> Run[Any]:
        return await off_loop(partial(self._engine.plan, definition, inputs, run_id))

    async def advance(self, run_id: str) -> Run[Any]:
        return await _interruptibly(partial(self._engine._embedding.act, runs.advance, run_id))

    async def resume(self, run_id: str) -> Run[Any]:
        return await _interruptibly(partial(self._engine._embedding.act, runs.resume, run_id))

    async def retry(self, run_id: str) -> Run[Any]:
        return await _interruptibly(partial(self._engine._embedding.act, runs.retry, run_id))

    async def cancel(self, run_id: str, *, compensate: bool = False) -> Run[Any]:
        cancel = partial(runs.cancel, compensate=compensate)
        return await _interruptibly(partial(self._engine._embedding.act, cancel, run_id))

    async def pause(self, run_id: str) -> Run[Any]:
        return await off_loop(partial(self._engine.pause, run_id))

    async def suspend(self, run_id: str) -> Run[Any]:
        return await off_loop(partial(self._engine.suspend, run_id))

    async def get(self, run_id: str) -> Run[Any]:
        return await off_loop(partial(self._engine.get, run_id))

    async def runs(self, status: str | None = None) -> list[Run[Any]]:
        return await off_loop(partial(self._engine.runs, status))

    async def events(self, run_id: str) -> list[dict[str, Any]]:
        return await off_loop(partial(self._engine.events, run_id))

    async def approve(
        self, task_id: str, *, by: str | None = None, reason: str | None = None
    ) -> None:
        await off_loop(partial(self._engine.approve, task_id, by=by, reason=reason))

    async def reject(
        self, task_id: str, *, by: str | None = None, reason: str | None = None
    ) -> None:
        await off_loop(partial(self._engine.reject, task_id, by=by, reason=reason))

    async def answer(
        self,
        run_id: str,
        name: str,
        value: Any,
        *,
        by: str | None = None,
        reason: str | None = None,
    ) -> None:
        await off_loop(partial(self._engine.answer, run_id, name, value, by=by, reason=reason))

    async def resolve(
        self,
        task_id: str,
        outcome: Applied[Any] | NotApplied,
        *,
        by: str | None = None,
        reason: str | None = None,
    ) -> None:
        await off_loop(partial(self._engine.resolve, task_id, outcome, by=by, reason=reason))

    @property
    def _engine(self) -> Engine:
        if self._opened is None:
            raise UsageError(
                "engine_closed", "open it first: `async with melra.AsyncEngine() as engine`"
            )
        return self._opened


async def _interruptibly(drive: Callable[[Interruption], T]) -> T:
    """If the caller is cancelled, asks the drive to stop, and waits until it has let go."""
    interruption, ended = Interruption(), anyio.Event()
    values: list[T] = []
    error: BaseException | None = None

    async def work() -> None:
        nonlocal error
        with anyio.CancelScope(shield=True):
            try:
                values.append(await off_loop(partial(drive, interruption), for_long=True))
            except BaseException as raised:
                error = raised
            finally:
                ended.set()

    async with anyio.create_task_group() as group:
        group.start_soon(work)
        try:
            await ended.wait()
        except anyio.get_cancelled_exc_class():
            interruption.request()
            raise
    if error:
        raise error
    return values[0]
