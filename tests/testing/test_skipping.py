"""`TestEngine`'s time. A test that did not skip it would take days."""

import asyncio
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

import melra
from melra import clock
from melra.engine import schedules
from melra.testing import AsyncTestEngine, TestEngine
from tests.support.documents import definition, typed

HOUR, DAY = 3600, 86_400
DONE = "verified_complete"
marks = []


@melra.idempotent
def kit_mark(what: str) -> None:
    marks.append(what)


@melra.workflow
def kit_nap(seconds: float, name: str = "nap") -> float:
    before = melra.now()
    melra.sleep(seconds)
    kit_mark(name)
    return (melra.now() - before).total_seconds()


@melra.workflow
async def kit_async_nap(seconds: float) -> float:
    before = await melra.now()
    await asyncio.gather(melra.sleep(seconds / 2), asyncio.sleep(seconds))
    return (await melra.now() - before).total_seconds()


@melra.workflow
def kit_question(timeout: float) -> str:
    try:
        return melra.ask("Go on?", name="go", timeout=timeout)
    except melra.TimedOut:
        kit_mark("timed out")
        return "nobody"


@pytest.fixture
def engine(monkeypatch):
    marks.clear()
    monkeypatch.setattr(schedules, "_DECLARED", {})
    with TestEngine() as made:
        yield made


def hours(span):
    """Whole ones, since the clock also runs by itself."""
    return int((span.total_seconds() if isinstance(span, timedelta) else span) // HOUR)


DRIVES = {
    "run": lambda engine, *args: engine.run(*args),
    "start": lambda engine, *args: engine.start(*args).wait(timeout=60),
    "enqueue": lambda engine, *args: engine.enqueue(*args).wait(timeout=60),
    "work": lambda engine, *args: engine.work() or engine.enqueue(*args).wait(),
}
every_way = pytest.mark.parametrize("drive", DRIVES.values(), ids=DRIVES)


@every_way
@pytest.mark.parametrize("workflow", [kit_nap, kit_async_nap])
def test_a_sleep_and_a_delay_are_skipped_and_no_more(engine, drive, workflow):
    began = engine.now()
    run = drive(engine, workflow.options(delay=DAY), 3 * DAY)
    assert hours(run.result) == 72
    assert (hours(run.started_at - began), hours(engine.now() - began)) == (24, 96)


@every_way
def test_backoffs_and_rates_are_skipped_and_kept_to(engine, drive):
    times = []

    @melra.read(limit=melra.Limit("kit-rate", rate=1, per=2 * HOUR), retries=1)
    def kit_fetch(page: int) -> None:
        times.append(engine.now())
        if len(times) == 3:
            raise melra.Retry(after=5 * HOUR)

    @melra.workflow
    def kit_crawl() -> None:
        kit_fetch.map(range(3))

    assert drive(engine, kit_crawl).status == DONE
    assert [round((b - a) / timedelta(hours=1)) for a, b in pairwise(times)] == [2, 2, 5]


def test_many_short_sleeps_and_a_definitions_are_skipped(engine):
    @melra.workflow
    async def kit_polling() -> None:
        for _ in range(100):
            await asyncio.sleep(0.9)
            await melra.sleep(0.9)

    began = engine.now()
    engine.run(kit_polling)
    assert engine.now() - began >= timedelta(seconds=180)
    planned = engine.plan(definition(typed("rest", "sleep", durationMs=1000 * DAY)))
    assert engine.resume(planned.id).status == DONE


def test_runs_wake_in_order_and_only_while_somebody_waits(engine):
    handles = {n: engine.start(kit_nap, n * HOUR, str(n)) for n in (5, 1, 9, 3)}
    assert hours(handles[5].wait().result) == 5
    assert marks == ["1", "3", "5"]
    assert [hours(handles[n].wait().result) for n in (1, 3, 9)] == [1, 3, 9]


@pytest.mark.parametrize("kind", ["plain", "timed", "async"])
def test_time_stands_while_a_step_is_running(engine, kind):
    entered, release = threading.Event(), threading.Event()

    def hold() -> None:
        entered.set()
        release.wait(60)

    async def hold_async() -> None:
        await asyncio.to_thread(hold)

    timeout = None if kind == "plain" else HOUR
    step = melra.read(name="kit_hold", timeout=timeout)(hold_async if kind == "async" else hold)
    began = engine.now()
    held = engine.start(melra.workflow(name="kit_holding")(_calling(step, kind)))
    assert entered.wait(60)
    sleeper = engine.start(kit_nap, DAY)
    with pytest.raises(melra.TimedOut, match="still under way"):
        sleeper.wait(timeout=0.1)
    assert (hours(engine.now() - began), marks) == (0, [])
    release.set()
    assert (sleeper.wait().status, held.wait().status) == (DONE, DONE)


def _calling(step, kind):
    async def awaiting():
        await step()

    return awaiting if kind == "async" else lambda: step()


def test_a_step_that_only_waits_for_another_run_lets_time_pass(engine):
    @melra.idempotent
    def kit_nested() -> float:
        return engine.run(kit_nap, DAY).result

    assert hours(engine.run(melra.workflow(name="kit_nesting")(lambda: kit_nested())).result) == 24


def test_so_does_an_async_step():
    async def main():
        async with AsyncTestEngine() as engine:

            @melra.idempotent
            async def kit_nested_async() -> float:
                return (await engine.run(kit_async_nap, DAY)).result

            outer = melra.workflow(name="kit_nesting_async")(_calling(kit_nested_async, "async"))
            return await engine.run(outer)

    assert hours((run := asyncio.run(main())).ended_at - run.created_at) == 24


@every_way
def test_time_stands_for_a_person_until_it_is_skipped(engine, drive):
    began, run = engine.now(), drive(engine, kit_question, 7 * DAY)
    assert (run.status, hours(engine.now() - began)) == ("awaiting_input", 0)
    engine.skip(timedelta(days=6))
    assert (engine.get(run.id).status, marks) == ("awaiting_input", [])
    engine.skip(timedelta(days=2))
    assert ((run := engine.get(run.id)).result, marks) == ("nobody", ["timed out"])
    assert (hours(run.ended_at - began), hours(engine.now() - began)) == (7 * 24, 8 * 24)


def test_time_stands_for_a_run_that_is_in_line_behind_a_person(engine):
    in_turn = melra.workflow(name="kit_in_turn", limit=melra.Limit("kit-one", concurrency=1))
    workflow = in_turn(lambda: kit_question(HOUR))
    first = engine.start(workflow)
    assert first.wait().status == "awaiting_input"
    with pytest.raises(melra.TimedOut, match="still under way"):
        engine.start(workflow).wait(timeout=0.1)
    assert (first.wait(timeout=0).status, marks) == ("awaiting_input", [])


def test_a_runs_timeout_passes_on_a_skip_and_cuts_a_sleep_short(engine):
    run = engine.run(kit_question.options(timeout=HOUR), DAY)
    engine.skip(HOUR)
    assert engine.get(run.id).status == "failed"
    with pytest.raises(melra.RunFailed, match="time") as failed:
        engine.run(kit_nap.options(timeout=HOUR), DAY)
    assert (hours(failed.value.run.ended_at - failed.value.run.created_at), marks) == (1, [])


def test_a_skip_of_nothing_does_all_that_is_due_and_leaves_no_worker(engine):
    in_turn = melra.workflow(name="kit_queued", limit=melra.Limit("kit-line", concurrency=1))
    workflow = in_turn(lambda name: kit_mark(name))
    asking = engine.run(kit_question, DAY)
    engine.answer(asking.id, "go", "yes")
    engine.enqueue_many(workflow, names := [str(n) for n in range(20)])
    sleeper = engine.enqueue(kit_nap, HOUR)
    engine.skip(0)
    assert (marks, engine.get(asking.id).result) == (names, "yes")
    assert engine.get(sleeper.id).status == "running"
    later = engine.enqueue(workflow, "later")
    engine.run(kit_async_nap, DAY)
    assert (marks, engine.get(later.id).status) == (names, "planned")


def test_a_skip_ends_beside_a_run_that_never_rests_for_long(engine):
    @melra.workflow
    def kit_restless() -> None:
        while True:
            melra.sleep(0.05)

    handle = engine.start(kit_restless)
    engine.skip(0.2)
    assert engine.get(handle.id).status == "running"


@pytest.mark.parametrize("has_worker", [False, True])
def test_schedules_fire_in_order_and_each_at_its_time(engine, has_worker):
    fired = []

    @melra.idempotent
    def kit_note(at: datetime, now: datetime) -> None:
        fired.append((at, hours(now - at)))

    for name, cron in (("kit_nightly", "0 2 * * *"), ("kit_noon", "0 12 * * *")):
        workflow = melra.workflow(name=name)(lambda at: kit_note(at, melra.now()))
        melra.schedule(cron, missed="none")(workflow)
    midnight = engine.now().replace(hour=0, minute=0, second=0, microsecond=0) + timedelta(days=1)
    engine.skip(midnight - engine.now(), schedules=[])
    if has_worker:
        engine.work()
    engine.skip(timedelta(days=3))
    assert fired == [(midnight + timedelta(hours=n), 0) for n in (2, 12, 26, 36, 50, 60)]


def test_only_the_schedules_that_are_named_fire(engine):
    hourly = [
        melra.schedule(every=HOUR)(melra.workflow(name=name)(lambda at: None)) for name in "ab"
    ]
    engine.run(kit_nap, DAY)
    engine.skip(3 * HOUR, schedules=hourly[:1])
    assert [len(engine.runs(DONE, name=name)) for name in "ab"] == [3, 0]


@melra.workflow
def kit_parent(asks: bool) -> float:
    child = melra.spawn(kit_question, DAY) if asks else melra.spawn(kit_nap, 3 * DAY)
    return 0 if child.result() == "nobody" else child.result()


@every_way
def test_a_childs_sleep_is_skipped_with_its_steps_mocked(engine, drive):
    engine.mock(kit_mark)
    began, run = engine.now(), drive(engine, kit_parent, False)
    assert (hours(run.result), hours(engine.now() - began)) == (72, 72)
    assert (marks, len(engine.calls(kit_mark))) == ([], 1)


@every_way
def test_time_stands_for_a_childs_question(engine, drive):
    began, run = engine.now(), drive(engine, kit_parent, True)
    assert (run.status, hours(engine.now() - began)) == ("awaiting_input", 0)
    engine.skip(DAY)
    assert (engine.get(run.id).result, marks) == (0, ["timed out"])


@every_way
def test_a_receive_takes_what_is_sent_and_times_out_only_on_a_skip(engine, drive):
    @melra.workflow
    def kit_inbox() -> None:
        with suppress(melra.TimedOut):
            while True:
                kit_mark(melra.receive("news", timeout=DAY).value)

    began, run = engine.now(), drive(engine, kit_inbox)
    assert (run.status, hours(engine.now() - began)) == ("awaiting_input", 0)
    engine.send(run.id, "news", "one")
    engine.skip(23 * HOUR)
    assert (engine.get(run.id).status, marks) == ("awaiting_input", ["one"])
    engine.skip(2 * HOUR)
    assert hours(engine.get(run.id).ended_at - began) == 24


def test_following_a_run_skips_its_sleeps_across_its_histories(engine):
    @melra.workflow
    def kit_daily(day: int) -> None:
        melra.emit("day", day)
        melra.sleep(DAY)
        if day < 3:
            melra.continue_as_new(day + 1)

    began, handle = engine.now(), engine.start(kit_daily, 1)
    assert [update.value for update in engine.follow(handle.id)] == [1, 2, 3]
    assert hours(engine.now() - began) == 72
    assert engine.run(kit_daily, 1).status == DONE


def test_a_skip_leaves_a_suspended_run_as_it_is(engine):
    engine.mock(kit_mark, raises=NameError("typo"))
    with pytest.raises(NameError):
        engine.run(kit_nap, 0)
    melra.workflow(name="kit_declared_since")(lambda: None)
    engine.skip(HOUR)
    assert (len(engine.runs("suspended")), len(engine.calls(kit_mark))) == (1, 1)


def test_time_is_each_engines_own(engine):
    with TestEngine() as other:
        engine.skip(timedelta(days=365))
        moments = (other.now(), datetime.fromtimestamp(clock.now() / 1000, UTC))
        assert [hours(abs(each - datetime.now(UTC))) for each in moments] == [0, 0]


def test_a_bad_skip_is_refused(engine):
    for duration, how, words in [
        (-1, {}, "engine.skip's duration must be seconds or a timedelta"),
        (1, {"schedules": kit_nap}, "must be a list"),
        (1, {"schedules": [kit_nap]}, "kit_nap> is not one"),
    ]:
        with pytest.raises(melra.UsageError, match=words):
            engine.skip(duration, **how)
    engine.mock(kit_mark, side_effect=lambda what: engine.skip(1))
    with pytest.raises(melra.UsageError, match=r"a step cannot call engine\.skip"):
        engine.run(kit_nap, 0)
