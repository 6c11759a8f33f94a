"""Many runs in one process: what they hold, and that none stands in another's way."""

import asyncio
import gc
import os
import threading
import weakref
from collections import Counter

import pytest

import melra
from melra.engine.scheduler import Scheduler
from melra.engine.watcher import POLL_SECONDS
from tests.api.world import PATIENCE, Declined, eventually
from tests.support.machine import until

CROWD = 600


def held():
    return Counter(threads=threading.active_count(), files=len(os.listdir("/dev/fd")))


@pytest.mark.anyio
@pytest.mark.both_stores
async def test_runs_inside_an_async_step_hold_no_thread_or_descriptor(machine):
    inside, gate = [], asyncio.Event()

    @melra.mutation
    async def meet(number):
        inside.append(number)
        await gate.wait()
        return number

    @melra.workflow
    async def flow(number):
        return await meet(number)

    async with machine.open_engine(melra.AsyncEngine) as engine:
        before = held()
        runs = asyncio.gather(*(engine.run(flow, number) for number in range(CROWD)))
        await eventually(lambda: len(inside) == CROWD)
        during = held()
        gate.set()
        assert [run.result for run in await runs] == sorted(inside) == [*range(CROWD)]
    assert max((during - before).values(), default=0) < 12


@pytest.mark.anyio
@pytest.mark.parametrize("is_async", [False, True])
async def test_sleeping_runs_hold_no_thread_and_are_not_looked_at(machine, monkeypatch, is_async):
    async def awaited():
        await melra.sleep(3600)

    flow = melra.workflow(name="sleeper")(awaited if is_async else lambda: melra.sleep(3600))
    resumed, resume = [], Scheduler._resume
    monkeypatch.setattr(
        Scheduler, "_resume", lambda *args: resumed.append(args[1]) or resume(*args)
    )

    def only_the_watcher_runs():
        return (
            len(resumed) > 2 / POLL_SECONDS and len(set(resumed[-int(1.2 / POLL_SECONDS) :])) == 1
        )

    async with machine.open_engine(melra.AsyncEngine) as engine:
        before = held()
        runs = asyncio.gather(*(engine.run(flow) for _ in range(300)), return_exceptions=True)
        await eventually(only_the_watcher_runs)
        await eventually(lambda: (held() - before)["threads"] < 4)
        assert len(await engine.runs("running")) == 300
    assert {error.code for error in await runs} == {"engine_closed"}


def test_a_run_starts_behind_hundreds_that_wait_for_it(engine):
    together = threading.Barrier(300)
    child = melra.workflow(name="crowd_child")(lambda number: number)

    @melra.idempotent
    def call_child(number):
        together.wait(PATIENCE)
        return engine.start(child, number).wait(PATIENCE).result

    parent = melra.workflow(name="crowd_parent")(lambda number: call_child(number))
    handles = [engine.start(parent, number) for number in range(300)]
    assert [each.wait(2 * PATIENCE).result for each in handles] == [*range(300)]


def test_a_run_starts_behind_hundreds_that_poll_for_it(engine, world):
    is_ready = melra.read(name="is_ready")(lambda: bool(world.calls))
    make_ready = melra.mutation(name="make_ready")(lambda: world.do("ready"))

    @melra.workflow
    def poll():
        while not is_ready():
            melra.sleep(0.5)

    handles = [engine.start(poll) for _ in range(300)]
    engine.start(melra.workflow(name="readying")(lambda: make_ready()))
    assert {each.wait(PATIENCE).status for each in handles} == {"verified_complete"}


@pytest.mark.parametrize("is_async", [False, True])
def test_a_started_run_that_has_failed_is_freed(engine, monkeypatch, is_async):
    from melra.log.stream import Stream

    streams, make = weakref.WeakSet(), Stream.__init__
    monkeypatch.setattr(Stream, "__init__", lambda *args: streams.add(args[0]) or make(*args))
    monkeypatch.setattr("melra.notices._log", lambda *args: None)  # pytest keeps its records

    @melra.read
    def refuse():
        raise Declined

    async def awaited():
        refuse()

    flow = melra.workflow(name="failing")(awaited if is_async else lambda: refuse())
    for _ in range(3):
        with pytest.raises(melra.RunFailed):
            engine.start(flow).wait(PATIENCE)
    until(lambda: gc.collect() is None or not streams, PATIENCE)


def test_async_steps_share_one_loop_across_runs_and_engines(machine):
    loops = []

    async def check():
        return melra.Applied(loops.append(asyncio.get_running_loop()))

    @melra.mutation(check=check)
    async def step():
        loops.append(asyncio.get_running_loop())
        raise ConnectionResetError

    @melra.workflow
    async def flow():
        await step()

    for _ in range(2):
        with machine.open_engine() as engine:
            engine.run(flow)
            engine.start(flow).wait(PATIENCE)
    assert loops == [loops[0]] * 8


@pytest.mark.parametrize("how", ["run", "start"])
def test_an_async_step_may_block_on_a_run_that_has_async_steps(engine, how):
    @melra.read
    async def descend(depth):
        if not depth:
            return "bottom"
        found = getattr(engine, how)(flow, depth - 1)
        return (found if how == "run" else found.wait(PATIENCE)).result

    @melra.workflow
    async def flow(depth):
        return await descend(depth)

    assert engine.run(flow, 3).result == "bottom"


@melra.read
async def cancel_itself():
    asyncio.current_task().cancel()
    await asyncio.sleep(0)


@melra.workflow
async def self_cancelling(does):
    return await cancel_itself() if does else "sound"


def test_a_step_whose_task_is_cancelled_fails_its_own_run_alone(engine):
    with pytest.raises(melra.RunFailed, match="its task was cancelled"):
        engine.start(self_cancelling, True).wait(PATIENCE)
    assert engine.start(self_cancelling, False).wait(PATIENCE).result == "sound"


def test_on_a_loop_that_may_be_ending_it_leaves_its_run_to_go_on_from_another(machine):
    engine = asyncio.run(machine.open_engine(melra.AsyncEngine).__aenter__())
    with pytest.raises(melra.UsageError, match="its task was cancelled"):
        asyncio.run(engine.run(self_cancelling, True, run_id="r"))
    assert asyncio.run(engine.get("r")).status == "running"
    assert asyncio.run(engine.run(self_cancelling, False)).result == "sound"
    asyncio.run(engine.close())
