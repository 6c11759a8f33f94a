"""Syncs for each mutation, counted with strace, and their cost on a disk where each takes 5 ms.

The limits: a chain has one sync for each step, and at most a tenth more for SQLite's checkpoints.
A map has at most one for every four steps, on either disk.
"""

from itertools import product

from benchmarks.bench import run_tool
from benchmarks.report import at_least, at_most, print_limits, print_table, spread
from benchmarks.shapes import FORMS

DISKS = {"as it is": 0, "slow": 0.005}
MAX_SYNCS = {"chain": 1.1, "fan_out": 0.25}


def report(bench):
    def arguments(case):
        shape, form, disk = case
        work = {"contender": form, "shape": shape, "way": "mutations", "size": bench.size_of(shape)}
        return {**work, "sync_delay_seconds": DISKS[disk]}

    def rate(case):
        return bench.size_of(case[0]) / bench.measure("timed", **arguments(case))["seconds"]

    cases = list(product(MAX_SYNCS, FORMS, DISKS))
    syncs = {case: bench.syncs_per_step(**arguments(case)) for case in cases}
    rates = bench.interleaved(cases, rate)  # Apart from the count, since strace slows things.
    rows, limits = [], []
    for case in cases:
        shape, form, disk = case
        rows.append([bench.title_of(shape), FORMS[form], disk, syncs[case], spread(rates[case])])
        what = f"{bench.title_of(shape)}, {FORMS[form]}, disk {disk}, syncs/step"
        limits.append(at_most(what, syncs[case], MAX_SYNCS[shape]))
        if shape == "chain":  # Any fewer, and some intent was not synced.
            limits.append(at_least(what, syncs[case], 1))
    header = ["Work", "As", "Disk", "Syncs/step", "Steps/s"]
    print_table(f"Syncs, and speed as the median (range) of {bench.rounds}", header, rows)
    return print_limits(limits)


if __name__ == "__main__":
    run_tool(__doc__, report, rounds=3)
