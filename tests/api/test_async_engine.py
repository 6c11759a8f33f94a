"""`AsyncEngine` as a guest on its caller's loop."""

import asyncio
import threading
from contextlib import closing

import anyio
import apsw
import pytest

import melra
from tests.api import shop
from tests.api.world import PATIENCE, eventually, meanwhile

pytestmark = pytest.mark.anyio


@pytest.fixture
async def engine(machine, world):
    async with machine.open_engine(melra.AsyncEngine) as opened:
        yield opened
        world.release_all()
        machine.release(*machine.ledger)


async def test_it_must_be_opened_before_it_is_used(machine):
    with pytest.raises(melra.UsageError, match="async with"):
        await machine.open_engine(melra.AsyncEngine).runs()


@pytest.mark.parametrize("how", ["run", "start"])
async def test_async_steps_checks_and_undos_run_on_the_callers_loop(engine, how):
    loops = {}

    async def check():
        loops["check"] = asyncio.get_running_loop()
        return melra.Applied(None)

    async def undo(result):
        loops["undo"] = asyncio.get_running_loop()

    @melra.mutation(check=check, undo=undo)
    async def step():
        loops["step"] = asyncio.get_running_loop()
        raise ConnectionResetError

    @melra.workflow
    async def flow():
        await step()
        raise melra.Fail

    async def drive():
        await (await getattr(engine, how)(flow)).wait()

    with pytest.raises(melra.RunFailed):
        await drive()
    assert loops == dict.fromkeys(["step", "check", "undo"], asyncio.get_running_loop())


async def test_a_plain_body_leaves_the_loop_free(engine, machine):
    running = asyncio.create_task(engine.run(shop.order, "slow"))
    await eventually(lambda: machine.ledger)
    machine.release("slow")
    assert (await running).result == ["slow", "last"]


async def test_the_loop_turns_while_a_steps_commit_waits_for_the_disk(engine, machine):
    locked, turned = threading.Event(), threading.Event()
    writers = []

    def hold_the_store():
        with closing(apsw.Connection(str(machine.home / "melra.sqlite"))) as connection:
            connection.set_busy_timeout(30_000)
            connection.execute("begin immediate")
            locked.set()
            return turned.wait(PATIENCE)

    @melra.read
    async def obstruct():
        writers.append(meanwhile(hold_the_store))
        await eventually(locked.is_set)
        asyncio.get_running_loop().call_later(0.05, turned.set)

    @melra.workflow
    async def flow():
        await obstruct()
        return await shop.checked_async("a")

    assert (await engine.run(flow)).result == "a"
    assert writers[0].result(PATIENCE)


async def test_cancelling_run_lets_the_mutations_end_and_leaves_it_resumable(engine, machine):
    running = asyncio.create_task(engine.run(shop.gathered, "slow", run_id="r"))
    await eventually(lambda: len(machine.ledger) == 2)
    running.cancel()
    await anyio.wait_all_tasks_blocked()
    machine.release("slow-a", "slow-b")
    with pytest.raises(asyncio.CancelledError):
        await running
    assert {node.status for node in (await engine.get("r")).nodes.values()} == {"verified_complete"}
    assert "last" not in machine.ledger
    assert (await engine.run(shop.gathered, "slow", run_id="r")).result[-1] == "last"
    assert len(machine.ledger) == 3


async def test_a_timeout_around_run_ends_its_wait_for_a_timer(engine):
    @melra.workflow
    async def napping():
        await melra.sleep(3600)

    with pytest.raises(TimeoutError):
        await asyncio.wait_for(engine.run(napping, run_id="r"), 0.2)
    assert (await engine.cancel("r")).status == "cancelled"


async def test_cancelling_a_caller_that_only_waits_leaves_the_owner_alone(engine, machine):
    handle = await engine.start(shop.gathered, "slow", run_id="r")
    await eventually(lambda: len(machine.ledger) == 2)
    for waiting in (engine.run(shop.gathered, "slow", run_id="r"), handle.wait()):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(waiting, 0.1)
    machine.release("slow-a", "slow-b")
    assert (await handle.wait(PATIENCE)).result == ["slow-a", "slow-b", "last"]


async def test_closing_lets_async_steps_end_and_starts_nothing_new(engine, machine):
    await engine.start(shop.gathered, "slow", run_id="r")
    await eventually(lambda: len(machine.ledger) == 2)
    closing = asyncio.create_task(engine.close())
    with pytest.raises(melra.UsageError, match="closed"):  # noqa: PT012
        while True:
            await engine.runs()
    machine.release("slow-a", "slow-b")
    await closing
    async with machine.open_engine(melra.AsyncEngine) as again:
        nodes = (await again.get("r")).nodes.values()
    assert [node.status for node in nodes] == ["verified_complete"] * 2


async def test_a_step_may_await_another_run_on_the_same_engine(engine):
    @melra.idempotent
    async def child():
        return (await engine.run(shop.gathered, "a", run_id="child")).result

    @melra.workflow
    async def parent():
        return await child()

    assert (await engine.run(parent)).result == ["a-a", "a-b", "last"]


async def test_two_hundred_runs_are_under_way_at_once(engine, world):
    together = asyncio.Barrier(200)

    @melra.mutation(timeout=PATIENCE)
    async def meet(number):
        await together.wait()
        return world.do(number)

    @melra.workflow
    async def flow(number):
        return await meet(number)

    runs = await asyncio.gather(*(engine.run(flow, number) for number in range(200)))
    assert [run.result for run in runs] == sorted(world.calls) == [*range(200)]
