"""Runs a driver's jobs side by side, each as soon as it is ready, until nothing more is due.

A hop between threads costs as much as a sync. So the thread whose job has ended takes the next turn
itself, and keeps one of the new jobs: a chain of nodes never changes thread.
"""

import threading
import time
from contextlib import suppress
from queue import SimpleQueue

from melra.core.values import Fault
from melra.effects.attempt import CANCELLED, INTERRUPTED
from melra.engine.driver import Driver, Job, JobKey, Turn
from melra.engine.options import POLL_SECONDS, Options
from melra.engine.owner import Owner
from melra.loops import in_thread, wait_for


def schedule(owner: Owner, options: Options) -> None:
    """Does all that the core finds due, until the stream ends or waits."""
    driver = Driver(owner, options)
    driver.review_waiting()
    # On this thread, Ctrl-C could come between an intent and the job that carries it out.
    wait_for(scheduling := in_thread(Scheduler(driver).run), options.interruption.request)
    scheduling.result()


class Scheduler:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._options = driver.options
        self._journal = driver.owner.runtime.journal
        self._changed = threading.Condition()  # guards all below
        self._jobs: dict[JobKey, Job] = {}
        self._error: BaseException | None = None
        self._turning = False
        self._turn_is_stale = False
        self._wake_at: int | None = None
        self._handed_over: SimpleQueue[Job | None] = SimpleQueue()
        self._threads = 0

    def run(self) -> None:
        """After an error it starts nothing new, lets running jobs end, and then raises it."""
        try:
            # Before any intent, so that every job is sure of a thread.
            in_thread(self._work)
            self._threads = 1
            while self._look():
                pass
        finally:
            for _ in range(self._threads):
                self._handed_over.put(None)
        if self._error:
            raise self._error

    def _look(self) -> bool:
        """Takes a turn, so that other processes and timers are noticed while jobs run."""
        if job := self._take_turns(ended=None):
            self._hand_over([job])
        with self._changed:
            left_ms = None if self._wake_at is None else max(0, self._wake_at - self._journal.now())
            if self._jobs or self._turning:
                self._changed.wait(min(POLL_SECONDS, (left_ms or 1000) / 1000))
                return True
        if left_ms is None or left_ms > self._options.longest_wait_ms:
            return False
        self._journal.sync()
        time.sleep(min(POLL_SECONDS, left_ms / 1000))
        return True

    def _work(self) -> None:
        while job := self._handed_over.get():
            while job:
                try:
                    job.run()
                except BaseException as error:
                    self._error = self._error or error
                job = self._take_turns(ended=job)

    def _take_turns(self, ended: Job | None) -> Job | None:
        """Gives the caller its next job. Jobs that end during a turn share the next one."""
        with self._changed:
            if ended:
                del self._jobs[ended.key]
            if self._turning:
                self._turn_is_stale |= ended is not None
                return None
            self._turning = True
            busy = frozenset(self._jobs)
        while True:
            turn = self._turn(busy)
            with self._changed:
                self._note(turn)
                self._turning = again = turn.has_more or self._turn_is_stale
                self._turn_is_stale, busy = False, frozenset(self._jobs)
                if not (again or busy):
                    self._changed.notify()
            kept = turn.jobs.pop() if turn.jobs and not again else None
            self._hand_over(turn.jobs)
            if not again:
                return kept

    def _turn(self, busy: frozenset[JobKey]) -> Turn:
        starting = self._error is None and not self._options.interruption.requested
        try:
            return self._driver.turn(busy, starting=starting)
        except BaseException as error:
            return Turn(error=error)

    def _note(self, turn: Turn) -> None:
        self._error, self._wake_at = self._error or turn.error, turn.wake_at
        self._jobs.update((job.key, job) for job in turn.jobs)
        if turn.cancelled:
            self._stop(CANCELLED, changes=True)
        if (interruption := self._options.interruption).requested:
            self._stop(INTERRUPTED, changes=interruption.grace_is_over)

    def _hand_over(self, jobs: list[Job]) -> None:
        if not jobs:
            return
        with self._changed:
            # One more than there are jobs, since a thread may be taking a turn.
            lacking = max(0, len(self._jobs) + self._turning - self._threads)
            self._threads += lacking
        for job in jobs:
            self._handed_over.put(job)
        # If the system has no more threads to give, the jobs wait for those that there are.
        with suppress(RuntimeError):
            for _ in range(lacking):
                in_thread(self._work)

    def _stop(self, why: Fault, *, changes: bool) -> None:
        for job in self._jobs.values():
            spared = why is CANCELLED and job.survives_cancel
            if job.attempt and not spared and (changes or not job.attempt.is_change):
                job.attempt.stop(why)
