"""Holding the schedule against the ledger: every second has its one effect, in order."""

from collections import Counter

from crash_tests.fleet.app import TICK
from crash_tests.tally import Breach, Violation
from crash_tests.world.ledger import Entry


def judge_occurrences(ledger, owed):
    """`owed` is the seconds in which the schedule was certainly in force."""
    effects = (effect.partition("/") for effect, _ in ledger.rows(Entry.LANDED))
    fired = [int(second) for name, _, second in effects if name == TICK]
    for second, count in Counter(fired).items():
        if count > 1:
            yield Violation(Breach.DUPLICATE, f"the occurrence at {second} fired {count} times")
    if missing := sorted(set(owed) - set(fired)):
        yield Violation(Breach.BROKEN_RULE, f"the occurrences at {missing} never fired")
    if fired != sorted(fired):
        yield Violation(Breach.BROKEN_RULE, f"occurrences fired out of order: {fired}")
