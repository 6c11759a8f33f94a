"""One trial: what is run, how it is judged, and how it is counted."""

import traceback
from contextlib import contextmanager
from typing import NamedTuple

from crash_tests.power.judge import Breached, judge_end, judge_store
from crash_tests.power.machine import first_moment, powered
from crash_tests.power.operator import Operator
from crash_tests.tally import Breach, Tally, Violation

# SQLite's default comes last. The others make a short run checkpoint and restart its WAL.
CHECKPOINT_PAGES = (8, 30, 1000)


class Rehearsal(NamedTuple):
    moments: list
    accesses: int


class Trial:
    def __init__(self, site, workload, checkpoint_pages, story):
        self.site = site
        self.workload = workload
        self.checkpoint_pages = checkpoint_pages
        self.story = story
        self.violation = None
        self._operators = []

    def then(self, event):
        """A new trial that takes up this one's story."""
        return Trial(self.site, self.workload, self.checkpoint_pages, f"{self.story}; {event}")

    def powered(self, medium, record, defect=None):
        return powered(self.site, medium, record, self.checkpoint_pages, defect)

    def operate(self, machine):
        self._operators.append(Operator(machine, self.workload))
        self._operators[-1].carry_on()

    def rehearse(self):
        """Runs the workload with no fault, and gives its moments and its count of accesses."""
        (_, medium, record), accesses = first_moment(self.workload), 0
        with self.powered(medium, record) as machine, self.judged():
            self.operate(machine)
            machine.close_engines()
            accesses = machine.device.accesses
            judge_end(machine, self.workload)
        return Rehearsal(machine.moments, accesses)

    def recover(self, medium, record):
        """Powers on after a cut, and sees the run to its end. Gives the moments on the way."""
        with self.powered(medium, record) as machine, self.judged():
            judge_store(machine, self.workload)
            self.operate(machine)
            judge_end(machine, self.workload)
        return machine.moments

    @contextmanager
    def judged(self):
        try:
            yield
        except Breached as breached:
            self._report(breached.breach, str(breached))
        except Exception:
            self._report(Breach.BROKEN_RULE, traceback.format_exc(limit=-4))

    def tally(self, crash_points):
        tally = Tally(trials=1, crash_points=crash_points)
        parks = [reason for operator in self._operators for reason in operator.parks]
        if self.violation:
            tally.violations.append(self.violation)
        elif parks:
            tally.parks[parks[0]] = 1
        else:
            tally.completed = 1
        return tally

    def _report(self, breach, detail):
        self.violation = self.violation or Violation(breach, f"{detail} ({self.story})")


def first_trials(site, workloads, random, call):
    for workload in workloads:
        pages = random.choice(CHECKPOINT_PAGES)
        yield Trial(site, workload, pages, f"{call}: {workload.name}, WAL of {pages} pages")
