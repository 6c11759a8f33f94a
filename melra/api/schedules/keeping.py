"""One worker's part in one schedule: what has come due since it last looked.

Workers do not coordinate. Each enqueues all that it finds due, and the runs' ids make that once.
"""

from collections.abc import Callable
from itertools import islice
from shlex import quote

from melra.api.schedules.occurrences import fire, owed_times, spelled, unfired
from melra.core import commands as cmd
from melra.core.schedules import (
    GRACE_MS,
    MAX_OCCURRENCES,
    Missed,
    Schedule,
    ScheduleTerms,
    can_forget,
)
from melra.engine.runtime import Runtime
from melra.engine.schedules import Scheduled, recorded, stream_of_schedule
from melra.spec.cron import next_time

# Often enough to tell being held up from being idle, and to notice a step of the clock.
_LONGEST_WAIT_MS = GRACE_MS // 6
# It bounds what a new worker looks up, in a stream that is never pruned.
_OCCURRENCES_UNSETTLED = 5000


class Keeper:
    def __init__(self, runtime: Runtime, scheduled: Scheduled, say: Callable[[str], None]) -> None:
        self.scheduled = scheduled
        self._runtime, self._journal, self._terms = runtime, runtime.journal, scheduled.terms
        self._say = say
        self._is_declared = False
        self._present_since = self._looked_at = self._journal.now()
        self._done_through = 0
        self._backlog: list[int] = []  # what is left to fire of the time until `_backlog_through`
        self._backlog_through = 0
        self._unsettled, self._has_passed_over = 0, False

    def look(self) -> int:
        """Gives when to look again. It blocks, and may call the user's code."""
        # The time is read first, so that nothing after a pause is fired.
        now, schedule = self._journal.now(), self._schedule()
        self._follow(schedule.terms)
        is_active = schedule.paused_at is None
        if not is_active or now - self._looked_at > GRACE_MS:
            self._present_since, self._backlog = now, []
        if is_active:
            self._fire_some(schedule, now)
        self._looked_at = now
        if self._backlog:
            return now
        latest = now + _LONGEST_WAIT_MS
        return min(latest, next_time(self._terms.timing, now) or latest) if is_active else latest

    def _schedule(self) -> Schedule:
        # A server's crash, or a restore, can take a declaration away again.
        while not (self._is_declared and (known := recorded(self._journal, self._terms.name))):
            self._append(cmd.DeclareSchedule(self.scheduled.terms))
            self._is_declared = True
        return known

    def _follow(self, terms: ScheduleTerms) -> None:
        """It goes on by whichever is in force, or a deploy could leave nobody firing."""
        if not terms.agrees_with(self._terms):
            self._backlog = []
            if not terms.agrees_with(self.scheduled.terms):
                self._say(
                    "was declared otherwise by a later process, and this worker follows that. To "
                    "put this worker's back in force, restart it"
                )
        self._terms = terms

    def _fire_some(self, schedule: Schedule, now: int) -> None:
        if not self._backlog:
            self._backlog, self._backlog_through = self._due(schedule, now), now
        if some := self._backlog[: self.scheduled.at_once]:
            try:
                fire(self._runtime, self.scheduled, self._terms, some)
            except BaseException:
                self._backlog = []  # By the next look, others may have fired them.
                raise
            del self._backlog[: len(some)]
        if not self._backlog:
            self._done_through = self._backlog_through
            self._settle(schedule)

    def _due(self, schedule: Schedule, now: int) -> list[int]:
        """Oldest first."""
        name, most = self._terms.name, self._terms.missed.most
        self._present_since = arrived = min(self._present_since, now)
        missed = list(islice(owed_times(schedule, self._done_through, arrived), most + 1))
        if passed_over := unfired(self._journal, name, missed[most:]):
            if self._terms.missed is Missed.ALL and not self._has_passed_over:
                self._say(
                    f"has missed more than {MAX_OCCURRENCES:,} occurrences, and fires only the "
                    f"latest of them. For the rest, use `melra schedule backfill {quote(name)}` "
                    f"with times up to {spelled(passed_over[0])}"
                )
            self._has_passed_over = True
        due = [*owed_times(schedule, max(self._done_through, arrived), now), *missed[:most]]
        self._unsettled += len(due)
        return self._unless_durable(due[::-1])

    def _unless_durable(self, times: list[int]) -> list[int]:
        """One that is only seen to have fired could yet be lost in a failover, leaving a gap."""
        journal, name = self._journal, self._terms.name
        if (left := unfired(journal, name, times)) == times:
            return left
        journal.sync()
        return sorted({*left, *unfired(journal, name, times)})

    def _settle(self, schedule: Schedule) -> None:
        """The last minute is left open: what this worker missed, another may be about to fire."""
        through = self._done_through - GRACE_MS
        is_long = self._terms.missed is Missed.ALL and self._unsettled >= _OCCURRENCES_UNSETTLED
        if is_long or self._has_passed_over or can_forget(schedule, through):
            if through > schedule.settled_through:
                self._append(cmd.SettleSchedule(self._terms, through))
            self._unsettled, self._has_passed_over = 0, False

    def _append(self, command: cmd.Command) -> None:
        stream = self._journal.stream(stream_of_schedule(self._terms.name))
        self._runtime.committer.append(stream, command)
