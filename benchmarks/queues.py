"""Handing runs to workers in other processes, against DBOS's queues, on SQLite and PostgreSQL.

Enqueueing and draining reaches 3 times DBOS's fastest way. An idle worker is in a run's first step
within 50 ms at the median. With a million runs queued, or 100,000 keys, a run costs within 20% of
what it does with 1,000. Exits 1 if any of that is missed.
"""

import subprocess
import sys
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from statistics import median

from benchmarks import bench as tools
from benchmarks import environment
from benchmarks.contenders.ours_queue import WAYS
from benchmarks.postgres import new_database
from benchmarks.report import at_least, at_most, figure, print_limits, print_table, spread
from benchmarks.work import STEPS_IN_A_RUN
from tests.support import postgres

RUNS, WORKERS, MIN_RATIO = 5000, 2, 3
# DBOS's ways are tried on this share of the runs, to find its fastest.
TRIAL_SHARE = 0.2
TIMED_RUNS, MAX_MEDIAN_MS = 60, 50
FEW, MANY_RUNS, MANY_KEYS, MAX_GROWTH = 1000, 1_000_000, 100_000, 1.2


@contextmanager
def new_store(cluster):
    with new_database(cluster) if cluster else nullcontext() as name:
        yield {"database_url": cluster.url(database=name)} if cluster else {}


def with_workers(bench, cluster, workers, name, contender, way, size):
    with new_store(cluster) as store, bench.folder() as folder, ExitStack() as stack:
        case = {"contender": contender, "way": way, **store}
        for _ in range(workers):
            argv = bench.child("handoff", name="work", **case)
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            worker = subprocess.Popen(argv, cwd=folder, env=tools.ENVIRONMENT, **pipes)
            stack.callback(worker.communicate)
            if worker.stdout.readline() != "ready\n":
                sys.exit(f"a worker of {contender} did not start")
        return bench.measure_in(folder, "handoff", name=name, size=size, **case)["seconds"]


def fastest_dbos(theirs, cluster):
    size = theirs.scaled(RUNS * TRIAL_SHARE)
    ways = theirs.measure("queue_ways", contender="dbos")
    tried = {
        w: size / with_workers(theirs, cluster, WORKERS, "drain", "dbos", w, size) for w in ways
    }
    rates = "; ".join(f"{way} {figure(rate)}" for way, rate in tried.items())
    print(f"DBOS's fastest way is {(way := max(tried, key=tried.get))}, of: {rates}\n")
    return way


def drain(ours, theirs, cluster):
    size, cases = ours.scaled(RUNS), [(ours, "ours", way) for way in WAYS]
    cases += [(theirs, "dbos", fastest_dbos(theirs, cluster))] if theirs else []

    def rate(case):
        return size / with_workers(case[0], cluster, WORKERS, "drain", *case[1:], size)

    samples = ours.interleaved(cases, rate)
    peer = median(samples[cases[-1]]) if theirs else None
    ratios = {case: median(samples[case]) / peer for case in cases if peer and case[1] == "ours"}
    rows = [[_name(case), spread(samples[case]), ratios.get(case, "")] for case in cases]
    title = (
        f"Enqueue {size:,} runs of {STEPS_IN_A_RUN} steps, and drain them with {WORKERS} workers"
    )
    print_table(title, ["", "Runs/s", "Against DBOS"], rows)
    return [at_least(f"{case[2]}, against DBOS", each, MIN_RATIO) for case, each in ratios.items()]


def first_step(ours, theirs, cluster):
    cases = [(ours, "ours", next(iter(WAYS)))]
    cases += [(theirs, "dbos", "plain, 8 at a time")] if theirs else []
    size, milliseconds = ours.scaled(TIMED_RUNS), {}
    for case in cases:
        seconds = with_workers(case[0], cluster, 1, "first_steps", *case[1:], size)
        milliseconds[case] = [1000 * each for each in seconds]
    rows = [[_name(case), spread(each)] for case, each in milliseconds.items()]
    print_table(f"From enqueue into the first step, {size} times", ["", "ms"], rows)
    return [at_most("ms to the first step", median(milliseconds[cases[0]]), MAX_MEDIAN_MS)]


@contextmanager
def filled(bench, cluster, size, keys):
    """Gives a way to have a new worker take some of a new store's runs."""
    with new_store(cluster) as store, bench.folder() as folder:
        in_it = partial(bench.measure_in, folder, "handoff", **store)
        in_it(name="fill", size=size, keys=keys)
        yield lambda sample: in_it(name="take", sample=sample, has_stranger=keys == 1)


def beside_few(bench, cluster, few, size, keys):
    """The samples from a new store of few runs, and those from one store of many."""
    with filled(bench, cluster, size, keys) as take_of_many:

        def sample(case):
            if case == "many":
                return take_of_many(few)
            with filled(bench, cluster, few, min(keys, few)) as take:
                return take(few)

        samples = bench.interleaved(["few", "many"], sample)
    return samples["few"], samples["many"]


def backlog(ours, theirs, cluster):
    few, runs, many_keys = (ours.scaled(each) for each in (FEW, MANY_RUNS, MANY_KEYS))
    rows, limits = [], []
    for what, size, keys in (
        ("runs", runs, 0),
        ("keys", many_keys, many_keys),
        ("runs of one key", many_keys, 1),
    ):
        both = beside_few(ours, cluster, few, size, keys)
        base, found = ([1000 * sample["each"] for sample in side] for side in both)
        stranger = median(1000 * sample["stranger"] for sample in both[1]) if keys == 1 else ""
        rows.append([f"{size:,} {what}", spread(base), spread(found), stranger])
        growth = median(found) / median(base)
        limits.append(at_most(f"{rows[-1][0]} against {few:,}", growth, MAX_GROWTH))
    header = ["Queued", f"ms a run, with {few:,}", "ms a run", "ms until another key's run starts"]
    print_table(f"One worker takes the first {few:,} runs of one step", header, rows)
    return limits


def _name(case):
    return f"{'MELRA' if case[1] == 'ours' else 'DBOS'}: {case[2]}"


def add_stores(parser):
    stores = ["sqlite", "postgres"]
    parser.add_argument("--on", nargs="+", choices=stores, default=stores, help="default: both")


def on_each_store(options, limits_of):
    """Measures, and exits with the verdict."""
    if "postgres" in options.on and not postgres.programs():
        sys.exit(f"this {postgres.INSTALL}")
    ours, theirs = environment.prepare(options)
    opening = {
        "sqlite": nullcontext,
        "postgres": partial(postgres.Cluster, fsync=True, parent=options.dir),
    }
    verdicts = []
    for store in options.on:
        with opening[store]() as cluster:
            print(
                "On",
                cluster.sql("SELECT version()")[0][0].split(" on ")[0] if cluster else "SQLite",
            )
            verdicts.append(print_limits(limits_of(ours, theirs, cluster)))
    sys.exit(0 if all(verdicts) else 1)


def main():
    parts = tools.by_name(drain, first_step, backlog)
    parser = tools.parser_for(__doc__, rounds=3, parts=parts)
    add_stores(parser)
    environment.add_options(parser)
    options = parser.parse_args()
    on_each_store(
        options, lambda *sides: [each for name in options.only for each in parts[name](*sides)]
    )


if __name__ == "__main__":
    main()
