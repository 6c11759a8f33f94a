"""Schedules, and which stretches of time they still owe occurrences for.

An occurrence is a run whose id is made of its time, so that run is the only record that it fired.
"""

from enum import StrEnum

from melra.core.values import Value

# In one backfill, or one catching up.
MAX_OCCURRENCES = 10_000
# A worker that is held up for longer counts as having been away.
GRACE_MS = 60_000

Span = tuple[int, int]  # after the first time, and up to the second


class Missed(StrEnum):
    """Which to fire, of the occurrences that fell while no worker was there."""

    LATEST = "latest"
    ALL = "all"
    NONE = "none"

    @property
    def most(self) -> int:
        return {Missed.LATEST: 1, Missed.ALL: MAX_OCCURRENCES, Missed.NONE: 0}[self]


class Timing(Value):
    cron: str | None
    every_ms: int | None
    zone: str


class ScheduleTerms(Value):
    """One declaration of a schedule. Of two that differ, the later stands."""

    name: str
    timing: Timing
    missed: Missed
    overlap: bool
    declared_at: int

    def agrees_with(self, other: "ScheduleTerms") -> bool:
        theirs = (other.timing, other.missed, other.overlap)
        return (self.timing, self.missed, self.overlap) == theirs


class Schedule(Value):
    """All that the store knows of one."""

    terms: ScheduleTerms
    since: int  # when its timing came into force
    settled_through: int  # each occurrence until then has been fired or passed over
    former: Timing | None = None  # the one before, while some of its time is unsettled
    pauses: tuple[Span, ...] = ()  # that have ended, in unsettled time
    paused_at: int | None = None
    removed_at: int | None = None  # it is then paused too, until later code declares it anew


def owed(schedule: Schedule, after: int, through: int) -> list[tuple[Span, tuple[Timing, ...]]]:
    """Newest first. A time in a span is owed if each of the timings beside it has that time.

    So a change of timing neither makes up a past, nor loses what both would have fired.
    """
    start, spans = max(after, schedule.settled_through), []
    ongoing = () if schedule.paused_at is None else ((schedule.paused_at, through),)
    for paused_at, resumed_at in (*schedule.pauses, *ongoing, (through, through)):
        spans.append((start, min(paused_at, through)))
        start = max(start, resumed_at)
    timing, former, since = schedule.terms.timing, schedule.former, schedule.since
    found: list[tuple[Span, tuple[Timing, ...]]] = []
    for start, end in reversed(spans):
        found.append(((max(start, since), end), (timing,)))
        if former:
            found.append(((start, min(end, since)), (timing, former)))
    return [(span, timings) for span, timings in found if span[0] < span[1]]


def can_forget(schedule: Schedule, through: int) -> bool:
    """Whether settling it until then would let a pause or a former timing be dropped."""
    has_changed = schedule.former is not None and schedule.since <= through
    return has_changed or any(resumed_at <= through for _, resumed_at in schedule.pauses)
