"""A definition's writes of new files, one after another and all in one wave. Planning is included.

The limits: in a wave, a write has at most two syncs, of which its content needs one, and takes at
most half as long as in a chain.
"""

from statistics import median

from benchmarks.bench import run_tool
from benchmarks.report import at_most, print_limits, print_table, spread

CHAIN, WAVE = WAYS = ("writes in a chain", "writes in a wave")
MAX_SYNCS, MAX_RATIO = 2, 0.5


def report(bench):
    size = bench.size_of("fan_out")
    work = {"contender": "definitions", "shape": "fan_out", "size": size}
    syncs = {way: bench.syncs_per_step(way=way, **work) for way in WAYS}
    times = bench.interleaved(
        WAYS, lambda way: 1000 * bench.measure("timed", way=way, **work)["seconds"] / size
    )
    rows = [[f"{size:,} {way}", syncs[way], spread(times[way])] for way in WAYS]
    title = f"File writes: median (range) of {bench.rounds}"
    print_table(title, ["Work", "Syncs/write", "ms/write"], rows)
    ratio = median(times[WAVE]) / median(times[CHAIN])
    return print_limits(
        [
            at_most("In a wave, syncs/write", syncs[WAVE], MAX_SYNCS),
            at_most("In a wave, time/write against a chain's", ratio, MAX_RATIO),
        ]
    )


if __name__ == "__main__":
    run_tool(__doc__, report, rounds=3)
