"""Where a mutation's time goes, in each shape. It has no limits.

Stages are in processor time, over all threads. Timing them adds a little to the total.
"""

from itertools import product

from benchmarks.bench import run_tool
from benchmarks.report import median_of, print_table
from benchmarks.shapes import FORMS
from benchmarks.work import SHAPES


def measure(bench, form, shape):
    size = bench.size_of(shape)
    found = bench.measure("staged", contender=form, shape=shape, size=size)
    seconds = {
        **found["stages"],
        "The rest of the engine, and threads": found["busy"] - sum(found["stages"].values()),
        "Processor time": found["busy"],
        "Time on the clock": found["seconds"],
    }
    return {name: 1e6 * each / (size * SHAPES[shape].steps_each) for name, each in seconds.items()}


def report(bench):
    samples = bench.interleaved(product(FORMS, SHAPES), lambda case: measure(bench, *case))
    for form, name in FORMS.items():
        rows = [
            [stage, *(round(median_of(samples[form, shape], stage)) for shape in SHAPES)]
            for stage in samples[form, "chain"][0]
        ]
        header = ["Stage", *map(bench.title_of, SHAPES)]
        print_table(f"Stages, as {name}, in µs/step: median of {bench.rounds}", header, rows)
    return True


if __name__ == "__main__":
    run_tool(__doc__, report, rounds=5)
