"""Each shape as Python and as a definition, with reads beside mutations.

The limit: reads, which need no sync, go at least twice as fast as mutations.
"""

from itertools import product
from statistics import median

from benchmarks.bench import run_tool
from benchmarks.report import at_least, print_limits, print_table, spread
from benchmarks.work import SHAPES

FORMS = {"ours": "Python", "definitions": "definition"}
KINDS = ("mutations", "reads")
MIN_READ_SPEEDUP = 2


def report(bench):
    def rate(case):
        shape, form, kind = case
        size = bench.size_of(shape)
        found = bench.measure("timed", contender=form, shape=shape, way=kind, size=size)
        return size / found["seconds"]

    rates = bench.interleaved(product(SHAPES, FORMS, KINDS), rate)
    rows, limits = [], []
    for shape, form in product(SHAPES, FORMS):
        mutations, reads = (rates[shape, form, kind] for kind in KINDS)
        ratio, title = median(reads) / median(mutations), bench.title_of(shape)
        unit = f"{SHAPES[shape].unit}/s"
        rows.append([title, FORMS[form], unit, spread(mutations), spread(reads), ratio])
        what = f"{title}, {FORMS[form]}, reads against mutations"
        limits.append(at_least(what, ratio, MIN_READ_SPEEDUP))
    header = ["Work", "As", "In", "Mutations", "Reads", "Ratio"]
    print_table(f"Speed: median (range) of {bench.rounds}", header, rows)
    return print_limits(limits)


if __name__ == "__main__":
    run_tool(__doc__, report, rounds=3)
