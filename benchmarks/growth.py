"""Each shape of mutations at its size and at ten times that: time, memory and store.

The limits: a step of the larger takes at most 20% longer, and leaves under 1,500 bytes in the
closed home. The memory that the work adds grows at most tenfold, with the same 20% for noise.
"""

from itertools import product

from benchmarks.bench import run_tool, stored_bytes
from benchmarks.report import at_most, median_of, print_limits, print_table
from benchmarks.shapes import FORMS
from benchmarks.work import SHAPES, WARM_UP_SIZE

FACTOR = 10
MAX_SLOWDOWN = 1.2
MAX_BYTES = 1_500
NOISE_MEGABYTES = 1  # Less than this may fit in memory that the process already had.


def measure(bench, shape, form, factor):
    size, steps_each = factor * bench.size_of(shape), SHAPES[shape].steps_each
    with bench.folder() as folder:
        found = bench.measure_in(
            folder, "timed", contender=form, shape=shape, way="mutations", size=size
        )
        return {
            "microseconds": 1e6 * found["seconds"] / (size * steps_each),
            "peak": found["megabytes"],
            "added": max(NOISE_MEGABYTES, found["megabytes"] - found["warm_megabytes"]),
            "bytes": stored_bytes(folder) / ((size + WARM_UP_SIZE) * steps_each),
        }


def report(bench):
    cases = product(SHAPES, FORMS, (1, FACTOR))
    samples = bench.interleaved(cases, lambda case: measure(bench, *case))
    rows, limits = [], []
    for shape, form in product(SHAPES, FORMS):
        small, large = (
            {key: median_of(found, key) for key in found[0]}
            for found in (samples[shape, form, 1], samples[shape, form, FACTOR])
        )
        times, title = (small["microseconds"], large["microseconds"]), bench.title_of(shape)
        rows.append([title, FORMS[form], *times, small["peak"], large["peak"], large["bytes"]])
        what, growth = f"{title}, {FORMS[form]}, at {FACTOR}x", large["added"] / small["added"]
        limits += [
            at_most(f"{what}, ratio of time/step", times[1] / times[0], MAX_SLOWDOWN),
            at_most(f"{what}, ratio of added memory", growth, FACTOR * MAX_SLOWDOWN),
            at_most(f"{what}, bytes/step", large["bytes"], MAX_BYTES),
        ]
    larger = f"At {FACTOR}x"
    header = ["Work", "As", "µs/step", larger, "Peak MB", larger, "Bytes/step"]
    print_table(f"Growth: median of {bench.rounds}", header, rows)
    return print_limits(limits)


if __name__ == "__main__":
    run_tool(__doc__, report, rounds=3)
