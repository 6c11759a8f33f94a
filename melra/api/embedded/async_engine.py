"""`AsyncEngine`: the same engine, awaited.

Async steps, checks and undos run on the caller's loop, so they can use clients that belong to it.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from types import TracebackType
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, overload

import anyio

from melra.api import following, messages, runs
from melra.api.embedded.arguments import checked_runs_at_once
from melra.api.embedded.embedding import StrPath, Work
from melra.api.embedded.engine import Engine, Handle
from melra.api.enqueuing import enqueue
from melra.effects.python.declaration import Duration
from melra.effects.python.findings import Applied, NotApplied
from melra.engine.driver import BodyBug
from melra.engine.interruption import Interruption
from melra.engine.jobs import Job
from melra.engine.options import Options
from melra.engine.runtime import Runtime
from melra.errors import UsageError
from melra.loops import callers_loop, off_loop
from melra.pipeline.callables import Workflow
from melra.pipeline.drafts import drafted, drafted_for_each
from melra.pipeline.launching import Labels, WorkflowName
from melra.pipeline.run import Run, finished

if TYPE_CHECKING:
    from melra.api.embedded.engine import Model

R = TypeVar("R")
T = TypeVar("T")


class AsyncHandle(Generic[R]):
    """A run that goes on in the background, in this process or in a worker."""

    def __init__(self, handle: Handle[R]) -> None:
        self.id: str = handle.id
        self._handle = handle

    async def wait(self, timeout: Duration | None = None, *, until_ended: bool = False) -> Run[R]:
        """Returns or raises as `AsyncEngine.run` does. After `timeout` it raises `TimedOut`."""
        return finished(
            *await _await(self._handle._engine, self._handle._waiting(timeout, until_ended))
        )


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
        self._open: Callable[[], Engine] = partial(
            Engine, home, workspace=workspace, policy=policy, database_url=database_url
        )
        self._opened: Engine | None = None

    async def __aenter__(self) -> Self:
        self._opened = await off_loop(self._open)
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        at: TracebackType | None,
    ) -> None:
        await self.close()

    async def close(self) -> None:
        if self._opened and (closing := self._opened._embedding.closing()):
            with anyio.CancelScope(shield=True):
                await _outcome(self._opened._embedding._runtime, closing, Interruption())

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
        plan = embedding.planning(workflow, args, kwargs, run_id)
        return finished(*await _await(self._engine, partial(embedding.run, plan)))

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
        plan = engine._embedding.planning(workflow, args, kwargs, run_id)
        return AsyncHandle(
            Handle(engine, await _await(engine, partial(engine._embedding.start, plan)))
        )

    @overload
    async def enqueue(
        self,
        workflow: Workflow[..., Coroutine[Any, Any, R]],
        /,
        *args: Any,
        run_id: str | None = None,
        **kwargs: Any,
    ) -> AsyncHandle[R]: ...

    @overload
    async def enqueue(
        self, workflow: Workflow[..., R], /, *args: Any, run_id: str | None = None, **kwargs: Any
    ) -> AsyncHandle[R]: ...

    @overload
    async def enqueue(
        self, workflow: str | WorkflowName, /, *args: Any, run_id: str | None = None, **kwargs: Any
    ) -> AsyncHandle[Any]: ...

    async def enqueue(
        self,
        workflow: Workflow[..., Any] | str | WorkflowName,
        /,
        *args: Any,
        run_id: str | None = None,
        **kwargs: Any,
    ) -> AsyncHandle[Any]:
        engine, drafts = self._engine, [drafted(workflow, args, kwargs, run_id, is_queued=True)]
        (queued,) = await _await(engine, lambda options: enqueue(engine._embedding.runtime, drafts))
        return AsyncHandle(Handle(engine, queued))

    @overload
    async def enqueue_many(
        self,
        workflow: Workflow[..., Coroutine[Any, Any, R]],
        /,
        items: Iterable[Any],
        run_id: Callable[[Any], str] | None = None,
    ) -> list[AsyncHandle[R]]: ...

    @overload
    async def enqueue_many(
        self,
        workflow: Workflow[..., R],
        /,
        items: Iterable[Any],
        run_id: Callable[[Any], str] | None = None,
    ) -> list[AsyncHandle[R]]: ...

    @overload
    async def enqueue_many(
        self,
        workflow: str | WorkflowName,
        /,
        items: Iterable[Any],
        run_id: Callable[[Any], str] | None = None,
    ) -> list[AsyncHandle[Any]]: ...

    async def enqueue_many(
        self,
        workflow: Workflow[..., Any] | str | WorkflowName,
        /,
        items: Iterable[Any],
        run_id: Callable[[Any], str] | None = None,
    ) -> list[AsyncHandle[Any]]:
        engine, drafts = self._engine, drafted_for_each(workflow, items, run_id)
        run_ids = await _await(engine, lambda options: enqueue(engine._embedding.runtime, drafts))
        return [AsyncHandle(Handle(engine, each)) for each in run_ids]

    async def handle(self, run_id: str) -> AsyncHandle[Any]:
        return AsyncHandle(await off_loop(partial(self._engine.handle, run_id)))

    async def work(self, *, concurrency: int = 8) -> None:
        """Its async steps run on this loop."""
        engine = self._engine
        await _await(engine, partial(engine._embedding.work, checked_runs_at_once(concurrency)))

    async def recover(self) -> list[AsyncHandle[Any]]:
        engine = self._engine
        adopting = partial(engine._embedding.adopt, await off_loop(engine._recoverable))
        return [AsyncHandle(Handle(engine, run)) for run in await _await(engine, adopting)]

    async def plan(
        self,
        definition: StrPath | Mapping[str, Any] | Model,
        inputs: Mapping[str, Any] | None = None,
        run_id: str | None = None,
        *,
        allow_needs: bool = False,
    ) -> Run[Any]:
        planning = partial(self._engine.plan, definition, inputs, run_id, allow_needs=allow_needs)
        return await off_loop(planning)

    async def advance(self, run_id: str) -> Run[Any]:
        return await self._act(runs.advance.job, run_id)

    async def resume(self, run_id: str) -> Run[Any]:
        return await self._act(runs.resume.job, run_id)

    async def retry(self, run_id: str) -> Run[Any]:
        return await self._act(runs.retry.job, run_id)

    async def fork(
        self,
        run_id: str,
        at: str,
        *,
        new_id: str | None = None,
        repeat: Iterable[str] = (),
        allow_needs: bool = False,
    ) -> Run[Any]:
        fork = partial(self._engine.fork, new_id=new_id, repeat=repeat, allow_needs=allow_needs)
        return await off_loop(partial(fork, run_id, at))

    async def cancel(self, run_id: str, *, compensate: bool = False) -> Run[Any]:
        return await self._act(partial(runs.cancel.job, compensate=compensate), run_id)

    async def pause(self, run_id: str) -> Run[Any]:
        return await off_loop(partial(self._engine.pause, run_id))

    async def suspend(self, run_id: str) -> Run[Any]:
        return await off_loop(partial(self._engine.suspend, run_id))

    async def get(self, run_id: str) -> Run[Any]:
        return await off_loop(partial(self._engine.get, run_id))

    async def runs(
        self,
        status: str | None = None,
        *,
        name: str | None = None,
        labels: Labels | None = None,
        since: datetime | timedelta | None = None,
        limit: int | None = None,
    ) -> list[Run[Any]]:
        finding = partial(self._engine.runs, status, name=name, labels=labels, since=since)
        return await off_loop(partial(finding, limit=limit))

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

    async def send(
        self,
        run_id: str,
        topic: str,
        value: Any = None,
        key: str | None = None,
        *,
        by: str | None = None,
    ) -> None:
        engine = self._engine
        message = messages.delivery(topic, value, key, engine._who(by))
        await _await(
            engine, lambda options: messages.send(engine._embedding.runtime, run_id, message)
        )

    async def follow(self, run_id: str, after: int = 0) -> AsyncIterator[following.Update]:
        """For `async for`."""
        engine, runtime = self._engine, self._engine._embedding.runtime
        await off_loop(partial(following.check_following, runtime, run_id, after))
        while page := await _await(engine, partial(following.next_page, runtime, run_id, after)):
            for each in page:
                yield following.as_update(*each)
            after = page[-1][0]

    async def resolve(
        self,
        task_id: str,
        outcome: Applied[Any] | NotApplied,
        *,
        by: str | None = None,
        reason: str | None = None,
    ) -> None:
        await off_loop(partial(self._engine.resolve, task_id, outcome, by=by, reason=reason))

    async def _act(self, action: Callable[..., Job[Any]], run_id: str) -> Run[Any]:
        return await _await(self._engine, partial(self._engine._embedding.act, action, run_id))

    @property
    def _engine(self) -> Engine:
        if self._opened is None:
            raise UsageError(
                "engine_closed", "open it first: `async with melra.AsyncEngine() as engine`"
            )
        return self._opened


async def _await(engine: Engine, work: Work[T]) -> T:
    runtime = engine._embedding.runtime
    options = runtime.for_caller(Options(loop=callers_loop()))
    try:
        return await _outcome(runtime, engine._embedding.call(work, options), options.interruption)
    except BodyBug as bug:
        error = bug.error
    raise error


async def _outcome(runtime: Runtime, job: Job[T], interruption: Interruption) -> T:
    """If the caller is cancelled, asks the job to stop, and waits until it has."""
    ended, loop = anyio.Event(), callers_loop()
    outcome: list[Any] = []

    def note(value: Any, error: BaseException | None) -> None:
        outcome[:] = value, error
        with suppress(RuntimeError):  # The loop has ended, so nobody is waiting.
            loop.call_soon(ended.set)

    runtime.scheduler.spawn(job, note)
    try:
        await ended.wait()
    except anyio.get_cancelled_exc_class():
        interruption.request()
        with anyio.CancelScope(shield=True):
            await ended.wait()
        raise
    value: T = outcome[0]
    if error := outcome.pop():
        raise error
    return value
