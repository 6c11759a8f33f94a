"""MELRA against DBOS on one throwaway PostgreSQL, and how throughput grows with workers.

MELRA must reach twice DBOS's speed for a chain and for concurrent runs, and four workers three
times the throughput of one. Exits 1 if it does not.
"""

import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from itertools import count
from statistics import median

from benchmarks import bench as tools
from benchmarks import environment, waiting
from benchmarks.report import at_least, print_limits, print_table, spread
from benchmarks.work import SHAPES
from melra.api.embedded.embedding import Embedding
from melra.engine.options import Options
from tests.support import postgres

MIN_RATIO, MIN_GROWTH = 2, 3
WORKERS, SLOTS, RUNS_FOR_EACH_WORKER = (1, 2, 4), 8, 120
_ENDED = "SELECT count(*) FROM streams WHERE status = 'verified_complete'"
_numbers = count()


def new_database(cluster):
    cluster.sql(f"CREATE DATABASE {(name := f'bench_{next(_numbers)}')}")
    cluster.sql("CHECKPOINT")
    return name


def rate(cluster, bench, contender, shape, way):
    print(f"{shape}: {contender}, {way}", file=sys.stderr)
    size, url = bench.size_of(shape), cluster.url(database=(name := new_database(cluster)))
    case = {"contender": contender, "shape": shape, "way": way, "size": size}
    seconds = bench.measure("timed", **case, database_url=url)["seconds"]
    cluster.sql(f"DROP DATABASE {name} WITH (FORCE)")
    return size / seconds


def against_dbos(cluster, ours, theirs):
    cases = []
    for contender, bench in {"ours": ours, "dbos": theirs}.items():
        offered = bench.measure("ways", contender=contender)
        for shape in ("chain", "runs"):
            # Reads need no sync, and on PostgreSQL DBOS does not start with one connection.
            fit = (way for way in offered[shape] if way != "reads" and "one connection" not in way)
            ways = [(bench, contender, shape, way) for way in fit]
            cases.append(max(ways, key=lambda way: rate(cluster, *way)) if ways[1:] else ways[0])
    samples = ours.interleaved(cases, lambda case: rate(cluster, *case))
    rows, limits = [], []
    for shape in ("chain", "runs"):
        mine, other = (case for case in cases if case[2] == shape)
        ratio, title = median(samples[mine]) / median(samples[other]), ours.title_of(shape)
        figures = (spread(samples[mine]), spread(samples[other]), other[3])
        rows.append([title, f"{SHAPES[shape].unit}/s", *figures, ratio])
        limits.append(at_least(f"{title}, against DBOS", ratio, MIN_RATIO))
    header = ["Work", "In", "MELRA", "DBOS", "Its fastest way", "Ratio"]
    print_table(f"Median (range) of {ours.rounds}", header, rows)
    return limits


def leave_for_workers(folder, url, runs):
    """`Engine.start` would drive them itself, so this only plans them."""
    planner = Embedding(folder / "home", folder, None, url)
    with planner.runtime as runtime:
        for index in range(runs):
            plan = planner.planning(waiting.three_waits, (index,), {}, None)
            runtime.wait_for(lambda _, plan=plan: plan(unattended=True), Options())


def throughput(cluster, bench, workers):
    """Runs a second, from the first claim to the last event. Each worker is a host of its own."""
    print(f"workers: {workers}", file=sys.stderr)
    runs, schema = bench.scaled(RUNS_FOR_EACH_WORKER) * workers, cluster.new_database().schema
    store = {"MELRA_DATABASE_URL": cluster.url(schema), "MELRA_PAYLOAD_KEY": postgres.KEY}
    command = tools.melra("worker", "--app", waiting.__name__, "--concurrency", str(SLOTS))
    with bench.folder() as folder, ExitStack() as stack:
        for number in range(workers):
            env = tools.ENVIRONMENT | store | {"MELRA_HOME": f"host-{number}"}
            log = stack.enter_context((folder / f"worker-{number}").open("w"))
            worker = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log)
            stack.enter_context(worker)
            stack.callback(worker.send_signal, signal.SIGTERM)
        _until(lambda: all("working on" in each.read_text() for each in folder.glob("worker-*")))
        (folder / "home").mkdir()
        (folder / "home" / "payload.key").write_text(postgres.KEY)
        leave_for_workers(folder, cluster.url(schema), runs)
        _until(lambda: cluster.sql(_ENDED, schema=schema) == [(runs,)])
    span = "SELECT max(at) - min(at) FROM events WHERE sequence > 1"
    return runs * 1000 / cluster.sql(span, schema=schema)[0][0]


def growth(cluster, bench):
    samples = bench.interleaved(WORKERS, lambda workers: throughput(cluster, bench, workers))
    ratios = {each: median(samples[each]) / median(samples[1]) for each in WORKERS}
    ceiling = SLOTS / (waiting.STEPS * waiting.SECONDS)
    rows = [[each, spread(samples[each]), each * ceiling, ratios[each]] for each in WORKERS]
    title = f"Runs of {waiting.STEPS} steps that each wait {waiting.SECONDS} s, {SLOTS} to a worker"
    print_table(title, ["Workers", "Runs/s", "With no overhead", "Against one"], rows)
    return [at_least(f"{WORKERS[-1]} workers against one", ratios[WORKERS[-1]], MIN_GROWTH)]


def _until(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            sys.exit("the workers did not finish")
        time.sleep(0.5)


def main():
    parser = tools.parser_for(__doc__, rounds=5)
    environment.add_option(parser)
    options = parser.parse_args()
    if not postgres.programs():
        sys.exit(f"this {postgres.INSTALL}")
    ours, theirs = environment.prepare(options)
    with postgres.Cluster(fsync=True, parent=options.dir) as cluster:
        print(cluster.sql("SELECT version()")[0][0].partition(" on ")[0], end=", against DBOS ")
        print(theirs.measure("versions", packages=["dbos"])["dbos"], end="\n\n")
        limits = against_dbos(cluster, ours, theirs) + growth(cluster, ours)
    sys.exit(0 if print_limits(limits) else 1)


if __name__ == "__main__":
    main()
