"""Syncs for each mutation, counted with strace, and their cost on a disk where each takes 5 ms.

The limits: a chain has one sync for each step, and at most a tenth more for SQLite's checkpoints.
A map has at most one for every four steps, on either disk. Reads have only the checkpoints', so
what mutations have beyond them must cover every step of a chain, and every 64 of a map.
"""

from itertools import product

from benchmarks.bench import run_tool
from benchmarks.report import at_least, at_most, print_limits, print_table, spread
from benchmarks.shapes import FORMS
from benchmarks.work import CONCURRENCY

DISKS = {"as it is": 0, "slow": 0.005}
MAX_SYNCS = {"chain": 1.1, "fan_out": 0.25}
MAX_READ_SYNCS = 0.1
MIN_INTENT_SYNCS = {"chain": 0.99, "fan_out": 1 / CONCURRENCY}  # A checkpoint may fall either way.


def report(bench):
    def arguments(case):
        shape, form, disk = case
        work = {"contender": form, "shape": shape, "way": "mutations", "size": bench.size_of(shape)}
        return {**work, "sync_delay_seconds": DISKS[disk]}

    def rate(case):
        return bench.size_of(case[0]) / bench.measure("timed", **arguments(case))["seconds"]

    cases = list(product(MAX_SYNCS, FORMS, DISKS))
    syncs = {case: bench.syncs_per_step(**arguments(case)) for case in cases}
    of_reads = {
        (shape, form): bench.syncs_per_step(form, shape, "reads", bench.size_of(shape))
        for shape, form in product(MAX_SYNCS, FORMS)
    }
    rates = bench.interleaved(cases, rate)  # Apart from the count, since strace slows things.
    rows, limits = [], []
    for (shape, form), reads in of_reads.items():
        title = bench.title_of(shape)
        limits.append(at_most(f"{title}, {FORMS[form]}, syncs/read", reads, MAX_READ_SYNCS))
        for disk in DISKS:
            case, what = (shape, form, disk), f"{title}, {FORMS[form]}, disk {disk}, syncs/step"
            rows.append([title, FORMS[form], disk, syncs[case], spread(rates[case])])
            limits += [
                at_most(what, syncs[case], MAX_SYNCS[shape]),
                at_least(f"{what} beyond reads'", syncs[case] - reads, MIN_INTENT_SYNCS[shape]),
            ]
    header = ["Work", "As", "Disk", "Syncs/step", "Steps/s"]
    print_table(f"Syncs, and speed as the median (range) of {bench.rounds}", header, rows)
    return print_limits(limits)


if __name__ == "__main__":
    run_tool(__doc__, report, rounds=3)
