"""Runs a driver's jobs side by side, each as soon as it is ready, until nothing more is due."""

import anyio
from anyio import to_thread
from anyio.abc import TaskGroup
from anyio.lowlevel import checkpoint

from melra.core.values import Fault
from melra.effects.attempt import CANCELLED, INTERRUPTED
from melra.engine import clock
from melra.engine.driver import Driver, Job, JobKey, Turn
from melra.engine.options import POLL_SECONDS, Options
from melra.engine.owner import Owner
from melra.loops import Loop


def schedule(owner: Owner, options: Options) -> None:
    """Does all that the core finds due, until the stream ends or waits."""
    driver = Driver(owner, options)
    driver.review_waiting()
    # Every job runs on a thread, so the scheduler has no use for the host's loop.
    Loop().run(Scheduler(driver).run, on_interrupt=options.interruption.request)


class Scheduler:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._options = driver.options
        self._jobs: dict[JobKey, Job] = {}
        self._error: Exception | None = None

    async def run(self) -> None:
        """After an error it starts nothing new, lets running jobs end, and then raises it."""
        self._threads = anyio.CapacityLimiter(self._driver.concurrency + 1)
        async with anyio.create_task_group() as group:
            try:
                while await self._go_round(group):
                    pass
            except anyio.get_cancelled_exc_class():
                self._stop(INTERRUPTED, changes=True)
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
            self._stop(CANCELLED, changes=True)
        if interruption.requested:
            self._stop(INTERRUPTED, changes=interruption.grace_is_over)
        if turn.has_more:
            await checkpoint()
            return True
        if busy or turn.jobs:
            await self._wait(turn)
            return True
        if turn.wake_at is None or turn.wake_at - clock.now() > self._options.longest_wait_ms:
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
            spared = why is CANCELLED and job.survives_cancel
            if job.attempt and not spared and (changes or not job.attempt.is_change):
                job.attempt.stop(why)
