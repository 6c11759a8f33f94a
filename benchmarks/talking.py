"""Children, messages, updates and long loops, against DBOS, on SQLite and PostgreSQL.

Exits 1 if a result is wrong, if DBOS's fastest way is faster, or if a message in the last tenth of
the loop takes over 1.2 times the time or the memory of one in the first.
"""

import subprocess
import sys
from collections import namedtuple
from contextlib import contextmanager
from functools import partial

from benchmarks import bench as tools
from benchmarks import environment
from benchmarks.queues import add_stores, new_store, on_each_store
from benchmarks.report import at_least, at_most, figure, median_of, print_table, spread

# DBOS's ways are tried on this share of the work, to find its fastest.
TRIAL_SHARE = 0.2
MIN_RATIOS = {"children": 3, "trips": 3, "trips_apart": 2, "tokens": 3}
MAX_GROWTH = 1.2
CEILINGS = {"worst ms": 100, "MB stored": 10}
SIZES = {
    "--children": (1000, "children of the parent"),
    "--trips": (1000, "round trips"),
    "--tokens": (10_000, "tokens at full speed"),
    "--paced-tokens": (1000, "tokens at a model's pace"),
    "--pace": (100, "a model's tokens a second"),
    "--messages": (100_000, "messages to the loop"),
    "--per-history": (100, "messages before the loop continues as new"),
    "--turns": (1000, "turns of the agent"),
}


class Sample:
    """A new store, and the processes of one contender on it."""

    def __init__(self, bench, folder, cluster, case):
        self._bench, self._folder, self._cluster, self._case = bench, folder, cluster, case

    def measure(self, name, **arguments):
        return self._bench.measure_in(self._folder, "talk", name=name, **self._case, **arguments)

    @contextmanager
    def partner(self, workflow, *arguments):
        run = {"workflow": workflow, "arguments": arguments}
        argv = self._bench.child("talk", name="partner", **self._case, **run)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(argv, cwd=self._folder, env=tools.ENVIRONMENT, **pipes) as process:
            try:
                if process.stdout.readline() != "ready\n":
                    sys.exit(f"the partner of {self._case['contender']} did not start")
                yield
            except BaseException:
                process.kill()  # Its run may be waiting for a message that will never come.
                raise
            process.communicate()

    def stored_megabytes(self):
        if self._cluster:
            name = self._case["database_url"].rpartition("/")[2]
            return self._cluster.sql(f"SELECT pg_database_size('{name}')")[0][0] / 1e6
        return sum(path.stat().st_size for path in self._folder.rglob("*") if path.is_file()) / 1e6


def children(sample, size):
    return sample.measure("children", size=size)


def trips(sample, size):
    return sample.measure("trips", size=size, has_partner=False)


def trips_apart(sample, size):
    with sample.partner("pong", size):
        return sample.measure("trips", size=size, has_partner=True)


def tokens(sample, size, per_second=0):
    with sample.partner("speak", size, per_second):
        return sample.measure("tokens", size=size)


def loop(sample, size, per_history):
    found = sample.measure("loop", size=size, per_history=per_history)
    return found | sample.measure("load", size=size)


def history(sample, size):
    sample.measure("prepare")
    before = sample.stored_megabytes()
    found = sample.measure("history", size=size)
    return found | {"MB stored": sample.stored_megabytes() - before}


# `judged` is the figure that picks DBOS's way, and that is compared. Without one, MELRA is alone.
Row = namedtuple("Row", "title size measure judged")


def rows_for(options):
    return {
        "children": Row("A parent with {:,} children", options.children, children, "children/s"),
        "trips": Row("{:,} round trips in one process", options.trips, trips, "ms a trip"),
        "trips_apart": Row(
            "{:,} round trips between two processes", options.trips, trips_apart, "ms a trip"
        ),
        "tokens": Row("{:,} tokens at full speed", options.tokens, tokens, "tokens/s"),
        "paced": Row(
            f"{{:,}} tokens at {options.pace:,} a second",
            options.paced_tokens,
            partial(tokens, per_second=options.pace),
            "median ms",
        ),
        "loop": Row(
            f"{{:,}} messages, with a new history after every {options.per_history:,}",
            options.messages,
            partial(loop, per_history=options.per_history),
            None,
        ),
        "history": Row("{:,} turns with a growing history", options.turns, history, "ms a turn"),
    }


def sampled(row, size, cluster, case):
    bench, contender, way = case
    with new_store(cluster) as store, bench.folder() as folder:
        sample = Sample(bench, folder, cluster, {"contender": contender, "way": way, **store})
        return row.measure(sample, size)


def ways_of(bench, contender, name, cluster):
    store = {"database_url": cluster.url()} if cluster else {}
    return bench.measure("talk", name="ways", contender=contender, row=name, **store)


def fastest_dbos(name, row, theirs, cluster):
    size = theirs.scaled(row.size * TRIAL_SHARE)
    tried = {
        way: sampled(row, size, cluster, (theirs, "dbos", way))[row.judged]
        for way in ways_of(theirs, "dbos", name, cluster)
    }
    figures = "; ".join(f"{way}: {figure(each)}" for way, each in tried.items())
    print(f"DBOS's ways, in {row.judged}: {figures}\n")
    return max(tried, key=lambda way: _speed(row, tried[way]))


def report(name, row, ours, theirs, cluster):
    size = ours.scaled(row.size)
    cases = mine = [(ours, "ours", way) for way in ways_of(ours, "ours", name, cluster)]
    if theirs and row.judged:
        cases = [*mine, (theirs, "dbos", fastest_dbos(name, row, theirs, cluster))]
    samples = ours.interleaved(cases, partial(sampled, row, size, cluster))
    columns = list(samples[cases[0]][0])
    lines = [
        [f"{'MELRA' if case in mine else 'DBOS'}: {case[2]}"]
        + [spread([sample[column] for sample in samples[case]]) for column in columns]
        for case in cases
    ]
    print_table(row.title.format(size), ["", *columns], lines)
    if not row.judged:
        return [limit for case in mine for limit in _flatness(f"{name}, {case[2]}", samples[case])]
    speeds = {case: _speed(row, median_of(samples[case], row.judged)) for case in cases}
    limits = [
        at_most(f"{name}, {case[2]}, {unit}", max(each[unit] for each in samples[case]), most)
        for unit, most in CEILINGS.items()
        for case in (mine if unit in columns else ())
    ]
    for case in mine if theirs and name in MIN_RATIOS else ():
        ratio = speeds[case] / speeds[cases[-1]]
        limits.append(at_least(f"{name}, {case[2]}, against DBOS", ratio, MIN_RATIOS[name]))
    return limits


def _speed(row, measured):
    return measured if row.judged.endswith("/s") else 1 / measured


def _flatness(what, samples):
    for unit in ("ms each", "MB"):
        first, last = (median_of(samples, f"{unit}, {when}") for when in ("first tenth", "last"))
        yield at_most(f"{what}, {unit}, last tenth against first", last / first, MAX_GROWTH)


def parser():
    names = ["children", "trips", "trips_apart", "tokens", "paced", "loop", "history"]
    parser = tools.parser_for(__doc__, rounds=3, parts=names)
    add_size = partial(parser.add_argument, type=tools.above_zero(int), metavar="N")
    for flag, (default, about) in SIZES.items():
        add_size(flag, default=default, help=f"{about}; default: {default:,}")
    add_stores(parser)
    environment.add_options(parser)
    return parser


def main():
    options = parser().parse_args()
    rows = rows_for(options)

    def limits(*sides):
        return [limit for name in options.only for limit in report(name, rows[name], *sides)]

    on_each_store(options, limits)


if __name__ == "__main__":
    main()
