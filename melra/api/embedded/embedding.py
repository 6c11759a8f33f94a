"""What `Engine` and `AsyncEngine` share: the open runtime, and a job for each thing that drives.

`Engine` blocks until such a job has ended, and `AsyncEngine` awaits it.
"""

import os
import threading
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import structs

from melra import notices
from melra.api import runs
from melra.api.driving import lifting
from melra.api.lookup import open_run
from melra.api.snapshots import snapshot_of
from melra.api.supervisor import LOOK_AGAIN_SECONDS, Supervised, Supervisor, log_new_trouble
from melra.core.decide.hosts import ON_OTHER_HOST
from melra.core.due import next_wake
from melra.core.machines.run import ENDED, RunStatus
from melra.effects.python import context, lifespans
from melra.engine.blocking import run_here
from melra.engine.driver import BodyBug
from melra.engine.interruption import Interruption
from melra.engine.jobs import Job, Signal, Wait
from melra.engine.modes import require_sandbox_if_enforced
from melra.engine.options import Options
from melra.engine.permits import refuse_to_wait_for_ever
from melra.engine.runtime import Runtime
from melra.engine.settings import Settings, absolute
from melra.errors import (
    MelraError,
    OwnedElsewhere,
    StoreError,
    UsageError,
    WaitTimedOut,
    is_shortage,
)
from melra.log.stream import Stream
from melra.pipeline import programs
from melra.pipeline.drafts import drafted
from melra.pipeline.replay import SHORT_WAIT_MS
from melra.pipeline.run import Run

if TYPE_CHECKING:
    from melra.api.lifespans import HeldLifespans

StrPath = str | os.PathLike[str]
T = TypeVar("T")
Work = Callable[[Options], Job[T]]
Ending = tuple[Run[Any], Exception | None]  # with what has failed it, if that is known
_RETRYABLE = (RunStatus.FAILED, RunStatus.PARTIALLY_COMPLETE)
_UNDER_WAY = (RunStatus.PLANNED, RunStatus.RUNNING)
# The engines whose drives the calling code is inside of.
_INSIDE: ContextVar[tuple["Embedding", ...]] = ContextVar("melra engines", default=())


class Embedding:
    def __init__(
        self,
        home: StrPath | None,
        workspace: StrPath | None,
        policy: StrPath | None,
        database_url: str | None,
    ) -> None:
        self._runtime = self._open_runtime(_settings(home, workspace, policy, database_url))
        self._runtime.ensure_store()
        self.operator = f"python:{runs.user_name()}"
        self._pid = os.getpid()
        self._closing, self._closed = Interruption(), threading.Lock()
        self._calls, self._call_ended = 0, Signal()
        self._is_working, self._recording = False, threading.Lock()
        self._lifespans: HeldLifespans | None = None
        self._supervisor = Supervisor(
            self._runtime, self._closing, lambda run, row: row.status not in ENDED, self._note
        )

    @property
    def runtime(self) -> Runtime:
        # Checked before any lock is taken, since a fork may have copied one that was held.
        if os.getpid() != self._pid:
            message = "this engine was opened before a fork; open a new one in the child process"
            raise UsageError("engine_forked", message)
        if self._closing.requested:
            raise _closed()
        return self._runtime

    def call(self, work: Work[T], options: Options) -> Job[T]:
        """The job for one of the engine's methods. Closing waits for these."""
        _refuse_in_a_body()
        options.context.run(_INSIDE.set, (*_INSIDE.get(), self))
        return self._counted(work, options)

    def _counted(self, work: Work[T], options: Options) -> Job[T]:
        self.runtime  # noqa: B018 (it may have been closed meanwhile)
        self._calls += 1
        try:
            with self._closing.listeners.including(options.interruption.drain):
                return (yield from work(options))
        finally:
            self._calls -= 1
            self._call_ended.set()

    def planning(
        self, workflow: object, args: Any, kwargs: Mapping[str, Any], run_id: str | None
    ) -> Callable[..., Job[Stream]]:
        return partial(programs.plan, self.runtime, drafted(workflow, args, kwargs, run_id))

    def run(self, plan: Callable[..., Job[Stream]], options: Options) -> Job[Ending]:
        runtime, stream, cause = self._runtime, (yield from plan()), None
        while True:
            try:
                if (first := lifting(runtime, stream, self.operator)) is not None:
                    cause = yield from runs.drive(runtime, stream, self._adopting(options), first)
                break
            except OwnedElsewhere:
                if stream.state.the_origin().trace_id in context.enclosing_runs(options.context):
                    message = (
                        f"a step of run {stream.id} cannot run that same run, which waits for it"
                    )
                    raise UsageError("engine_in_step", message) from None
            except Exception as error:
                if isinstance(error, BodyBug) or not is_shortage(error):
                    raise
            yield from self._wait_for_owner(stream, options)
        _refuse_if_cut_short(stream, options)
        return self.view(stream), cause

    def act(self, action: Callable[..., Job[Any]], run_id: str, options: Options) -> Job[Run[Any]]:
        """Does to a run what the command of the same name does."""
        stream = open_run(self._runtime, run_id)
        was_failed = stream.state.the_run().status is RunStatus.FAILED
        yield from action(
            self._runtime, stream, runs.Replies(self.operator), self._adopting(options)
        )
        if was_failed and (run := stream.state.the_run()).created.unattended and not run.has_ended:
            self.supervise(run_id, options, asked=False)  # It was started, and is to go on.
        return self.view(stream)

    def start(self, plan: Callable[..., Job[Stream]], options: Options) -> Job[Supervised]:
        stream = yield from plan(unattended=True)
        return self.supervise(stream.id, options, stream)

    def record_here(self, job: Job[T]) -> T | None:
        """It spares two hops between threads. None if others are at it, who can share a sync."""
        _refuse_in_a_body()
        runtime = self.runtime
        if not self._recording.acquire(blocking=False):
            return None
        try:
            return run_here(runtime.scheduler, job)
        except BaseException as error:
            runtime.journal.tidy_after_interrupt()
            if isinstance(error, StoreError) and self._closing.requested:
                raise _closed() from None
            raise
        finally:
            self._recording.release()

    def work(self, runs_at_once: int, options: Options) -> Job[None]:
        """Starts a worker, which closing waits for."""
        from melra.api.lifespans import HeldLifespans
        from melra.api.worker import Worker, log_drive

        if self._is_working:
            raise UsageError("engine_working", "this engine has a worker already; call work() once")
        require_sandbox_if_enforced(self._runtime)
        options.context.run(context.leave_runs)
        self._is_working = True
        if lifespans.declared():
            try:
                yield from (held := HeldLifespans()).enter(options)
                self._lifespans = held
            finally:
                self._is_working = self._lifespans is not None
        worker = Worker(self._runtime, runs_at_once, log_drive, self._closing)
        self._runtime.scheduler.spawn(self._counted(worker.work, options), _note_trouble)

    def adopt(self, run_ids: list[str], options: Options) -> Job[list[Supervised]]:
        yield from ()
        return [self.supervise(run_id, options) for run_id in run_ids]

    def supervise(
        self, run_id: str, options: Options, stream: Stream | None = None, *, asked: bool = True
    ) -> Supervised:
        options = self._adopting(self._in_the_background(options))
        if run := self._supervisor.runs.get(run_id):
            run.options = options
            run.signal.set()
        else:
            self._supervisor.watch(run := Supervised(run_id, options, stream))
        if asked:
            run.asked_by, run.error = self.operator, None
        return run

    def _in_the_background(self, options: Options) -> Options:
        (its_context := options.context.copy()).run(context.leave_runs)
        return structs.replace(
            options,
            longest_wait_ms=SHORT_WAIT_MS,
            interruption=self._closing,
            thread=None,
            context=its_context,
        )

    def _adopting(self, options: Options) -> Options:
        """Children go on in the background, unless whoever drives their parent waits for them."""

        def adopt(child_id: str, is_detached: bool) -> None:
            self._supervisor.adopt(child_id, self._adopting(self._in_the_background(options)))

        return structs.replace(options, adopt=adopt)

    def ended(self, run: Supervised) -> Run[Any] | None:
        """What `wait` would give at once, if that can no longer change."""
        self.runtime  # noqa: B018 (it may have been closed)
        _refuse_in_a_body()
        return run.ended if run.is_at_rest and not run.asked_by else None

    def wait(self, run: Supervised, seconds: float | None, options: Options) -> Job[Ending]:
        """Until there is something that `run` would return or raise."""
        monotonic, signal = self._runtime.scheduler.monotonic, Signal()
        deadline = None if seconds is None else monotonic() + seconds
        while not options.interruption.requested:
            run = self._supervisor.runs.get(run.id, run)
            if run.is_at_rest and not run.asked_by and (ending := self._ending(run)):
                return ending
            self._refuse_to_wait_for_ever(run.id, options)
            if deadline is not None and deadline <= monotonic():
                raise _still_under_way(run.id)
            if run.id not in self._supervisor.runs:
                run = self.supervise(run.id, run.options, asked=False)  # It has been retried.
            with (
                options.interruption.listeners.including(signal.set),
                run.waiters.including(signal.set),
            ):
                if not options.interruption.requested:
                    yield Wait(signal, deadline and deadline - monotonic())
        raise _closed()

    def look_on(
        self, run_id: str, seconds: float | None, options: Options, *, until_ended: bool = False
    ) -> Job[Ending]:
        """As `wait`, for a run that is driven by whoever may drive it."""
        runtime, signal = self._runtime, Signal()
        deadline = None if seconds is None else runtime.scheduler.monotonic() + seconds
        with (
            options.interruption.listeners.including(signal.set),
            runtime.watcher.watching(run_id, signal.set),
            runtime.watcher.closely(),
        ):
            while not options.interruption.requested:
                with runtime.journal.read() as reader:
                    head = reader.stored_stream(run_id)
                goes_on = head and (
                    head.status not in ENDED if until_ended else head.status in _UNDER_WAY
                )
                found = None if goes_on else self._at_rest(run_id)
                if found and (found.status in ENDED or not until_ended):
                    return found, None
                self._refuse_to_wait_for_ever(run_id, options)
                left = None if deadline is None else deadline - runtime.scheduler.monotonic()
                if left is not None and left <= 0:
                    raise _still_under_way(run_id)
                yield Wait(signal, left)
        raise _closed()

    def stream(self, stream_id: str) -> Stream:
        """For a reply, which then costs the same however long its run is."""
        if stream := (run := self._supervisor.runs.get(stream_id)) and run.stream:
            self._runtime.journal.catch_up(stream)
        return stream or self._runtime.journal.stream(stream_id)

    def view(self, stream: Stream) -> Run[Any]:
        run = snapshot_of(self._runtime, stream.state)
        if run.status in ENDED:
            programs.forget(self._runtime, stream.state)
        return run

    def closing(self) -> Job[None] | None:
        """None if there is nothing to close."""
        if self in _INSIDE.get() and os.getpid() == self._pid:
            message = "a step cannot close its own engine, which would wait for that step to end"
            raise UsageError("engine_in_step", message)
        if os.getpid() != self._pid or not self._closed.acquire(blocking=False):
            return None
        self._closing.drain()
        if self._runtime.scheduler.thread or self._lifespans:
            return self._close()
        # Nothing is running, and at the interpreter's exit no thread can be started.
        self._release()
        return None

    def _close(self) -> Job[None]:
        self._closing.drain()
        while self._calls:
            yield Wait(self._call_ended)
        yield from self._supervisor.join()
        if self._lifespans:
            yield from self._lifespans.leave()
        self._release()

    def _open_runtime(self, settings: Settings) -> Runtime:
        return Runtime(settings, long_lived=True)

    def _release(self) -> None:
        self._runtime.close()

    def _wait_for_owner(self, stream: Stream, options: Options) -> Job[None]:
        signal, journal = Signal(), self._runtime.journal
        with (
            options.interruption.listeners.including(signal.set),
            self._runtime.watcher.watching(stream.id, signal.set),
        ):
            while not options.interruption.requested:
                yield Wait(signal, LOOK_AGAIN_SECONDS)
                journal.catch_up(stream)
                if not (
                    (owner := stream.state.owner) and journal.leases.is_alive(owner, stream.id)
                ):
                    break
        _refuse_if_cut_short(stream, options)

    def _refuse_to_wait_for_ever(self, run_id: str, options: Options) -> None:
        """For a step that waits for another run, while it or its own holds a permit."""
        if context.enclosing_demands(options.context):
            for ticket in self._runtime.journal.stream(run_id).state.tickets.values():
                refuse_to_wait_for_ever(ticket, options.context, f"run {run_id}")

    def _ending(self, run: Supervised) -> Ending | None:
        error, journal = run.error, self._runtime.journal
        if run.ended:
            return run.ended, None
        with journal.read() as reader:
            head = reader.stream(run.id)
        has_gone_home = isinstance(error, MelraError) and error.code == ON_OTHER_HOST
        # A commit that failed may have landed, and somebody else may have gone on since.
        is_current = head and (
            head.status in _UNDER_WAY
            if isinstance(error, StoreError)
            else head.sequence == run.sequence
        )
        if error and is_current and not has_gone_home:
            raise error
        if head is None or head.status in _UNDER_WAY:
            return None
        return (found, run.runner.failure) if (found := self._at_rest(run.id)) else None

    def _at_rest(self, run_id: str) -> Run[Any] | None:
        """The run, if it has ended or waits for a person."""
        journal, stream = self._runtime.journal, open_run(self._runtime, run_id)
        wake_at, found = next_wake(stream.state), self.view(stream)
        if found.status in _UNDER_WAY or (wake_at is not None and wake_at <= journal.now()):
            return None
        journal.sync()
        return found

    def _note(self, run: Supervised, stream: Stream) -> None:
        log_new_trouble(run, state := stream.state)
        if state.run and state.run.has_ended and run.error is None:
            found = self.view(stream)
            # A failed run may be retried, so its handle looks each time.
            run.ended = found if found.status not in _RETRYABLE else None


def _note_trouble(value: None, error: BaseException | None) -> None:
    if error and getattr(error, "code", None) != "engine_closed":
        notices.error("the worker has stopped on an error that it did not expect", exc_info=error)


def _closed() -> UsageError:
    return UsageError("engine_closed", "this engine has been closed; its runs can be resumed")


def _still_under_way(run_id: str) -> WaitTimedOut:
    return WaitTimedOut(f"run {run_id} is still under way, and goes on", code="wait_timed_out")


def _refuse_in_a_body() -> None:
    if isinstance(context.here(), context.InBody):
        message = "a body cannot use an engine, as replay would repeat that; use it in a step"
        raise UsageError("engine_in_body", message)


def _refuse_if_cut_short(stream: Stream, options: Options) -> None:
    if options.interruption.requested and not stream.state.the_run().has_ended:
        message = f"run {stream.id} was stopped, as its engine is closing; run it again to go on"
        raise UsageError("engine_closed", message)


def _settings(
    home: StrPath | None,
    workspace: StrPath | None,
    policy: StrPath | None,
    database_url: str | None,
) -> Settings:
    env = dict(os.environ)
    if home is not None:
        # A test that names its own home must not be able to reach production.
        env = {k: v for k, v in env.items() if k not in ("MELRA_DATABASE_URL", "MELRA_POLICY")}
    given = {"MELRA_HOME": home, "MELRA_WORKSPACE": workspace, "MELRA_POLICY": policy}
    for name, path in given.items():
        if not isinstance(path, str | os.PathLike | None):
            argument = name.removeprefix("MELRA_").lower()
            raise UsageError("option_invalid", f"{argument}= must be a path, not {path!r:.80}")
    env |= {name: os.fspath(path) or "." for name, path in given.items() if path is not None}
    if database_url is not None:
        env["MELRA_DATABASE_URL"] = database_url
    settings = Settings.from_environment(env)
    return (
        replace(settings, workspace=absolute(Path(settings.workspace)))
        if settings.workspace
        else settings
    )
