"""Very long runs: a step costs the same however long the run is, and so does resuming it.

The limits: a step takes at most 1.2 times as long as in a run a tenth the size. A Python run stays
under 500 MB, and a definition through the command line under 200 MB.
"""

import json
import sys
from itertools import product

from benchmarks import documents
from benchmarks.bench import by_name, melra, run, run_parts, stored_bytes
from benchmarks.report import at_most, median_of, print_table, slowdown
from benchmarks.work import SHAPES

STEPS = {"chain": 100_000, "fan_out": 50_000}
NODES = 5_000
CHAINS = {
    "reads": documents.read,
    "file writes": documents.write,
    "reads and checkpoints": documents.read_or_checkpoint,
}
MAX_SLOWDOWN = 1.2
MAX_PYTHON_MEGABYTES = 500
MAX_DEFINITION_MEGABYTES = 200
HEADER = ["Work", "µs/step at a tenth", "µs/step", "Peak MB"]


def run_and_resume(bench, shape, size):
    with bench.folder() as folder:
        return [
            bench.measure_in(folder, "long_run", shape=shape, size=size, resuming=resuming)
            for resuming in (False, True)
        ]


def python_rows(bench):
    """Each is measured once, since a run this long is its own average."""
    for shape, steps in STEPS.items():
        few, many = bench.scaled(steps / 10), bench.scaled(steps)
        title = SHAPES[shape].title.format(many)
        found = run_and_resume(bench, shape, few), run_and_resume(bench, shape, many)
        for name, short, long in zip((title, f"{title}, resumed"), *found, strict=True):
            times = 1e6 * short["seconds"] / few, 1e6 * long["seconds"] / many
            yield [name, *times, long["megabytes"]]


def run_definition(bench, name, length):
    with bench.folder() as folder:
        chain = documents.save_chain(folder, CHAINS[name], length)
        finished = run(melra("workflow", "run", chain, "--yes"), folder)
        if (status := json.loads(finished.output)["status"]) != "verified_complete":
            sys.exit(f"the chain of {name} ended as {status}")
        stored = stored_bytes(folder)
    return {"seconds": finished.seconds, "megabytes": finished.megabytes, "bytes": stored}


def definition_rows(bench):
    few, many = bench.scaled(NODES / 10), bench.scaled(NODES)
    cases = product(CHAINS, (1, few, many))
    samples = bench.interleaved(cases, lambda case: run_definition(bench, *case))
    for name in CHAINS:
        # Start-up is taken out, or it would flatter the long chain.
        start_up = median_of(samples[name, 1], "seconds")
        times = (
            1e6 * (median_of(samples[name, length], "seconds") - start_up) / (length - 1)
            for length in (few, many)
        )
        megabytes, stored = (median_of(samples[name, many], key) for key in ("megabytes", "bytes"))
        yield [f"A chain of {many:,} {name}", *times, megabytes, stored / many]


def limits_of(rows, max_megabytes):
    for name, short, long, megabytes, *_ in rows:
        yield at_most(f"{name}, ratio of time/step", slowdown(short, long), MAX_SLOWDOWN)
        yield at_most(f"{name}, peak MB", megabytes, max_megabytes)


def python(bench):
    rows = list(python_rows(bench))
    print_table("Python runs of mutations, and resuming them in a new process", HEADER, rows)
    return limits_of(rows, MAX_PYTHON_MEGABYTES)


def definitions(bench):
    rows = list(definition_rows(bench))
    title = f"Definitions through `melra workflow run`: median of {bench.rounds}"
    print_table(title, [*HEADER, "Bytes/step"], rows)
    return limits_of(rows, MAX_DEFINITION_MEGABYTES)


if __name__ == "__main__":
    run_parts(__doc__, by_name(python, definitions), rounds=3)
