"""Concurrent coroutines in an async body replay as they first ran."""

import asyncio
import random
from contextlib import suppress
from itertools import count

import pytest

import melra
from melra.pipeline.replay import Replay
from tests.api.world import Declined, eventually
from tests.support.machine import long_beyond, until


@melra.read
async def turns_tick() -> None:
    pass


async def nested(call, depth):
    return await (asyncio.gather(nested(call, depth - 1)) if depth else call)


async def ticks(times):
    for _ in range(times):
        await turns_tick()


@pytest.mark.parametrize(
    "through", ["step", "map", "threads", "workflow", "failing workflow", "workflow map", "gathers"]
)
def test_gathered_coroutines_get_the_same_results_on_replay(engine, through):
    issued, seen = [], []

    @melra.read
    async def look(name):
        await eventually(lambda: name == "quick" or issued)

    @melra.read
    def look_on_a_thread(name):
        until(lambda: name == "quick" or issued)

    @melra.workflow
    async def inner(name, fails=False):
        await look(name)
        if fails:
            raise ValueError

    @melra.mutation
    async def issue():
        issued.append(len(issued))
        return issued[-1]

    ways = {
        "step": look,
        "map": lambda name: look.map([name]),
        "threads": lambda name: look_on_a_thread.map([name]),
        "workflow": inner,
        "workflow map": lambda name: inner.map([name]),
        "gathers": lambda name: nested(look(name), 6),
        "failing workflow": lambda name: inner(name, fails=True),
    }

    async def errand(name):
        with suppress(ValueError):
            await ways[through](name)
        return await issue()

    @melra.workflow
    async def flow():
        seen.append(await asyncio.gather(errand("slow"), errand("quick")))
        await melra.ask("Done?")

    for _ in range(2):
        engine.run(flow, run_id="r")
    assert (seen, issued) == ([[1, 0], [1, 0]], [0, 1])


def test_hundreds_of_gathered_coroutines_get_the_same_results_on_replay(engine):
    numbers, delays, seen = count(), random.Random(1), []

    @melra.read
    async def look():
        await asyncio.sleep(delays.random() / 20)

    @melra.workflow
    async def inner():
        await look()

    @melra.mutation
    async def issue():
        return next(numbers)

    async def errand(index):
        await (inner if index % 2 else look)()
        return await issue()

    @melra.workflow
    async def flow():
        seen.append(await asyncio.gather(*map(errand, range(300))))
        await melra.ask("Done?")

    for _ in range(2):
        engine.run(flow, run_id="r")
    assert (seen[1], next(numbers)) == (seen[0], 300)


def test_a_map_that_is_retried_ends_anew(engine):
    tries = []

    @melra.read
    async def look(item):
        tries.append(item)
        if len(tries) == 1:
            raise Declined

    @melra.workflow
    async def flow():
        await look.map([])
        await look.map(["a"])

    with pytest.raises(melra.RunFailed):
        engine.run(flow, run_id="r")
    assert engine.retry("r").status == "verified_complete"
    ends = [e["data"]["callId"] for e in engine.events("r") if e["type"] == "workflow.map_ended"]
    assert ends == ["look#1", "look#2", "look#2"]


@pytest.mark.parametrize("way", ["plain", "async", "map"])
def test_a_new_change_waits_until_the_whole_record_has_been_heard(engine, world, way):
    send = melra.mutation(name="send")(lambda name: world.do(name))

    @melra.mutation
    async def post(name):
        world.do(name)

    @melra.read
    async def lag():
        await eventually(lambda: world.calls)

    @melra.workflow
    async def child():
        await lag()
        await melra.ask("Go?", name="go")
        if way == "plain":
            send("child")
        else:
            await (post("child") if way == "async" else send.map(["child"]))

    async def sibling():
        await ticks(10)
        await post("sibling")

    @melra.workflow
    async def flow():
        await asyncio.gather(child(), sibling())

    engine.run(flow, run_id="r")
    engine.answer("r", "go", "yes")
    assert engine.run(flow, run_id="r").status == "verified_complete"
    assert world.calls == ["sibling", "child"]


def test_an_approved_step_runs_while_a_called_workflow_still_waits(engine, world):
    @melra.mutation(approval=True)
    async def pay():
        world.do("pay")

    @melra.read
    async def lag():
        await eventually(lambda: "pay#1" in engine.get("r").nodes)

    @melra.workflow
    async def child():
        await lag()
        await melra.ask("Go?")

    async def sibling():
        await ticks(10)
        await pay()

    @melra.workflow
    async def flow():
        await asyncio.gather(child(), sibling())

    waits = engine.run(flow, run_id="r").waiting
    engine.approve(next(wait.task_id for wait in waits if wait.task_id))
    assert (engine.run(flow, run_id="r").status, world.calls) == ("awaiting_input", ["pay"])


@pytest.mark.parametrize("through", ["workflow", "map"])
def test_nobody_is_asked_to_approve_a_run_that_has_failed_elsewhere(engine, world, through):
    @melra.mutation(approval=True)
    async def pay():
        world.do("pay")

    @melra.read
    async def refuse(item=None):
        await eventually(lambda: "pay#1" in engine.get("r").nodes)
        raise Declined

    @melra.workflow
    async def child():
        await refuse()

    @melra.workflow
    async def flow():
        await asyncio.gather(child() if through == "workflow" else refuse.map([1]), pay())

    with pytest.raises(melra.RunFailed):
        engine.run(flow, run_id="r")
    assert world.calls == []


def test_a_semaphore_shared_with_a_called_workflow_is_taken_in_the_same_order(engine):
    taken = []

    async def holding(semaphore, name):
        async with semaphore:
            taken.append(name)
            await turns_tick()

    @melra.read
    async def lag():
        await eventually(lambda: taken)

    @melra.workflow
    async def child(semaphore):
        await ticks(3)
        await holding(semaphore, "child")

    async def sibling(semaphore):
        await lag()
        await holding(semaphore, "sibling")

    @melra.workflow
    async def flow():
        semaphore = asyncio.Semaphore(1)
        await asyncio.gather(child(semaphore), sibling(semaphore))
        await melra.ask("Done?")

    for _ in range(2):
        engine.run(flow, run_id="r")
    assert taken == ["child", "sibling"] * 2


def test_calls_that_a_failure_keeps_a_body_from_are_not_forgotten_ones(engine, world):
    @melra.mutation(fails_on=Declined)
    async def send(name):
        if name == "a":
            raise Declined
        world.do(name)

    @melra.workflow
    async def flow():
        try:
            for call in [send(name) for name in "abc"]:
                await call
        except Declined:
            await send("apology")

    assert (engine.run(flow).status, world.calls) == ("verified_complete", ["apology"])


def test_calls_made_ready_before_the_one_that_fails_are_not_forgotten_ones(engine, world):
    @melra.mutation
    async def send(name):
        world.do(name)

    @melra.read
    async def book():
        raise Declined

    @melra.workflow
    async def flow():
        try:
            for sending in [send("first"), send("second")]:
                await sending
                await book()
        except Declined:
            await send("apology")

    assert (engine.run(flow).status, world.calls) == ("verified_complete", ["first", "apology"])


def test_a_map_whose_bug_is_mended_does_not_overtake_the_record(engine, world):
    store = melra.mutation(name="store")(lambda name: world.do(name))
    lag = melra.read(name="lag")(lambda: until(lambda: world.calls) and None)
    bugs = [KeyError("typo")]

    @melra.workflow
    def item(name):
        lag()
        if bugs:
            raise bugs.pop()
        store(name)

    async def sibling():
        await ticks(30)
        store("sibling")

    @melra.workflow
    async def flow():
        await asyncio.gather(item.map(["item"]), sibling())

    with pytest.raises(KeyError):
        engine.run(flow, run_id="r")
    assert engine.run(flow, run_id="r").status == "verified_complete"
    assert world.calls == ["sibling", "item"]


@pytest.mark.parametrize("receipts", [1, 2])
def test_a_plain_step_goes_on_from_its_approval_while_others_catch_up(
    engine, world, receipts, monkeypatch
):
    pay = melra.mutation(name="pay", approval=True)(lambda: world.do("pay"))
    send = melra.mutation(name="send")(lambda name: world.do(name))
    confirm = melra.workflow(name="confirm")(lambda: send.map(["receipt"] * receipts))

    @melra.workflow
    async def order(pays):
        if pays:
            pay()
            confirm()
        else:
            await lag()

    @melra.read
    async def lag():
        await eventually(lambda: world.calls)

    async def sibling():
        await ticks(3)
        send("sibling")

    @melra.workflow
    async def flow():
        await asyncio.gather(order.map([True, False]), sibling())

    with monkeypatch.context() as format_1:  # in whose records other coroutines have gone on
        format_1.setattr(Replay, "block_async_body", lambda replay: None)
        engine.approve(engine.run(flow, run_id="r").waiting[0].task_id)
    assert engine.run(flow, run_id="r").status == "verified_complete"
    assert world.calls == ["sibling", "pay"] + ["receipt"] * receipts


@pytest.mark.parametrize("mapped", [False, True])
def test_a_mutation_that_is_moved_in_from_a_sibling_is_not_repeated(engine, world, mapped):
    charge = melra.mutation(name="charge")(lambda: world.do("charge"))
    moved = False

    @melra.read
    async def lag():
        await eventually(lambda: world.calls)

    @melra.workflow
    async def order(item):
        await lag()
        if moved:
            charge()
        await melra.ask("Ship?")

    async def sibling():
        await turns_tick()
        if not moved:
            charge()

    @melra.workflow
    async def flow():
        await asyncio.gather(order.map([1]) if mapped else order(1), sibling())

    engine.run(flow, run_id="r")
    moved = True
    with pytest.raises(melra.Diverged, match="mutation charge#1 has not been called"):
        engine.run(flow, run_id="r")
    assert (engine.get("r").status, world.calls) == ("suspended", ["charge"])


@pytest.mark.parametrize("was", ["before", "after"])
def test_a_mutation_that_is_moved_into_a_mapped_workflow_diverges(engine, world, was):
    charge = melra.mutation(name="charge")(lambda: world.do("charge"))
    place = was

    @melra.workflow
    async def order(item):
        await turns_tick()
        if place == "inside":
            charge()
        if was == "before":
            await melra.ask("Ship?")

    @melra.workflow
    async def flow():
        if place == "before":
            charge()
        await order.map([1])
        if place == "after":
            charge()
        await melra.ask("Done?")

    engine.run(flow, run_id="r")
    place = "inside"
    with pytest.raises(melra.Diverged, match="charge#1 has not been called"):
        engine.run(flow, run_id="r")
    assert world.calls == ["charge"]


def some_code(choose, depth=0):
    """A tree of what a coroutine does, in order."""
    kinds = ["issue", "issue", "map", "ask", "approved", "refused"]
    kinds += ["gather", "gather", "workflow", "workflow map"] * (depth < 3)
    return [
        (kind, [some_code(choose, depth + 1) for _ in range(2 if "workflow" in kind else 3)])
        if (kind := choose.choice(kinds)) in kinds[6:]
        else (kind, None)
        for _ in range(choose.randint(1, 2))
    ]


@pytest.mark.parametrize("seed", long_beyond(4, range(40)))
def test_any_mixture_gives_each_call_the_same_result_in_every_pass(engine, seed):
    choose, numbers, results = random.Random(seed), count(), {}
    code = [("gather", [some_code(choose, 1) for _ in range(3)])]

    async def next_number(item=None):
        await asyncio.sleep(choose.random() / 100)
        return next(numbers)

    issue = melra.mutation(name="issue")(next_number)
    approved = melra.mutation(name="approved", approval=True)(next_number)

    @melra.read
    async def refused():
        await asyncio.sleep(choose.random() / 100)
        raise Declined

    async def follow(steps, path):
        for index, (kind, parts) in enumerate(steps):
            here = (*path, index)
            branches = [(part, (*here, number)) for number, part in enumerate(parts or ())]
            with suppress(Declined):
                result = await {
                    "issue": issue,
                    "map": lambda: issue.map([0]),
                    "ask": lambda: melra.ask("?"),
                    "approved": approved,
                    "refused": refused,
                    "gather": lambda b=branches: asyncio.gather(*(follow(*each) for each in b)),
                    "workflow": lambda b=branches: child(b[0]),
                    "workflow map": lambda b=branches: child.map(b),
                }[kind]()
                results.setdefault(here, []).append(result)

    @melra.workflow
    async def child(branch):
        await follow(*branch)

    @melra.workflow
    async def flow():
        await follow(code, ())

    while (run := engine.run(flow, run_id="r")).waiting:
        wait = choose.choice(run.waiting)
        if wait.task_id:
            engine.approve(wait.task_id)
        else:
            engine.answer("r", wait.node_id, f"for {wait.node_id}")
    assert run.status == "verified_complete"
    assert [place for place, seen in results.items() if seen.count(seen[0]) < len(seen)] == []
    issued = [seen[0] for seen in results.values() if seen[0] is not None]
    flat = [each[0] if isinstance(each, list) else each for each in issued]
    assert sorted(each for each in flat if isinstance(each, int)) == list(range(next(numbers)))
