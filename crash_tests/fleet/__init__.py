"""Four hosts work through runs on one PostgreSQL, while they, the network and the server fail."""

import random
import tempfile
from contextlib import ExitStack
from pathlib import Path

from crash_tests.fleet.faults import FAULTS
from crash_tests.fleet.hosts import Fleet
from crash_tests.fleet.judge import judge
from crash_tests.fleet.operator import Operator
from crash_tests.tally import Tally
from tests.support import postgres

_RUNS_BETWEEN_FAULTS = 8


def campaign(size, seed, *, faults=FAULTS, planted=None):
    """`size` is the number of runs. `planted` names a fault of `crash_tests.world.faults`."""
    if not postgres.programs():
        raise SystemExit(f"this {postgres.INSTALL}")
    chance, tally, deck = random.Random(seed), Tally(trials=size), []
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="melra-fleet-")))
        cluster = stack.enter_context(postgres.Cluster())
        books = stack.enter_context(postgres.Cluster())
        fleet = stack.enter_context(Fleet(root.resolve(), cluster, books, planted))
        operator = Operator(fleet, chance, size)
        while len(operator.started) < size:
            operator.start_runs(_RUNS_BETWEEN_FAULTS)
            deck = deck or chance.sample(faults, len(faults))
            tally.crash_points += deck.pop()(fleet, chance)
            operator.keep_up()
        operator.finish()
        tally.violations = [
            each._replace(detail=f"{each.detail} (seed {seed})") for each in judge(fleet, operator)
        ]
    tally.parks.update(operator.parked.values())
    tally.completed = size - tally.parked
    return tally
