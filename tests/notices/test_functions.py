"""A worker calls what `@melra.on` marks, at least once for each change."""

import asyncio
import threading
from datetime import timedelta
from unittest import mock

import pytest

import melra
from melra import clock
from melra.api.notices import agenda, beginning, call, outbox, teller
from melra.effects.python import lifespans
from melra.log import histories
from melra.log.projections import subscription_of
from melra.testing import TestEngine
from tests.notices.flows import DOWN, fail, settle, told_flow, told_payment, told_questions
from tests.postgres.test_writers import in_flight
from tests.support.documents import effect, info, node, typed
from tests.support.machine import until

DAY_MS = 86_400_000
QUESTION = typed("go", "human_input", prompt="Go on?")


def hearing(*statuses, **options):
    heard = []
    melra.on(*statuses, **options)(lambda run, notice: heard.append((run, notice)))
    return heard


def told(heard):
    return [(notice.run_id or notice.task_id, notice.status) for _, notice in heard]


@pytest.mark.parametrize(
    ("declare", "said"),
    [
        (lambda: melra.on("faild"), "Did you mean failed\\? Choose from: running, awaiting_appr"),
        (lambda: melra.on("planned"), "not a status that a run can change to"),
        (lambda: melra.on(["failed"]), "not a status"),
        (melra.on, "say which statuses"),
        (lambda: melra.on(print), "say which statuses"),
        (lambda: melra.on("failed", timeout=0), "more than 0"),
        (lambda: melra.on("failed", name=""), "must be text"),
        (lambda: melra.on("failed")(lambda: None), r"\(run\) or"),
        (lambda: melra.on("failed", tasks=True)(lambda run: None), "a task has no run"),
        (lambda: melra.on("failed")(told_flow), "enqueue a workflow"),
    ],
)
def test_a_mistake_is_refused_as_it_is_declared(declare, said):
    with pytest.raises(melra.UsageError, match=said):
        declare()


@pytest.mark.both_stores
def test_it_hears_of_a_change_that_was_over_before_any_worker_ran(machine):
    heard = hearing("failed", "verified_complete")
    with machine.engine() as engine:
        DOWN.add("bank")
        fail(engine, "order", "bank")
        DOWN.clear()
        engine.retry("order")
        engine.work()
        until(lambda: len(heard) == 2)

    (failed, first), (complete, second) = heard
    assert (failed.id, failed.status, first.is_over) == ("order", "failed", True)
    assert "bank is down" in failed.error
    assert (complete.status, complete.result, second.is_over) == ("verified_complete", None, False)
    assert first.id != second.id
    assert first.at <= second.at


@pytest.mark.both_stores
def test_of_several_workers_one_calls_it_and_another_takes_over(machine):
    heard = hearing("failed")
    with machine.engine() as second:
        with machine.engine() as first:
            first.work()
            fail(first, "a")
            settle(first)
            second.work()
            fail(second, "b")
            until(lambda: len(heard) > 1)
        fail(second, "c")
        settle(second)

    assert told(heard) == [(name, "failed") for name in "abc"]
    assert machine.melra("log", "verify")["ok"]


def test_an_async_one_runs_in_the_lifespans_and_may_call_the_engine(machine, monkeypatch):
    monkeypatch.setattr(lifespans, "_DECLARED", {})
    seen = []

    @melra.lifespan
    async def pool():
        seen.append(asyncio.get_running_loop())
        yield
        seen.append("left")

    async def main():
        async with machine.open_engine(melra.AsyncEngine) as engine:
            await engine.work()
            retried = asyncio.Event()

            @melra.on("cancelled")
            @melra.on("failed")
            async def mend(run):
                DOWN.clear()
                status = (await engine.retry(run.id)).status
                retried.set()
                await asyncio.sleep(0.01)
                seen.extend((asyncio.get_running_loop(), status))

            DOWN.add("bank")
            await engine.enqueue(told_flow, "bank")
            await retried.wait()
        return asyncio.get_running_loop()

    loop = asyncio.run(main())

    assert seen == [loop, loop, "verified_complete", "left"]


def test_one_that_raises_is_tried_again_and_holds_up_nothing(machine, caplog):
    tries, others = [], hearing("failed")

    @melra.on("failed")
    def fussy(run, notice):
        tries.append((run.id, notice.id))
        if run.id == "poison" and DOWN:
            raise ConnectionError("the pager is down")

    DOWN.add("pager")
    with machine.engine() as engine:
        fail(engine, "poison")
        fail(engine, "later")
        engine.work()
        until(lambda: len(tries) > 3 and len(others) == 2)
    DOWN.clear()
    before = len(tries)
    with machine.engine() as engine:
        engine.work()
        settle(engine)

    assert [run_id for run_id, _ in tries] == ["poison", "later", *["poison"] * (before - 1)]
    assert len(set(tries)) == len(others) == 2
    (logged,) = [each for each in caplog.messages if "fussy" in each]
    assert f"is tried again: it raised ConnectionError: the pager is down at {__file__}" in logged


@pytest.mark.parametrize("is_async", [False, True])
def test_one_that_hangs_is_tried_again_and_later_notices_pass_it(machine, caplog, is_async):
    calls, cancelled, release = [], [], threading.Event()

    def plain(run):
        calls.append(run.id)
        if len(calls) == 1:
            release.wait()

    async def awaiting(run):
        calls.append(run.id)
        try:
            await asyncio.sleep(1000 if len(calls) == 1 else 0)
        except asyncio.CancelledError:
            cancelled.append(run.id)
            raise

    melra.on("failed", timeout=0.2)(awaiting if is_async else plain)
    with machine.engine() as engine:
        fail(engine, "stuck")
        fail(engine, "later")
        engine.work()
        assert engine.enqueue(told_flow, "fine").wait().status == "verified_complete"
        settle(engine)
    release.set()

    assert calls[:3] == ["stuck", "later", "stuck"]
    assert cancelled[:1] == ["stuck"] * is_async
    assert "it took more than 0.2 s" in caplog.text


def test_the_time_to_load_a_run_does_not_count_against_it(machine, monkeypatch, caplog):
    looks, state_for, deadline = [], call.Recall.state_for, call.NoticeCall.deadline

    def slowly(*arguments):
        until(lambda: looks and looks[-1] > looks[0] + 0.6)
        return state_for(*arguments)

    monkeypatch.setattr(call.Recall, "state_for", slowly)
    monkeypatch.setattr(
        call.NoticeCall, "deadline", lambda self, now: looks.append(now) or deadline(self, now)
    )
    heard = hearing("failed", timeout=0.4)
    with machine.engine() as engine:
        fail(engine, "long")
        engine.work()
        settle(engine)

    assert told(heard) == [("long", "failed")]
    assert "took more than" not in caplog.text


def test_a_slow_one_is_passed_and_counts_once_it_returns(machine, monkeypatch):
    monkeypatch.setattr("melra.api.notices.calls._TURN_SECONDS", 0.01)
    calls, release = [], threading.Event()
    melra.on("failed")(lambda run: (calls.append(run.id), run.id == "slow" and release.wait()))
    with machine.engine() as engine:
        fail(engine, "slow")
        fail(engine, "later")
        engine.work()
        until(lambda: len(calls) == 2)
        release.set()
        settle(engine)

    assert sorted(calls) == ["later", "slow"]


def test_calls_that_hang_take_only_so_many_threads(machine, monkeypatch, caplog):
    monkeypatch.setattr("melra.api.notices.calls._MOST_CALLS", 4)
    calls, release = [], threading.Event()
    melra.on("failed", timeout=0.01)(lambda run: (calls.append(run.id), release.wait()))
    with machine.engine() as engine:
        engine.work()
        fail(engine, "first")
        until(lambda: len(calls) == 3)
        fail(engine, "second")
        until(lambda: "has 4 calls that hang" in caplog.text and len(calls) == 4)
        machine.let_workers_look()
        assert calls == ["first"] * 3 + ["second"]
        release.set()
        settle(engine)


def test_much_that_is_owed_is_stored_as_changes_and_survives(machine, monkeypatch):
    monkeypatch.setattr(outbox, "_PAGE_ROWS", 7)
    monkeypatch.setattr(teller, "_MOST_UNTRIED", 2)
    names, tried, taken = [f"run-{number}" for number in range(12)], set(), []

    @melra.on("failed")
    def page(run):
        tried.add(run.id)
        if run.id in DOWN:
            raise ConnectionError
        taken.append(run.id)

    DOWN.update(names)
    with machine.engine() as engine:
        for name in names:
            fail(engine, name)
        engine.work()
        until(lambda: len(tried) == len(names))
        DOWN.difference_update(names[:3])
        until(lambda: len(taken) == 3)
    DOWN.clear()
    with machine.engine() as engine:
        engine.work()
        settle(engine)

    assert sorted(taken) == sorted(names)


def test_asking_a_check_again_or_answering_one_of_two_questions_is_no_new_change():
    heard = hearing("recovery_required", "awaiting_input")
    with TestEngine() as engine:
        engine.enqueue(told_payment, run_id="payment")
        engine.skip(10)
        engine.enqueue(told_questions, run_id="questions")
        engine.skip(10)
        engine.answer("questions", "one", "yes")
        engine.skip(0)
        parkings = [e for e in engine.events("payment") if e["type"].endswith("recovery_required")]

    assert len(parkings) > 1
    assert told(heard) == [("payment", "recovery_required"), ("questions", "awaiting_input")]
    assert [len(run.waiting) for run, _ in heard] == [1, 2]


def test_a_test_engine_tells_in_a_skip_and_skips_the_backoff():
    tries = []

    @melra.on("failed")
    async def page(run):
        tries.append(run.id)
        assert len(tries) > 1

    with TestEngine() as engine:
        fail(engine, "order")
        assert tries == []
        engine.skip(timedelta(minutes=1))
        engine.skip(timedelta(minutes=1))

    assert tries == ["order", "order"]


def test_a_wait_in_a_run_that_stays_running_and_a_lone_task_are_told(machine):
    heard = hearing("awaiting_input", "awaiting_approval", tasks=True)
    only_runs = hearing("awaiting_approval")
    with machine.engine() as engine:
        engine.work()
        machine.start(machine.plan(QUESTION, node("held", effect("held", hold=True))), "held")
        ((run, notice),) = until(lambda: heard)
        assert (run.status, notice.status) == ("running", "awaiting_input")
        assert [wait.prompt for wait in run.waiting] == ["Go on?"]

        machine.policy()
        task_id = machine.task(effect("lone"), exit=3)["task"]["id"]
        until(lambda: len(heard) == 2)

    assert (heard[1][0], heard[1][1].task_id, heard[1][1].run_id) == (None, task_id, None)
    assert only_runs == []


@pytest.mark.parametrize("bound", ["age", "rows"])
def test_a_new_one_hears_of_what_waits_and_of_the_recent_past_only(machine, monkeypatch, bound):
    now = clock.now
    with monkeypatch.context() as long_ago:
        long_ago.setattr(clock, "now", lambda: now() - 3 * DAY_MS * (bound == "age"))
        with machine.engine() as engine:
            fail(engine, "ancient")
            engine.run(told_questions, run_id="answered")
            engine.cancel("answered")
            engine.run(told_questions, run_id="waiting")
            engine.run(told_flow, "fine")
    rows = machine.sql("SELECT count(*) FROM events")[0][0]
    with machine.engine() as engine:
        fail(engine, "recent")
        if bound == "rows":
            recent = machine.sql("SELECT count(*) FROM events")[0][0] - rows
            monkeypatch.setattr(beginning, "_RECENT_ROWS", recent + 2)
        heard = hearing("failed", "awaiting_input")
        engine.work()
        settle(engine)

    assert told(heard) == [("waiting", "awaiting_input"), ("recent", "failed")]


def test_with_nothing_to_tell_it_writes_nothing(machine):
    heard = hearing("failed")
    count = f"SELECT count(*) FROM events WHERE stream LIKE '{subscription_of('')}%'"
    with machine.engine() as engine:
        engine.work()
        fail(engine, "order")
        settle(engine)
        before = machine.sql(count)
        for _ in range(3):
            machine.let_workers_look()

    assert machine.sql(count) == before > [(0,)]
    assert len(heard) == 1


def test_a_prune_keeps_what_is_untold_for_a_while_and_says_so(machine, monkeypatch, caplog):
    heard, prune = hearing("failed"), ("log", "prune", "--older-than", "0s")
    with machine.engine() as engine:
        engine.work()
        fail(engine, "told")
        settle(engine)
    with machine.engine() as engine:
        fail(engine, "untold")
        engine.run(told_flow, "fine")

    pruned = machine.melra(*prune)
    assert (pruned["workflows"], pruned["kept"]) == (2, 1)
    assert "has yet to be told of 1 of these runs" in caplog.text
    assert machine.melra(*prune, "--dry-run", "--untold")["workflows"] == 1
    with monkeypatch.context() as later:
        later.setattr(clock, "now", lambda now=clock.now: now() + 31 * DAY_MS)
        assert machine.melra(*prune, "--dry-run")["workflows"] == 1
    assert "has not been told of 1 of these runs in 30 days" in caplog.text

    with machine.engine() as engine:
        engine.work()
        settle(engine)
    assert told(heard) == [("told", "failed"), ("untold", "failed")]
    assert machine.melra(*prune)["workflows"] == 1


def test_its_place_goes_with_a_store_that_is_moved(machine, cluster):
    heard, url = hearing("failed"), cluster.new_database().url()
    with machine.engine() as engine:
        engine.work()
        fail(engine, "told")
        settle(engine)
    with machine.engine() as engine:
        fail(engine, "untold")
    machine.melra("log", "copy", "--to", url)
    machine.env["MELRA_DATABASE_URL"] = url

    with machine.engine() as engine:
        engine.work()
        settle(engine)

    assert told(heard) == [("told", "failed"), ("untold", "failed")]


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_a_change_that_lands_behind_its_place_is_told_by_the_next_worker(machine):
    heard = hearing("paused")
    slow, quick = (machine.plan(node("a", info())) for _ in range(2))
    with (
        machine.engine() as writer,
        in_flight(writer._embedding.runtime, slow),
        machine.engine() as engine,
    ):
        engine.work()
        engine.pause(quick)
        until(lambda: heard)

    with machine.engine() as engine:
        engine.work()
        until(lambda: (slow, "paused") in told(heard))

    assert len({notice.id for _, notice in heard}) == 2


@pytest.mark.long
@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_it_misses_nothing_after_a_failover(machine, cluster):
    heard = hearing("paused")
    lost, later = (machine.plan(node("a", info())) for _ in range(2))
    with machine.engine() as engine:
        engine.work()
        settle(engine)
        with cluster.failing_over():
            machine.sql("SET synchronous_commit = off; SELECT setval('positions', 10000000)")
            cluster.release_commits()
            engine.pause(lost)
            until(lambda: heard)
            settle(engine)
        machine.melra("workflow", "pause", later)
        until(lambda: len(heard) == 2)

    assert told(heard) == [(lost, "paused"), (later, "paused")]


def test_a_test_engine_can_mock_it():
    paged = []

    @melra.on("failed")
    def page(run):
        paged.append(run.id)

    with TestEngine() as engine:
        engine.mock(page)
        fail(engine, "order")
        engine.skip(0)
        assert ([call.args[0].id for call in engine.calls(page)], paged) == (["order"], [])


def test_messages_do_not_make_a_question_beside_them_new(monkeypatch):
    monkeypatch.setattr(agenda, "_WAIT_COUNTS_AFTER_SECONDS", 2)
    heard = hearing("awaiting_input")

    async def listen():
        while True:
            await melra.receive("ping")

    @melra.workflow
    async def told_listener():
        await asyncio.gather(melra.ask("Go on?"), listen())

    with TestEngine() as engine:
        engine.enqueue(told_listener, run_id="listener")
        for _ in range(4):
            engine.skip(10)
            engine.send("listener", "ping", 1)
        engine.skip(10)

    assert told(heard) == [("listener", "awaiting_input")]


def test_a_backlog_replays_its_run_once_and_says_which_waits_are_over(machine, monkeypatch):
    heard, evolve = hearing("awaiting_input"), mock.Mock(side_effect=histories.evolve)
    monkeypatch.setattr(histories, "evolve", evolve)

    @melra.workflow
    def told_quiz():
        for number in range(20):
            melra.ask("Go on?", name=f"q{number}")

    with machine.engine() as engine:
        for number in range(19):
            engine.run(told_quiz, run_id="quiz")
            engine.answer("quiz", f"q{number}", "yes")
        engine.run(told_quiz, run_id="quiz")
        engine.work()
        settle(engine)
        assert evolve.call_count <= len(engine.events("quiz"))

    assert [notice.is_over for _, notice in heard] == [True] * 19 + [False]


def test_a_status_that_is_added_is_told_of_what_came_before(machine):
    first = hearing("failed", name="page")
    with machine.engine() as engine:
        engine.work()
        engine.run(told_questions, run_id="questions")
        fail(engine, "order")
        settle(engine)
    second = hearing("failed", "awaiting_input", name="page")
    with machine.engine() as engine:
        engine.work()
        until(lambda: second)
        settle(engine)

    assert (told(first), told(second)) == ([("order", "failed")], [("questions", "awaiting_input")])


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_another_programs_transaction_does_not_hold_its_place_back(machine, cluster):
    heard = hearing("failed")
    with machine.engine() as engine, cluster.connect() as stranger:
        fail(engine, "first")
        machine.sql("SELECT nextval('positions')")  # as a writer that was killed leaves it
        fail(engine, "second")
        stranger.execute("BEGIN; SELECT pg_current_xact_id()")
        engine.work()
        settle(engine)

    assert told(heard) == [("first", "failed"), ("second", "failed")]
