"""A map of an async workflow: its limit, its items that wait, and its replay."""

import asyncio
from contextlib import suppress

import pytest

import melra
from tests.api.world import PATIENCE


@pytest.mark.parametrize("how", ["run", "start"])
def test_every_item_is_asked_about_and_no_more_than_the_limit_go_on_at_once(engine, how):
    inside, peaks = set(), []

    @melra.mutation(approval=True)
    async def pay(number):
        inside.add(number)
        await asyncio.sleep(0.002)
        peaks.append(len(inside))
        inside.remove(number)

    @melra.workflow
    async def item(number):
        await pay(number)
        return number

    @melra.workflow
    async def flow():
        return await item.map(range(20), concurrency=3)

    def go():
        if how == "run":
            return engine.run(flow, run_id="r")
        return engine.start(flow, run_id="r").wait(PATIENCE)

    waiting = go().waiting
    assert len(waiting) == 20
    for wait in waiting:
        engine.approve(wait.task_id)
    assert go().result == [*range(20)]
    assert len(peaks) == 20
    assert max(peaks) <= 3


def test_one_at_a_time_means_in_order_even_after_a_stop(engine, world):
    @melra.mutation
    async def do(name):
        world.do(name)
        if name == "b1":
            engine.pause("r")

    @melra.workflow
    async def item(name):
        await do(f"{name}1")
        await asyncio.sleep(0.001)
        await do(f"{name}2")

    @melra.workflow
    async def flow():
        await item.map("abc", concurrency=1)

    assert engine.run(flow, run_id="r").status == "paused"
    assert engine.resume("r").status == "verified_complete"
    assert world.calls == ["a1", "a2", "b1", "b2", "c1", "c2"]


@pytest.mark.parametrize("concurrency", [1, 8])
def test_an_answered_item_goes_on_with_what_it_took_while_another_waits(engine, world, concurrency):
    @melra.mutation
    async def do(name):
        world.do(name)

    @melra.workflow
    async def flow():
        seats = ["window", "aisle"]

        @melra.workflow
        async def item(number):
            seat = seats.pop(0)
            if number:
                await do(f"hold {seat}")
            await melra.ask("Ship?")
            await do(f"ship {seat}")

        await item.map([0, 1], concurrency=concurrency)

    engine.answer("r", engine.run(flow, run_id="r").waiting[0].node_id, "yes")
    assert len(engine.run(flow, run_id="r").waiting) == 1
    assert world.calls == ["hold aisle", "ship window"]


def test_an_item_that_has_the_lock_gets_past_those_that_wait_for_it(engine, world):
    @melra.mutation
    async def do(number):
        world.do(number)

    @melra.workflow
    async def flow():
        lock = asyncio.Lock()

        @melra.workflow
        async def item(number):
            async with lock:
                if number == 0:
                    await melra.ask("Go?")
                await do(number)

        await item.map(range(3), concurrency=1)

    handle = engine.start(flow, run_id="r")
    engine.answer("r", handle.wait(PATIENCE).waiting[0].node_id, "yes")
    assert (handle.wait(PATIENCE).status, world.calls) == ("verified_complete", [0, 1, 2])


def test_an_item_that_gives_up_on_its_step_frees_its_slot(engine):
    @melra.read
    async def slow():
        await asyncio.sleep(0.02)

    @melra.workflow
    async def item(number):
        with suppress(TimeoutError):
            await asyncio.wait_for(slow(), 0.001)
        return number

    @melra.workflow
    async def flow():
        return await item.map(range(6), concurrency=2)

    assert engine.run(flow).result == [*range(6)]


def test_items_that_have_shifted_repeat_no_plain_mutation(engine, world):
    pay, amounts = melra.mutation(name="pay")(lambda amount: world.do(amount)), [0, 7]

    @melra.workflow
    async def item(amount):
        if amount:
            pay(amount)

    @melra.workflow
    async def flow():
        await item.map(amounts)
        await melra.ask("Done?")

    engine.run(flow, run_id="r")
    amounts[:] = 7, 8
    with pytest.raises(melra.Diverged):
        engine.run(flow, run_id="r")
    assert world.calls == [7]
