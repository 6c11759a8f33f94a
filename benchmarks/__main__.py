"""MELRA alone: shapes, stages, the command line, syncs, file writes, growth and crowds.

Exits 1 if a limit is broken. Each part runs by itself too, and its --help states its limits:
`python -m benchmarks.syncs --help`.
"""

from dataclasses import replace

from benchmarks import command_line, growth, shapes, stages, syncs, writes
from benchmarks.bench import run_tool
from benchmarks.crowd import table as crowd


def report(bench):
    # A command is so short that it needs more rounds to give a steady median.
    more_rounds = replace(bench, rounds=4 * bench.rounds)
    parts = {shapes: bench, stages: bench, command_line: more_rounds, syncs: bench}
    parts |= {writes: bench, growth: bench}
    parts[crowd] = replace(bench, rounds=1)  # A crowd is its own average.
    verdicts = [part.report(its_bench) for part, its_bench in parts.items()]
    return all(verdicts)


run_tool(__doc__, report, rounds=3)
