"""Large definitions, old events and waiting runs cost little.

The limits: planning 100,000 nodes takes at most 10 s and 1,000 MB. An item of a `for_each` ten
times as long, and a command on a store of 1,000,000 events, take at most 1.2 times as long. With
10,000 runs waiting, a worker idles under 1% of a core, and acts on an approval within 500 ms.
"""

import json
import subprocess
import sys
import time
from statistics import median

from benchmarks import documents, inside
from benchmarks.bench import HOME, by_name, melra, run, run_parts, start
from benchmarks.report import at_most, print_table, slowdown, spread
from melra import Engine, read, workflow

NODES, ITEMS, EVENTS, WAITING_RUNS = 100_000, 10_000, 1_000_000, 10_000
STEPS_IN_A_RUN, PAGE_ROWS, APPROVALS, IDLE_SECONDS = 100, 30, 20, 10
MAX_PLANNING_SECONDS, MAX_MEGABYTES = 10, 1_000
MAX_SLOWDOWN = 1.2
MAX_IDLE_PERCENT = 1
MAX_LATENCY_MS = 500
MAX_WAIT_SECONDS = 60


@read
def step(number: int) -> int:
    return number


@workflow
def chain() -> int:
    return sum(step(number) for number in range(STEPS_IN_A_RUN))


def planning(bench):
    nodes = bench.scaled(NODES)
    with bench.folder() as folder:
        with (folder / "chain.yaml").open("w") as file:
            file.write("name: chain\nnodes:\n")
            for n in range(nodes):
                file.write(f"  - id: n{n}\n    dependsOn: [{f'n{n - 1}' if n else ''}]\n")
                file.write(f"    request:\n      goal: look {n}\n")
                file.write("      operation: {kind: system, action: info}\n")
        planned = run(melra("workflow", "plan", "chain.yaml", "--id", "chain"), folder)
        # In a process of its own, or its memory would count for the children that follow.
        if bench.measure_in(folder, "count_nodes", run_id="chain") != {"nodes": nodes}:
            sys.exit("the plan does not have every node")
    what = f"Planning {nodes:,} nodes from YAML"
    yield at_most(f"{what}, seconds", planned.seconds, MAX_PLANNING_SECONDS)
    yield at_most(f"{what}, peak MB", planned.megabytes, MAX_MEGABYTES)


def fanning_out(bench):
    def seconds_for(count):
        body = [documents.read(0)["request"] | {"goal": "look at ${{ item }}"}]
        each = {"id": "each", "type": "for_each", "items": "inputs.items", "body": body}
        inputs = {"items": {"type": "array", "default": list(range(count))}}
        with bench.folder() as folder:
            document = {"name": "fan", "inputs": inputs, "nodes": [each]}
            (folder / "fan.json").write_text(json.dumps(document))
            return run(melra("workflow", "run", "fan.json"), folder).seconds

    counts = bench.scaled(ITEMS / 10), bench.scaled(ITEMS)
    seconds = bench.interleaved((1, *counts), seconds_for)
    # Start-up is taken out, or it would flatter the long run.
    few, many = (1e6 * (median(seconds[n]) - median(seconds[1])) / (n - 1) for n in counts)
    what = f"A for_each of {counts[1]:,} reads"
    header = ["Work", "µs/item at a tenth", "µs/item"]
    print_table(f"Median of {bench.rounds}", header, [[what, few, many]])
    yield at_most(f"{what}, ratio of time/item", slowdown(few, many), MAX_SLOWDOWN)


def fill(folder, events):
    """Gives the commands to time. Every store fills a page, so that they print the same amount."""
    runs = 0
    with Engine(folder / HOME, workspace=folder) as engine:
        while events > 0 or runs <= PAGE_ROWS:
            last = engine.run(chain)
            events, runs = events - len(engine.events(last.id)), runs + 1
    task = json.loads(run(melra("tasks"), folder).output)["tasks"][0]["id"]
    return {
        "workflow list": melra("workflow", "list", "--limit", str(PAGE_ROWS)),
        "tasks": melra("tasks", "--limit", str(PAGE_ROWS)),
        "workflow inspect": melra("workflow", "inspect", last.id),
        "inspect": melra("inspect", task),
    }


def looking_and_pruning(bench):
    events = bench.scaled(EVENTS)
    with bench.folder() as new, bench.folder() as full:
        commands = {new: fill(new, 0), full: fill(full, events)}
        cases = [(name, folder) for name in commands[new] for folder in commands]
        times = bench.interleaved(
            cases, lambda case: 1000 * run(commands[case[1]][case[0]], case[1]).seconds
        )
        pruning = run(melra("log", "prune", "--older-than", "0s"), full)
    rows = [[name, median(times[name, new]), median(times[name, full])] for name in commands[new]]
    header = ["Command", "ms, new store", f"ms, {events:,} events"]
    print_table(f"Median of {bench.rounds}", header, rows)
    pruned = json.loads(pruning.output)
    sizes = f"{pruned['bytesBefore']:,} bytes to {pruned['bytesAfter']:,}"
    print(f"Pruning {pruned['events']:,} events: {pruning.seconds:.1f} s, {sizes}\n", flush=True)
    for name, on_new, on_full in rows:
        yield at_most(f"{name}, full store against new", on_full / on_new, MAX_SLOWDOWN)


def working(bench):
    write = {"kind": "file", "action": "write", "path": "${{ run.id }}", "content": ""}
    nodes = [
        {"id": "write", "request": {"goal": "write", "operation": write}},
        {"id": "ask", "type": "human_input", "prompt": "Go on?", "timeoutMs": 86_400_000},
    ]
    runs = bench.scaled(WAITING_RUNS)
    with bench.folder() as folder, Engine(folder / HOME, workspace=folder) as engine:
        ids = [engine.plan({"name": "waits", "nodes": nodes}).id for _ in range(runs)]
        for run_id in ids:
            engine.resume(run_id)
        percent = inside.idle_percent(folder / HOME, IDLE_SECONDS)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with start(melra("worker"), folder, **pipes) as worker:
            try:
                worker.stderr.readline()
                # The newest, since the oldest challenges may have expired by now.
                delays = [latency_ms(engine, folder, run_id) for run_id in ids[-APPROVALS:]]
            finally:
                worker.terminate()
                worker.communicate()
    print(f"From an approval to its effect: {spread(delays)} ms\n", flush=True)
    what = f"A worker with {runs:,} runs waiting"
    yield at_most(f"{what}, % of a core while idle", percent, MAX_IDLE_PERCENT)
    yield at_most(f"{what}, median ms to act on an approval", median(delays), MAX_LATENCY_MS)


def latency_ms(engine, folder, run_id):
    engine.approve(next(wait.task_id for wait in engine.get(run_id).waiting if wait.task_id))
    began = time.perf_counter()
    while not (folder / run_id).exists():
        if time.perf_counter() - began > MAX_WAIT_SECONDS:
            sys.exit("the worker did not go on")
        time.sleep(0.001)
    return 1000 * (time.perf_counter() - began)


if __name__ == "__main__":
    # Planning is first: on Linux a child's peak memory starts from that of this process.
    run_parts(__doc__, by_name(planning, fanning_out, looking_and_pruning, working), rounds=5)
