"""A crash of the server takes back unsynced commits, and the process that made them lives on."""

import signal
import threading
from itertools import count

import pytest

import melra
from melra.engine import owner
from tests.support.machine import until


@pytest.fixture
def crash(cluster):
    def now():
        cluster.stop(signal.SIGQUIT)
        cluster.start()

    cluster.configure(wal_writer_delay="10s")
    yield now
    cluster.configure(wal_writer_delay=None)


@pytest.fixture
def prices(cluster):
    """The server writes out each page of its log that is full, so each price begins a new one."""

    def each():
        for price in count(100, 100):
            cluster.sql("SELECT pg_switch_wal()")
            yield price

    return each()


def test_derived_rows_that_were_lost_are_written_again(machine, crash):
    quick = melra.mutation(name="quick")(lambda number: number)

    @melra.mutation
    def slow():
        until(lambda: machine.sql("SELECT count(*) FROM tasks") == [(4,)])
        crash()

    @melra.workflow
    def flow():
        return [quick(number) for number in range(3)], slow()

    with machine.engine() as engine:
        assert engine.run(flow).status == "verified_complete"
    assert machine.melra("log", "verify")["problems"] == []


def test_a_body_does_not_go_on_with_a_read_that_was_lost(machine, crash, prices):
    is_inside, has_read = threading.Event(), threading.Event()

    @melra.read
    def price():
        assert is_inside.wait(60)
        return next(prices)

    @melra.mutation
    def slow():
        is_inside.set()
        assert has_read.wait(60)
        crash()

    @melra.workflow
    def part(reads):
        if not reads:
            return slow()
        found = price()
        has_read.set()
        return found

    @melra.workflow
    def flow():
        melra.ask(f"Pay {part.map([True, False])[0]}?")

    with machine.engine() as engine:
        prompts = [engine.run(flow, run_id="r").waiting[0].prompt for _ in range(2)]
    assert prompts == ["Pay 200?"] * 2


def test_nor_does_an_async_body_that_was_kept_in_memory(machine, crash, prices, monkeypatch):
    let_go, has_crashed = owner._let_go, threading.Event()

    @melra.read
    async def price():
        return next(prices)

    @melra.workflow
    async def flow():
        await melra.ask(f"Pay {await price()}?")

    def crash_and_let_go(its):
        if not has_crashed.is_set():
            crash()
            has_crashed.set()
        return let_go(its)

    monkeypatch.setattr(owner, "_let_go", crash_and_let_go)
    with machine.engine() as engine:
        engine.start(flow, run_id="r")
        assert has_crashed.wait(60)
        until(lambda: "workflow.body_waiting" in machine.event_types("r"))
        assert engine.get("r").waiting[0].prompt == "Pay 200?"
