"""Running a job from blocking code: on the scheduler while this thread waits, or right here."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from melra.engine.interruption import Interruption
from melra.engine.jobs import MOVE_TO_SCHEDULER, Call, Commit, Job, Kind, Request, Signal, Wait
from melra.engine.scheduler import Scheduler
from melra.engine.threads import get_within
from melra.errors import UsageError
from melra.log.store import forked

T = TypeVar("T")
_Outcome = tuple[Any, BaseException | None]
# A signal that another thread receives is handled only when the main one wakes.
_MAIN_THREAD_SECONDS = 0.1


class WaitingThread:
    """One that waits for a job. Meanwhile the job may borrow it, as for a plain body."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._inbox: SimpleQueue[Callable[[], Any] | None] = SimpleQueue()
        self._signal = Signal()
        self._outcome: _Outcome | None = None
        self._returned: _Outcome | None = None
        self._interrupt: BaseException | None = None

    def wait_for(self, job: Job[T], interruption: Interruption | None = None) -> T:
        """Ctrl-C, or whatever else a signal handler raises, asks the job to stop, and is raised
        once it has. Without an `interruption`, or at the third, the job is left to end by itself.
        """
        _refuse_unless_it_can_serve(self._scheduler)
        is_main = threading.current_thread() is threading.main_thread()
        self._scheduler.shared_thread.step_aside()
        try:
            self._scheduler.spawn(job, self._end)
        except BaseException as error:
            self._note(error, interruption)
            raise
        while self._outcome is None:
            try:
                self._serve(_MAIN_THREAD_SECONDS if is_main else None)
            except BaseException as error:
                gives_up = interruption is None or interruption.grace_is_over
                self._note(error, interruption)
                if gives_up or os.getpid() != self._scheduler.pid:
                    raise
        value: T = _unwrapped(self._outcome if not self._interrupt else (None, self._interrupt))
        return value

    def call(self, function: Callable[[], T]) -> Job[T]:
        self._returned = None
        self._scheduler.threads.busy += 1
        self._inbox.put(function)
        while not (self._returned or self._interrupt):
            yield Wait(self._signal)
        self._scheduler.threads.busy -= 1
        value: T = _unwrapped(self._returned or (None, self._interrupt))
        return value

    def _serve(self, seconds: float | None) -> None:
        while self._outcome is None:
            function = None
            with suppress(Empty):
                function = get_within(self._inbox, seconds)
            if function and not self._interrupt:
                self._returned = function(), None
                self._signal.set()
            if os.getpid() != self._scheduler.pid:
                raise forked()

    def _note(self, error: BaseException, interruption: Interruption | None) -> None:
        if interruption:
            interruption.request()
        self._interrupt = error
        self._signal.set()

    def _end(self, value: Any, error: BaseException | None) -> None:
        self._outcome = value, error
        self._inbox.put(None)


def run_here(scheduler: Scheduler, job: Job[T], go_on: Callable[[], T] | None = None) -> T:
    """Makes the job's calls on this thread. If no other is at work, its commits too.

    If the job asks to move to the scheduler, `go_on` runs the rest of it.
    """
    scheduler.shared_thread.step_aside()
    value, error = None, None
    while True:
        try:
            request = job.send(value) if error is None else job.throw(error)
        except StopIteration as returned:
            result: T = returned.value
            return result
        if request is MOVE_TO_SCHEDULER and go_on:
            return go_on()
        try:
            value, error = None, None
            if type(request) is Call and request.kind is not Kind.DETACHED:
                value = request.function and request.function()
            elif type(request) is Commit and scheduler.threads.busy <= 1:
                scheduler.commit(request.proposals)
                for proposal in request.proposals:
                    value, error = proposal.records, error or proposal.error
            elif type(request) is Commit:
                value, error = _commit_with_others(scheduler, request)
            else:
                value = WaitingThread(scheduler).wait_for(_only(request))
        except BaseException as raised:
            error = raised


def _commit_with_others(scheduler: Scheduler, commit: Commit) -> _Outcome:
    _refuse_unless_it_can_serve(scheduler)
    answers: SimpleQueue[_Outcome] = SimpleQueue()
    scheduler.propose(commit, lambda *outcome: answers.put(outcome))
    return answers.get()


def _refuse_unless_it_can_serve(scheduler: Scheduler) -> None:
    if os.getpid() != scheduler.pid:
        raise forked()
    if threading.current_thread() is scheduler.thread:
        raise UsageError("engine_in_step", "a logging handler cannot wait for its engine")


def _only(request: Request) -> Job[Any]:
    return (yield request)


def _unwrapped(outcome: _Outcome) -> Any:
    if outcome[1] is not None:
        raise outcome[1]
    return outcome[0]
