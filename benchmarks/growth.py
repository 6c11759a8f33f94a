"""Each shape of mutations at its size and at ten times that: time, memory and store.

The limits: a step of the larger takes at most 20% longer. The memory that the work adds grows at
most tenfold, with the same 20% for noise. A plain step of a chain leaves at most 900 bytes in the
closed home, and the other forms have limits of their own.
"""

import sys
from itertools import product

from benchmarks.bench import Bench, parser_for, stored_bytes
from benchmarks.comparison import FORMS
from benchmarks.report import at_most, median_of, print_limits, print_table
from benchmarks.work import SHAPES, WARM_UP_SIZE

FACTOR = 10
MAX_SLOWDOWN = 1.2
# A run has events of its own, which weigh on three steps. A definition stores its requests too.
MAX_BYTES = {
    "chain": 900,
    "chain-async": 1_000,
    "chain-definition": 1_200,
    "map": 1_000,
    "map-async": 1_000,
    "map-definition": 1_100,
    "runs-start": 1_300,
    "runs-async": 1_300,
    "runs-definition": 1_600,
}
NOISE_MEGABYTES = 1  # Less than this may fit in memory that the process already had.


def measure(bench, name, factor):
    shape, _, contender, way = FORMS[name]
    size, steps_each = factor * bench.size_of(shape), SHAPES[shape].steps_each
    with bench.folder() as folder:
        found = bench.measure_in(
            folder, "timed", contender=contender, shape=shape, way=way, size=size
        )
        return {
            "microseconds": 1e6 * found["seconds"] / (size * steps_each),
            "peak": found["megabytes"],
            "added": max(NOISE_MEGABYTES, found["megabytes"] - found["warm_megabytes"]),
            "bytes": stored_bytes(folder) / ((size + WARM_UP_SIZE) * steps_each),
        }


def report(bench, names=MAX_BYTES):
    cases = product(names, (1, FACTOR))
    samples = bench.interleaved(cases, lambda case: measure(bench, *case))
    rows, limits = [], []
    for name in names:
        shape, label, *_ = FORMS[name]
        small, large = (
            {key: median_of(found, key) for key in found[0]}
            for found in (samples[name, 1], samples[name, FACTOR])
        )
        times, title = (small["microseconds"], large["microseconds"]), bench.title_of(shape)
        rows.append([title, label, *times, small["peak"], large["peak"], large["bytes"]])
        what, growth = f"{title}, {label}, at {FACTOR}x", large["added"] / small["added"]
        limits += [
            at_most(f"{what}, ratio of time/step", times[1] / times[0], MAX_SLOWDOWN),
            at_most(f"{what}, ratio of added memory", growth, FACTOR * MAX_SLOWDOWN),
            at_most(f"{what}, bytes/step", large["bytes"], MAX_BYTES[name]),
        ]
    larger = f"At {FACTOR}x"
    header = ["Work", "As", "µs/step", larger, "Peak MB", larger, "Bytes/step"]
    print_table(f"Growth: median of {bench.rounds}", header, rows)
    return print_limits(limits)


if __name__ == "__main__":
    options = parser_for(__doc__, rounds=3, parts=MAX_BYTES).parse_args()
    (bench := Bench.of(options)).compile_bytecode()
    sys.exit(0 if report(bench, options.only) else 1)
