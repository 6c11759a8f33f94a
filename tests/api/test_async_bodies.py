"""Calls that an async body makes side by side, under both engines."""

import asyncio
from contextlib import suppress

import pytest

import melra
from tests.api.world import PATIENCE, Declined, eventually, meanwhile, task_of
from tests.support.machine import until


async def in_task_group(*calls):
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(call) for call in calls]
    return [task.result() for task in tasks]


async def gathering_errors(*calls):
    return await asyncio.gather(*calls, return_exceptions=True)


@pytest.fixture(params=[asyncio.gather, in_task_group])
def together(request):
    return request.param


@pytest.fixture
def act(world):
    """A mutation that does as its argument's name says."""

    async def undo(name):
        world.do(f"undo-{name}")

    @melra.mutation(undo=undo, fails_on=Declined)
    async def act(name, after=None):
        await eventually(lambda: after is None or after in world.calls)
        await world.hold_async(name) if name.startswith("held") else world.do(name)
        if name.endswith("declined"):
            raise Declined(name)
        if name.endswith("lost"):
            raise ConnectionResetError(name)
        return name

    return act


@pytest.fixture
def guarded(world):
    @melra.mutation(approval=True)
    async def guarded(name):
        return world.do(name)

    return guarded


def until_a_node_is(engine, status):
    until(lambda: any(n.status == status for run in engine.runs() for n in run.nodes.values()))


@pytest.mark.parametrize("together", [asyncio.gather, in_task_group])
def test_gathered_steps_run_at_once_and_keep_their_order(either, act, together, world):
    @melra.workflow
    async def flow():
        return await together(act("a", after="b"), act("b"))

    assert either.run(flow).result == ["a", "b"]
    assert world.calls == ["b", "a"]


@pytest.mark.parametrize("join", [asyncio.gather, in_task_group, gathering_errors])
def test_a_wait_for_approval_does_not_cancel_a_sibling_mutation(either, act, guarded, join, world):
    @melra.workflow
    async def flow():
        return [*await join(guarded("g"), act("held")), await act("last")]

    running = meanwhile(either.run, flow, run_id="r")
    world.reached("held")
    until_a_node_is(either, "awaiting_approval")
    world.release("held")
    run = running.result(PATIENCE)
    assert run.nodes["act#1"].status == "verified_complete"
    either.approve(task_of(run))
    assert either.run(flow, run_id="r").result == ["g", "held", "last"]
    assert world.calls == ["held", "g", "last"]


def test_a_failure_lets_a_sibling_mutation_end_and_then_undoes_it(either, act, together, world):
    @melra.workflow
    async def flow():
        await together(act("declined", after="held"), act("held"))

    running = meanwhile(either.run, flow)
    until_a_node_is(either, "failed")
    world.release("held")
    assert isinstance(running.exception(PATIENCE), melra.RunFailed)
    assert world.calls == ["held", "declined", "undo-held"]


def test_nothing_is_undone_while_a_sibling_of_the_failure_is_in_doubt(either, act, together, world):
    @melra.workflow
    async def flow():
        await act("first")
        await together(act("declined", after="held-lost"), act("held-lost"))

    running = meanwhile(either.run, flow, run_id="r")
    until_a_node_is(either, "failed")
    world.release("held-lost")
    parked = running.exception(PATIENCE).run
    assert (parked.status, world.calls) == ("recovery_required", ["first", "held-lost", "declined"])
    either.resolve(task_of(parked), melra.Applied("found"))
    with pytest.raises(melra.RunFailed):
        either.run(flow, run_id="r")
    assert world.calls[3:] == ["undo-found", "undo-first"]


def test_called_workflows_go_on_past_siblings_that_wait(either, act, guarded, together, world):
    @melra.workflow
    async def branch(name):
        first = await (guarded(name) if name == "g" else act(name))
        return await act(f"{first}-2")

    @melra.workflow
    async def flow():
        return await together(branch("g"), branch("lost"), branch("free"))

    with pytest.raises(melra.RecoveryRequired) as parked:
        either.run(flow, run_id="r")
    assert sorted(world.calls) == ["free", "free-2", "lost"]
    waits = {wait.reason: wait.task_id for wait in parked.value.run.waiting}
    either.approve(waits["awaiting_approval"])
    either.resolve(waits["recovery_required"], melra.Applied("found"))
    assert either.run(flow, run_id="r").result == ["g-2", "found-2", "free-2"]
    assert sorted(world.calls) == ["found-2", "free", "free-2", "g", "g-2", "lost"]


def test_parallel_approvals_are_each_bound_to_their_own_call(either, guarded, together, world):
    @melra.workflow
    async def flow():
        return await together(*map(guarded, "abc"))

    tasks = {w.arguments["name"]: w.task_id for w in either.run(flow, run_id="r").waiting}
    assert len(set(tasks.values())) == 3
    for count, name in enumerate("cab", 1):
        either.approve(tasks[name])
        assert len(either.run(flow, run_id="r").waiting) == 3 - count
        assert world.calls == [*"cab"[:count]]
    assert either.get("r").result == [*"abc"]


def test_a_rejection_in_a_gather_fails_the_run_without_waiting_for_the_other_approvals(
    engine, guarded, together, world
):
    @melra.workflow
    async def flow():
        return await together(guarded("a"), guarded("b"))

    engine.reject(engine.run(flow, run_id="r").waiting[0].task_id)
    with pytest.raises(melra.RunFailed):
        engine.run(flow, run_id="r")
    assert world.calls == []


def test_a_failure_is_not_hidden_behind_a_sibling_that_awaits_approval(engine, act, guarded, world):
    @melra.workflow
    async def flow():
        await asyncio.gather(guarded("g"), act("held-declined"))

    running = meanwhile(engine.run, flow)
    world.reached("held-declined")
    until_a_node_is(engine, "awaiting_approval")
    with pytest.raises(TimeoutError):
        running.result(0.1)
    world.release("held-declined")
    assert isinstance(running.exception(PATIENCE), melra.RunFailed)


def test_a_bodys_own_timeout_does_not_cancel_a_mutation_into_doubt(either, act, world):
    @melra.workflow
    async def flow():
        call = asyncio.ensure_future(act("held"))
        await eventually(lambda: world.calls)
        with suppress(TimeoutError):
            await asyncio.wait_for(call, 0.01)
        world.release("held")

    assert either.run(flow).nodes["act#1"].status == "verified_complete"


def test_a_caught_failure_in_a_gather_replays_the_same_way(either, act, world):
    @melra.workflow
    async def flow():
        try:
            await asyncio.gather(act("declined", after="a"), act("a"))
        except Declined:
            await act("fallback")
        return await melra.ask("Done?")

    either.run(flow, run_id="r")
    either.answer("r", "ask", "yes")
    assert either.run(flow, run_id="r").result == "yes"
    assert world.calls == ["a", "declined", "fallback"]


def test_an_async_map_runs_every_item_and_returns_failures_in_place(either, act, world):
    @melra.workflow
    async def flow():
        results = await act.map(["a", "declined", "b"], concurrency=2, return_exceptions=True)
        return [repr(each) for each in results]

    assert either.run(flow).result == ["'a'", "Declined('declined')", "'b'"]
    assert sorted(world.calls) == ["a", "b", "declined"]


def test_a_step_that_raises_cancelled_error_does_not_take_a_sibling_into_doubt(either, act, world):
    @melra.read
    async def careless():
        await eventually(lambda: "held" in world.calls)
        asyncio.get_running_loop().call_later(0.1, world.release, "held")
        raise asyncio.CancelledError

    @melra.workflow
    async def flow():
        await asyncio.gather(careless(), act("held"))

    with pytest.raises(melra.MelraError):
        either.run(flow, run_id="r")
    assert either.get("r").nodes["act#1"].status == "verified_complete"
