"""An async body's own loop: timers, races and cancelling replay exactly, and I/O is refused."""

import asyncio
import gc
import linecache
import random
import re
import socket
import threading
from contextlib import suppress
from itertools import count

import anyio
import httpx
import pytest

import melra
from melra import clock
from tests.api.world import PATIENCE, eventually, task_of
from tests.support.machine import long_beyond, until


@melra.read
async def loop_echo(value):
    return value


def fired(engine):
    events = engine.events("r")
    return [each["data"]["callId"] for each in events if each["type"] == "workflow.timer_fired"]


async def by_wait_for(call, seconds):
    await asyncio.wait_for(call, seconds)


async def by_timeout(call, seconds):
    async with asyncio.timeout(seconds):
        await call


async def by_anyio(call, seconds):
    with anyio.fail_after(seconds):
        await call


@pytest.mark.parametrize("limit", [by_wait_for, by_timeout, by_anyio])
def test_a_time_limit_that_was_passed_is_passed_on_replay(either, world, limit):
    ship = melra.mutation(name="ship")(lambda: world.do("ship"))

    @melra.read
    async def confirm():
        await eventually(lambda: "gave up" in world.calls)

    @melra.workflow
    async def flow():
        try:
            await limit(confirm(), 0.01)
            ship()
        except TimeoutError:
            world.do("gave up")
        return await melra.ask("Close it?")

    assert either.run(flow, run_id="r").nodes["confirm#1"].status == "verified_complete"
    either.answer("r", "ask", "yes")
    assert either.run(flow, run_id="r").result == "yes"
    assert (world.calls, fired(either)) == (["gave up"] * 2, ["(timer 1)"])


def test_a_timer_that_does_not_fire_is_not_recorded(engine):
    @melra.workflow
    async def flow():
        return await asyncio.wait_for(loop_echo(1), 3600)

    assert (engine.run(flow, run_id="r").result, fired(engine)) == (1, [])


def test_a_timeout_that_nothing_catches_suspends_the_run_and_is_set_anew(engine, world):
    @melra.read
    async def slow():
        await eventually(lambda: fired(engine))
        return world.do("slow")

    @melra.workflow
    async def flow():
        try:
            return await asyncio.wait_for(slow(), 0.01)
        finally:
            await loop_echo("tidied")

    with pytest.raises(TimeoutError):
        engine.run(flow, run_id="r")
    assert (engine.run(flow, run_id="r").result, world.calls) == ("slow", ["slow"])


def test_a_time_limit_on_a_question_outlives_the_drive_that_set_it(engine, monkeypatch):
    @melra.workflow
    async def flow():
        with suppress(TimeoutError):
            return await asyncio.wait_for(melra.ask("Anyone?"), 3600)
        return await melra.ask("Then what?", name="then")

    began = clock.now
    for minutes, waits_at in [(0, "ask"), (59, "ask"), (61, "then")]:
        monkeypatch.setattr(clock, "now", lambda late=minutes: began() + late * 60_000)
        assert [wait.node_id for wait in engine.run(flow, run_id="r").waiting] == [waits_at]
    with pytest.raises(melra.Refused, match="ask was cancelled"):
        engine.answer("r", "ask", "me")


def test_a_time_limit_counts_from_now_in_a_run_that_is_taken_up_days_later(engine, monkeypatch):
    @melra.workflow
    async def flow():
        await melra.ask("Go?")
        return await asyncio.wait_for(loop_echo("in time"), PATIENCE)

    engine.run(flow, run_id="r")
    engine.answer("r", "ask", "yes")
    monkeypatch.setattr(clock, "now", lambda real=clock.now: real() + 3 * 86_400_000)
    assert engine.run(flow, run_id="r").result == "in time"


@pytest.mark.parametrize("depth", ["question", "workflow", "map"])
@pytest.mark.parametrize("how", ["run", "start"])
def test_a_race_of_two_questions_ends_with_one_answer(engine, depth, how):
    @melra.workflow
    async def asking(name):
        return await melra.ask(name, name=name)

    @melra.workflow
    async def flow():
        ways = {
            "question": lambda name: melra.ask(name, name=name),
            "workflow": asking,
            "map": lambda name: asking.map([name]),
        }
        racing = {asyncio.ensure_future(ways[depth](name)): name for name in ("paid", "cancel")}
        done, rest = await asyncio.wait(racing, return_when=asyncio.FIRST_COMPLETED)
        for each in rest:
            each.cancel()
        return [racing[each] for each in done]

    def drive():
        found = getattr(engine, how)(flow, run_id="r")
        return found if how == "run" else found.wait(PATIENCE)

    assert len(drive().waiting) == 2
    engine.answer("r", "cancel", 1)
    assert drive().result == ["cancel"]


def test_a_change_whose_approval_came_too_late_is_never_made(engine, world):
    @melra.mutation(approval=True)
    async def pay():
        world.do("pay")

    def flow(seconds):
        async def body():
            with suppress(TimeoutError):
                await asyncio.wait_for(pay(), seconds) if seconds else await pay()
            return await melra.ask("Done?")

        return melra.workflow(name="flow")(body)

    handle = engine.start(flow(0.05), run_id="r")
    until(lambda: "ask" in engine.get("r").nodes)
    run = handle.wait(PATIENCE)
    assert [wait.node_id for wait in run.waiting] == ["ask"]
    with pytest.raises(melra.Refused):
        engine.approve(run.nodes["pay#1"].task_ids[0])
    assert world.calls == []


def test_a_limit_that_ran_out_with_nobody_driving_beats_an_approval(engine, world, monkeypatch):
    @melra.mutation(approval=True)
    async def pay():
        world.do("pay")

    @melra.workflow
    async def flow():
        try:
            await asyncio.wait_for(pay(), 60)
        except TimeoutError:
            return "invoiced"

    task_id, now = engine.run(flow, run_id="r").waiting[0].task_id, clock.now
    monkeypatch.setattr(clock, "now", lambda: now() + 61_000)
    engine.approve(task_id)
    assert (engine.run(flow, run_id="r").result, world.calls) == ("invoiced", [])


@pytest.mark.parametrize("swallowed", [False, True])
def test_a_plain_step_that_waits_holds_up_every_coroutine(engine, world, swallowed):
    pay = melra.mutation(name="pay")(lambda amount: world.do(amount))
    pay_large = melra.mutation(name="pay_large", approval=True)(lambda amount: world.do(amount))

    @melra.workflow
    async def clerk(amounts):
        while amounts:
            (pay_large if amounts[0] > 100 else pay)(amounts.pop(0))

    @melra.workflow
    async def flow():
        amounts = [500, 1, 2]
        await asyncio.gather(clerk(amounts), clerk(amounts), return_exceptions=swallowed)

    handle = engine.start(flow)
    (wait,) = handle.wait(PATIENCE).waiting
    assert world.calls == []
    engine.approve(wait.task_id)
    assert (handle.wait(PATIENCE).status, world.calls) == ("verified_complete", [500, 1, 2])


@pytest.mark.parametrize("through", ["workflow", "map"])
def test_what_a_cancelled_workflow_or_map_has_asked_is_withdrawn(engine, world, through):
    @melra.mutation(approval=True)
    async def pay(amount):
        world.do("pay")

    @melra.workflow
    async def confirm():
        try:
            await melra.ask("Pay?")
            await pay(1)
        finally:
            await tidy()

    @melra.mutation
    async def tidy():
        world.do("tidy")

    @melra.workflow
    async def flow():
        call = asyncio.ensure_future(confirm() if through == "workflow" else pay.map([1, 2]))
        await melra.ask("Give up?", name="quit")
        call.cancel()
        await melra.ask("Done?", name="done")

    handle = engine.start(flow, run_id="r")
    assert len(handle.wait(PATIENCE).waiting) > 1
    engine.answer("r", "quit", "yes")
    assert [wait.node_id for wait in handle.wait(PATIENCE).waiting] == ["done"]
    engine.answer("r", "done", "yes")
    assert handle.wait(PATIENCE).status == "verified_complete"
    assert world.calls == (["tidy"] if through == "workflow" else [])


def test_tasks_that_anyio_cancels_together_wake_in_one_order(engine):
    async def child(number):
        try:
            with anyio.fail_after(60):
                await anyio.sleep_forever()
        finally:
            with anyio.CancelScope(shield=True):
                await loop_echo(number)

    @melra.workflow
    async def flow():
        async with anyio.create_task_group() as group:
            for number in range(8):
                group.start_soon(child, number)
            await loop_echo("first")
            group.cancel_scope.cancel()
        await melra.ask("Done?")

    assert {engine.run(flow, run_id="r").status for _ in range(4)} == {"awaiting_input"}


def test_a_timer_that_is_set_while_a_plain_step_waits_is_not_recorded(engine):
    pay = melra.mutation(name="pay", approval=True)(lambda: None)

    async def paying():
        pay()
        return await asyncio.wait_for(loop_echo("paid"), 60)

    @melra.workflow
    async def flow():
        return await asyncio.gather(paying(), asyncio.sleep(0.001), return_exceptions=True)

    engine.approve(engine.run(flow, run_id="r").waiting[0].task_id)
    assert engine.run(flow, run_id="r").result == ["paid", None]


def test_a_plain_step_does_not_see_the_bodys_loop(engine):
    step = melra.read(name="step")(lambda: asyncio.run(asyncio.sleep(0.001, "its own")))

    @melra.workflow
    async def flow():
        return step(), await loop_echo(1)

    assert (engine.run(flow, run_id="r").result, fired(engine)) == (("its own", 1), [])


def test_a_withdrawn_call_goes_on_once_the_code_wants_it(engine, world):
    impatient = True

    @melra.mutation(approval=True)
    async def pay():
        return world.do("pay")

    @melra.workflow
    async def flow():
        paying = asyncio.ensure_future(pay())
        await loop_echo(1)
        paid = paying.cancel() if impatient else await paying
        return [paid, await melra.ask("Done?")]

    assert engine.run(flow, run_id="r").nodes["pay#1"].status == "cancelled"
    impatient = False
    engine.answer("r", "ask", "yes")
    engine.approve(task_of(engine.run(flow, run_id="r")))
    assert (engine.run(flow, run_id="r").result, world.calls) == (["pay", "yes"], ["pay"])


def test_one_branch_acts_on_its_answer_while_another_is_inside_a_step(either, world):
    @melra.mutation
    async def act(name):
        return await world.hold_async(name) if name == "held" else world.do(name)

    async def asking():
        return await act(await melra.ask("What?"))

    @melra.workflow
    async def flow():
        return await asyncio.gather(act("held"), asking())

    handle = either.start(flow, run_id="r")
    world.reached("held")
    either.answer("r", "ask", "quick")
    world.reached("quick")
    world.release("held")
    assert handle.wait(PATIENCE).result == ["held", "quick"]


def test_a_started_body_that_waits_is_not_replayed_unless_another_has_driven_it(engine, machine):
    passes = count(1)

    @melra.workflow
    async def flow():
        return [next(passes), *[await melra.ask("?", name=name) for name in "abc"]]

    handle = engine.start(flow, run_id="r")
    for name in "ab":
        handle.wait(PATIENCE)
        engine.answer("r", name, name)
    assert (handle.wait(PATIENCE).status, next(passes)) == ("awaiting_input", 2)
    with machine.open_engine() as other:
        other.run(flow, run_id="r")
    engine.answer("r", "c", "c")
    assert handle.wait(PATIENCE).result == [4, *"abc"]


async def in_a_group(*calls):
    async with asyncio.TaskGroup() as group:
        for call in calls:
            group.create_task(call)


async def as_they_come(*calls):
    for call in asyncio.as_completed(calls):
        await call


async def by_waiting(*calls):
    left = {asyncio.ensure_future(call) for call in calls}
    while left:
        _, left = await asyncio.wait(left, return_when=asyncio.FIRST_COMPLETED)


async def in_anyio(*calls):
    async def awaiting(call):
        await call

    async with anyio.create_task_group() as group:
        for call in calls:
            group.start_soon(awaiting, call)


@pytest.mark.parametrize("seed", long_beyond(4, range(30)))
def test_every_coroutine_gets_its_own_results_at_any_depth(engine, seed):
    numbers, delays, seen = count(), random.Random(), []

    @melra.mutation
    async def issue():
        await asyncio.sleep(delays.random() / 200)
        return next(numbers)

    async def branch(path, results):
        choose = random.Random(f"{seed}{path}")
        litter = [bytes(delays.randrange(400)) for _ in range(9)]  # Addresses differ each time.
        if len(path) < 7:
            join = choose.choice([asyncio.gather, in_a_group, as_they_come, by_waiting, in_anyio])
            ways = range(choose.choice([1, 1, 2]) if path else 3)
            await join(*[branch((*path, way), results) for way in ways])
        if choose.random() < 0.3:
            await asyncio.sleep(delays.random() / 200 + 0.0001)
        with suppress(TimeoutError):
            results.append((path, await asyncio.wait_for(issue(), choose.choice([0.003, 60]))))
        return len(litter)

    @melra.workflow
    async def flow():
        seen.append(results := [])
        await branch((), results)
        await melra.ask("Done?")

    for _ in range(3):
        assert engine.run(flow, run_id="r").status == "awaiting_input"
    assert seen[0]
    assert seen == [seen[0]] * 3


def test_as_completed_starts_its_coroutines_in_the_order_given(engine):
    async def errand(number, started):
        started.append(number)
        await loop_echo(number)

    @melra.workflow
    async def flow():
        started = []
        await as_they_come(*[errand(number, started) for number in range(40)])
        return started

    assert engine.run(flow).result == [*range(40)]


async def connecting(port):
    async with httpx.AsyncClient(trust_env=False) as client:
        await client.get(f"http://127.0.0.1:{port}")  # the line


async def opening_a_socket(port):
    await asyncio.open_connection("127.0.0.1", port)  # the line


async def using_a_thread(port):
    await asyncio.to_thread(threading.get_ident)  # the line


async def waiting_for_the_outside(port):
    await asyncio.Event().wait()  # the line


async def catching_it(port):
    with suppress(Exception):
        await asyncio.to_thread(threading.get_ident)  # the line
    await loop_echo("after")


async def awaiting_the_cancelled(port):
    (task := asyncio.create_task(asyncio.sleep(1))).cancel()
    await task  # the line


async def in_no_order(port):
    for each in asyncio.as_completed({anyio.sleep(0)}):  # the line
        await each


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize(
    "misuse",
    [
        connecting,
        opening_a_socket,
        using_a_thread,
        waiting_for_the_outside,
        catching_it,
        awaiting_the_cancelled,
        in_no_order,
    ],
)
def test_what_no_replay_could_repeat_suspends_the_run_and_names_its_line(engine, misuse):
    @melra.workflow
    async def flow():
        await misuse(listener.getsockname()[1])

    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        pytest.raises(melra.UsageError) as told,
    ):
        engine.run(flow, run_id="r")
    line = int(re.search(rf"{re.escape(__file__)}:(\d+)", str(told.value))[1])
    assert linecache.getline(__file__, line).endswith("# the line\n")
    del told
    gc.collect()  # while a coroutine that was never awaited is still excused
    assert (engine.get("r").status, dict(engine.get("r").nodes)) == ("suspended", {})


def test_a_body_that_blocks_holds_up_no_other(engine, world):
    @melra.workflow
    async def flow(name):
        return world.hold(name) if name == "held" else await loop_echo(name)

    held = engine.start(flow, "held")
    world.reached("held")
    assert engine.run(flow, "free").result == "free"
    world.release("held")
    assert held.wait(PATIENCE).result == "held"
