"""`AsyncEngine` on trio."""

import asyncio

import pytest
import trio

import melra
from tests.api.world import PATIENCE, eventually, task_of

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "trio"


@pytest.fixture
async def engine(machine, world):
    async with machine.open_engine(melra.AsyncEngine) as opened:
        yield opened
        world.release_all()


async def test_a_body_uses_asyncio_while_its_steps_run_on_trio(engine, world):
    @melra.mutation(approval=True)
    async def guarded():
        await trio.sleep(0)
        world.do("guarded")

    @melra.mutation
    async def other():
        await trio.sleep(0)
        world.do("other")

    @melra.workflow
    async def flow():
        await asyncio.gather(guarded(), other())

    handle = await engine.start(flow)
    await engine.approve(task_of(await handle.wait(PATIENCE)))
    assert (await handle.wait(PATIENCE)).status == "verified_complete"
    assert world.calls == ["other", "guarded"]


async def test_a_body_that_opens_a_nursery_is_told_what_to_use(engine):
    @melra.workflow
    async def flow():
        async with trio.open_nursery():
            pass

    with pytest.raises(melra.UsageError, match=r"test_trio\.py:\d+.*asyncio or anyio"):
        await engine.run(flow)


async def test_map_timeouts_checks_and_undos_work_on_trio(engine, world):
    async def check(name):
        await trio.lowlevel.checkpoint()
        return melra.Applied(name)

    async def undo(name):
        await trio.lowlevel.checkpoint()
        world.do(f"undo-{name}")

    @melra.mutation(timeout=0.02, check=check, undo=undo)
    async def stuck(name):
        world.do(name)
        await trio.sleep_forever()

    @melra.workflow
    async def flow():
        await stuck.map("ab")
        await melra.sleep(0.01)
        raise melra.Fail

    with pytest.raises(melra.RunFailed):
        await engine.run(flow)
    assert sorted(world.calls) == ["a", "b", "undo-a", "undo-b"]


async def test_cancelling_run_on_trio_leaves_it_resumable(engine, world):
    @melra.mutation
    async def held(name):
        return await world.hold_async(name)

    @melra.workflow
    async def flow():
        return [await held("a"), await held("b")]

    async with trio.open_nursery() as nursery:
        nursery.start_soon(lambda: engine.run(flow, run_id="r"))
        await eventually(lambda: world.calls)
        nursery.cancel_scope.cancel()
        world.release_all()
    assert (await engine.run(flow, run_id="r")).result == world.calls == ["a", "b"]
