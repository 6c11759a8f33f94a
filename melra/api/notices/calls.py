"""One subscriber's calls: when the next may start, and what becomes of each."""

import math
from collections.abc import Callable

from melra.api.notices.agenda import Agenda
from melra.api.notices.call import NoticeCall, NotTaken
from melra.api.notices.recalling import Recall
from melra.api.notices.subscribers import Subscriber
from melra.core.subscriptions import Occasion
from melra.engine.jobs import Call, Job, Kind, Signal
from melra.engine.options import Options
from melra.engine.runtime import Runtime
from melra.errors import MelraError
from melra.evidence.redaction import scrub
from melra.loops import Promise

Report = Callable[[str | None, str], None]  # of a run or a task, or with None of all

# They go one at a time, but a slow one holds up the next for no longer than this.
_TURN_SECONDS, _REST_AFTER_FAILURE_SECONDS = 2, 0.1
# Each that hangs keeps a thread.
_MOST_CALLS, _MOST_CALLS_FOR_ONE = 100, 3
_SAME_REPORT_SECONDS = 60
_RUNS_RECALLED = 8


class Calls:
    """`ended` is set whenever one ends."""

    def __init__(
        self, runtime: Runtime, subscriber: Subscriber, options: Options, report: Report
    ) -> None:
        self.ended = Signal()
        self._runtime, self._subscriber, self._options = runtime, subscriber, options
        self._report, self._now = report, runtime.scheduler.monotonic
        self._running: dict[NoticeCall, Promise[None]] = {}
        self._recalls: dict[str, Recall] = {}  # by run, and while no call has it
        self._rests_until = -math.inf
        self._reported: dict[str, float] = {}

    @property
    def awaited(self) -> list[NoticeCall]:
        return [call for call in self._running if not call.is_given_up]

    def next_at(self, agenda: Agenda) -> float:
        """When one is to start, or to be given up."""
        deadlines = (call.deadline(self._now()) for call in self.awaited)
        return min([max(agenda.next_at, self._next_turn_at()), *deadlines])

    def start_next(self, agenda: Agenda) -> Job[None]:
        now = self._now()
        if now < self._next_turn_at() or (occasion := agenda.take(now)) is None:
            return
        if sum(call.occasion == occasion for call in self._running) >= _MOST_CALLS_FOR_ONE:
            agenda.put_off(occasion, now)
            return
        stream_id = occasion.stream
        recall = self._recalls.pop(stream_id, None) or Recall(self._runtime.journal, stream_id)
        call = NoticeCall(self._runtime, self._subscriber, occasion, self._options, recall)
        self._running[call] = promise = yield Call(call.make, Kind.DETACHED)
        promise.add_done_callback(self.ended.set)
        if len(self._running) == _MOST_CALLS:
            self.say(None, f"has {_MOST_CALLS} calls that hang, and gets no more until one ends")

    def collect(self, agenda: Agenda) -> None:
        """One that was given up, and then returns after all, has been told."""
        now, timeout = self._now(), self._subscriber.timeout_seconds
        for call, promise in list(self._running.items()):
            if promise.is_done:
                del self._running[call]
                if promise.error is None:
                    self._keep(call)
                    agenda.drop(call.occasion)
                elif not call.is_given_up:
                    self._fail(agenda, call.occasion, worded(promise.error))
            elif not call.is_given_up and call.deadline(now) <= now:
                call.give_up()
                self._fail(agenda, call.occasion, f"it took more than {timeout:g} s")
        if not agenda.backlog:
            self._recalls.clear()  # They may be large.

    def say(self, stream_id: str | None, trouble: str) -> None:
        """A receiver that is down would otherwise fill the log with one line."""
        since = self._now() - _SAME_REPORT_SECONDS
        self._reported = {said: at for said, at in self._reported.items() if at > since}
        if trouble not in self._reported:
            self._reported[trouble] = self._now()
            self._report(stream_id, f"{self._subscriber.name} {scrub(trouble)}")

    def _keep(self, call: NoticeCall) -> None:
        self._recalls[call.occasion.stream] = call.recall
        if len(self._recalls) > _RUNS_RECALLED:
            del self._recalls[next(iter(self._recalls))]

    def _next_turn_at(self) -> float:
        if len(self._running) >= _MOST_CALLS:
            return math.inf
        return max([self._rests_until, *(call.started_at + _TURN_SECONDS for call in self.awaited)])

    def _fail(self, agenda: Agenda, occasion: Occasion, why: str) -> None:
        agenda.put_off(occasion, self._now())
        self._rests_until = self._now() + _REST_AFTER_FAILURE_SECONDS
        self.say(occasion.stream, f"was not told of {occasion.status}, and is tried again: {why}")


def worded(error: BaseException) -> str:
    return str(error) if isinstance(error, NotTaken | MelraError) else repr(error)
