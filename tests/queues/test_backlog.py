"""What SQLite does to take a run, counted in the steps of its own machine."""

from collections import Counter

import apsw
import pytest

import melra

RUNS = 600


@melra.workflow
def unlimited(number: int) -> None:
    pass


@melra.workflow(limit=melra.Limit("backlog-of-one-key", concurrency=1))
def in_order(number: int) -> None:
    pass


@pytest.mark.parametrize("flow", [unlimited, in_order])
def test_no_statement_goes_through_the_backlog(tmp_path, monkeypatch, flow):
    longest = Counter()

    def note(traced):
        steps = traced["stmt_status"]["SQLITE_STMTSTATUS_VM_STEP"]
        longest[traced["sql"]] = max(longest[traced["sql"]], steps)

    def trace(connection):
        connection.trace_v2(apsw.SQLITE_TRACE_PROFILE, note, id=note)

    monkeypatch.setattr(apsw, "connection_hooks", [trace])
    with melra.Engine(tmp_path / "home") as engine:
        handles = engine.enqueue_many(flow, range(RUNS))
        longest.clear()
        engine.work(concurrency=1)
        handles[5].wait()

    assert any("FROM queue" in sql for sql in longest)
    # A limit's declaration does, once, and a worker declares all that other tests have made.
    assert [sql for sql in longest if longest[sql] >= RUNS and "limit_id = ?" not in sql] == []
