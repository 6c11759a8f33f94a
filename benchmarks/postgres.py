"""MELRA on one throwaway PostgreSQL: against DBOS, with several writers, and with more workers.

Against DBOS, each row prints its target, and is measured on loopback and with 1 ms added to each
round trip. While four processes write, a session waits for a lock in at most 1% of samples. Four
workers reach three times the throughput of one. Exits 1 if any of that is missed.
"""

import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import datetime
from itertools import count
from statistics import median

import psycopg

from benchmarks import bench as tools
from benchmarks import comparison, environment, inside, waiting
from benchmarks.relay import Relay
from benchmarks.report import at_least, at_most, figure, print_limits, print_table, spread
from melra import Engine
from tests.support import postgres

# Against DBOS: what a ratio must reach, and what it aims for.
TARGETS = {"chain": (1.5, 2), "runs-start": (3, 4), "runs-async": (5, 15)}
WRITERS, SAMPLE_SECONDS, MAX_WAITING_PERCENT = 4, 0.005, 1
WORKERS, SLOTS, RUNS_FOR_EACH_WORKER, MIN_GROWTH = (1, 2, 4), 8, 120, 3
_SESSIONS = """SELECT wait_event_type, wait_event FROM pg_stat_activity
    WHERE datname = %s AND backend_type = 'client backend'"""
_numbers = count()


@contextmanager
def new_database(cluster):
    cluster.sql(f"CREATE DATABASE {(name := f'bench_{next(_numbers)}')}")
    cluster.sql("CHECKPOINT")
    yield name
    cluster.sql(f"DROP DATABASE {name} WITH (FORCE)")


def against_dbos(cluster, port, targets, ours, theirs):
    def rate(entry):
        with new_database(cluster) as name:
            return entry.measure(database_url=cluster.url(port=port, database=name))

    print(f"A round trip takes {round_trip_ms(cluster.url(port=port)):.2f} ms")
    shapes, dbos = comparison.shapes_of(targets), {}
    if theirs:
        dbos = comparison.fastest_ways("DBOS", "dbos", theirs, shapes, rate, on_postgres=True)
    for entry, tried in dbos.items():
        rates = "; ".join(f"{way} {figure(each)}" for way, each in tried.items())
        print(f"DBOS's fastest way for {entry.shape} is {entry.way}, of: {rates}")
    rows = list(comparison.rows_of(ours, targets, dbos, rate))
    print()
    return comparison.print_comparison(rows, ours.rounds)


def with_latency(cluster, milliseconds, *arguments):
    if not milliseconds:
        return against_dbos(cluster, cluster.port, *arguments)
    print(f"With {milliseconds:g} ms of added latency")
    began = time.monotonic()
    with Relay(cluster.port, milliseconds / 1000) as relay:
        holds = against_dbos(cluster, relay.port, *arguments)
    print(f"The relay used {relay.busy_seconds / (time.monotonic() - began):.1%} of a core\n")
    return holds


def round_trip_ms(url):
    times = []
    with psycopg.connect(url, autocommit=True) as connection:
        for _ in range(100):
            began = time.perf_counter()
            connection.execute("SELECT 1")
            times.append(1000 * (time.perf_counter() - began))
    return median(times)


def write_together(cluster, bench):
    """Their total steps a second, and the sessions of each sample taken while all were writing."""
    size, samples = bench.size_of("chain"), []
    with (
        new_database(cluster) as name,
        bench.folder() as gate,
        cluster.connect() as connection,
        ThreadPoolExecutor(WRITERS) as threads,
    ):
        work = {"size": size, "database_url": cluster.url(database=name)}
        work |= {"gate": str(gate), "writers": WRITERS}
        writers = [threads.submit(bench.measure, "one_writer", **work) for _ in range(WRITERS)]
        while not any(writer.done() for writer in writers):
            samples.append((time.monotonic(), connection.execute(_SESSIONS, [name]).fetchall()))
            time.sleep(SAMPLE_SECONDS)
        began, ended = zip(*(writer.result()["span"] for writer in writers), strict=True)
    during = [sessions for at, sessions in samples if max(began) <= at <= min(ended)]
    if not during or min(map(len, during)) < WRITERS:
        sys.exit("the writers were not seen together: give a larger --scale")
    return WRITERS * size / (max(ended) - min(began)), during


def locks(cluster, bench):
    rates, rounds = zip(*(write_together(cluster, bench) for _ in range(bench.rounds)), strict=True)
    waits = [{event for kind, event in each if kind == "Lock"} for r in rounds for each in r]
    percent = 100 * sum(map(bool, waits)) / len(waits)
    kinds = Counter(event for events in waits for event in events)
    row = [spread(rates), len(waits), percent, ", ".join(f"{k} {n}" for k, n in kinds.items())]
    title = f"{WRITERS} processes at once. {bench.title_of('chain')} in each"
    print_table(title, ["Total steps/s", "Samples", "% with a wait for a lock", "Locks"], [row])
    what = "% of samples in which a session waits for a lock"
    return print_limits([at_most(what, percent, MAX_WAITING_PERCENT)])


def throughput(cluster, bench, workers):
    """Runs a second, from the first claim to the last event. Each worker is a host of its own."""
    print(f"workers: {workers}", file=sys.stderr)
    runs, url = bench.scaled(RUNS_FOR_EACH_WORKER) * workers, cluster.new_database().url()
    store = {"MELRA_DATABASE_URL": url, "MELRA_PAYLOAD_KEY": postgres.KEY}
    command = tools.melra("worker", "--app", waiting.__name__, "--concurrency", str(SLOTS))
    with bench.folder() as folder, ExitStack() as stack:
        for number in range(workers):
            env = tools.ENVIRONMENT | store | {"MELRA_HOME": f"host-{number}"}
            log = stack.enter_context((folder / f"worker-{number}").open("w"))
            worker = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log)
            stack.enter_context(worker)
            stack.callback(worker.send_signal, signal.SIGTERM)
        _until(lambda: all("working on" in each.read_text() for each in folder.glob("worker-*")))
        (home := folder / "home").mkdir()
        (home / "payload.key").write_text(postgres.KEY)
        ids = inside.leave_for_workers(home, url, waiting.three_waits, runs)
        engine = stack.enter_context(Engine(home, database_url=url))
        for index, run_id in reversed(list(enumerate(ids))):
            _until(lambda run_id=run_id: engine.get(run_id).status == "verified_complete")
            if engine.get(run_id).result != index + waiting.STEPS:
                sys.exit(f"run {run_id} gave a wrong result")
        times = [event["occurredAt"] for run_id in ids for event in engine.events(run_id)[1:]]
    span = datetime.fromisoformat(max(times)) - datetime.fromisoformat(min(times))
    return runs / span.total_seconds()


def workers(cluster, bench):
    samples = bench.interleaved(WORKERS, lambda workers: throughput(cluster, bench, workers))
    ratios = {each: median(samples[each]) / median(samples[1]) for each in WORKERS}
    ceiling = SLOTS / (waiting.STEPS * waiting.SECONDS)
    rows = [[each, spread(samples[each]), each * ceiling, ratios[each]] for each in WORKERS]
    title = f"Runs of {waiting.STEPS} steps that each wait {waiting.SECONDS} s, {SLOTS} to a worker"
    print_table(title, ["Workers", "Runs/s", "With no overhead", "Against one"], rows)
    what = f"{WORKERS[-1]} workers against one"
    return print_limits([at_least(what, ratios[WORKERS[-1]], MIN_GROWTH)])


def _until(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            sys.exit("the workers did not finish")
        time.sleep(0.5)


def main():
    parts = tools.by_name(locks, workers)
    parser = tools.parser_for(__doc__, rounds=5, parts=[*TARGETS, *parts])
    environment.add_options(parser)
    about = "milliseconds to add to each round trip, for the rows against DBOS; default: 0 1"
    parser.add_argument(
        "--latency",
        nargs="+",
        type=int,
        choices=range(101),
        default=[0, 1],
        metavar="MS",
        help=about,
    )
    options = parser.parse_args()
    if not postgres.programs():
        sys.exit(f"this {postgres.INSTALL}")
    targets = {name: TARGETS[name] for name in options.only if name in TARGETS}
    options.no_peers |= not targets
    ours, theirs = environment.prepare(options)
    with postgres.Cluster(fsync=True, parent=options.dir) as cluster:
        print(cluster.sql("SELECT version()")[0][0].partition(" on ")[0])
        if theirs:
            print("DBOS", theirs.measure("versions", packages=["dbos"])["dbos"])
        latencies = options.latency if targets else []
        verdicts = [with_latency(cluster, each, targets, ours, theirs) for each in latencies]
        verdicts += [parts[name](cluster, ours) for name in options.only if name in parts]
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
