"""What a plain step costs, in counts that do not depend on the machine. They may only go down."""

import asyncio
import os
import sys
import threading
import time
from collections import Counter

import pytest

import melra
from melra.engine.watcher import Watcher
from melra.log.postgres.link import Link
from melra.log.postgres.transactions import Reading
from tests.support.machine import until

STEPS = 200
step = melra.mutation(name="counted")(lambda number: number)


def chain_within(engine, begin, end):
    """Calls `begin` and `end` around the steps of a chain, on their thread."""

    @melra.workflow
    def flow():
        step(0)
        begin()
        try:
            for number in range(STEPS):
                step(number)
        finally:
            end()

    engine.run(flow)


def test_python_calls(engine):
    calls = []

    def note(frame, event, argument):
        if event == "call":
            calls.append(None)

    chain_within(engine, lambda: sys.setprofile(note), lambda: sys.setprofile(None))
    assert 100 < len(calls) / STEPS <= 182


def test_statements_and_synced_commits_on_sqlite(engine):
    with engine._embedding.runtime.journal.whole_store() as store:
        connection, statements = store._connection, Counter()

    def note(cursor, sql, bindings):
        if threading.current_thread() is threading.main_thread():
            statements[" ".join(sql.replace(";", "").split()[:4]).partition(" (")[0]] += 1
        return True

    chain_within(
        engine, lambda: connection.set_exec_trace(note), lambda: connection.set_exec_trace(None)
    )
    # A batch of derived rows, on another thread, may have made the switch to NORMAL already.
    assert statements.pop("PRAGMA synchronous = NORMAL") <= STEPS
    assert {sql: count / STEPS for sql, count in statements.items()} == {
        "PRAGMA synchronous = FULL": 1,
        "BEGIN IMMEDIATE": 2,
        "PRAGMA data_version": 2,
        "INSERT INTO events": 2,
        "COMMIT": 2,
    }


@pytest.mark.both_stores
def test_round_trips_and_synced_commits_on_postgres(engine, monkeypatch):
    execute, syncs = Link._execute, []

    def note(link, sql, values, **options):
        if threading.current_thread() is threading.main_thread():
            syncs.append("melra_append" in sql and values[0])
        return execute(link, sql, values, **options)

    chain_within(engine, lambda: monkeypatch.setattr(Link, "_execute", note), monkeypatch.undo)
    assert syncs == ([True, False] * STEPS if engine._embedding.runtime.journal.is_shared else [])


def test_bytes(machine):
    machine.open_engine().close()
    empty = (machine.home / "melra.sqlite").stat().st_size
    with machine.open_engine() as engine:
        engine.run(melra.workflow(name="stored")(lambda: len([step(n) for n in range(2000)])))
    assert ((machine.home / "melra.sqlite").stat().st_size - empty) / 2000 <= 830


def test_a_write_asks_about_the_folder_and_not_about_the_wal(machine, engine, monkeypatch):
    asked, stat = [], os.stat
    settled_at = machine.home.stat().st_ctime + 0.05
    until(lambda: time.time() > settled_at)

    def note(path, **options):
        if threading.current_thread() is threading.main_thread():
            asked.append(path)
        return stat(path, **options)

    chain_within(engine, lambda: monkeypatch.setattr(os, "stat", note), monkeypatch.undo)
    assert Counter(asked) == {str(machine.home): 3 * STEPS}


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_concurrent_runs_read_nothing_by_themselves(machine, monkeypatch):
    """On a server across a network, each read would hold up all the others."""
    runs, read, events = 50, [], Reading.events

    @melra.mutation
    async def meet():
        await everybody.wait()

    @melra.workflow
    async def flow():
        await meet()

    def note(reader, stream, *rest):
        read.append(stream)
        return events(reader, stream, *rest)

    def look(watcher, cursor, look=Watcher._look):
        cursor = look(watcher, cursor)
        if everybody.n_waiting == runs:
            loop.call_soon_threadsafe(was_looked_at.set)
        return cursor

    async def main():
        nonlocal loop
        loop = asyncio.get_running_loop()
        async with machine.open_engine(melra.AsyncEngine) as engine:
            monkeypatch.setattr(Reading, "events", note)
            monkeypatch.setattr(Watcher, "_look", look)
            ended = asyncio.gather(*(engine.run(flow, run_id=f"run-{n}") for n in range(runs)))
            await was_looked_at.wait()
            await everybody.wait()
            await ended

    everybody, was_looked_at, loop = asyncio.Barrier(runs + 1), asyncio.Event(), None
    asyncio.run(main())
    assert [name for name in read if name.startswith("run-")] == []
