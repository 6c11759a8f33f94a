"""`AsyncEngine` on trio."""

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


async def test_a_nursery_keeps_its_mutation_while_a_sibling_awaits_approval(engine, world):
    @melra.mutation(approval=True)
    async def guarded():
        world.do("guarded")

    @melra.mutation
    async def slow():
        await eventually(lambda: "unwound" in world.calls)
        world.do("slow")

    @melra.workflow
    async def flow():
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(slow)
                nursery.start_soon(guarded)
        finally:
            world.do("unwound")

    handle = await engine.start(flow)
    await engine.approve(task_of(await handle.wait(PATIENCE)))
    assert (await handle.wait(PATIENCE)).status == "verified_complete"
    assert world.calls == ["unwound", "slow", "guarded", "unwound"]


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
