"""The work that every contender is given. The peers' environment imports this too."""

import time
from collections import namedtuple

CONCURRENCY = 64
MAX_LIVE_RUNS = 256  # where each run has a caller's thread
STEPS_IN_A_RUN = 3
WARM_UP_SIZE = 10
HALF_A_STEP_SECONDS = 0.01
LEDGER = "ledger"
DATABASE_URL = "BENCHMARK_DATABASE_URL"  # the variable that puts a contender on PostgreSQL

Shape = namedtuple("Shape", "title size unit steps_each")
SHAPES = {
    "chain": Shape("A chain of {:,} steps", 1_000, "steps", 1),
    "fan_out": Shape(f"A map of {{:,}}, {CONCURRENCY} at a time", 500, "steps", 1),
    "runs": Shape(f"{{:,}} concurrent runs of {STEPS_IN_A_RUN} steps", 200, "runs", STEPS_IN_A_RUN),
}


def check_result(shape, size, result):
    """A step adds one to its number. A chain starts from 0, and an item or a run from its index."""
    steps = SHAPES[shape].steps_each
    expected = size if shape == "chain" else [index + steps for index in range(size)]
    if result != expected:
        raise SystemExit(f"the {shape} of {size} gave a wrong result: {result!r:.200}")


def enter_in_ledger(number):
    """An effect that no engine knows of, in the middle of a step that takes some time."""
    with open(LEDGER, "a", buffering=1) as ledger:
        time.sleep(HALF_A_STEP_SECONDS)
        ledger.write(f"{number}\n")
        time.sleep(HALF_A_STEP_SECONDS)
    return number + 1


def read_ledger(path=LEDGER):
    with open(path) as ledger:
        return [int(line) for line in ledger]
