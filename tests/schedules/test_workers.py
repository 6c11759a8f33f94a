"""Real workers, in real time. Effects are counted in the ledger."""

import os
import signal
import threading
from datetime import UTC, datetime

import pytest

import melra
from melra import clock
from melra.core.commands import DeclareSchedule
from melra.engine.runtime import Runtime
from melra.engine.schedules import stream_of_schedule
from melra.engine.settings import Settings
from melra.spec.schedules import Recurrence
from tests.support.documents import definition, file, node
from tests.support.machine import until
from tests.support.proxy import Cut, Proxy

APP = """\
import os, time
from datetime import datetime
import melra

def landed(what):
    is_there = os.path.exists("ledger") and what in open("ledger").read().split()
    return melra.Applied(None) if is_there else melra.NotApplied("it is not in the ledger")

@melra.mutation(check=landed)
def note(what: str) -> None:
    with open("ledger", "a") as ledger:
        print(what, file=ledger)

@melra.schedule({options})
@melra.workflow
def tick(at: datetime) -> None:
    {body}
"""
SECOND = "note(str(int(at.timestamp())))"
ASKS = "note(f'{at:%d}'); melra.ask('Go on?', name='go')"
JANUARY = ("--from", "2020-01-01", "--to", "2020-01-03")


def app(machine, options, body=SECOND):
    (machine.work / "ticks.py").write_text(APP.format(options=options, body=body))
    return "--app", "ticks.py"


def goes_on(machine, more=1):
    wanted = len(machine.ledger) + more
    until(lambda: len(machine.ledger) >= wanted)


def assert_each_second_once_in_order(machine):
    seconds = [int(each) for each in machine.ledger]
    assert seconds == list(range(seconds[0], seconds[0] + len(seconds)))


@pytest.mark.both_stores
def test_kills_neither_repeat_nor_lose_an_occurrence(machine):
    flags = app(machine, "every=1, missed='all'")
    workers = [machine.worker_process(*flags) for _ in range(3)]
    goes_on(machine)
    for worker in workers:
        worker.kill()
    until(lambda: "status" not in machine.melra("schedule", "list")["schedules"][0]["last"])
    workers = [machine.worker_process(*flags) for _ in range(2)]
    goes_on(machine, 2)
    assert_each_second_once_in_order(machine)
    for worker in workers:
        worker.terminate()
    assert [worker.wait() for worker in workers] == [0, 0]


@pytest.mark.long
@pytest.mark.both_stores
def test_workers_that_catch_up_together_keep_the_order(machine):
    with Runtime(Settings.from_environment(machine.env)) as runtime:
        runtime.ensure_store()
        runtime.journal.now = lambda: clock.now() - 300_000
        declaring = DeclareSchedule(Recurrence(every=1, missed="all").terms("tick"))
        runtime.committer.append(runtime.journal.stream(stream_of_schedule("tick")), declaring)
    flags = app(machine, "every=1, missed='all'")
    for _ in range(3):
        machine.spawn("worker", *flags)
    goes_on(machine, 305)
    assert_each_second_once_in_order(machine)


@pytest.mark.long
@pytest.mark.both_stores
def test_a_frozen_worker_makes_up_for_it(machine):
    worker = machine.worker_process(*app(machine, "every=1, missed='none'"))
    goes_on(machine)
    os.kill(worker.pid, signal.SIGSTOP)
    until(lambda: clock.now() > 1000 * (int(machine.ledger[-1]) + 3))
    os.kill(worker.pid, signal.SIGCONT)
    goes_on(machine, 4)
    assert_each_second_once_in_order(machine)


@pytest.mark.long
@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_cut_connections_and_an_outage_lose_nothing(machine, database):
    direct = machine.env["MELRA_DATABASE_URL"]
    with Proxy(port := database.cluster.port) as proxy:
        machine.env["MELRA_DATABASE_URL"] = direct.replace(f":{port}", f":{proxy.port}")
        worker = machine.worker_process(*app(machine, "every=1, missed='none'"))
        goes_on(machine)
        for cuts, how in enumerate((Cut.REPLY, Cut.REQUEST), 1):
            unfired = datetime.fromtimestamp(int(machine.ledger[-1]) + 2, UTC)
            proxy.cut_next_commit(how, f"tick@{unfired:%Y-%m-%dT%H:%M:%SZ}".encode())
            until(lambda cuts=cuts: proxy.cuts == cuts)
            goes_on(machine, 2)
        proxy.block()
        until(lambda: clock.now() > 1000 * (int(machine.ledger[-1]) + 3))
        proxy.unblock()
        goes_on(machine, 4)
        assert_each_second_once_in_order(machine)
        assert worker.poll() is None


@pytest.mark.both_stores
def test_an_occurrence_waits_for_the_one_before_until_that_ends(machine):
    flags = app(machine, "'@daily'", ASKS)
    first, second, third = machine.melra("schedule", "backfill", "tick", *JANUARY, *flags)[
        "enqueued"
    ]
    machine.worker_process(*flags)
    machine.reaches(first, "awaiting_input")
    machine.let_workers_look()
    assert machine.ledger == ["01"]
    machine.answer(first)
    machine.reaches(second, "awaiting_input")
    assert machine.ledger == ["01", "02"]
    machine.call("workflow", "cancel", second)
    machine.reaches(third, "awaiting_input")


def test_occurrences_that_may_overlap_do(machine):
    flags = app(machine, "'@daily', overlap=True", ASKS)
    machine.melra("schedule", "backfill", "tick", *JANUARY, *flags)
    machine.worker_process(*flags)
    until(lambda: sorted(machine.ledger) == ["01", "02", "03"])


def test_an_engine_fires_what_is_declared_after_it_began_and_outlasts_a_bad_key(machine, caplog):
    times, threads = [], []

    def key(at):
        threads.append(threading.current_thread().name)
        return 1 / 0 if len(threads) < 3 else "all"

    with machine.engine() as engine:
        engine.work()

        @melra.schedule(every=1)
        @melra.workflow(limit=melra.Limit("embedded", 5, key=key))
        def embedded_tick(at: datetime) -> None:
            times.append(at)

        until(lambda: times)
        run = engine.runs(labels={"schedule": "embedded_tick"})[-1]
    assert run.id == f"embedded_tick@{times[0]:%Y-%m-%dT%H:%M:%SZ}"
    assert "melra-scheduler" not in threads
    assert caplog.text.count("the schedule embedded_tick is held up") == 1


@pytest.mark.both_stores
def test_a_definition_is_fired_with_its_time(machine):
    write = file("write", "${{ inputs.at }}.txt", content="${{ inputs.word }}")
    more = {"name": "report", "inputs": {"at": {}, "word": {"default": "hello"}}}
    path = machine.save(definition(node("write", write)) | more | {"schedule": {"every": 1}})
    machine.melra("workflow", "run", path, "--set", "at=by-hand", "--yes")
    assert machine.melra("schedule", "list") == {"schedules": []}
    machine.worker_process("--schedule", path)
    written = min(until(lambda: list(machine.work.glob("*Z.txt"))))
    machine.reaches(f"report@{written.stem}")
    assert written.read_text() == "hello"
