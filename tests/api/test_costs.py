"""What a plain step costs, in counts that do not depend on the machine. They may only go down."""

import sys
import threading
from collections import Counter

import pytest

import melra
from melra.log.postgres.link import Link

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
    with machine.open_engine() as engine:
        engine.run(melra.workflow(name="stored")(lambda: len([step(n) for n in range(2000)])))
    assert (machine.home / "melra.sqlite").stat().st_size / 2000 <= 870
