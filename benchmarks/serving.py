"""A server under load, and what governing adds to a call.

50 clients share 10,000 tasks over HTTP: half read a file, and half write one with an approval.
The limits: 200 tasks a second, no error, every write on disk and every task in the log, and the
server's memory never more than 1.1 times what it was after a fifth of the tasks.

Governing a read in one call adds at most 2 ms. During a long `advance`, such a read takes at most
twice as long at the median, and never over 100 ms.
"""

import json
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from multiprocessing import get_context
from statistics import median, quantiles

import anyio

from benchmarks import documents, waiting
from benchmarks.bench import melra, run, run_parts, start
from benchmarks.report import at_least, at_most, print_table, spread
from benchmarks.talk import resident_megabytes
from melra import MelraClient, MelraError

CLIENTS, TASKS, SAMPLES, CALLS_IN_A_ROUND = 50, 10_000, 10, 200
WAVE_NODES, SLOW_STEP_SECONDS = 5_000, 3
MIN_TASKS_A_SECOND, MAX_GROWTH, MAX_ADDED_MS = 200, 1.1, 2
MAX_SLOWDOWN, MAX_DELAYED_MS = 2, 100
ONE_CALL = "Read, by `read_file` in one call"
MAX_TASK_SECONDS = 120
SOURCE, CONTENT = "source.txt", "x" * 1000
# The ordinary names give a governed read in one call.
GOVERNED = ["env", "MELRA_HARNESS_TOOLS=1", *melra("serve", "--http", "--port", "0")]
UNGOVERNED = [sys.executable, "-m", "benchmarks.ungoverned"]


@dataclass
class Load:
    errors: Counter = field(default_factory=Counter)
    milliseconds: list = field(default_factory=list)
    clients_busy_seconds: float = 0
    samples: list = field(default_factory=list)  # tasks ended, seconds, the server's MB


@contextmanager
def serving(argv, folder):
    """Gives the server's process id, and what makes a client of it."""
    (folder / SOURCE).write_text(CONTENT)
    with start(argv, folder, stdout=subprocess.PIPE) as server:
        try:
            if not (lines := list(takewhile(lambda line: line != "}\n", server.stdout))):
                sys.exit("the server did not start: mend the error above")
            shown = json.loads("".join(lines) + "}")
            yield server.pid, partial(MelraClient, url=shown["url"], token=shown.get("token"))
        finally:
            server.kill()  # What it has answered must be in the log without a tidy stop.


def expect(holds, code):
    if not holds:
        raise MelraError(code, "a call did not give what was asked for")


async def governed(client, **operation):
    task = await client.plan({"goal": "measure", "operation": {"kind": "file", **operation}})
    done = await client.execute(task["id"], task.get("approval"))
    expect(done["task"]["status"] == "verified_success", done["task"]["status"])
    return done["output"]


async def governed_read(client, number):
    output = await governed(client, action="read", path=SOURCE)
    expect(output["content"] == CONTENT, "wrong_content")


async def governed_write(client, number):
    await governed(client, action="write", path=f"{number}.out", content=CONTENT)


async def read_in_one_call(client, number):
    answer = await client.call_tool("read_file", {"path": SOURCE})
    expect(answer.get("result", answer).get("content") == CONTENT, "wrong_content")


async def ungoverned_write(client, number):
    answer = await client.call_tool("write_file", {"path": f"{number}.out", "content": CONTENT})
    expect(answer["written"] == len(CONTENT), "wrong_length")


async def apply_load(pid, connect, clients, tasks):
    load, numbers = Load(), iter(range(tasks))
    sampled_at = {round(tasks * (n + 1) / SAMPLES) for n in range(SAMPLES)}

    async def work(client):
        for number in numbers:
            began = time.perf_counter()
            try:
                with anyio.fail_after(MAX_TASK_SECONDS):
                    await (governed_write if number % 2 else governed_read)(client, number)
            except (MelraError, TimeoutError) as error:
                load.errors[getattr(error, "code", "timeout")] += 1
            now = time.perf_counter()
            load.milliseconds.append(1000 * (now - began))
            if (ended := len(load.milliseconds)) in sampled_at:
                load.samples.append((ended, now - started, resident_megabytes(pid)))

    async with AsyncExitStack() as stack:
        opened = [await stack.enter_async_context(connect()) for _ in range(clients)]
        load.samples.append((0, 0, resident_megabytes(pid)))
        started, busy = time.perf_counter(), time.process_time()
        async with anyio.create_task_group() as group:
            for client in opened:
                group.start_soon(work, client)
        load.clients_busy_seconds = time.process_time() - busy
    return load


def under_load(bench):
    tasks = bench.scaled(TASKS)
    clients = min(CLIENTS, tasks)
    with bench.folder() as folder:
        with serving(GOVERNED, folder) as (pid, connect):
            load = anyio.run(apply_load, pid, connect, clients, tasks)
        written = sum(path.read_text() == CONTENT for path in folder.glob("*.out"))
        logged = json.loads(run(melra("status"), folder).output)["tasks"].get("verified_success", 0)
        run(melra("log", "verify"), folder)
    title = f"{clients} clients, {tasks:,} tasks"
    print_table(title, ["Tasks ended", "Seconds", "Server's resident MB"], load.samples)
    seconds = load.samples[-1][1]
    print(f"The clients used {load.clients_busy_seconds / seconds:.0%} of a core.")
    print("A task, planned and executed, takes", end="")
    print(f" {median(load.milliseconds):,.0f} ms; 99% take under {p99(load.milliseconds):,.0f}.")
    print(f"Errors: {dict(load.errors) or 'none'}\n", flush=True)
    warm = [megabytes for ended, _, megabytes in load.samples if ended >= tasks / 5]
    yield at_most("Errors", load.errors.total(), 0)
    yield at_most("Writes that are not on disk", tasks // 2 - written, 0)
    yield at_most("Tasks that the log does not show as verified", tasks - logged, 0)
    yield at_most("Memory, against that after a fifth", max(warm) / warm[0], MAX_GROWTH)
    yield at_least("Tasks a second", tasks / seconds, MIN_TASKS_A_SECOND)


def p99(samples):
    return quantiles(samples, n=100, method="inclusive")[-1]


async def median_milliseconds(connect, call, count):
    times = []
    async with connect() as client:
        await call(client, 0)
        for number in range(count):
            began = time.perf_counter()
            await call(client, number)
            times.append(1000 * (time.perf_counter() - began))
    return median(times)


def cost_of_governing(bench):
    """Rows of the work, the ungoverned times, and the governed ones."""
    with (
        bench.folder() as one,
        bench.folder() as other,
        serving(UNGOVERNED, one) as (_, bare),
        serving(GOVERNED, other) as (_, ours),
    ):
        read, write = (bare, read_in_one_call), (bare, ungoverned_write)
        pairs = {
            ONE_CALL: (read, (ours, read_in_one_call)),
            "Read, by plan and execute": (read, (ours, governed_read)),
            "Write, by plan and execute with its approval": (write, (ours, governed_write)),
        }
        cases = dict.fromkeys(case for pair in pairs.values() for case in pair)
        count = bench.scaled(CALLS_IN_A_ROUND)
        times = bench.interleaved(cases, lambda case: anyio.run(median_milliseconds, *case, count))
    return [(name, times[before], times[after]) for name, (before, after) in pairs.items()]


def governing(bench):
    rows = [
        [name, spread(before), spread(after), median(after) - median(before)]
        for name, before, after in cost_of_governing(bench)
    ]
    title = f"One client and a file of {len(CONTENT):,} bytes: median of {bench.rounds}. "
    title += "The ungoverned tool is one call, and syncs nothing"
    print_table(title, ["Work", "Ungoverned ms", "Governed ms", "Added ms"], rows)
    added = next(row[-1] for row in rows if row[0] == ONE_CALL)
    yield at_most(f"{ONE_CALL}, added ms", added, MAX_ADDED_MS)


async def advance(connect, nodes):
    """When the call began and ended, by a clock that processes share."""
    async with connect() as client:
        nodes = [{"id": f"n{n}", **node} for n, node in enumerate(nodes)]
        planned = await client.plan_workflow({"name": "long", "nodes": nodes})
        began = time.monotonic()
        status = (await client.advance_workflow(planned["id"]))["run"]["status"]
        ended = time.monotonic()
    if status != "verified_complete":
        sys.exit(f"the long advance left its run {status}")
    return began, ended


async def reads_during(connect, advancing):
    """The milliseconds of each read that overlapped the advance."""
    spans = []
    async with connect() as client:
        while not advancing.done():
            asked = time.monotonic()
            await read_in_one_call(client, 0)
            spans.append((asked, time.monotonic()))
    began, ended = advancing.result()
    return [1000 * (last - first) for first, last in spans if first < ended and last > began]


def long_advance(bench):
    seconds, reads = SLOW_STEP_SECONDS * bench.scale, bench.scaled(WAVE_NODES)
    wait = {"kind": "python", "action": "call", "function": "wait", "args": [seconds]}
    waves = {
        f"a step of {seconds:g} s": [{"request": {"goal": "wait", "operation": wait}}],
        f"{reads:,} reads": [documents.read(n) for n in range(reads)],
    }
    with (
        bench.folder() as folder,
        serving([*GOVERNED, "--app", waiting.__name__], folder) as (_, connect),
        # Another process advances, so that reading its long answer holds up no read here.
        ProcessPoolExecutor(1, get_context("spawn")) as other,
    ):
        count = bench.scaled(CALLS_IN_A_ROUND)
        idle = anyio.run(median_milliseconds, connect, read_in_one_call, count)
        rows = []
        for name, nodes in waves.items():
            advancing = other.submit(anyio.run, advance, connect, nodes)
            times = anyio.run(reads_during, connect, advancing)
            rows.append([name, len(times), idle, median(times), max(times)])
    header = ["Of", "Reads meanwhile", "Median ms, idle", "Median ms", "Slowest ms"]
    print_table("Another client's reads during one `advance`", header, rows)
    for name, _, _, usual, slowest in rows:
        what = f"A read during an advance of {name}"
        yield at_most(f"{what}, median against idle", usual / idle, MAX_SLOWDOWN)
        yield at_most(f"{what}, slowest ms", slowest, MAX_DELAYED_MS)


if __name__ == "__main__":
    parts = {"load": under_load, "governing": governing, "advance": long_advance}
    run_parts(__doc__, parts, rounds=5)
