"""Limits on steps and on workflows, in one process. test_workers.py has several."""

import asyncio
from datetime import datetime
from itertools import count
from uuid import uuid4

import pytest

import melra
from melra.log import pruning
from melra.log.limits import terms_in_force
from melra.log.projections import limit_label
from tests.api.world import eventually, meanwhile, task_of
from tests.queues.gauge import DONE, Gauge, assert_nothing_is_left, events_of, waiters
from tests.support.machine import until

pytestmark = pytest.mark.both_stores
_numbers = count()


def limit(**terms):
    """A worker declares every limit in its process, so no two tests may share a name."""
    return melra.Limit(f"limit-{next(_numbers)}", **terms)


def workflow(body, **options):
    return melra.workflow(name=f"limited-{next(_numbers)}", **options)(body)


def calling(step, **options):
    return workflow(lambda *args: step(*args), **options)


def holding(world, on="step", **terms):
    """A workflow whose one step stays in the world until it is released."""
    its = {"limit": limit(**terms)}
    step = melra.mutation(name="hold", **its if on == "step" else {})(lambda name: world.hold(name))
    return workflow(lambda name: step(name), **its if on == "workflow" else {})


def start_times(engine, run_ids):
    events = (event for run_id in run_ids for event in engine.events(run_id))
    started = (event["occurredAt"] for event in events if event["type"] == "task.started")
    return sorted(datetime.fromisoformat(each).timestamp() for each in started)


@pytest.mark.parametrize("shape", ["map", "async map", "gather", "runs", "enqueued"])
def test_no_more_are_inside_than_the_limit_and_it_is_used_in_full(machine, either, shape):
    gauge, three = Gauge(), limit(concurrency=3)
    plain = melra.mutation(name="plain", limit=three)(lambda n: gauge.fill(n, 3))

    @melra.read(limit=three)
    async def awaited(n):
        await gauge.fill_async(n, 3)

    async def mapping():
        await awaited.map(range(20), concurrency=10)

    async def gathering():
        await asyncio.gather(*map(awaited, range(20)))

    if shape in ("runs", "enqueued"):
        one = workflow(lambda n: plain(n))
        begin = either.start if shape == "runs" else either.enqueue
        handles = [begin(one, n) for n in range(20)]
        either.work() if shape == "enqueued" else None
        assert {handle.wait().status for handle in handles} == {DONE}
    else:
        bodies = {"map": lambda: plain.map(range(20), concurrency=10), "async map": mapping}
        assert either.run(workflow(bodies.get(shape, gathering))).status == DONE

    assert (gauge.peaks[None], sorted(gauge.order)) == (3, [*range(20)])
    with machine.open_engine() as engine:
        assert_nothing_is_left(machine, engine)


def test_a_step_with_room_takes_its_permit_in_the_commit_of_its_intent(engine, world):
    world.release_all()
    types = events_of(engine, engine.run(holding(world, concurrency=1), "a").id)
    assert [each for each in types if each.startswith(("limit.", "task."))] == [
        *("task.planned", "limit.taken", "task.started", "task.settled", "limit.returned")
    ]


@pytest.mark.parametrize("on", ["step", "workflow"])
def test_waiters_go_by_priority_and_then_in_order(machine, engine, world, on):
    flow = holding(world, on, concurrency=1)
    handles = [engine.start(flow, "first")]
    world.reached("first")
    for number, (name, priority) in enumerate([("a", 0), ("b", 0), ("c", 1), ("d", 0)], 1):
        handles.append(engine.start(flow.options(priority=priority), name))
        until(lambda number=number: waiters(machine) == number)
    assert "task.started" not in events_of(engine, handles[1].id)

    world.release_all()

    assert {handle.wait().status for handle in handles} == {DONE}
    assert world.calls == ["first", "c", "a", "b", "d"]


@pytest.mark.parametrize("by_name", [False, True])
def test_each_key_keeps_its_order_and_a_busy_one_starves_no_other(machine, engine, by_name):
    gauge, per_key = Gauge(), limit(concurrency=1, key=lambda name: name[0])

    @melra.mutation
    def serve(name):
        with gauge.call(name, name[0]):
            until(lambda: "b0" in gauge.order or name != "a1")

    flow = workflow(lambda name: serve(name), limit=[per_key, limit(concurrency=2)])
    names = [f"a{n}" for n in range(12)] + ["b0", "b1"]
    handles = engine.enqueue_many(f"{__name__}:{flow._declared.name}" if by_name else flow, names)

    engine.work(concurrency=4)

    assert {handle.wait().status for handle in handles} == {DONE}
    assert sorted(gauge.order, key=lambda name: name[0]) == names
    assert (gauge.peaks["a"], gauge.peaks["b"]) == (1, 1)
    assert_nothing_is_left(machine, engine)


@pytest.mark.parametrize("of", ["steps", "workflows"])
@pytest.mark.parametrize("is_async", [False, True])
def test_a_map_has_no_more_in_line_than_its_concurrency(machine, engine, world, of, is_async):
    gauge, one = Gauge(), limit(concurrency=1)

    @melra.mutation(limit=one)
    def plain(name):
        gauge.order.append(waiters(machine))
        return world.hold(name) if name == "held" else name

    @melra.mutation(limit=one)
    async def awaited(name):
        return plain.fn(name)

    async def item(name):
        return await awaited(name)

    step = awaited if is_async else plain
    mapped = step if of == "steps" else workflow(item if is_async else lambda name: plain(name))

    async def mapping():
        return await mapped.map(range(12), concurrency=3)

    engine.start(calling(plain), "held")
    world.reached("held")
    body = mapping if is_async else lambda: mapped.map(range(12), concurrency=3)
    handle = engine.enqueue(workflow(body))
    # With another run waiting for the only slot, it is let go and replayed at every wait.
    engine.enqueue_many(workflow(lambda n: n), range(2))
    engine.work(concurrency=1)
    until(lambda: "owner.released" in events_of(engine, handle.id))
    assert waiters(machine) == 3

    world.release_all()

    assert handle.wait().result == [*range(12)]
    assert (len(gauge.order), max(gauge.order) <= 3) == (13, True)


def test_a_key_that_has_used_up_its_rate_holds_nothing_of_a_common_limit(machine, engine):
    limits = [limit(concurrency=1), limit(rate=1, per=3600, key=str)]
    flow = calling(melra.read(name="keyed", limit=limits)(lambda key: key))
    engine.run(flow, "busy")
    engine.start(flow, "busy")
    until(lambda: waiters(machine) == 1)
    assert engine.run(flow, "other").result == "other"


def test_runs_that_wait_for_a_step_give_their_slots_to_others(machine, engine, world):
    engine.enqueue_many(holding(world, concurrency=1), [f"held-{n}" for n in range(6)])
    free = engine.enqueue(workflow(lambda: 1))

    engine.work(concurrency=2)

    assert free.wait().result == 1
    assert len(world.calls) == 1


@pytest.mark.parametrize("on", ["step", "workflow"])
def test_no_window_has_more_starts_than_the_rate(engine, on):
    its = {"limit": limit(rate=3, per=0.15)}
    step = melra.read(name="quick", **its if on == "step" else {})(lambda: None)
    flow = workflow(lambda n: step(), **its if on == "workflow" else {})
    handles = engine.enqueue_many(flow, range(8))

    engine.work()

    runs = [handle.wait() for handle in handles]
    times = sorted(run.started_at.timestamp() for run in runs)
    times = start_times(engine, [run.id for run in runs]) if on == "step" else times
    assert min(later - earlier for earlier, later in zip(times, times[3:], strict=False)) > 0.1499


def test_a_run_that_nobody_begins_gives_its_rate_back(engine, monkeypatch):
    monkeypatch.setattr("melra.core.decide.limits._RUNS_GRANT_MS", 200)
    monkeypatch.setattr("melra.core.launching._CLAIMED_BEFORE_MS", -1000)
    flow = workflow(lambda name: name, limit=limit(rate=1, per=0.01))
    engine.enqueue(flow, "paused", run_id="paused"), engine.pause("paused")

    assert engine.run(flow, "next").result == "next"

    assert engine.resume("paused").result == "paused"
    assert events_of(engine, "paused").count("limit.granted") >= 2


@pytest.mark.anyio
async def test_a_caller_that_stops_waiting_leaves_the_line(machine, engine, world):
    flow = holding(world, "workflow", concurrency=1)
    engine.start(flow, "first")
    world.reached("first")
    async with machine.open_engine(melra.AsyncEngine) as awaited:
        waiting = asyncio.ensure_future(awaited.run(flow, "second"))
        await eventually(lambda: waiters(machine) == 1)
        waiting.cancel()
        await asyncio.wait([waiting])

    world.release_all()

    assert engine.run(flow, "third").status == DONE
    assert world.calls == ["first", "third"]


def test_runs_that_were_delayed_together_keep_their_order(engine, world):
    flow = workflow(
        lambda n: melra.read(name="note")(world.do)(n), limit=limit(concurrency=1, key=lambda n: 0)
    )
    handles = engine.enqueue_many(flow.options(delay=0.05), range(12))
    engine.work()
    assert [handle.wait().result for handle in handles] == world.calls == [*range(12)]


@pytest.mark.parametrize("of", ["steps", "workflows"])
def test_an_item_takes_its_turn_while_another_is_still_running(machine, engine, world, of):
    step = melra.mutation(name="hold", limit=limit(concurrency=2))(lambda name: world.hold(name))
    mapped = step if of == "steps" else calling(step)
    engine.start(calling(step), "other")
    world.reached("other")
    engine.enqueue(workflow(lambda: mapped.map(["a", "b"])))
    engine.enqueue(workflow(lambda: None))  # It waits for the slot, so nothing lingers for long.
    engine.work(concurrency=1)
    until(lambda: len(world.calls) == 2 and waiters(machine) == 1)

    world.release("other")

    world.reached("a", "b")


def test_a_run_that_a_rate_still_counts_is_not_pruned(engine):
    engine.run(workflow(lambda: None, limit=limit(rate=1, per=3600)))
    journal = engine._embedding.runtime.journal
    assert pruning.prune(journal, journal.now(), journal.now()).kept == 1


def test_a_run_keeps_its_place_while_it_waits_for_a_person(machine, engine):
    flow = workflow(lambda: melra.ask("Go?", name="go"), limit=limit(concurrency=1))
    assert engine.run(flow, run_id="first").status == "awaiting_input"
    second = meanwhile(engine.run, flow, run_id="second")
    until(lambda: waiters(machine) == 1)
    assert engine.get("second").status == "planned"

    engine.cancel("first")

    assert second.result().status == "awaiting_input"


def test_a_retried_run_gets_in_line_again(machine, engine, world):
    @melra.mutation(fails_on=ValueError)
    def flaky(name):
        if world.hold(name) == "flaky" and world.calls.count(name) == 1:
            raise ValueError

    flow = workflow(lambda name: flaky(name), limit=limit(concurrency=1))
    world.release("flaky")
    with pytest.raises(melra.RunFailed):
        engine.run(flow, "flaky", run_id="flaky")
    engine.start(flow, "other")
    world.reached("other")

    retrying = meanwhile(engine.retry, "flaky")
    until(lambda: waiters(machine) == 1)
    assert world.calls == ["flaky", "other"]
    world.release_all()

    assert retrying.result().status == DONE
    assert_nothing_is_left(machine, engine)


@pytest.mark.parametrize("on", ["step", "workflow"])
def test_a_cancelled_waiter_leaves_the_line(machine, engine, world, on):
    flow = holding(world, on, concurrency=1)
    first = engine.start(flow, "first")
    world.reached("first")
    waiting = meanwhile(engine.run, flow, "second", run_id="second")
    until(lambda: waiters(machine) == 1)

    engine.cancel("second")

    assert (waiting.result().status, waiters(machine)) == ("cancelled", 0)
    world.release_all()
    assert (first.wait().status, world.calls) == (DONE, ["first"])


def test_a_body_can_stop_waiting(machine, engine, world):
    @melra.mutation(limit=limit(concurrency=1))
    async def hold(name):
        await world.hold_async(name)

    async def body(name):
        try:
            await asyncio.wait_for(hold(name), None if name == "first" else 0.05)
        except TimeoutError:
            return "gave up"

    engine.start(flow := workflow(body), "first")
    world.reached("first")

    assert engine.run(flow, "second").result == "gave up"
    assert (waiters(machine), world.calls) == (0, ["first"])


def test_a_paused_waiter_holds_up_nobody_for_long(machine, engine, world):
    flow = holding(world, concurrency=1)
    engine.start(flow, "first")
    world.reached("first")
    engine.start(flow, "paused", run_id="paused")
    until(lambda: waiters(machine) == 1)
    engine.pause("paused")
    last = engine.start(flow, "last")
    until(lambda: waiters(machine) == 2)

    world.release_all()

    assert (last.wait().status, world.calls) == (DONE, ["first", "last"])
    assert engine.resume("paused").status == DONE


def test_a_step_waits_for_its_approval_and_its_backoff_with_no_permit(engine, world):
    one = limit(concurrency=1)
    asked = melra.mutation(name="asked", approval=True, limit=one)(lambda: world.do("asked"))

    @melra.mutation(limit=one, retries=1)
    def busy():
        raise melra.Retry(after=3600)

    waiting = engine.run(flow := workflow(lambda: asked()), run_id="asked")
    backing_off = engine.start(workflow(lambda: busy()))
    until(lambda: "task.deferred" in events_of(engine, backing_off.id))

    engine.approve(task_of(waiting))

    assert engine.run(flow, run_id="asked").result == "asked"


@pytest.mark.parametrize("is_closed", [False, True])
def test_a_thread_that_has_timed_out_keeps_its_permit_until_it_ends(
    machine, engine, world, is_closed
):
    slow = melra.read(name="slow", timeout=0.05, limit=limit(concurrency=1))(
        lambda n: world.hold(n)
    )
    flow = workflow(lambda name: slow(name))
    with machine.open_engine() as other, pytest.raises(melra.RunFailed):
        (other if is_closed else engine).run(flow, "first")
    world.release("second")
    second = engine.start(flow, "second")
    until(lambda: waiters(machine) == 1)
    assert world.calls == ["first"]

    world.release("first")

    assert second.wait().result == "second"


def test_an_undo_has_its_own_limit(machine, engine):
    gauge = Gauge()
    undo = melra.mutation(name="undo", limit=limit(concurrency=2))(lambda n: gauge.fill(n, 2))
    step = melra.mutation(name="do", undo=undo)(lambda n: n)

    def body(n):
        step(n)
        raise melra.Fail

    handles = [engine.start(flow, n) for flow in [workflow(body)] for n in range(6)]

    for handle in handles:
        with pytest.raises(melra.RunFailed):
            handle.wait()
    assert (gauge.peaks[None], sorted(gauge.order)) == (2, [*range(6)])


def test_the_later_of_two_declarations_holds_for_both(machine, engine, world, monkeypatch):
    name, flows = f"limit-{next(_numbers)}", {}
    for at, size in [(1, 1), (2, 3)]:
        declared = declared_at(monkeypatch, at, name, concurrency=size)
        step = melra.mutation(name="hold", limit=declared)(lambda name: world.hold(name))
        flows[size] = calling(step)
    for each in "ab":
        engine.start(flows[1], each)
    until(lambda: waiters(machine) == 1)

    engine.start(flows[3], "c")
    world.reached("a", "b", "c")

    with machine.open_engine() as restarted:
        restarted.start(flows[1], "d")
        until(lambda: waiters(machine) == 1)
        world.release("a")
        world.reached("d")
        world.release_all()


def declared_at(monkeypatch, at, name, **terms):
    with monkeypatch.context() as patch:
        patch.setattr("melra.clock.now", lambda: at)
        return melra.Limit(name, **terms)


def in_force(engine, name):
    journal = engine._embedding.runtime.journal
    with journal.read() as reader:
        terms = terms_in_force(journal.keys, reader, limit_label(journal.keys, name))
    return terms.concurrency, terms.rate


def test_a_rollback_wins_over_a_release_that_first_uses_the_limit_after_it(
    machine, engine, monkeypatch
):
    name = f"limit-{next(_numbers)}"

    def use(engine, at, **terms):
        its = declared_at(monkeypatch, at, name, **terms)
        engine.run(calling(melra.read(name="any", limit=its)(lambda: None)))

    with machine.open_engine() as first, machine.open_engine() as second:
        use(first, 1, concurrency=2), use(engine, 3, concurrency=2)
        use(second, 2, concurrency=10)
        until(lambda: in_force(engine, name) == (2, None))

        use(first, 4, rate=5)

        assert in_force(engine, name) == (2, 5)


def test_a_wait_that_could_never_end_is_an_error(machine, engine, world):
    one = limit(concurrency=1)
    inner = melra.mutation(name="inner", limit=one)(lambda: world.do("inner"))
    with pytest.raises(melra.MelraError, match="limit_deadlock"):
        engine.run(workflow(lambda: inner(), limit=one), run_id="both")
    engine.cancel("both")

    def running(child):
        return lambda: engine.run(child).id

    for child in (workflow(lambda: None, limit=one), workflow(lambda: inner())):
        nested = melra.read(name="nested")(running(child))
        with pytest.raises(melra.UsageError, match="limit_deadlock"):
            engine.run(calling(nested, limit=one))
        for run in engine.runs("suspended"):
            engine.cancel(run.id)
    assert world.calls == []


@pytest.mark.parametrize("way", ["start", "enqueue"])
def test_nor_can_a_step_wait_for_a_run_that_it_has_handed_on(engine, way):
    child = workflow(lambda: None, limit=(one := limit(concurrency=1)))
    step = melra.read(name="parent")(lambda: getattr(engine, way)(child).wait().id)
    with pytest.raises(melra.UsageError, match="limit_deadlock"):
        engine.run(calling(step, limit=one))


def test_runs_that_would_wait_for_each_other_are_told(engine, world):
    def crossing(held, wanted):
        meet = melra.read(name="meet")(lambda: world.do("met") and until(lambda: world.calls[1:]))
        step = melra.mutation(name="cross", limit=wanted)(lambda: world.do("crossed"))
        return workflow(lambda: (meet(), step())[1], limit=held)

    one, other = limit(concurrency=1), limit(concurrency=1)
    engine.start(crossing(one, other)), engine.start(crossing(other, one))

    (stuck, *_) = until(lambda: engine.runs("suspended"))
    assert ("limit_deadlock" in stuck.error, world.calls) == (True, ["met", "met"])


def test_a_limit_is_never_skipped_by_calling_inline(engine):
    step = melra.read(name="inner", limit=limit(concurrency=1))(lambda: 1)
    outer = melra.read(name="outer")(lambda: step())
    with pytest.raises(melra.MelraError, match="inner has a limit"):
        engine.run(workflow(lambda: outer()))
    child = workflow(lambda: 1, limit=limit(concurrency=1))
    with pytest.raises(melra.UsageError, match="only a run of its own"):
        engine.run(workflow(lambda: child()))
    assert step() == 1


@pytest.mark.parametrize("key", [lambda n: 1 / 0, lambda n: 1.5, lambda n: "x" * 1001, lambda: 1])
def test_a_bad_key_is_a_bug_and_nothing_runs(engine, world, key):
    step = melra.mutation(name="keyed", limit=limit(concurrency=1, key=key))(lambda n: world.do(n))
    with pytest.raises(melra.UsageError, match="the key of the limit"):
        engine.run(workflow(lambda: step(1)), run_id="run")
    with pytest.raises(melra.UsageError, match="the key of the limit"):
        engine.enqueue(workflow(lambda n: n, limit=limit(concurrency=1, key=key)), 1)
    assert ([run.status for run in engine.runs()], world.calls) == (["suspended"], [])


def test_a_key_is_shown_nowhere_and_stored_only_sealed(machine, engine):
    secret = str(uuid4())
    run = engine.run(workflow(lambda key: None, limit=limit(rate=1, per=99, key=str)), secret)
    assert secret not in str(engine.events(run.id)) + str(machine.sql("SELECT * FROM permits"))


@pytest.mark.parametrize(
    ("terms", "said"),
    [
        ({}, "limits nothing"),
        *(({"concurrency": bad}, "concurrency of") for bad in (0, 1.5, True, "2", 100_001)),
        ({"rate": 0.5}, "rate of"),
        ({"rate": 1, "per": 0}, "more than 0"),
        ({"concurrency": 1, "per": 60}, "a per and no rate"),
        ({"concurrency": 1, "key": "customer"}, "plain function"),
    ],
)
def test_a_bad_limit_is_refused_where_it_is_declared(terms, said):
    with pytest.raises(melra.UsageError, match=said):
        melra.Limit("bad", **terms)
    with pytest.raises(melra.UsageError, match="limit must be a"):
        melra.workflow(name="bad", limit=5)(lambda: None)
