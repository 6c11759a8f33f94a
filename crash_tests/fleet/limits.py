"""Holding the limits against the ledger, whose lines are in the order in which things happened."""

from collections import defaultdict
from itertools import groupby

from crash_tests.fleet import app
from crash_tests.tally import Breach, Violation
from crash_tests.world.ledger import Entry

# Each worker reckons the server's time from its own clock.
_CLOCKS_DIFFER_SECONDS = 0.05


def judge_limits(ledger, started):
    """The first breach of each, since one is followed by many."""
    for breaches in (_of_concurrency(ledger), _of_rate(ledger), _of_order(ledger, started)):
        if detail := next(breaches, None):
            yield Violation(Breach.BROKEN_RULE, detail)


def _of_concurrency(ledger):
    in_flight, killed = set(), set()
    for entry, *fields in ledger.lines():
        if entry == Entry.KILLED:
            killed.update(fields)
        elif entry == Entry.LEFT:
            in_flight.discard(tuple(fields))
        elif entry == Entry.ENTERED:
            in_flight = {each for each in (*in_flight, tuple(fields)) if each[1] not in killed}
            if len(in_flight) > app.PLACES:
                yield f"too many calls are in flight: {sorted(in_flight)}"


def _of_rate(ledger):
    """A start was let through at some time between its asking and its call."""
    starts = [(float(asked), float(called)) for _, asked, called in ledger.rows(Entry.METERED)]
    for first, _ in starts:
        end = first + app.PER_SECONDS - _CLOCKS_DIFFER_SECONDS
        if (count := sum(first <= asked and called < end for asked, called in starts)) > app.RATE:
            yield f"{count} calls began in one window of the rate"


def _of_order(ledger, started):
    places = {run_id: place for place, run_id in enumerate(started)}
    by_key = defaultdict(list)
    for effect, _ in ledger.rows(Entry.LANDED):
        run_id = effect.partition("/")[0]
        if run_id in started and started[run_id][0].workflow is app.fleet_ordered:
            by_key[app.customer_of(run_id)].append(run_id)
    for landed in by_key.values():
        if (turns := [run_id for run_id, _ in groupby(landed)]) != sorted({*turns}, key=places.get):
            yield f"the runs of one key went out of order: {' '.join(turns)}"
