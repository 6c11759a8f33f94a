"""The job that tells one subscriber, for as long as this worker holds it."""

import math
from collections.abc import Callable
from contextlib import closing

from melra.api.notices.agenda import Agenda
from melra.api.notices.calls import NoticeCall, NotTaken
from melra.api.notices.outbox import Displaced, Outbox
from melra.api.notices.subscribers import Subscriber
from melra.core.subscriptions import Occasion
from melra.engine.interruption import STOP_GRACE_SECONDS, Interruption
from melra.engine.jobs import Call, Job, Kind, Signal, Wait
from melra.engine.options import Options
from melra.engine.runtime import Runtime
from melra.errors import MelraError
from melra.evidence.redaction import scrub
from melra.log.projections import subscription_of
from melra.log.store import UNREACHABLE
from melra.log.subscriptions import Subscription, subscription_in
from melra.loops import Promise

Report = Callable[[str | None, str], None]  # of a run or a task, or with None of all

_READ_SECONDS, _MOST_UNTRIED = 0.1, 1000
# A quick call has ended by then, so that one row records both the notice and that it was told.
_SAVE_AFTER_SECONDS, _SAVE_EVERY_SECONDS = 0.1, 1
# Calls go one at a time, but a slow one holds up the next for no longer than this.
_TURN_SECONDS, _REST_AFTER_FAILURE_SECONDS = 2, 0.1
# Each that hangs keeps a thread.
_MOST_CALLS, _MOST_CALLS_FOR_ONE = 100, 3
_FIRST_STANDBY_SECONDS, _LONGEST_STANDBY_SECONDS, _TROUBLE_SECONDS = 0.02, 0.5, 2
_SAME_REPORT_SECONDS = 60


class Teller:
    def __init__(
        self, runtime: Runtime, subscriber: Subscriber, options: Options, report: Report
    ) -> None:
        self.stop = Interruption()
        self._runtime, self._journal, self._subscriber = runtime, runtime.journal, subscriber
        self._options, self._report, self._now = options, report, runtime.scheduler.monotonic
        digest = self._journal.keys.label("subscriber", subscriber.identity(runtime))
        self._stream_id = subscription_of(digest.hex())
        self._signal, self._has_news = Signal(), True
        self._calls: dict[NoticeCall, Promise[None]] = {}
        self._rests_until = self._reported_at = -math.inf
        self._reported = ""

    def note_news(self, *news: object) -> None:
        if not self._has_news:
            self._has_news = True
            self._signal.set()

    def serve(self) -> Job[None]:
        """Until `stop`. After any trouble it begins again from what the log says."""
        with self.stop.listeners.including(self._signal.set):
            while not self.stop.requested:
                try:
                    yield from self._hold()
                except Displaced:
                    yield Wait(None, _FIRST_STANDBY_SECONDS)
                except Exception as error:
                    if getattr(error, "code", None) != UNREACHABLE:  # The worker reports that.
                        self._say(None, f"is told nothing for now: {_worded(error)}")
                    if not self.stop.requested:
                        yield Wait(self._signal, _TROUBLE_SECONDS)
        for call in self._calls:
            call.give_up()

    def _hold(self) -> Job[None]:
        journal = self._journal
        with journal.read() as reader:
            known = subscription_in(journal.keys, reader, self._stream_id)
        if known and journal.leases.is_present(known.last.holder):
            return (yield from self._stand_by(known))
        with (
            closing(Outbox(journal, self._stream_id, self._subscriber)) as outbox,
            self._runtime.watcher.watching(None, self.note_news),
        ):
            yield from outbox.hold(known, self.stop)
            agenda = Agenda(outbox.owed)
            self._plan(agenda, list(outbox.owed))
            yield from self._tell(outbox, agenda)
            yield from self._let_calls_end(agenda)
            if outbox.is_unsaved:
                yield from outbox.save()
        return None

    def _stand_by(self, known: Subscription) -> Job[None]:
        """No event says that a holder has gone."""
        seconds = _FIRST_STANDBY_SECONDS
        while not self.stop.requested and self._journal.leases.is_present(known.last.holder):
            yield Wait(self._signal, seconds)
            seconds = min(2 * seconds, _LONGEST_STANDBY_SECONDS)

    def _tell(self, outbox: Outbox, agenda: Agenda) -> Job[None]:
        reads_at, saved_at, saves_at, self._has_news = self._now(), -math.inf, math.inf, True
        while not self.stop.requested:
            self._collect(agenda)
            if self._is_to_read(outbox, agenda) and reads_at <= self._now():
                self._has_news = False
                found, has_more = yield from outbox.read_on()
                self._plan(agenda, found)
                self._has_news |= has_more
                reads_at = self._now() + (0 if has_more else _READ_SECONDS)
            if self._next_turn_at() <= self._now() and (occasion := agenda.take(self._now())):
                yield from self._call(agenda, occasion)
            if saves_at <= self._now():
                if outbox.is_unsaved:
                    yield from outbox.save()
                saved_at, saves_at = self._now(), math.inf
            elif saves_at == math.inf and outbox.is_unsaved:
                saves_at = max(self._now() + _SAVE_AFTER_SECONDS, saved_at + _SAVE_EVERY_SECONDS)
            wakes_at = min(
                reads_at if self._is_to_read(outbox, agenda) else math.inf,
                max(agenda.next_at, self._next_turn_at()),
                saves_at,
                *(each.started_at + self._subscriber.timeout_seconds for each in self._awaited()),
            )
            yield Wait(
                self._signal, max(0, wakes_at - self._now()) if wakes_at < math.inf else None
            )

    def _is_to_read(self, outbox: Outbox, agenda: Agenda) -> bool:
        return (self._has_news or outbox.awaits_writers) and agenda.backlog < _MOST_UNTRIED

    def _plan(self, agenda: Agenda, occasions: list[Occasion]) -> None:
        now, monotonic = self._journal.now(), self._now()
        for occasion in occasions:
            agenda.add(occasion, monotonic, (now - occasion.at) / 1000)

    def _awaited(self) -> list[NoticeCall]:
        return [call for call in self._calls if not call.is_given_up]

    def _next_turn_at(self) -> float:
        if len(self._calls) >= _MOST_CALLS:
            return math.inf
        return max([self._rests_until, *(c.started_at + _TURN_SECONDS for c in self._awaited())])

    def _call(self, agenda: Agenda, occasion: Occasion) -> Job[None]:
        if sum(call.occasion == occasion for call in self._calls) >= _MOST_CALLS_FOR_ONE:
            agenda.put_off(occasion, self._now())
            return
        call = NoticeCall(self._runtime, self._subscriber, occasion, self._options)
        self._calls[call] = promise = yield Call(call.make, Kind.DETACHED)
        promise.add_done_callback(self._signal.set)
        if len(self._calls) == _MOST_CALLS:
            self._say(None, f"has {_MOST_CALLS} calls that hang, and gets no more until one ends")

    def _collect(self, agenda: Agenda) -> None:
        """One that was given up, and then returns after all, has been told."""
        timeout = self._subscriber.timeout_seconds
        for call, promise in list(self._calls.items()):
            if promise.is_done:
                del self._calls[call]
                if (error := promise.error) is None:
                    agenda.drop(call.occasion)
                elif not call.is_given_up:
                    self._fail(agenda, call.occasion, _worded(error))
            elif not call.is_given_up and call.started_at + timeout <= self._now():
                call.give_up()
                self._fail(agenda, call.occasion, f"it took more than {timeout:g} s")

    def _fail(self, agenda: Agenda, occasion: Occasion, why: str) -> None:
        seconds = agenda.put_off(occasion, self._now())
        self._rests_until = self._now() + _REST_AFTER_FAILURE_SECONDS
        then = "The next worker tries again" if self.stop.requested else f"Again in {seconds:g} s"
        self._say(occasion.stream, f"was not told of {occasion.status}: {why}", f". {then}")

    def _let_calls_end(self, agenda: Agenda) -> Job[None]:
        deadline = self._now() + STOP_GRACE_SECONDS
        self._collect(agenda)
        while self._awaited() and self._now() < deadline:
            yield Wait(self._signal, deadline - self._now())
            self._collect(agenda)

    def _say(self, stream_id: str | None, trouble: str, then: str = "") -> None:
        """A receiver that is down would otherwise fill the log with one line."""
        if trouble != self._reported or self._reported_at + _SAME_REPORT_SECONDS <= self._now():
            self._reported, self._reported_at = trouble, self._now()
            self._report(stream_id, f"{self._subscriber.name} {scrub(trouble)}{then}")


def _worded(error: BaseException) -> str:
    return str(error) if isinstance(error, NotTaken | MelraError) else repr(error)
