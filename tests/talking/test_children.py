"""Children: each starts once, is driven with its parent, and is reached by a cancel."""

import asyncio
import threading
from dataclasses import dataclass

import pytest

import melra
from melra.api.supervisor import Supervisor
from melra.core.decide import talking
from melra.log.sharing import SharedStreams
from tests.pipeline.world import RUN, Declined
from tests.support.machine import until
from tests.talking.kit import flow, prune


@dataclass
class Receipt:
    total: int


@pytest.mark.both_stores
def test_a_parent_gets_the_results_of_children_that_are_runs_of_their_own(world, engine):
    charge = world.step("charge")

    @flow
    def pay(n: int) -> Receipt:
        charge(n)
        return Receipt(n)

    def parent():
        children = [melra.spawn(pay, n) for n in range(40)]
        return sum(each.result().total for each in children)

    run = world.run(parent)
    assert run.result == sum(range(40))
    assert sorted(world.effects) == sorted(f"charge:{n}" for n in range(40))
    first = engine.get(run.children[0])
    assert (first.parent, first.result, run.parent) == (RUN, Receipt(0), None)


@pytest.mark.both_stores
def test_an_async_parent_gathers_async_children_and_grandchildren(world):
    charge = world.step("charge")

    @flow
    async def tree(path: str) -> int:
        if len(path) == 3:
            charge(path)
            return 1
        children = [await melra.spawn(tree, path + each) for each in "ab"]
        return sum(await asyncio.gather(*(each.result() for each in children)))

    assert world.run(tree, "").result == 8
    assert len(set(world.effects)) == len(world.effects) == 8


def test_a_childs_failure_is_raised_the_same_on_every_replay(world):
    charge = world.step("charge", fails_on=Declined, raises={"charge": Declined("no funds")})
    seen = []

    @flow
    def pay() -> None:
        charge()

    def parent():
        try:
            melra.spawn(pay).result()
        except melra.RunFailed as failed:
            seen.append((failed.run.status, failed.run.parent, repr(failed.__cause__)))
        melra.ask("Go on?")

    world.run(parent)
    world.answer()
    assert world.run(parent).status == "verified_complete"
    assert set(seen) == {("failed", RUN, "Declined('no funds')")}
    assert len(seen) > 1


@pytest.mark.both_stores
def test_to_retry_a_parent_retries_the_child_that_failed_it(world, engine):
    reserve = world.step("reserve")
    charge = world.step("charge", fails_on=Declined, raises={"charge": Declined()})

    @flow
    def pay() -> str:
        reserve()
        return charge()

    assert isinstance(world.failure(lambda: melra.spawn(pay).result()), melra.RunFailed)
    assert engine.retry(RUN).result == "charge"
    assert world.effects == ["reserve", "charge", "charge"]


@pytest.mark.both_stores
def test_a_parent_shows_what_its_child_needs_of_a_person(world, engine):
    publish = world.step("publish", approval=True)

    @flow
    def release() -> str:
        return publish() + melra.ask("Announce?", name="announce")

    @flow
    def middle() -> str:
        return melra.spawn(release).result()

    def parent():
        return melra.spawn(middle).result()

    run = world.run(parent)
    (wait,) = run.waiting
    assert (run.status, wait.node_id) == ("awaiting_approval", "publish#1")
    engine.approve(wait.task_id)
    (wait,) = (run := world.run(parent)).waiting
    assert (run.status, wait.prompt) == ("awaiting_input", "Announce?")
    engine.answer(wait.run_id, "announce", "!")
    assert world.run(parent).result == "publish!"
    assert world.effects == ["publish"]


def test_a_childs_doubt_parks_its_parent_until_it_is_resolved(world, engine):
    charge = world.step("charge", raises={"charge": ConnectionError()})

    @flow
    def pay() -> str:
        return charge()

    def parent():
        return melra.spawn(pay).result()

    engine.resolve(world.parked(parent).task_id, melra.Applied("ch_1"))
    assert world.run(parent).result == "ch_1"
    assert world.effects == ["charge"]


def test_a_bug_in_a_child_is_raised_to_the_caller_and_a_mend_lets_both_go_on(world):
    charge = world.step("charge")

    suffixes = {}

    @flow
    def pay():
        return charge() + suffixes["ok"]

    def parent():
        return melra.spawn(pay).result()

    world.raises(KeyError, parent)
    assert "is suspended" in world.now.waiting[0].error

    suffixes["ok"] = ""
    assert world.run(parent).result == "charge"
    assert world.effects == ["charge"]


@pytest.mark.both_stores
def test_a_cancel_reaches_and_undoes_all_but_a_detached_child(world, engine):
    book = world.step("book", undo=world.undo)

    @flow
    def leaf(name: str) -> None:
        book(name)
        melra.receive("never")

    @flow
    def middle() -> None:
        melra.spawn(leaf, "deep").result()

    def parent():
        melra.spawn(leaf.options(detached=True), "free")
        melra.spawn(middle).result()

    free, attached = world.run(parent).children
    assert engine.handle(free).wait(30).status == "awaiting_input"
    assert engine.cancel(RUN, compensate=True).status == "cancelled"
    (deep,) = engine.get(attached).children
    statuses = [engine.get(each).status for each in (free, attached, deep)]
    assert statuses == ["awaiting_input", "cancelled", "cancelled"]
    assert sorted(world.effects) == ["book:deep", "book:free", "undo book:deep"]


def test_one_retry_takes_up_every_failed_child(world, engine):
    charge = world.step(
        "charge", fails_on=Declined, raises={f"charge:{n}": Declined() for n in "ab"}
    )
    pay = flow(lambda name: charge(name))
    world.failure(lambda: [each.result() for each in [melra.spawn(pay, name) for name in "ab"]])
    assert engine.retry(RUN).result == ["charge:a", "charge:b"]


def test_what_a_child_hides_in_its_error_is_hidden_in_its_parents(world, engine):
    secret = "tok_91c2e77ab0f3d4"
    token = melra.read(name="token")(lambda: secret)

    @flow
    def login() -> None:
        raise melra.Fail(f"{token()} is refused")

    assert secret in str(world.failure(lambda: melra.spawn(login).result()))
    assert secret not in str(engine.events(RUN))


def test_a_cancelled_child_fails_its_parent(world, engine):
    @flow
    def waits() -> None:
        melra.receive("never")

    def parent():
        melra.spawn(waits).result()

    engine.cancel(world.run(parent).children[0])
    assert "was cancelled" in str(world.failure(parent))


def test_run_returns_only_once_a_child_that_nobody_waits_for_is_at_rest(world):
    send = world.step("send")

    @flow
    def later() -> None:
        melra.sleep(0.05)
        send()

    world.run(lambda: melra.spawn(later.options(delay=0.05)) and None)
    assert world.effects == ["send"]


def test_run_does_not_wait_for_a_detached_child_which_its_engine_goes_on_with(world, engine):
    go = threading.Event()

    @melra.read
    def slow() -> bool:
        return go.wait(30)

    @flow
    def background() -> bool:
        return slow()

    (child,) = world.run(lambda: melra.spawn(background.options(detached=True)) and None).children
    go.set()
    assert engine.handle(child).wait(30).result is True


def test_run_waits_for_a_detached_child_whose_result_is_wanted(world):
    @flow
    def slow() -> int:
        melra.sleep(0.25)
        return 5

    assert world.run(lambda: melra.spawn(slow.options(detached=True)).result()).result == 5


@pytest.mark.both_stores
def test_run_waits_for_what_a_worker_has_taken_and_spawned(machine, world):
    @flow
    def tree(depth: int) -> int:
        melra.sleep(0.03)
        children = [melra.spawn(tree, depth - 1) for _ in range(2 * (depth > 0))]
        melra.sleep(0.25 * (not depth))
        return 1 + sum(each.result() for each in children)

    with machine.open_engine(workspace=machine.work) as other:
        other.work()
        assert world.run(tree, 3).result == 15


@pytest.mark.both_stores
@pytest.mark.parametrize("how", ["start", "enqueue"])
def test_more_parents_than_there_are_slots_do_not_keep_their_children_waiting(world, engine, how):
    @flow
    def double(n: int) -> int:
        return 2 * n

    @flow
    def parent(n: int) -> int:
        return melra.spawn(double, n).result()

    if how == "enqueue":
        engine.work(concurrency=2)
    handles = [getattr(engine, how)(parent, n) for n in range(12)]
    assert [each.wait(60).result for each in handles] == [2 * n for n in range(12)]


def test_children_keep_to_their_limit(world):
    running, most = set(), []

    @melra.read
    def enter(n: int) -> None:
        running.add(n)
        most.append(len(running))

    @melra.read
    def leave(n: int) -> None:
        running.remove(n)

    def limited(n: int) -> int:
        enter(n)
        leave(n)
        return n

    child = flow(limited, limit=melra.Limit("children_in_twos", concurrency=2))
    run = world.run(lambda: [each.result() for each in [melra.spawn(child, n) for n in range(9)]])
    assert run.result == [*range(9)]
    assert max(most) <= 2


@pytest.mark.parametrize("where", ["workflow", "step", "delayed"])
def test_to_wait_for_a_child_under_the_parents_full_limit_is_an_error(world, where):
    limit = melra.Limit(f"parent_and_its_childs_{where}", concurrency=1)
    charge = world.step("charge", limit=limit if where == "step" else ())

    def pay() -> None:
        charge()

    def parent() -> None:
        melra.spawn(child.options(delay=60 * (where == "delayed"))).result()

    child = flow(pay, limit=() if where == "step" else limit)
    world.raises(melra.UsageError, flow(parent, limit=limit), match="limit_deadlock")
    assert world.effects == []


def test_a_changed_spawn_diverges_and_starts_no_second_child(world, engine):
    @flow
    def noop(n: int) -> None: ...

    def parent(n):
        return lambda: (melra.spawn(noop, n), melra.ask("Go on?"))[1]

    world.run(parent(1))
    world.raises(melra.Diverged, parent(2), match="different argument `n`")
    world.answer()
    world.raises(melra.Diverged, lambda: melra.ask("Go on?"), match="noop.*#1 has not been called")
    assert len(engine.runs()) == 2


@pytest.mark.parametrize(
    ("limit", "code"), [("MAX_DEPTH", "children_too_deep"), ("MAX_CHILDREN", "children_too_many")]
)
def test_spawning_beyond_a_limit_is_refused(world, monkeypatch, limit, code):
    monkeypatch.setattr(talking, limit, 3)

    @flow
    def endless(depth: int) -> str:
        try:
            while limit == "MAX_CHILDREN" and not depth:
                melra.spawn(endless, 1)
            return melra.spawn(endless, depth + 1).result() if limit == "MAX_DEPTH" else ""
        except melra.Refused as refusal:
            return refusal.code

    assert world.run(endless, 0).result == code
    assert len(world.engine.runs()) == 4


@pytest.mark.both_stores
def test_pruning_leaves_the_child_of_a_live_parent_and_the_parent_of_a_live_child(world, engine):
    @flow
    def quick() -> int:
        return 1

    @flow
    def slow() -> None:
        melra.receive("go")

    def parent():
        first, _ = melra.spawn(quick), melra.spawn(slow)
        melra.ask("Go on?")
        return first.result()

    _, waiting = world.run(parent).children
    assert prune(engine).runs == 0
    world.answer()
    assert world.run(parent).result == 1
    assert prune(engine).runs == 1
    engine.send(waiting, "go")
    engine.resume(waiting)
    until(lambda: prune(engine).runs == 2)


def test_what_cannot_be_spawned_is_refused_before_anything_is_recorded(world, engine):
    class Shop:
        @melra.workflow
        def sell(self) -> None: ...

    world.raises(melra.UsageError, lambda: melra.spawn(Shop().sell), match="is a method")
    world.raises(melra.UsageError, lambda: melra.spawn(print), match="not a workflow")
    with pytest.raises(melra.UsageError, match="outside a run"):
        melra.spawn(print)
    assert len(engine.runs()) == 1


def test_ctrl_c_in_a_parents_step_leaves_no_child_watched(world, engine, monkeypatch):
    supervisors, watch = [], Supervisor.watch
    monkeypatch.setattr(Supervisor, "watch", lambda *its: (supervisors.append(its[0]), watch(*its)))
    child = flow(lambda: melra.receive("go").value)
    stop = world.step("stop", raises={"stop": KeyboardInterrupt()})
    world.raises(KeyboardInterrupt, lambda: (melra.spawn(child), stop()))
    assert [each.runs for each in supervisors] == [{}]


def test_a_retry_reaches_a_child_whose_failure_was_caught_once_and_then_let_go(world, engine):
    charge = world.step("charge", raises={"charge": Declined()}, fails_on=Declined)
    pay = flow(lambda: charge())

    @flow
    def parent():
        child = melra.spawn(pay)
        with pytest.raises(melra.RunFailed):
            child.result()
        return child.result()

    world.raises(melra.RunFailed, parent)
    assert engine.retry(RUN).result == "charge"


def test_a_child_that_a_failed_commit_has_left_unloaded_is_loaded_again(world, monkeypatch, caplog):
    take, child = SharedStreams.take, flow(lambda: 1)

    def forgotten(self, stream_id):
        (stream := take(self, stream_id)).forget()
        return stream

    monkeypatch.setattr(SharedStreams, "take", forgotten)
    assert world.run(lambda: melra.spawn(child).result()).result == 1
    assert "cannot go on" not in caplog.text


def test_a_parent_is_told_when_a_child_that_awaits_a_message_comes_to_need_a_person(world, engine):
    leaf = flow(lambda: (melra.receive("go"), melra.sleep(3600)))

    @flow
    async def middle() -> None:
        await asyncio.gather(melra.receive("stop"), (await melra.spawn(leaf)).result())

    (middle_id,) = world.run(lambda: melra.spawn(middle).result()).children
    assert (world.now.status, engine.get(middle_id).status) == ("running", "awaiting_input")
    engine.pause(engine.get(middle_id).children[0])
    assert world.now.status == "awaiting_input"
