"""The job that tells one subscriber, or stands by while another worker does."""

import math
from contextlib import closing

from melra.api.notices.agenda import Agenda
from melra.api.notices.calls import Calls, Report, worded
from melra.api.notices.outbox import Displaced, Outbox
from melra.api.notices.subscribers import Subscriber
from melra.core.subscriptions import Occasion
from melra.engine.interruption import STOP_GRACE_SECONDS, Interruption
from melra.engine.jobs import Job, Wait
from melra.engine.options import Options
from melra.engine.runtime import Runtime
from melra.log.projections import subscription_of
from melra.log.store import UNREACHABLE
from melra.log.subscriptions import Subscription, subscription_in

_READ_SECONDS, _MOST_UNTRIED = 0.1, 1000
# A quick call has ended by then, so that one row records both the notice and that it was told.
_SAVE_AFTER_SECONDS, _SAVE_EVERY_SECONDS = 0.1, 1
_FIRST_STANDBY_SECONDS, _LONGEST_STANDBY_SECONDS, _TROUBLE_SECONDS = 0.02, 0.5, 2


class Teller:
    def __init__(
        self, runtime: Runtime, subscriber: Subscriber, options: Options, report: Report
    ) -> None:
        self.stop = Interruption()
        self._journal, self._watcher, self._subscriber = (
            runtime.journal,
            runtime.watcher,
            subscriber,
        )
        digest = self._journal.keys.label("subscriber", subscriber.identity(runtime))
        self._stream_id, self._now = subscription_of(digest.hex()), runtime.scheduler.monotonic
        self._calls = Calls(runtime, subscriber, options, report)
        self._signal, self._has_news = self._calls.ended, True

    def note_news(self, *news: object) -> None:
        if not self._has_news:
            self._has_news = True
            self._signal.set()

    def serve(self) -> Job[None]:
        """Until `stop`. After any trouble it begins again from what the log says."""
        with self.stop.listeners.including(self._signal.set):
            while not self.stop.requested:
                try:
                    yield from self._hold_or_stand_by()
                except Displaced:
                    yield Wait(None, _FIRST_STANDBY_SECONDS)
                except Exception as error:
                    if getattr(error, "code", None) != UNREACHABLE:  # The worker reports that.
                        self._calls.say(None, f"is told nothing for now: {worded(error)}")
                    if not self.stop.requested:
                        yield Wait(self._signal, _TROUBLE_SECONDS)
        for call in self._calls.awaited:
            call.give_up()

    def _hold_or_stand_by(self) -> Job[None]:
        with self._journal.read() as reader:
            known = subscription_in(self._journal.keys, reader, self._stream_id)
        if known and self._journal.leases.is_present(known.last.holder):
            yield from self._stand_by(known.last.holder)
        else:
            yield from self._hold(known)

    def _stand_by(self, holder: str) -> Job[None]:
        """No event says that it has gone."""
        seconds = _FIRST_STANDBY_SECONDS
        while not self.stop.requested and self._journal.leases.is_present(holder):
            yield Wait(self._signal, seconds)
            seconds = min(2 * seconds, _LONGEST_STANDBY_SECONDS)

    def _hold(self, known: Subscription | None) -> Job[None]:
        with (
            closing(Outbox(self._journal, self._stream_id, self._subscriber)) as outbox,
            self._watcher.watching(None, self.note_news),
        ):
            yield from outbox.hold(known, self.stop)
            self._plan(agenda := Agenda(outbox.owed), list(outbox.owed))
            yield from self._tell(outbox, agenda)
            yield from self._let_calls_end(agenda)
            if outbox.is_unsaved:
                yield from outbox.save()

    def _tell(self, outbox: Outbox, agenda: Agenda) -> Job[None]:
        def is_to_read() -> bool:
            return (self._has_news or outbox.awaits_writers) and agenda.backlog < _MOST_UNTRIED

        now, self._has_news = self._now, True
        reads_at, saved_at, saves_at = now(), -math.inf, math.inf
        while not self.stop.requested:
            self._calls.collect(agenda)
            if is_to_read() and reads_at <= now():
                self._has_news = False
                found, has_more = yield from outbox.read_on()
                self._plan(agenda, found)
                self._has_news |= has_more
                reads_at = now() + (0 if has_more else _READ_SECONDS)
            yield from self._calls.start_next(agenda)
            if saves_at <= now():
                if outbox.is_unsaved:
                    yield from outbox.save()
                saved_at, saves_at = now(), math.inf
            elif saves_at == math.inf and outbox.is_unsaved:
                saves_at = max(now() + _SAVE_AFTER_SECONDS, saved_at + _SAVE_EVERY_SECONDS)
            at = min(reads_at if is_to_read() else math.inf, self._calls.next_at(agenda), saves_at)
            yield Wait(self._signal, max(0, at - now()) if at < math.inf else None)

    def _plan(self, agenda: Agenda, occasions: list[Occasion]) -> None:
        now, monotonic = self._journal.now(), self._now()
        for occasion in occasions:
            agenda.add(occasion, monotonic, (now - occasion.at) / 1000)

    def _let_calls_end(self, agenda: Agenda) -> Job[None]:
        deadline = self._now() + STOP_GRACE_SECONDS
        self._calls.collect(agenda)
        while self._calls.awaited and self._now() < deadline:
            yield Wait(self._signal, deadline - self._now())
            self._calls.collect(agenda)
