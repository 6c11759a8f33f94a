"""The jobs of a test engine: an engine's own, with time skipped while a caller waits for them."""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar
from uuid import uuid4

from msgspec import structs

from melra.api.embedded.embedding import (
    Embedding,
    Ending,
    StrPath,
    Work,
    _closed,
    _note_trouble,
    _still_under_way,
)
from melra.api.revival import Revival
from melra.api.schedules.firing import Firing
from melra.api.supervisor import Supervised
from melra.api.worker import Drive, Worker, log_drive
from melra.core.values import StepKeys
from melra.effects.python import context
from melra.engine import schedules
from melra.engine.interruption import Interruption
from melra.engine.jobs import Job, Wait
from melra.engine.options import MAX_RUNS_AT_ONCE, Options
from melra.engine.runtime import Runtime
from melra.engine.schedules import Scheduled
from melra.engine.settings import Settings
from melra.errors import UsageError
from melra.testing.runtime import SkippingRuntime

T = TypeVar("T")
_PATIENCE_POLL_SECONDS = 0.02


class SkippingEmbedding(Embedding):
    _runtime: SkippingRuntime

    def __init__(self, workspace: StrPath | None, policy: StrPath | None) -> None:
        self._folder = TemporaryDirectory(prefix="melra-test-", ignore_cleanup_errors=True)
        self._has_workspace = workspace is not None
        try:
            super().__init__(Path(self._folder.name, "home"), workspace, policy, None)
        except BaseException:
            self._folder.cleanup()
            raise
        self.mocks, self.now = self._runtime.mocks, self._runtime.now
        self._firing: list[Callable[[], list[Scheduled]]] = []
        self._runtime.skipping.schedules = self._schedules_being_fired
        keys = StepKeys(str(uuid4()), str(uuid4()))
        self._ambient = context.InStep(context.Kind.MUTATION, keys, str(uuid4()), str(uuid4()))
        context.AMBIENT.append(self._ambient)

    def call(self, work: Work[T], options: Options) -> Job[T]:
        job = self._runtime.skipping.through_sleeps(super().call(work, options))
        return self._runtime.scheduler.awaited_from(options.context, job)

    def wait(self, run: Supervised, seconds: float | None, options: Options) -> Job[Ending]:
        return _within_real(seconds, run.id, super().wait(run, None, options))

    def look_on(
        self, run_id: str, seconds: float | None, options: Options, *, until_ended: bool = False
    ) -> Job[Ending]:
        looking = super().look_on(run_id, None, options, until_ended=until_ended)
        with self._a_worker(options, ()):
            return (yield from _within_real(seconds, run_id, looking))

    def skip(self, seconds: float, names: Collection[str] | None, options: Options) -> Job[None]:
        if context.enclosing_runs(options.context):
            message = "a step cannot call engine.skip, which waits for every step to end"
            raise UsageError("engine_in_step", f"{message}; call it from the test")
        if self._is_working and names is not None:
            message = "after work(), its worker fires every schedule; leave out one or the other"
            raise UsageError("option_invalid", f"skip cannot take schedules=: {message}")
        with self._a_worker(options, names):
            yield from self._runtime.skipping.skip(seconds, options.interruption)
        if self._closing.requested:
            raise _closed()

    def _open_runtime(self, settings: Settings) -> Runtime:
        """Nothing of the environment is kept: no store, key, policy, mode or workspace."""
        workspace = settings.workspace if self._has_workspace else None
        return SkippingRuntime(Settings(settings.home, workspace, settings.policy))

    def _release(self) -> None:
        context.AMBIENT.remove(self._ambient)
        try:
            super()._release()
        finally:
            self._folder.cleanup()

    @contextmanager
    def _a_worker(self, options: Options, names: Collection[str] | None) -> Iterator[None]:
        """Only for that long, so that nothing happens behind the back of a test."""
        if self._is_working:
            yield
            return
        worker = _PassingWorker(self._runtime, wanted := partial(_named, names))
        its = structs.replace(options, context=options.context.copy(), interruption=worker.stop)
        its.context.run(context.leave_runs)
        self._runtime.scheduler.spawn(self._counted(worker.work, its), _note_trouble)
        self._firing.append(wanted)
        try:
            yield
        finally:
            self._firing.remove(wanted)
            worker.stop.drain()

    def _schedules_being_fired(self) -> list[Scheduled]:
        return _named(None) if self._is_working else [s for each in self._firing for s in each()]


class _PassingWorker(Worker):
    def __init__(self, runtime: Runtime, wanted: Callable[[], list[Scheduled]]) -> None:
        self.stop = Interruption()
        super().__init__(runtime, MAX_RUNS_AT_ONCE, log_drive, self.stop)
        self._firing, self._revival = _FiringOfSome(runtime, wanted), _NoRevival(runtime, self.stop)


class _NoRevival(Revival):
    """A test that declares a function has not deployed a fix, so a suspended run stays so."""

    def _serve(self) -> Job[None]:
        yield from ()


class _FiringOfSome(Firing):
    def __init__(self, runtime: Runtime, wanted: Callable[[], list[Scheduled]]) -> None:
        super().__init__(runtime, {}, lambda said: log_drive(Drive(None, None, said)))
        self._some = wanted

    def _wanted(self) -> list[Scheduled]:
        return self._some()


def _named(names: Collection[str] | None) -> list[Scheduled]:
    return [each for name, each in schedules.loaded().items() if names is None or name in names]


def _within_real(seconds: float | None, run_id: str, waiting: Job[Ending]) -> Job[Ending]:
    """A test's timeout guards against a hang, so the time that is skipped does not count."""
    if seconds is None:
        return (yield from waiting)
    deadline = time.monotonic() + seconds
    with closing(waiting):
        while True:
            try:
                request = next(waiting)
            except StopIteration as returned:
                ending: Ending = returned.value
                return ending
            assert type(request) is Wait
            if time.monotonic() >= deadline:
                raise _still_under_way(run_id)
            yield Wait(request.signal, _PATIENCE_POLL_SECONDS)
