"""Changing code under live runs: `patched`, reworded prompts, and a worker with other code."""

import asyncio

import pytest

import melra
from tests.pipeline.world import RUN
from tests.support.machine import until
from tests.worker.crew import Crew


def order(world, patch):
    screen, charge, close = map(world.step, ("screen", "charge", "close"))

    def body():
        melra.ask("Paid?", name="paid")
        if patch():
            screen()
        charge()
        melra.ask("Arrived?", name="arrived")
        if patch():
            screen()
        close()

    return body


@pytest.mark.parametrize(
    ("answered", "effects"),
    [([], ["screen", "charge", "screen", "close"]), (["paid"], ["charge", "close"])],
)
def test_a_run_takes_the_new_way_unless_it_had_passed_the_patch(world, answered, effects):
    old, new = order(world, bool), order(world, lambda: melra.patched("screening"))
    world.run(old)
    for name in answered:
        world.answer(name=name)
        world.run(old)
    for name in ("paid", "arrived"):
        world.run(new)
        world.answer(name=name)
    assert world.run(new).status == "verified_complete"
    assert world.effects == effects


@pytest.mark.parametrize("kind", ["plain", "async"])
def test_each_item_of_a_map_answers_for_itself(world, kind):
    screen, charge = world.step("screen"), world.step("charge")

    def job(patch):
        def plain(name):
            melra.ask("Paid?", name=f"paid_{name}")
            if patch():
                screen(name)
            charge(name)

        async def awaited(name):
            await melra.ask("Paid?", name=f"paid_{name}")
            if patch():
                screen(name)
            charge(name)

        item = melra.workflow(name="item")(plain if kind == "plain" else awaited)

        async def body():
            await item.map("ab", key=str)

        return body

    world.run(job(bool))
    world.answer(name="paid_b")
    world.run(job(bool))
    world.answer(name="paid_a")
    assert world.run(job(lambda: melra.patched("screening"))).status == "verified_complete"
    assert world.effects == ["charge:b", "screen:a", "charge:a"]


def test_a_new_run_is_patched_in_every_branch_whether_or_not_that_is_awaited(world):
    async def branch(name):
        await melra.ask("Go on?", name=name)
        return [await melra.patched(name), bool(melra.patched(name))]

    async def body():
        return await asyncio.gather(branch("a"), branch("b"))

    for name in "ba":
        world.run(body)
        world.answer(name=name)
    assert world.run(body).result == [[True, True]] * 2


def test_the_next_history_takes_the_new_way(world):
    def job(patch):
        def body(seen: list[bool]):
            seen = [*seen, patch()]
            melra.receive("go")
            return seen if len(seen) == 2 else melra.continue_as_new(seen)

        return body

    world.run(job(bool), [])
    for _ in range(2):
        world.engine.send(RUN, "go")
    assert world.run(job(lambda: melra.patched("new")), []).result == [False, True]


APP = """\
import melra

@melra.mutation
def note(text: str) -> None:
    with open({ledger!r}, "a") as ledger:
        print(text, file=ledger)

@melra.workflow
def revived() -> None:
    note({first!r})
    melra.ask("Go on?", name="go")
    note("last")
"""


def test_a_worker_with_other_code_tries_a_suspended_run_again_and_only_once(tmp_path):
    crew = Crew(tmp_path, None)

    def deploy(first):
        (crew.work / "app.py").write_text(APP.format(ledger=str(crew.work / "ledger"), first=first))
        return crew.spawn("worker", "--app", "app.py")

    def stop_once(worker, condition):
        until(condition)
        worker.terminate()
        worker.wait()

    def suspensions():
        return [each["type"] for each in engine.events(RUN)].count("workflow.suspended")

    def has_driven(run_id):
        """By then it has looked at the suspended ones."""
        engine.enqueue("app:revived", run_id=run_id)
        return lambda: engine.get(run_id).status == "awaiting_input"

    try:
        with crew.open_engine() as engine:
            stop_once(deploy("first"), has_driven(RUN))
            engine.answer(RUN, "go", "yes")
            stop_once(deploy("changed"), lambda: suspensions() == 1)
            stop_once(deploy("changed"), has_driven("other"))
            assert suspensions() == 1
            engine.pause("other")
            stop_once(deploy("first"), lambda: engine.get(RUN).status == "verified_complete")
            assert engine.get("other").status == "paused"
        assert crew.ledger == ["first", "changed", "last"]
    finally:
        crew.close()
