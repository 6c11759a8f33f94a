"""Many runs in one process, at `ulimit -n 1024`. Each case has a new process and a new store.

The limits: 10,000 async runs are inside a step on at most 16 threads, 64 descriptors and 500 MB.
As many that wait use under 1% of a core, and no more threads than one does. Behind 256 runs that
poll each second or wait for another, a new one begins within 100 ms. The step after an answer or an
approval begins within 5 ms, or 50 ms in a worker. Times are medians. Failed runs keep at most 1% of
their results' size. Exits 1 if one of these is broken.

Two misses fail nothing: 150 MB for a command on a run of 1,000 results of 1 MB, and the time to the
next step of a plain body that must first replay 100.
"""

import json
import sys
from functools import partial
from itertools import product
from statistics import median, quantiles
from typing import NamedTuple

from benchmarks.bench import melra, run
from benchmarks.report import Limit, at_most, figure, median_of, passes, print_table

RUNS, RUNS_AHEAD, FAILED_RUNS, RESULTS, HISTORY = 10_000, 256, 200, 1_000, 100
SAMPLES, IDLE_SECONDS = 20, 3
BODIES = ("async", "plain")
MAX_THREADS, MAX_DESCRIPTORS, MAX_MEGABYTES = 16, 64, 500
MAX_IDLE_PERCENT = 1
MAX_START_MS, MAX_REPLY_MS, MAX_WORKER_REPLY_MS = 100, 5, 50
MAX_KEPT_SHARE = 0.01
MAX_COMMAND_MEGABYTES = 150
FEW_DESCRIPTORS = ["sh", "-c", 'ulimit -n 1024 && exec "$@"', "sh"]


class Figure(NamedTuple):
    case: str
    limit: Limit  # Its `what` is the unit.
    note: str = ""


class Row(NamedTuple):
    title: str
    figures: list[Figure]

    @property
    def worst(self):
        """Of each unit, over all the cases."""
        by_unit = {}
        for _, limit, _ in self.figures:
            by_unit.setdefault(limit.what, []).append(limit)
        return [max(limits, key=lambda limit: limit.measured) for limits in by_unit.values()]


def measure_in(bench, folder, name, **arguments):
    command = [*FEW_DESCRIPTORS, *bench.child("crowd", name=name, **arguments)]
    return json.loads(run(command, folder).output)


def measure(bench, name, **arguments):
    """Gives a sample for each round."""
    samples = []
    for _ in range(bench.rounds):
        with bench.folder() as folder:
            samples.append(measure_in(bench, folder, name, **arguments))
    return samples


def timing(case, samples, unit, bound, is_binding=True):
    delays = [1000 * delay for sample in samples for delay in sample["delays"]]
    slow = quantiles(delays, n=20, method="inclusive")[-1]
    limit = Limit(unit, median(delays), bound, is_binding=is_binding)
    return Figure(case, limit, f"p95: {figure(slow)}")


def inside(bench):
    runs = bench.scaled(RUNS)
    found = partial(median_of, measure(bench, "inside_a_step", runs=runs))
    limits = [
        at_most("threads", found("threads"), MAX_THREADS),
        at_most("descriptors", found("descriptors"), MAX_DESCRIPTORS),
        at_most("MB", found("megabytes"), MAX_MEGABYTES),
    ]
    figures = [Figure("At the peak", limit) for limit in limits]
    return Row(f"{runs:,} async runs inside a step at once", figures)


def waiting(bench):
    runs, seconds, figures = bench.scaled(RUNS), IDLE_SECONDS * min(1, bench.scale) ** 0.5, []
    ways = {"asleep": "Asleep in `run`", "asking": "Started, at a question"}
    for name, body in product(ways, BODIES):
        found = partial(median_of, measure(bench, name, runs=runs, body=body, seconds=seconds))
        case, in_all = f"{ways[name]}, {body} body", f"in all: {figure(found('threads'))}"
        figures += [
            Figure(case, at_most("% of a core", found("percent"), MAX_IDLE_PERCENT)),
            Figure(case, at_most("more threads than for one", found("more_threads"), 0), in_all),
        ]
    return Row(f"{runs:,} runs asleep or waiting", figures)


def behind(bench):
    runs, samples, figures = bench.scaled(RUNS_AHEAD), bench.scaled(SAMPLES), []
    cases = {"poller": "They poll each second", "dependant": "They wait for a run"}
    for workflow, case in cases.items():
        found = measure(bench, "behind", runs=runs, workflow=workflow, samples=samples)
        figures.append(timing(case, found, "ms", MAX_START_MS))
    return Row(f"A new run behind {runs:,} that poll or wait for a run", figures)


def replies(bench):
    places = {False: ("ms in process", MAX_REPLY_MS), True: ("ms to a worker", MAX_WORKER_REPLY_MS)}
    histories, samples, figures = (0, bench.scaled(HISTORY)), bench.scaled(SAMPLES), []
    for has_worker, body, history, reply in product(
        places, BODIES, histories, ("answer", "approval")
    ):
        case = {"body": body, "reply": reply, "history": history, "has_worker": has_worker}
        found = measure(bench, "after_a_reply", **case, samples=samples)
        name = f"An {reply}, {body} body, {history} steps before"
        (unit, bound), replays = places[has_worker], body == "plain" and history > 0
        unit += " with replay" if replays else ""
        figures.append(timing(name, found, unit, bound, is_binding=not replays))
    return Row("From an answer or approval to the next step", figures)


def failed(bench):
    runs = bench.scaled(FAILED_RUNS)
    kept = median_of(measure(bench, "after_failures", runs=runs), "kept_megabytes")
    limit = at_most("MB kept", kept, MAX_KEPT_SHARE * runs)
    return Row(f"{runs:,} failed runs, with 1 MB each", [Figure("Started and waited for", limit)])


def large(bench):
    """Measured once, since the commands end the run."""
    results, figures = bench.scaled(RESULTS), []
    commands = {
        "workflow inspect": (["large"], "status", "awaiting_input"),
        "workflow pause": (["large"], "status", "paused"),
        "workflow cancel": (["large"], "status", "cancelled"),
        "log verify": ([], "ok", True),
        "log prune": (["--older-than", "0s"], "workflows", 1),
    }
    with bench.folder() as folder:
        measure_in(bench, folder, "large_run", run_id="large", results=results)
        for name, (arguments, key, expected) in commands.items():
            finished = run([*FEW_DESCRIPTORS, *melra(*name.split(), *arguments)], folder)
            if json.loads(finished.output).get(key) != expected:
                sys.exit(f"`{name}` did not give {key} as {expected}: {finished.output:.500}")
            limit = Limit("MB", finished.megabytes, MAX_COMMAND_MEGABYTES, is_binding=False)
            figures.append(Figure(f"`{name}`", limit, f"in {figure(finished.seconds)} s"))
    return Row(f"A command on a run of {results:,} results of 1 MB", figures)


PARTS = {part.__name__: part for part in (inside, waiting, behind, replies, failed, large)}


def print_cases(row):
    lines = [
        [case, limit.measured, f"{limit.bound:g}", limit.what, limit.verdict, note]
        for case, limit, note in row.figures
    ]
    print_table(row.title, ["Case", "Measured", "At most", "In", "Verdict", "Note"], lines)


def print_summary(rows):
    lines = []
    for row in rows:
        limits = row.worst
        measured = ", ".join(f"{figure(limit.measured)} {limit.what}" for limit in limits)
        bounds = ", ".join(f"{limit.bound:g}" for limit in limits)
        misses = [f"{limit.verdict}: {limit.what}" for limit in limits if not limit.holds]
        lines.append([row.title, measured, bounds, ", ".join(misses) or "holds"])
    title = "Many runs in one process, at `ulimit -n 1024`: the worst case of each"
    print_table(title, ["Work", "Measured", "At most", "Verdict"], lines)


def report(bench, parts=PARTS):
    rows = []
    for name in parts:
        rows.append(row := PARTS[name](bench))
        print_cases(row)
    print_summary(rows)
    return passes([limit for row in rows for _, limit, _ in row.figures])
