"""Runs jobs side by side on one thread, and commits together whatever they propose together.

No body or step runs on that thread, and no signal handler can raise in it. So whatever
happens to a caller, its run is held until its calls have ended.
"""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from heapq import heapify, heappop, heappush
from itertools import count
from queue import Empty, SimpleQueue
from typing import Any

from msgspec import Struct

from melra import notices
from melra.engine.jobs import SHORTAGE_WAIT_SECONDS, Call, Commit, Job, Kind, Wait
from melra.engine.proposals import Proposal
from melra.engine.threads import Callback, SharedThread, Thread, Threads, get_within
from melra.errors import is_shortage
from melra.loops import Promise, complete, start_thread

Then = Callable[[Any, BaseException | None], object]  # is given a job's value, or its error
# It bounds a commit, and with that how long other writers and timers wait.
_MOST_IN_A_ROUND = 1000
# Of a crowd that arrives at once, the first end before the last begin. So fewer are in memory, and
# in the way of each garbage collection.
_MOST_BEGUN_IN_A_ROUND = 64
_IDLE_SECONDS = 1
# How long a commit waits for the next of the threads that it could be shared with.
_LINGER_SECONDS = 0.0003


class _Running(Struct, eq=False):
    job: Job[Any]
    then: Then | None
    thread: Thread | None = None
    waiting: Wait | None = None
    timer: "Timer | None" = None


class Timer(Struct, order=True):
    when: float
    number: int
    callback: Callback | None  # None once it is cancelled


class Scheduler:
    """`spawn`, `propose` and `post` are for any thread, and the rest is for jobs."""

    def __init__(
        self,
        commit: Callable[[Sequence[Proposal]], None],
        monotonic: Callable[[], float] = time.monotonic,
    ) -> None:
        self.commit, self.monotonic = commit, monotonic
        self.ready: SimpleQueue[Callback] = SimpleQueue()
        self.post = self.ready.put  # which is safe even in a signal handler
        self.threads = Threads(self.later)
        self.shared_thread = SharedThread(self.threads, self.later, self.post)
        self.thread: threading.Thread | None = None
        self._ident: int | None = None
        self.pid = os.getpid()
        self._starting = threading.Lock()
        self._jobs: set[_Running] = set()
        self._commits: deque[tuple[Commit, Then]] = deque()
        # About how many threads were given work since the last commit, and are still at it.
        self._woken, self._is_lingering = 0, False
        self._arrived: deque[_Running] = deque()  # from other threads, and not yet begun
        self._begun = 0  # of those, in this round
        self._timers: list[Timer] = []
        self._numbers, self._cancelled = count(), 0

    def spawn(self, job: Job[Any], then: Then | None = None) -> None:
        if threading.get_ident() == self._ident:
            self.post(partial(self._begin, _Running(job, then)))
        else:
            self.post(partial(self._arrive, _Running(job, then)))
            self.ensure_thread()

    def propose(self, commit: Commit, then: Then) -> None:
        """For a job that runs on another thread, which waits for `then`."""
        self._commits.append((commit, partial(self._wake_thread, then)))
        self._woken -= 1
        # Waking the scheduler costs as much as a step, so only the first and the last do.
        if self._woken <= 0 or not self._is_lingering:
            self.post(bool)
            self.ensure_thread()

    def ensure_thread(self) -> None:
        while True:
            try:
                with self._starting:
                    self.thread = self.thread or start_thread(self._serve, "melra-scheduler")
                return
            except RuntimeError as error:
                if not is_shortage(error):
                    raise
            time.sleep(SHORTAGE_WAIT_SECONDS)

    def later(self, seconds: float, callback: Callback) -> Timer:
        timer = Timer(self.monotonic() + seconds, next(self._numbers), callback)
        heappush(self._timers, timer)
        return timer

    def next_timer(self) -> float | None:
        return self._timers[0].when if self._timers else None

    def run_ready(self) -> None:
        """Takes each job that can go on as far as its next request."""
        now = self.monotonic()
        while self._timers and self._timers[0].when <= now:
            if callback := heappop(self._timers).callback:
                callback()
        self._begun = 0
        self._begin_arrived()
        for _ in range(_MOST_IN_A_ROUND):
            if self.ready.empty():
                return
            self.ready.get()()

    def commit_proposed(self) -> None:
        commits = [self._commits.popleft() for _ in range(len(self._commits))]
        if commits:
            self.commit([each for commit, _ in commits for each in commit.proposals])
        for commit, then in commits:
            then(*answer_to(commit))

    def _serve(self) -> None:
        self._ident = threading.get_ident()
        while self._run_round():
            pass

    def _run_round(self) -> bool:
        """Says whether to go on. With nothing left to do the thread ends, until the next job."""
        try:
            self.run_ready()
            if self._commits:
                self._linger()
                self.commit_proposed()
            if not (self._commits or self._arrived):
                seconds = self._timers[0].when - self.monotonic() if self._timers else _IDLE_SECONDS
                get_within(self.ready, min(max(0, seconds), _IDLE_SECONDS))()
        except Empty:
            with self._starting:
                if not (self._jobs or self.threads.busy) and self.ready.empty():
                    self.threads.end_idle()
                    self.thread = self._ident = None
                    return False
        except BaseException as error:
            # Every other job would otherwise wait for ever.
            notices.error("the scheduler met an error that it did not expect", exc_info=error)
        return True

    def _linger(self) -> None:
        """Lets the woken threads come back first. They would otherwise miss this commit, and slow
        it by taking the GIL at each of its system calls.
        """
        self._is_lingering = True
        try:
            while (woken := self._woken) > 0 and len(self._commits) < _MOST_IN_A_ROUND:
                try:
                    get_within(self.ready, _LINGER_SECONDS)()
                except Empty:
                    if self._woken == woken:
                        return
        finally:
            self._woken, self._is_lingering = 0, False

    def _wake_thread(self, then: Then, value: Any, error: BaseException | None) -> None:
        self._woken += 1
        then(value, error)

    def _take_return(self, running: _Running, value: Any, error: BaseException | None) -> None:
        self._woken -= 1
        self._resume(running, value, error)

    def _arrive(self, running: _Running) -> None:
        self._arrived.append(running)
        self._begin_arrived()

    def _begin_arrived(self) -> None:
        while self._arrived and self._begun < _MOST_BEGUN_IN_A_ROUND:
            self._begun += 1
            self._begin(self._arrived.popleft())

    def _begin(self, running: _Running) -> None:
        self._jobs.add(running)
        self._resume(running)

    def _resume(
        self, running: _Running, value: Any = None, error: BaseException | None = None
    ) -> None:
        try:
            request = running.job.send(value) if error is None else running.job.throw(error)
        except StopIteration as returned:
            return self._end(running, returned.value, None)
        except BaseException as raised:
            return self._end(running, None, raised)
        if type(request) is Commit:
            self._commits.append((request, partial(self._resume, running)))
        elif type(request) is Wait:
            self._wait(running, request)
        elif type(request) is Call and request.kind is Kind.BRIEF:
            self._woken += 1
            self.shared_thread.put(partial(self._run, running, request))
        elif type(request) is Call and running.thread:
            self._call(running, request, running.thread)
        elif type(request) is Call:
            calling = partial(self._call, running, request)
            self.threads.take(calling, for_body=request.kind is Kind.BODY)
        return None

    def _end(self, running: _Running, value: Any, error: BaseException | None) -> None:
        self._jobs.discard(running)
        if running.thread:
            self._free_thread(running)
        if running.then:
            running.then(value, error)
        elif error:
            raise error

    def _call(self, running: _Running, call: Call, thread: Thread) -> None:
        running.thread = thread
        if call.function is None:
            self.post(partial(self._resume, running))
        elif call.kind is Kind.DETACHED:
            future: Promise[Any] = Promise()
            running.thread = None
            future.add_done_callback(lambda _: self.post(partial(self.threads.give_back, thread)))
            thread.put(partial(complete, future, call.function))
            self._resume(running, future)
        else:
            self._woken += 1
            thread.put(partial(self._run, running, call))

    def _run(self, running: _Running, call: Call) -> None:
        """On the call's thread."""
        assert call.function
        try:
            self.post(partial(self._take_return, running, call.function(), None))
        except BaseException as error:
            self.post(partial(self._take_return, running, None, error))
        if os.getpid() != self.pid:
            raise SystemExit  # A child that the call forked has returned into its parent's work.

    def _free_thread(self, running: _Running) -> None:
        if thread := running.thread:
            running.thread = None
            self.threads.give_back(thread)

    def _wait(self, running: _Running, wait: Wait) -> None:
        if running.thread:
            self._free_thread(running)
        running.waiting, wake = wait, partial(self._wake, running, wait)
        if wait.seconds is not None:
            running.timer = self.later(wait.seconds, wake)
        if signal := wait.signal:
            signal.wake = partial(self.post, wake)
            if signal.is_set:
                self.post(wake)

    def _wake(self, running: _Running, wait: Wait) -> None:
        if running.waiting is not wait:
            return
        timer, running.waiting, running.timer = running.timer, None, None
        if timer:
            self._cancel(timer)
        if signal := wait.signal:
            signal.wake, signal.is_set = None, False
        self._resume(running)

    def _cancel(self, timer: Timer) -> None:
        timer.callback = None
        self._cancelled += 1
        if self._cancelled > len(self._timers) // 2:
            self._timers[:] = [each for each in self._timers if each.callback]
            self._cancelled = 0
            heapify(self._timers)


def answer_to(commit: Commit) -> tuple[Any, BaseException | None]:
    for proposal in commit.proposals:
        if proposal.error:
            return None, proposal.error
    return proposal.records, None
