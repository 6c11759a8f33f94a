"""What an async body awaits, one thing at a time."""

from datetime import UTC

import anyio
import pytest

import melra
from tests.support.documents import info

pytestmark = pytest.mark.both_stores


def test_ask_sleep_now_and_effect_are_awaited_and_replayed(either, world):
    @melra.workflow
    async def flow():
        world.do(await melra.now())
        await melra.sleep(0.01)
        return [bool(await melra.effect(info())), await melra.ask("Go?")]

    either.run(flow, run_id="r")
    either.answer("r", "ask", 1)
    assert either.run(flow, run_id="r").result == [True, 1]
    assert world.calls[0] == world.calls[1]
    assert world.calls[0].tzinfo == UTC


def test_a_timed_out_async_mutation_is_doubt_that_its_async_check_settles(either, world):
    async def check():
        return melra.Applied(world.do("checked"))

    @melra.mutation(timeout=0.02, check=check)
    async def stuck():
        world.do("stuck")
        await anyio.sleep_forever()

    @melra.workflow
    async def flow():
        return await stuck()

    assert either.run(flow).result == "checked"
    assert world.calls == ["stuck", "checked"]


def test_a_timed_out_async_read_is_retried_and_then_raises_timed_out(either, world):
    @melra.read(timeout=0.02, retries=1, backoff=0.01)
    async def stuck():
        world.do("stuck")
        await anyio.sleep_forever()

    @melra.workflow
    async def flow():
        await stuck()

    with pytest.raises(melra.RunFailed) as failed:
        either.run(flow)
    assert isinstance(failed.value.__cause__, melra.TimedOut)
    assert world.calls == ["stuck", "stuck"]
