"""Kills a 20-step pipeline 20 times for each engine, and lets the engine recover in a new process.

A step waits 10 ms, appends to a ledger that no engine knows of, and waits 10 ms more. Every engine
gets the same seeded delays, counted from the start of its first step. The limits: MELRA repeats no
effect, and with a `check` it completes every run. Exits 1 if either is broken.
"""

import random
import signal
import subprocess
import sys
import time
from dataclasses import dataclass

from benchmarks import environment
from benchmarks.bench import parser_for, start
from benchmarks.report import at_least, at_most, print_limits, print_table, spread
from benchmarks.work import HALF_A_STEP_SECONDS, LEDGER, read_ledger

KILLS, STEPS = 20, 20
MAX_START_SECONDS = 60
MAX_LATE_KILLS = 5
UNCHECKED, CHECKED = "MELRA", "MELRA with a check"


@dataclass(frozen=True)
class Trial:
    duplicates: int
    missing: int
    parked: bool
    seconds: float

    @property
    def completed(self):
        return not self.parked and not self.missing


def kill(argv, folder, delay_seconds):
    """Says whether the signal came while the pipeline was still running."""
    with start(argv, folder, stdout=subprocess.DEVNULL) as process:
        try:
            deadline = time.monotonic() + MAX_START_SECONDS
            while not (folder / LEDGER).exists():
                if process.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"the pipeline never began: {' '.join(argv)}")
                time.sleep(0.001)
            time.sleep(delay_seconds)
        finally:
            process.kill()
    return process.returncode == -signal.SIGKILL


def kill_and_recover(bench, delay_seconds, length=STEPS, **contender):
    for _ in range(MAX_LATE_KILLS):
        with bench.folder() as folder:
            argv = bench.child("pipeline", length=length, recovering=False, **contender)
            if not kill(argv, folder, delay_seconds):
                continue
            found = bench.measure_in(
                folder, "pipeline", length=length, recovering=True, **contender
            )
            entries = read_ledger(folder / LEDGER)
        distinct = len(set(entries))
        return Trial(len(entries) - distinct, length - distinct, found["parked"], found["seconds"])
    sys.exit(
        "the pipeline kept ending before its kill: see any error above, or use an idle machine"
    )


def print_trials(trials, seed):
    rows = []
    for name, found in trials.items():
        finished = [trial.seconds for trial in found if trial.completed]
        duplicates = sum(trial.duplicates for trial in found)
        parked = sum(trial.parked for trial in found)
        seconds = spread(finished) if finished else ""
        rows.append([name, len(found), duplicates, len(finished), parked, seconds])
    header = ["Engine", "Kills", "Duplicates", "Completed", "Parked", "Seconds to finish"]
    title = f"Seed {seed}. Times are from restart to completion, as the median (range)"
    print_table(title, header, rows)
    ours, checked = trials[UNCHECKED] + trials[CHECKED], trials[CHECKED]
    false_successes = sum(not (trial.parked or trial.completed) for trial in ours)
    return print_limits(
        [
            at_most("MELRA's duplicates", sum(trial.duplicates for trial in ours), 0),
            at_most("MELRA's runs that ended with an effect missing", false_successes, 0),
            at_least("Completed with a check", sum(t.completed for t in checked), len(checked)),
        ]
    )


def main():
    parser = parser_for(__doc__, rounds=KILLS)
    environment.add_options(parser, needs_peers=True)
    parser.add_argument("--seed", type=int, default=1, help="default: %(default)s")
    options = parser.parse_args()
    ours, theirs = environment.prepare(options)
    engines = {
        UNCHECKED: (ours, {"contender": "ours", "kind": "unchecked"}),
        CHECKED: (ours, {"contender": "ours", "kind": "checked"}),
        **{name: (theirs, {"contender": module}) for module, name in environment.PEERS.items()},
    }
    chance, trials = random.Random(options.seed), {name: [] for name in engines}
    for _ in range(ours.scaled(options.rounds)):
        # No engine can have finished the steps within this time.
        delay_seconds = chance.uniform(0, STEPS * 2 * HALF_A_STEP_SECONDS)
        for name, (bench, contender) in engines.items():
            trials[name].append(kill_and_recover(bench, delay_seconds, **contender))
    sys.exit(0 if print_trials(trials, options.seed) else 1)


if __name__ == "__main__":
    main()
