"""A scheduler that knows when it is idle: nothing can happen until time passes, or a caller acts.

Some jobs look at the log again and again, and days cannot be skipped 25 ms at a time. Those are
told from the rest by what they do: their timers keep firing, and nothing comes of it.
"""

import math
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from contextvars import Context, ContextVar
from functools import partial
from typing import Any, TypeVar

from melra.engine.blocking import WaitingThread
from melra.engine.jobs import Job, Wait
from melra.engine.proposals import Proposal
from melra.engine.scheduler import Scheduler, Then
from melra.engine.threads import Callback, SharedThread, Thread, Threads
from melra.loops import EventLoop, Function, Running

T = TypeVar("T")
# Once may be chance: a worker that wakes for a run may have a moment more to wait for it.
_IN_VAIN_TO_BE_A_POLL = 2
_COROUTINE: ContextVar[object] = ContextVar("melra async step", default=None)


class IdlingScheduler(Scheduler):
    """All of its counts are kept on its own thread, so that they agree with its queue."""

    def __init__(
        self, commit: Callable[[Sequence[Proposal]], None], monotonic: Callable[[], float]
    ) -> None:
        super().__init__(commit, monotonic)
        self.threads = self._pool = _Pool(self.later)
        self.shared_thread = _Unshared(self.threads, self.later, self.post)
        self.on_idle: Callable[[], object] = bool
        self.coroutines: set[object] = set()  # of steps, on any loop
        self._awaiting: list[object] = []  # those of them that wait for the engine
        self._blocked = 0  # threads that count as busy, and only wait for a job
        self._waits_of: Counter[threading.Thread] = Counter()
        self._alarms: dict[object, float] = {}  # by job, while it waits for a time
        self._in_vain: Counter[object] = Counter()

    def spawn(self, job: Job[Any], then: Then | None = None) -> None:
        if isinstance(getattr(then, "__self__", None), WaitingThread):
            job = self._blocking(threading.current_thread(), self._pool.has_this_thread(), job)
        super().spawn(self._observed(job), then)

    def run_ready(self) -> None:
        super().run_ready()
        is_working = self.threads.busy > self._blocked or self.coroutines - {*self._awaiting}
        if is_working or self._commits or self._arrived or not self.ready.empty():
            return
        if (timer := self.next_timer()) is None or timer > self.monotonic():
            self.on_idle()

    def commit_proposed(self) -> None:
        super().commit_proposed()
        self.post(bool)  # Those jobs may all have come to wait, which only another round would see.

    def has_this_thread(self) -> bool:
        return threading.get_ident() == self._ident  # `thread` is set only after it has begun.

    def next_alarm(self) -> float:
        """When the next job wakes that is not merely polling."""
        alarms, in_vain = self._alarms.items(), self._in_vain
        times = (at for job, at in alarms if in_vain[job] < _IN_VAIN_TO_BE_A_POLL)
        return min(times, default=math.inf)

    def note_news(self) -> None:
        """Something has happened, so that any job's next look may find work."""
        self._in_vain.clear()

    def awaited_from(self, context: Context, job: Job[T]) -> Job[T]:
        """The job. If an async step has asked for it, that step is not at work meanwhile."""
        self._awaiting.append(coroutine := context.get(_COROUTINE))
        try:
            return (yield from job)
        finally:
            self._awaiting.remove(coroutine)

    def _blocking(self, thread: threading.Thread, is_of_pool: bool, job: Job[T]) -> Job[T]:
        # A caller's own thread is busy only while an earlier job has borrowed it for a body.
        is_busy = is_of_pool or thread in self._waits_of
        self._blocked += is_busy
        self._waits_of += {thread: 1}
        try:
            return (yield from job)
        finally:
            self._blocked -= is_busy
            self._waits_of -= {thread: 1}

    def _observed(self, job: Job[T]) -> Job[T]:
        go_on: Callable[[], Any] = partial(job.send, None)
        try:
            while True:
                try:
                    request = go_on()
                except StopIteration as returned:
                    result: T = returned.value
                    return result
                if type(request) is Wait and request.seconds is not None:
                    self._alarms[job] = self.monotonic() + request.seconds
                try:
                    go_on = partial(job.send, (yield request))
                except GeneratorExit:
                    raise
                except BaseException as error:
                    go_on = partial(job.throw, error)
                if type(request) is Wait:
                    has_rung = self._alarms.pop(job, math.inf) <= self.monotonic()
                    self._in_vain[job] = self._in_vain[job] + 1 if has_rung else 0
        finally:
            self._in_vain.pop(job, None)


class CountedLoop(EventLoop):
    """Another loop, on which a step that a job has started keeps the scheduler from idling."""

    def __init__(self, loop: EventLoop, scheduler: IdlingScheduler) -> None:
        super().__init__()
        self._loop, self._scheduler = loop, scheduler
        self.can_end, self.is_prepared = loop.can_end, loop.is_prepared

    def prepare(self) -> None:
        self._loop.prepare()
        self.is_prepared = True

    def start(self, function: Function[T], context: Context) -> Running[T]:
        scheduler = self._scheduler
        # From any other thread, it is a check, whose thread is busy meanwhile, or a lifespan.
        if not scheduler.has_this_thread():
            return self._loop.start(function, context)
        scheduler.coroutines.add(mark := object())
        context.run(_COROUTINE.set, mark)
        running = self._loop.start(function, context)
        ended = partial(scheduler.coroutines.discard, mark)
        running.add_done_callback(lambda _: scheduler.post(ended))
        return running

    def _wake(self, callback: Callable[[], None]) -> None:
        self._loop.call_soon(callback)

    def _begin(self, running: Running[T], function: Function[T], context: Any) -> None:
        self._loop._begin(running, function, context)


class _Pool(Threads):
    def __init__(self, later: Callable[[float, Callback], object]) -> None:
        super().__init__(later)
        self._marks = threading.local()

    def start(self) -> Thread:
        thread = super().start()
        thread.put(partial(setattr, self._marks, "is_ours", True))
        return thread

    def has_this_thread(self) -> bool:
        return hasattr(self._marks, "is_ours")


class _Unshared(SharedThread):
    """A shared thread stays busy for a while after each call, which each skip would wait out."""

    def put(self, call: Callback) -> None:
        def serve(thread: Thread) -> None:
            call()
            self._post(partial(self._threads.give_back, thread))

        self._threads.take(lambda thread: thread.put(partial(serve, thread)), for_body=True)
