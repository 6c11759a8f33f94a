"""`continue_as_new`, and reads whose large arguments are recorded by digest."""

import asyncio

import pytest

import melra
from melra.api.lookup import open_task
from melra.core import commands as cmd
from melra.core import plan
from melra.core.due import due_at_call
from melra.core.values import Fault, Program
from melra.log import codec, upkeep
from tests.core.rig import CHANGE, HOLDS, Rig
from tests.pipeline.world import RUN, Declined
from tests.talking.kit import flow, prune, state_of


def counter(total: int) -> int:
    if (message := melra.receive("add", "stop")).topic == "stop":
        return total
    return melra.continue_as_new(total + message.value)


@pytest.mark.both_stores
def test_a_run_goes_on_under_its_id_with_its_inbox_and_its_keys(world, engine):
    world.run(counter, 0)
    for n in range(100):
        engine.send(RUN, "add", n, key=f"k{n}")
    assert world.run(counter, 0).nodes.keys() == {"melra.receive#1"}
    engine.send(RUN, "add", 1000, key="k3")
    upkeep.rebuild(engine._embedding.runtime.journal)
    engine.send(RUN, "add", 1000, key="k4")
    engine.send(RUN, "stop")
    assert world.run(counter, 0).result == sum(range(100))
    assert len(engine.runs()) == 1


@pytest.mark.both_stores
def test_loading_a_run_reads_as_much_after_many_histories_as_after_few(world, engine, monkeypatch):
    decode, rows, counts = codec.decode_stored, [], []
    monkeypatch.setattr(codec, "decode_stored", lambda *row: rows.append(1) or decode(*row))
    step = world.step("tick", melra.read)

    def body(n: int) -> None:
        step(n)
        if n in (100, 500):
            melra.receive("go")
        melra.continue_as_new(n + 1)

    for history in (100, 500):
        world.run(body, 0)
        rows.clear()
        assert state_of(engine, RUN).run.history == history
        counts.append(len(rows))
        engine.send(RUN, "go")
    assert max(counts) < 100


@pytest.mark.both_stores
def test_each_history_has_step_keys_of_its_own_and_keeps_its_receipts(world, engine):
    keys, tasks = [], []

    @melra.mutation
    def charge() -> None:
        keys.append(melra.step_key())
        tasks.append(melra.step_key(attempt=True))

    async def body(left: int) -> None:
        charge()
        if left:
            async with asyncio.TaskGroup():
                await melra.continue_as_new(left - 1)

    assert world.run(body, 2).status == "verified_complete"
    assert len(set(keys)) == 3
    for task_id in tasks:
        task = open_task(engine._embedding.runtime, task_id).state.task(task_id)
        assert task.status == "verified_success"
    assert prune(engine).runs == 1


def test_a_receive_that_is_left_waiting_takes_nothing_from_the_next_history(world, engine):
    async def body(ticks: int) -> int:
        stop, tick = (asyncio.ensure_future(melra.receive(each)) for each in ("stop", "tick"))
        await asyncio.wait([stop, tick], return_when=asyncio.FIRST_COMPLETED)
        return ticks if stop.done() else melra.continue_as_new(ticks + 1)

    for _ in range(3):
        world.run(body, 0)
        engine.send(RUN, "tick")
    world.run(body, 0)
    engine.send(RUN, "stop")
    assert world.run(body, 0).result == 3


def test_a_failure_undoes_only_its_own_history(world):
    book = world.step("book", undo=world.undo)

    def body(n: int) -> None:
        book(n)
        if n == 1:
            raise melra.Fail("no more")
        melra.continue_as_new(n + 1)

    world.failure(body, 0)
    assert world.effects == ["book:0", "book:1", "undo book:1"]


def test_a_history_does_not_end_while_a_change_is_in_doubt(world, engine):
    @melra.mutation
    async def charge() -> None:
        world.do("charge")
        await asyncio.sleep(0.05)
        raise ConnectionError

    async def body(n: int) -> int:
        if n:
            return n
        try:
            await asyncio.wait_for(charge(), 0.001)
        except TimeoutError:
            melra.continue_as_new(1)

    engine.resolve(world.parked(body, 0).task_id, melra.Applied(None))
    assert world.run(body, 0).result == 1
    assert world.effects == ["charge"]


def test_a_cancel_reaches_the_children_of_earlier_histories_and_a_child_may_continue(world, engine):
    child = flow(counter)

    def body(first: bool) -> int:
        if first:
            melra.spawn(child, 0)
            melra.continue_as_new(False)
        other = melra.spawn(child, 0)
        for topic in ("add", "add", "stop"):
            melra.send(other.id, topic, 2)
        melra.ask(f"Is it {other.result()}?")

    run = world.run(body, True)
    assert run.waiting[0].prompt == "Is it 4?"
    engine.cancel(RUN)
    assert [engine.get(each).status for each in run.children] == ["cancelled", "verified_complete"]


def test_a_run_keeps_its_place_in_a_limit_and_a_rate_still_counts_earlier_histories(world, engine):
    step = world.step("call", limit=melra.Limit("across_histories", rate=50, per=0.05))

    def body(left: int) -> None:
        step()
        return melra.continue_as_new(left - 1) if left else melra.receive("never")

    limited = flow(body, limit=melra.Limit("everlasting", concurrency=1))
    engine.run(limited, 60, run_id=RUN)
    assert len(world.effects) == 61
    assert state_of(engine, RUN).run.has_permits


def test_updates_go_on_across_histories(world, engine):
    def body(n: int) -> None:
        melra.emit("n", n)
        return melra.continue_as_new(n + 1) if n < 3 else None

    world.run(body, 0)
    assert [(each.offset, each.value) for each in engine.follow(RUN)] == [
        (n + 1, n) for n in range(4)
    ]


def test_it_is_refused_in_a_called_workflow_and_with_arguments_that_do_not_fit(world):
    inner = melra.workflow(name="continues")(lambda: melra.continue_as_new())
    world.raises(melra.UsageError, lambda: inner(), match="melra.spawn")
    world.raises(melra.UsageError, lambda: melra.continue_as_new(1), match="arguments_invalid")


def test_a_growing_history_that_is_passed_to_a_read_is_stored_once(world, engine):
    @melra.read
    def model(history: list[str]) -> str:
        return f"{len(history):400}"

    def agent(first):
        def body():
            history = [first]
            for _ in range(200):
                history.append(model(history))
            melra.ask("Go on?")

        return body

    world.run(agent("hello"))
    assert engine._embedding.runtime.journal.stream(RUN).size_bytes < 200 * 2000
    world.answer()
    assert world.run(agent("hello")).status == "verified_complete"


def test_a_large_argument_that_has_changed_diverges_but_not_for_the_order_of_its_keys(world):
    size = melra.read(name="size")(lambda given: len(given))

    def body(given):
        return lambda: (size(given), melra.ask("Go on?"))[0]

    world.run(body({1: "x" * 5000, 2: {"a": 1, "b": 2}}))
    world.raises(melra.Diverged, body({1: "y" * 5000, 2: {}}), match="argument `given`")
    assert world.run(body({2: {"b": 2, "a": 1}, 1: "x" * 5000})).status == "awaiting_input"


def test_an_error_that_quotes_a_large_argument_is_masked(world, engine):
    secret = "kq7Zp1-made-up-by-the-body"

    @melra.read(retries=1, backoff=0)
    def model(history: list[str]) -> None:
        raise Declined(f"cannot take {history[-1]}")

    error = world.failure(lambda: model(["x" * 5000, secret]))
    assert secret in str(error)
    assert secret not in str(engine.events(RUN))


def test_a_read_that_needs_approval_shows_its_large_arguments(world):
    look = melra.read(name="look", approval=True)(lambda text: None)
    (wait,) = world.run(lambda: look("x" * 5000)).waiting
    assert wait.arguments == {"text": "x" * 5000}


def test_a_late_outcome_of_an_ended_history_is_no_error():
    rig = Rig(plan.Call("pay#1", (), CHANGE, True), closed=False, program=Program(b"{}"))
    rig.admit(due_at_call(rig.state, rig.state.nodes["pay#1"], rig.now))
    task_id = rig.task("pay#1").id
    rig.crash()
    rig.find("pay#1", cmd.Applied((HOLDS,), b"{}"))
    rig.do(cmd.ReportEvidence(task_id, (HOLDS,)))
    rig.do(cmd.CloseGraph(None, Program(b"{}")), cmd.Continue())
    assert rig.state.run.history == 1
    result = cmd.ReportResult(task_id, b"{}")
    failure = cmd.ReportFailure(task_id, Fault("broken", "it broke"), False)
    assert rig.do(result, failure, cmd.ReportRepeatable(report=result, epoch=1)) == []
