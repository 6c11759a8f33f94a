"""When a test engine's clock is put forward, and how far.

It moves only while the scheduler is idle and a caller is waiting, and only as far as the next thing
that is due. So all happens in the order, and at the times, that it would have.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from melra.engine.interruption import Interruption
from melra.engine.jobs import Job, Signal, Wait
from melra.engine.schedules import Scheduled
from melra.log.journal import Journal
from melra.pipeline.replay import SHORT_WAIT_MS
from melra.spec.cron import next_time
from melra.testing.clock import Clock
from melra.testing.diary import Diary
from melra.testing.scheduler import IdlingScheduler

T = TypeVar("T")
# The engine's own pauses are no longer, so after this much quiet all that was due has been done.
_PAUSE_SECONDS = 0.11
# How far those may carry a skip past its end: with a run that naps as briefly, and at the most.
_OVERRUN_BESIDE_NAPS_SECONDS, _OVERRUN_SECONDS = 0.25, 5
# A worker that finds the clock far ahead takes it that it was away, and has missed occurrences.
_NOTICE_MS = 1000


@dataclass(eq=False)
class _Skip:
    until: float
    overrun: float = 0  # skipped since then, for the engine's own pauses
    is_over: bool = False
    signal: Signal = field(default_factory=Signal)


class Skipping:
    """Its methods are for jobs."""

    def __init__(self, clock: Clock, scheduler: IdlingScheduler, journal: Journal) -> None:
        self.schedules: Callable[[], Iterable[Scheduled]] = tuple  # that a worker is firing
        self._clock, self._scheduler, self._diary = clock, scheduler, Diary(journal)
        self._callers = 0
        self._skips: list[_Skip] = []
        scheduler.on_idle = self._move

    def through_sleeps(self, job: Job[T]) -> Job[T]:
        """The job, during which no run has to wait for time alone."""
        self._callers += 1
        try:
            return (yield from job)
        finally:
            self._callers -= 1

    def skip(self, seconds: float, interruption: Interruption) -> Job[None]:
        self._skips.append(skip := _Skip(self._clock.monotonic() + seconds))
        self._scheduler.note_news()
        try:
            with interruption.listeners.including(skip.signal.set):
                while not (skip.is_over or interruption.requested):
                    yield Wait(skip.signal)
        finally:
            self._skips.remove(skip)

    def _move(self) -> None:
        if not (self._callers or self._skips):
            return None
        clock, scheduler = self._clock, self._scheduler
        # Read before the alarms are, so that a time which passes meanwhile is still stopped at.
        now, monotonic = clock.now(), clock.monotonic()
        if self._diary.catch_up():
            scheduler.note_news()
        ahead, alarm = self._diary.ahead(now), scheduler.next_alarm()
        moment = self._first([*(each.at for each in ahead), *self._occurrences(now)])
        wakes = self._first([each.at for each in ahead if each.is_sleep])
        if skip := min(self._skips, key=lambda each: each.until, default=None):
            if skip.until > monotonic:
                moment = min(moment, skip.until)
            elif _has_come_to_rest(skip, monotonic, alarm, wakes):
                skip.is_over = True
                return skip.signal.set()
            else:
                skip.overrun += max(0, min(moment, alarm) - monotonic)
        elif wakes == math.inf and alarm > monotonic + SHORT_WAIT_MS / 1000:
            return None  # Only a person can help. The log need not know of a shorter wait.
        if moment <= alarm:
            scheduler.note_news()
        clock.skip_to(min(moment, alarm))
        return scheduler.post(bool)

    def _first(self, moments: list[int]) -> float:
        return self._clock.monotonic_at(min(moments)) if moments else math.inf

    def _occurrences(self, now: int) -> Iterable[int]:
        for scheduled in self.schedules():
            if at := next_time(scheduled.terms.timing, now):
                yield at - _NOTICE_MS if at - _NOTICE_MS > now else at


def _has_come_to_rest(skip: _Skip, monotonic: float, alarm: float, wakes: float) -> bool:
    soon = monotonic + _PAUSE_SECONDS
    most = _OVERRUN_BESIDE_NAPS_SECONDS if wakes <= soon else _OVERRUN_SECONDS
    return alarm > soon or skip.overrun > most
