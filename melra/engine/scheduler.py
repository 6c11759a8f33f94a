"""Runs a driver's jobs side by side, each as soon as it is ready, until nothing more is due."""

import anyio
from anyio import to_thread
from anyio.abc import TaskGroup
from anyio.lowlevel import checkpoint

from melra.core.due import Wake, due
from melra.core.values import Cause, Fault
from melra.engine import clock
from melra.engine.driver import Driver, Job, JobKey, Turn
from melra.engine.options import Options
from melra.engine.owner import owning
from melra.engine.runtime import Runtime
from melra.errors import OwnedElsewhere
from melra.log.stream import Stream

# How soon an owner notices what another process has appended, and a request to stop.
POLL_SECONDS = 0.05

_CANCELLED = Fault("cancelled", "its run was cancelled", Cause.CANCELLED)
_INTERRUPTED = Fault("interrupted", "the process running it was told to stop", Cause.INTERRUPTED)


def drive(runtime: Runtime, stream: Stream, options: Options) -> None:
    """Owns the stream and drives it until it ends or waits."""
    first = True
    while first or _became_due(runtime, stream, options):
        try:
            with owning(runtime, stream) as owner:
                driver = Driver(owner, options)
                driver.review_waiting()
                anyio.run(Scheduler(driver).run)
        except OwnedElsewhere:
            if first:
                raise
            return
        first = False


def _became_due(runtime: Runtime, stream: Stream, options: Options) -> bool:
    """Whoever appended just before we let go was told that we would act on it."""
    with runtime.journal.read() as reader:
        seen = stream.state.sequence
        stream.catch_up(reader)
        if stream.state.sequence == seen or options.interruption.requested:
            return False
        pending = due(stream.state, clock.now())
        return any(options.covers(w.node_id) and not isinstance(w, Wake) for w in pending)


class Scheduler:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._options = driver.options
        self._jobs: dict[JobKey, Job] = {}
        self._error: Exception | None = None

    async def run(self) -> None:
        """After an error it starts nothing new, lets running jobs end, and then raises it."""
        self._threads = anyio.CapacityLimiter(self._options.concurrency + 1)
        async with anyio.create_task_group() as group:
            try:
                while await self._go_round(group):
                    pass
            except anyio.get_cancelled_exc_class():
                self._stop(_INTERRUPTED, changes=True)
                raise
        if self._error:
            raise self._error

    async def _go_round(self, group: TaskGroup) -> bool:
        interruption = self._options.interruption
        self._job_ended, busy = anyio.Event(), frozenset(self._jobs)
        starting = self._error is None and not interruption.requested
        # Shielded, so that every intent that is committed reaches the job that carries it out.
        with anyio.CancelScope(shield=True):
            turn = await to_thread.run_sync(self._turn, busy, starting, limiter=self._threads)
        self._error = self._error or turn.error
        for job in turn.jobs:
            self._jobs[job.key] = job
            group.start_soon(self._run_job, job)

        if turn.cancelled:
            self._stop(_CANCELLED, changes=True)
        if interruption.requested:
            self._stop(_INTERRUPTED, changes=interruption.grace_is_over)
        if turn.has_more:
            await checkpoint()
            return True
        if busy or turn.jobs:
            await self._wait(turn)
            return True
        if turn.wake_at is None or not self._options.wait:
            return False
        await to_thread.run_sync(self._driver.owner.runtime.journal.sync, limiter=self._threads)
        await self._wait(turn)
        return True

    def _turn(self, busy: frozenset[JobKey], starting: bool) -> Turn:
        try:
            return self._driver.turn(busy, starting=starting)
        except Exception as error:
            return Turn(error=error)

    async def _run_job(self, job: Job) -> None:
        try:
            with anyio.CancelScope(shield=True):
                await to_thread.run_sync(job.run, limiter=self._threads)
        except Exception as error:
            self._error = self._error or error
        finally:
            del self._jobs[job.key]
            self._job_ended.set()

    async def _wait(self, turn: Turn) -> None:
        until_wake = POLL_SECONDS if turn.wake_at is None else (turn.wake_at - clock.now()) / 1000
        with anyio.move_on_after(min(POLL_SECONDS, max(0, until_wake))):
            await self._job_ended.wait()

    def _stop(self, why: Fault, *, changes: bool) -> None:
        for job in self._jobs.values():
            spared = why is _CANCELLED and job.survives_cancel
            if job.attempt and not spared and (changes or not job.attempt.is_change):
                job.attempt.stop(why)
