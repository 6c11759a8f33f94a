"""Handing runs to workers, in one process. test_workers.py has several."""

import asyncio
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

import melra
from melra.log import pruning, upkeep
from tests.api.world import World, meanwhile
from tests.queues.gauge import DONE, assert_nothing_is_left, events_of
from tests.support.machine import until

pytestmark = pytest.mark.both_stores
WORLD = World()


@pytest.fixture(autouse=True)
def _fresh_world():
    WORLD.__init__()
    yield
    WORLD.release_all()


@dataclass
class Parcel:
    to: str
    price: Decimal

    def __post_init__(self):
        self.to = {"Oslo": "Oslo"}[self.to]


@melra.mutation(undo=lambda name: WORLD.do(f"undo {name}"))
def post(name: str) -> str:
    return WORLD.hold(name) if name.startswith("held") else WORLD.do(name)


@melra.workflow
def posting(name: str) -> str:
    return post(name)


@melra.workflow
async def posting_async(name: str) -> str:
    return post(name)


@melra.workflow(name="shipping-by-name")
def shipping(parcel: Parcel, express: bool = False) -> str:
    return post(f"{parcel.to} {parcel.price!r} {express}")


@melra.workflow
def posting_twice(first: str) -> None:
    post(first)
    post("second")


@melra.workflow
def posting_and_asking() -> None:
    post("first")
    melra.ask("Go on?", name="go")


def test_nothing_executes_until_a_worker_takes_it(machine, either):
    handle = either.enqueue(posting, "a", run_id="run")
    with pytest.raises(melra.TimedOut):
        handle.wait(timeout=0.05)
    assert (either.get("run").status, either.get("run").started_at) == ("planned", None)
    assert (either.recover(), WORLD.calls) == ([], [])

    either.work()

    assert handle.wait().result == either.handle("run").wait().result == "a"
    assert WORLD.calls == ["a"]


def test_the_highest_priority_goes_first_and_then_the_oldest(machine, engine):
    # Two workflows, since each has a route of its own.
    for name, priority in [("a", 0), ("b", 5), ("c", 0), ("d", -1), ("e", 5), ("f", 0)]:
        workflow = posting_async if name in "bc" else posting
        last = engine.enqueue(workflow.options(priority=priority), name, run_id=name)

    engine.work(concurrency=1)

    engine.handle("d").wait(), last.wait()
    assert WORLD.calls == list("beacfd")
    assert_nothing_is_left(machine, engine)


def test_a_known_id_is_the_same_run_and_other_arguments_conflict(engine):
    handles = engine.enqueue_many(posting, ["a", "b", "a"], run_id=lambda name: f"run-{name}")
    engine.enqueue(posting.options(priority=9), "a", run_id="run-a")
    with pytest.raises(melra.Conflict, match="different argument `name`"):
        engine.enqueue(posting, "z", run_id="run-a")

    engine.work()

    assert [handle.wait().result for handle in handles] == ["a", "b", "a"]
    assert sorted(WORLD.calls) == ["a", "b"]


def test_a_pruned_id_is_not_enqueued_again(engine):
    engine.work()
    engine.enqueue(posting.options(labels={"a": 1}), "a", run_id="run").wait()
    journal = engine._embedding.runtime.journal
    until(lambda: pruning.prune(journal, journal.now(), journal.now()).runs)

    handle = engine.enqueue(posting, "a", run_id="run")

    with pytest.raises(melra.Conflict, match="workflow_pruned"):
        handle.wait()
    assert (WORLD.calls, upkeep.verify(journal).flaws) == (["a"], [])


def test_a_bad_item_records_none_of_them(engine):
    with pytest.raises(melra.Refused, match="cannot be a run's id"):
        engine.enqueue_many(posting, ["a", "b c"], run_id=str)
    assert engine.runs() == []


@pytest.mark.parametrize("name", ["shipping", "shipping-by-name"])
def test_a_caller_with_no_code_names_the_workflow(machine, engine, name):
    reference, parcel = f"{__name__}:{name}", {"to": "Oslo", "price": "1.10"}
    handle = engine.enqueue(reference, parcel, express=True, run_id="run")
    engine.enqueue(reference, dict(reversed(parcel.items())), express=True, run_id="run")
    engine.enqueue(shipping, Parcel("Oslo", Decimal("1.10")), True, run_id="run")
    with pytest.raises(melra.Conflict):
        engine.enqueue(reference, parcel, run_id="run")

    engine.work()

    assert handle.wait().result == "Oslo Decimal('1.10') True"
    assert [run.id for run in engine.runs(name="shipping-by-name")] == ["run"]
    engine.enqueue(reference, parcel, express=True, run_id="run")
    assert_nothing_is_left(machine, engine)


def test_arguments_that_do_not_fit_suspend_that_run_alone(engine):
    unfit = engine.enqueue(f"{__name__}:shipping", {"to": "Oslo"})
    raising = engine.enqueue(f"{__name__}:shipping", {"to": "Atlantis", "price": "1"})
    fit = engine.enqueue(melra.WorkflowName(f"{__name__}:posting").options(priority=-1), "a")

    engine.work()

    assert (unfit.wait().status, fit.wait().result) == ("suspended", "a")
    assert "price" in unfit.wait().error
    assert "KeyError" in raising.wait().error


def test_runs_whose_code_is_missing_hold_up_no_other(engine, caplog):
    engine.enqueue_many("nowhere.flows:missing", range(20))
    handle = engine.enqueue(posting, "a")

    engine.work(concurrency=1)

    assert handle.wait().result == "a"
    assert len(engine.runs("planned")) == 20
    assert [each.message for each in caplog.records if "--app nowhere.flows" in each.message][
        1:
    ] == []
    assert "no workflow nowhere.flows:missing is loaded" in caplog.text


@pytest.mark.parametrize("way", ["run", "start", "enqueue"])
def test_a_delay_is_waited_out(engine, way):
    if way == "enqueue":
        engine.work()
    got = getattr(engine, way)(posting.options(delay=0.2), "a")
    run = got if way == "run" else got.wait()
    assert run.started_at - run.created_at >= timedelta(seconds=0.2)
    assert run.started_at <= run.nodes["post#1"].started_at <= run.nodes["post#1"].ended_at
    assert run.nodes["post#1"].ended_at <= run.ended_at


def test_a_paused_or_cancelled_run_is_passed_over(machine, engine):
    for name in ("paused", "cancelled", "last"):
        engine.enqueue(posting, name, run_id=name)
    engine.enqueue(posting.options(delay=3600), "delayed", run_id="delayed")
    engine.pause("paused")
    assert engine.cancel("cancelled").status == engine.cancel("delayed").status == "cancelled"

    engine.work(concurrency=1)

    engine.handle("last").wait()
    assert WORLD.calls == ["last"]
    engine.resume("paused")
    assert engine.handle("paused").wait().status == DONE
    assert_nothing_is_left(machine, engine)


def test_past_its_timeout_a_run_starts_nothing_and_is_undone(engine):
    running = meanwhile(engine.run, posting_twice.options(timeout=0.1), "held", run_id="run")
    WORLD.reached("held")
    until(lambda: "workflow.failing" in events_of(engine, "run"))

    WORLD.release("held")

    with pytest.raises(melra.RunFailed, match=r"past its timeout of 0\.1 s") as failure:
        running.result()
    assert isinstance(failure.value.__cause__, melra.TimedOut)
    assert WORLD.calls == ["held", "undo held"]


def test_a_timeout_counts_from_the_start_and_through_a_wait(engine):
    handle = engine.enqueue(posting_and_asking.options(timeout=0.5, delay=0.6), run_id="run")
    engine.work()

    until(lambda: engine.get("run").status == "failed")

    assert "workflow.body_waiting" in events_of(engine, "run")
    assert WORLD.calls == ["first", "undo first"]
    with pytest.raises(melra.RunFailed):
        handle.wait()


def test_a_timeout_makes_no_run_due_whose_body_has_returned(machine, engine):
    @melra.mutation
    async def lose_the_reply():
        raise ConnectionError

    @melra.read
    async def look():
        pass

    @melra.workflow
    async def impatient():
        in_doubt = asyncio.ensure_future(lose_the_reply())
        await look()
        in_doubt.cancel()

    with pytest.raises(melra.RecoveryRequired):
        engine.run(impatient.options(timeout=3600), run_id="run")

    assert "workflow.graph_closed" in events_of(engine, "run")
    assert machine.sql("SELECT due_at FROM streams WHERE due_at IS NOT NULL") == []


def test_runs_are_found_by_name_labels_and_age(engine):
    engine.run(posting.options(labels={"shop": "a", "tier": 1}), "x", run_id="old")
    time.sleep(0.003)
    between = engine.get("old").ended_at + timedelta(milliseconds=1)
    engine.enqueue(
        posting.options(labels={"shop": "a"}).options(labels={"tier": 2}), "y", run_id="new"
    )
    engine.enqueue(posting_async.options(labels={"shop": "b"}), "z", run_id="other")

    def found(*status, **filters):
        return [run.id for run in engine.runs(*status, **filters)]

    assert found(name="posting") == found(labels={"shop": "a"}) == ["new", "old"]
    assert found(labels={"shop": "a", "tier": 1}) == found(DONE, name="posting") == ["old"]
    assert found(since=between) == found(limit=2) == ["other", "new"]
    assert found(since=timedelta(hours=1), limit=1) == ["other"]
    assert found(labels={"shop": "c"}) == found(name="nobody") == []
    assert engine.get("new").labels == {"shop": "a", "tier": "2"}


def test_a_rebuild_gives_back_the_queue_in_its_order(machine, engine):
    engine.enqueue(posting, "low")
    engine.enqueue(posting.options(priority=1, labels={"a": "b"}), "high")
    journal = engine._embedding.runtime.journal
    for table in ("queue", "labels"):
        machine.sql(f"DELETE FROM {table}")
        assert any(f"`{table}`" in flaw.message for flaw in upkeep.verify(journal).flaws)
        upkeep.rebuild(journal)

    engine.work(concurrency=1)

    until(lambda: len(WORLD.calls) == 2)
    assert WORLD.calls == ["high", "low"]


class Till:
    @melra.workflow
    def close_up(self) -> None:
        pass


@pytest.mark.parametrize(
    ("attempt", "said"),
    [
        (lambda engine: engine.enqueue("no colon"), "shop.flows:fulfil"),
        (lambda engine: engine.enqueue(Till().close_up), "is a method"),
        (lambda engine: engine.enqueue(post, "a"), "is not a workflow"),
        (lambda engine: engine.enqueue_many(posting, "abc"), "items must be a list"),
        (lambda engine: engine.enqueue_many(posting, ["a"], run_id="a"), "must be a function"),
        (lambda engine: engine.handle("nobody"), "no run is"),
        (lambda engine: engine.work(concurrency=0), "concurrency must be"),
        (lambda engine: (engine.work(), engine.work()), "has a worker already"),
        (lambda engine: engine.runs(since=datetime.fromisoformat("2027-01-01")), "with a zone"),
        (lambda engine: engine.runs(since=datetime.now(UTC), limit=0), "limit must be"),
        (lambda engine: posting.options(priority="high"), "priority must be"),
        (lambda engine: posting.options(delay=-1), "delay must be"),
        (lambda engine: posting.options(timeout=0), "timeout must be"),
        (lambda engine: posting.options(labels=["a"]), "labels must be a dict"),
        (lambda engine: posting.options(labels={"a": None}), "the label 'a'"),
    ],
)
def test_what_cannot_work_is_refused(engine, attempt, said):
    with pytest.raises(melra.MelraError, match=said):
        attempt(engine)
    assert engine.runs() == []
