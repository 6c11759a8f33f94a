"""What runs in the measured process, through the public API and `melra worker` alone."""

import asyncio
import gc
import os
import random
import subprocess
import threading
import time
import tracemalloc
from contextlib import contextmanager, nullcontext

import melra
from benchmarks import bench
from benchmarks.bench import HOME
from benchmarks.crowd import workflows
from benchmarks.crowd.workflows import ASKERS, SLEEPERS, WAITERS, shared

LOOK_SECONDS = 0.05
# The pool's idle threads end after a second.
SETTLE_SECONDS, LONGEST_SETTLE_SECONDS = 1.2, 30
BUSY_SHARE = 0.05
UNFINISHED = ("running", "awaiting_input", "awaiting_approval")


async def inside_a_step(runs):
    """The most threads and descriptors that were seen, from the first start to the last end."""
    shared.gate, threads, descriptors = asyncio.Event(), 0, 0
    async with melra.AsyncEngine(HOME) as engine:
        ended = asyncio.gather(*(engine.run(workflows.held, number) for number in range(runs)))
        while not ended.done():
            threads = max(threads, threading.active_count())
            descriptors = max(descriptors, len(os.listdir("/dev/fd")))
            if len(shared.arrived) == runs:
                shared.gate.set()
            await asyncio.sleep(LOOK_SECONDS)
        _require([run.result for run in await ended] == list(range(runs)), "a result is wrong")
    return {"threads": threads, "descriptors": descriptors}


async def asleep(runs, body, seconds, settle_seconds=SETTLE_SECONDS):
    """They sleep for a day, so it is the log that shows each to have got that far."""
    async with melra.AsyncEngine(HOME) as engine:
        tasks = []
        found = await _cost_of_waiting(
            lambda number: engine.run(SLEEPERS[body], number), tasks, runs, seconds, settle_seconds
        )
        _require(all(task.cancel() for task in tasks), "a run did not wait")
        await asyncio.wait(tasks)
        nodes = [list(run.nodes) for run in await engine.runs("running")]
        _require(nodes == [["melra.sleep#1"]] * runs, "a run is not asleep in the log")
    return found


async def asking(runs, body, seconds, settle_seconds=SETTLE_SECONDS):
    """A handle's wait returns at a question, so the engine alone watches until it is answered."""

    async def see_through(number):
        handle = await engine.start(ASKERS[body])
        _require((await handle.wait()).waiting, "a run did not ask")
        shared.arrived.add(number)
        await measured.wait()
        await engine.answer(handle.id, "ask", str(number))
        _require((await handle.wait()).result == str(number), "a result is wrong")

    async with melra.AsyncEngine(HOME) as engine:
        tasks, measured = [], asyncio.Event()
        found = await _cost_of_waiting(see_through, tasks, runs, seconds, settle_seconds)
        measured.set()
        await asyncio.gather(*tasks)
    return found


async def _cost_of_waiting(begin, tasks, runs, seconds, settle_seconds):
    """Adds a task for each run. The threads that one run needs are the engine's own."""
    threads = []
    for count in (1, runs):
        tasks += [asyncio.create_task(begin(number)) for number in range(len(tasks), count)]
        await _calm(tasks)
        await asyncio.sleep(settle_seconds)
        threads.append(threading.active_count())
    percent = 100 * await _share_of_a_core(seconds)
    alone, crowded = threads
    return {"percent": percent, "threads": crowded, "more_threads": max(0, crowded - alone)}


async def _calm(tasks):
    while len(shared.arrived) < len(tasks):
        for task in filter(asyncio.Task.done, tasks):
            raise AssertionError(f"a run did not wait: {task.result()}")
        await asyncio.sleep(LOOK_SECONDS)
    # The last to arrive have yet to commit. An engine that never calms down is measured as it is.
    deadline = time.monotonic() + LONGEST_SETTLE_SECONDS
    while await _share_of_a_core(LOOK_SECONDS * 4) > BUSY_SHARE and time.monotonic() < deadline:
        pass


async def _share_of_a_core(seconds):
    began, used = time.monotonic(), time.process_time()
    await asyncio.sleep(seconds)
    return (time.process_time() - used) / (time.monotonic() - began)


def behind(runs, workflow, samples):
    """From calling `start` to the first line of the new run's step."""
    with melra.Engine(HOME) as engine:
        try:
            shared.other_run = engine.start(workflows.awaited)
            ahead = [engine.start(getattr(workflows, workflow), number) for number in range(runs)]
            while len(shared.arrived) < runs:
                time.sleep(LOOK_SECONDS)
            delays = []
            for _ in range(samples):
                # At full size the samples span more than one round of polls.
                time.sleep(random.uniform(0, workflows.POLL_SECONDS / 5))
                began = time.monotonic()
                delays.append(engine.start(workflows.newcomer).wait().result - began)
        finally:
            shared.ready.set()
        results = [handle.wait().result - workflows.AWAITED_RESULT for handle in ahead]
        _require(results == list(range(runs)), "a result is wrong")
    return {"delays": delays}


async def after_a_reply(body, reply, history, has_worker, samples):
    """From calling `answer` or `approve` to the first line of the next step, each in a new run."""

    async def waiting_run():
        if has_worker:
            return await engine.run(WAITERS[body], history, reply)
        return await (await engine.start(WAITERS[body], history, reply)).wait()

    async def delay_of(run):
        await asyncio.sleep(_pause())
        began = time.monotonic()
        if reply == "approval":
            await engine.approve(run.waiting[0].task_id)
        else:
            await engine.answer(run.id, "ask", reply)
        while run.status in UNFINISHED:
            # Looking sooner would take the processor from what is being timed.
            await asyncio.sleep(LOOK_SECONDS)
            run = await engine.get(run.id)
        given, stepped_at = run.result
        _require(given == reply and stepped_at > began, "a result is wrong")
        return stepped_at - began

    async with melra.AsyncEngine(HOME) as engine:
        runs = await asyncio.gather(*(waiting_run() for _ in range(1 + samples)))
        with _worker() if has_worker else nullcontext():
            _warm_up, *delays = [await delay_of(run) for run in runs]
    return {"delays": delays}


@contextmanager
def _worker():
    """Its stderr is ours. The warm-up waits for it to start."""
    command = bench.melra("worker", "--app", workflows.__name__)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as worker:
        try:
            yield
        finally:
            worker.terminate()
    _require(worker.returncode == 0, "the worker failed")


def after_failures(runs):
    """What Python still holds, with the engine open. Resident memory would count freed pages."""

    def fail(count):
        for handle in [engine.start(workflows.failing) for _ in range(count)]:
            try:
                run = handle.wait()
            except melra.RunFailed as failure:
                run = failure.run
            _require(f"{workflows.RESULT_BYTES} bytes" in str(run.error), "a failure is wrong")

    with melra.Engine(HOME) as engine:
        fail(1)
        tracemalloc.start()
        fail(runs)
        gc.collect()
        return {"kept_megabytes": tracemalloc.get_traced_memory()[0] / 1e6}


def large_run(run_id, results):
    with melra.Engine(HOME) as engine:
        run = engine.run(workflows.large, results, run_id=run_id)
        _require(run.waiting and len(run.nodes) == results + 1, "it did not get to its question")
    return {}


def _pause():
    """Of varying length, so that no sample keeps in step with a poll."""
    return random.uniform(0, LOOK_SECONDS / 2)


def _require(condition, otherwise):
    if not condition:
        raise AssertionError(otherwise)
