"""Limits, as the world meets them: the calls in flight, the starts, and the runs under way."""

from collections import defaultdict
from typing import NamedTuple

from crash_tests.simulation import limits
from crash_tests.simulation.invariants import demand
from crash_tests.tally import Breach

_RULE = Breach.BROKEN_RULE


class Visit(NamedTuple):
    process: object
    allowances: list


class Places:
    """Times are on the clock's `fastest_ms`, by which nothing seems to come early."""

    def __init__(self, clock, log):
        self._clock, self._log = clock, log
        self._visits = []
        self._starts = defaultdict(list)  # by allowance
        self._expected = {}  # by run: the soonest that it may begin, and the runs ahead of it
        self._in_order = []
        self._under_way = set()

    def enter(self, process, mix, argument, intended_at):
        """A process may stall between an intent and its call, so a start counts from the first."""
        self._visits.append(visit := Visit(process, []))
        for name in limits.names_in(mix):
            terms = limits.TERMS[name]
            allowance = name, limits.key_of(argument) if terms.is_keyed else None
            visit.allowances.append(allowance)
            if terms.concurrency:
                calls = self._in_flight(allowance)
                demand(calls <= terms.concurrency, _RULE, f"{calls} calls are in flight in {name}")
            if terms.rate:
                self._starts[allowance].append(intended_at)
                since = self._clock.fastest_ms - round(1000 * terms.per)
                starts = sum(at > since for at in self._starts[allowance])
                demand(starts <= terms.rate, _RULE, f"{starts} calls began in one window of {name}")
        return visit

    def leave(self, visit):
        self._visits = [each for each in self._visits if each is not visit]

    def expect_run(self, run_id, launch, *, keeps_order):
        """Once it has been recorded. Only a run that nobody halts or retries keeps its order."""
        is_in_order = keeps_order and launch.demands and not launch.delay_ms
        ahead = tuple(self._in_order) if is_in_order else ()
        self._expected[run_id] = launch, self._clock.fastest_ms + launch.delay_ms, ahead
        self._in_order += [run_id] if is_in_order else []

    def note_call_of(self, run_id):
        """A run is under way from its first call to its end."""
        has_ended = self._log.has_ended
        if run_id not in self._expected or has_ended(run_id):
            return
        launch, soonest, ahead = self._expected[run_id]
        demand(
            self._clock.fastest_ms >= soonest, _RULE, f"{run_id} began before its delay was over"
        )
        if launch.demands:
            others = sorted(self._under_way - {run_id})
            demand(not others, _RULE, f"{run_id} began while {others} had the only place")
            demand(all(map(has_ended, ahead)), _RULE, f"{run_id} began out of its turn")
            self._under_way.add(run_id)

    def review(self):
        self._under_way = {each for each in self._under_way if not self._log.has_ended(each)}

    def review_power_cut(self):
        """It may have taken the beginning of a run that had yet to change anything."""
        self._under_way = set(filter(self._log.has_begun, self._under_way))

    def _in_flight(self, allowance):
        return sum(
            allowance in each.allowances and not (each.process.is_dead or each.process.is_given_up)
            for each in self._visits
        )
