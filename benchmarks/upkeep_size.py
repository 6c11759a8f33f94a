"""Waiting runs, old events and large definitions cost little: `make bench-size`.

Stores are filled in this process, and measured through the real command. An argument such as 0.01
scales every size. Exits 1 if a limit is broken.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import melra
from melra.api.worker import Worker
from melra.engine.runtime import Runtime
from melra.engine.settings import Settings
from melra.loops import in_thread

WAITING_RUNS, EVENTS, NODES, ITEMS = 10_000, 1_000_000, 100_000, 10_000
STEPS_IN_A_RUN, APPROVALS, IDLE_SECONDS, ROUNDS = 100, 20, 10, 5
MAX_IDLE_PERCENT = 1
MAX_LATENCY_MS = 500
MAX_MEGABYTES = 1_000
MAX_SLOWDOWN = 1.25  # of a full store against a new one, and of one item of many against few

LOOK = {"goal": "look", "operation": {"kind": "system", "action": "info"}}


@melra.read
def step(number: int) -> int:
    return number


@melra.workflow
def chain() -> int:
    return sum(step(number) for number in range(STEPS_IN_A_RUN))


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


def start(place, *args, **options):
    env = {"PATH": os.environ["PATH"], "MELRA_HOME": str(place / "home")}
    argv = [sys.executable, "-m", "melra", *args]
    return subprocess.Popen(argv, cwd=place, env=env, stdout=subprocess.PIPE, **options)


def measure(place, *args):
    """Seconds, peak megabytes, and what the command printed."""
    began, process = time.perf_counter(), start(place, *args)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - began
    if status:
        sys.exit(f"`melra {' '.join(args)}` failed")
    return seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6, output


def planning(nodes):
    with scratch() as place:
        with (place / "chain.yaml").open("w") as file:
            file.write("name: chain\nnodes:\n")
            for n in range(nodes):
                file.write(f"  - id: n{n}\n    dependsOn: [{f'n{n - 1}' if n else ''}]\n")
                file.write(f"    request:\n      goal: look {n}\n")
                file.write("      operation: {kind: system, action: info}\n")
        seconds, megabytes, _ = measure(place, "workflow", "plan", "chain.yaml")
    print(f"planning {nodes:,} nodes from YAML: {seconds:.1f} s, peak {megabytes:.0f} MB")
    return megabytes < MAX_MEGABYTES


def fanning_out(items):
    def seconds_for(count):
        body = [LOOK | {"goal": "look at ${{ item }}"}]
        each = {"id": "each", "type": "for_each", "items": "inputs.items", "body": body}
        inputs = {"items": {"type": "array", "default": list(range(count))}}
        with scratch() as place:
            document = {"name": "fan", "inputs": inputs, "nodes": [each]}
            (place / "fan.json").write_text(json.dumps(document))
            return measure(place, "workflow", "run", "fan.json")[0]

    few = items // 10
    rounds = [[seconds_for(count) for count in (1, few, items)] for _ in range(3)]
    start_up, short, long = map(statistics.median, zip(*rounds, strict=True))
    # Start-up is taken out, or it would flatter the long run.
    few_ms, many_ms = 1000 * (short - start_up) / few, 1000 * (long - start_up) / items
    print(f"for_each: {few_ms:.2f} ms an item of {few:,}, and {many_ms:.2f} of {items:,}")
    return many_ms <= few_ms * MAX_SLOWDOWN


def fill(place, events):
    """Gives the ids of the last run and of a task in it."""
    with melra.Engine(place / "home", workspace=place) as engine:
        while events > 0:
            run = engine.run(chain)
            events -= len(engine.events(run.id))
    return run.id, json.loads(measure(place, "tasks")[2])["tasks"][0]["id"]


def looking_and_pruning(events):
    def commands(run_id, task_id):
        return [
            ("workflow", "list"),
            ("tasks",),
            ("workflow", "inspect", run_id),
            ("inspect", task_id),
        ]

    within_limits = True
    with scratch() as new, scratch() as full:
        for on_new, on_full in zip(
            commands(*fill(new, 1)), commands(*fill(full, events)), strict=True
        ):
            rounds = [(measure(new, *on_new)[0], measure(full, *on_full)[0]) for _ in range(ROUNDS)]
            new_ms, full_ms = (1000 * statistics.median(each) for each in zip(*rounds, strict=True))
            name = " ".join(filter(str.isalpha, on_new))
            print(f"{name}: {new_ms:.0f} ms on a new store, {full_ms:.0f} with {events:,} events")
            within_limits &= full_ms <= new_ms * MAX_SLOWDOWN
        seconds, _, output = measure(full, "log", "prune", "--older-than", "0s")
    report = json.loads(output)
    sizes = f"{report['bytesBefore']:,} bytes to {report['bytesAfter']:,}"
    print(f"pruning {report['events']:,} events: {seconds:.1f} s, from {sizes}")
    return within_limits


def working(runs):
    write = {"kind": "file", "action": "write", "path": "${{ run.id }}", "content": ""}
    nodes = [
        {"id": "write", "request": {"goal": "write", "operation": write}},
        {"id": "ask", "type": "human_input", "prompt": "Go on?", "timeoutMs": 86_400_000},
    ]
    with scratch() as place, melra.Engine(place / "home", workspace=place) as engine:
        ids = [engine.plan({"name": "waits", "nodes": nodes}).id for _ in range(runs)]
        for run_id in ids:
            engine.resume(run_id)
        percent = idle_percent(place)
        with start(place, "worker", stderr=subprocess.PIPE) as worker:
            try:
                worker.stderr.readline()
                delays = [latency_ms(engine, place, run_id) for run_id in ids[:APPROVALS]]
            finally:
                worker.terminate()
                worker.communicate()
    median = statistics.median(delays)
    print(f"a worker with {runs:,} runs waiting: {percent:.2f}% of a core while idle")
    print(f"from an approval to its effect: median {median:.0f} ms, longest {max(delays):.0f}")
    return percent < MAX_IDLE_PERCENT and median < MAX_LATENCY_MS


def idle_percent(place):
    """In this process, whose clock for CPU time is exact on every system."""
    with Runtime(Settings(place / "home", place)) as runtime:
        worker = Worker(runtime, 8, print)
        ended = in_thread(worker.run)
        time.sleep(1)
        began = time.process_time()
        time.sleep(IDLE_SECONDS)
        used = time.process_time() - began
        worker.interruption.request()
        ended.result()
    return 100 * used / IDLE_SECONDS


def latency_ms(engine, place, run_id):
    engine.approve(next(wait.task_id for wait in engine.get(run_id).waiting if wait.task_id))
    began = time.perf_counter()
    while not (place / run_id).exists():
        if time.perf_counter() - began > 60:
            sys.exit("the worker did not go on")
        time.sleep(0.001)
    return 1000 * (time.perf_counter() - began)


def main(scale="1"):
    # Planning is first: on Linux a child's peak memory starts from that of this process.
    parts = {
        planning: NODES,
        fanning_out: ITEMS,
        looking_and_pruning: EVENTS,
        working: WAITING_RUNS,
    }
    over = [part.__name__ for part, size in parts.items() if not part(int(size * float(scale)))]
    if over:
        sys.exit(f"over a limit: {', '.join(over)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
