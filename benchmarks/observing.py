"""What a chain of steps pays for a line of log each, for spans and for metrics; and reading logs.

With spans it reaches twice DBOS's rate with spans. Exits 1 if it does not.
"""

import json
import sys
from statistics import median

from benchmarks import bench as tools
from benchmarks import environment
from benchmarks.comparison import OURS, Entry
from benchmarks.report import at_least, print_limits, print_table, spread

WAYS = ("nothing", "a line", "spans", "metrics")
LINES = (100, 20_000)
MUST_REACH = 2


def steps(ours, theirs):
    entries = [Entry(OURS, "chain", "ours_observed", way, ours) for way in WAYS]
    entries += [Entry("DBOS", "chain", "dbos_observed", "spans", theirs)] if theirs else []
    samples = ours.interleaved(entries, Entry.measure)
    rows = [[entry.name, entry.way, spread(samples[entry])] for entry in entries]
    print_table(ours.title_of("chain"), ["Engine", "With", "Steps/s"], rows)
    traced = [median(samples[entry]) for entry in entries if entry.way == "spans"]
    return [at_least("With spans, against DBOS", traced[0] / x, MUST_REACH) for x in traced[1:]]


def reading(ours, theirs):
    rows = []
    for size in map(ours.scaled, LINES):
        with ours.folder() as folder:
            work = {"contender": "ours_observed", "shape": "chain", "way": "a line", "size": size}
            ours.measure_in(folder, "timed", **work)
            listed = json.loads(tools.run(tools.melra("workflow", "list"), folder).output)
            logs = tools.melra("workflow", "logs", listed["workflows"][0]["id"])
            masked, exact = (tools.run([*logs, *flags], folder) for flags in ([], ["--reveal"]))
        if len(masked.output.splitlines()) != size:
            sys.exit(f"{size} lines were logged, and these were shown: {masked.output[-2000:]}")
        rows.append([size, masked.seconds, exact.seconds])
    print_table("`melra workflow logs`, in seconds", ["Steps", "Masked", "--reveal"], rows)
    return []


def main():
    parts = tools.by_name(steps, reading)
    parser = tools.parser_for(__doc__, rounds=5, parts=parts)
    environment.add_options(parser)
    options = parser.parse_args()
    ours, theirs = environment.prepare(options)
    limits = [limit for name in options.only for limit in parts[name](ours, theirs)]
    sys.exit(0 if print_limits(limits) else 1)


if __name__ == "__main__":
    main()
