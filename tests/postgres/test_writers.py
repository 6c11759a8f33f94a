"""Writers share no lock: what that gains, and what must hold all the same."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

import melra
from melra.api.feed import Feed
from melra.core import commands as cmd
from melra.core.machines.run import RunStatus
from melra.engine.proposals import Proposal
from melra.engine.runtime import Runtime
from melra.engine.settings import Settings
from melra.log import moving
from melra.log.cursor import Cursor
from tests.engine.harness import DONE, finish
from tests.support.documents import effect, info, node
from tests.support.machine import until

PAUSE, CANCEL = cmd.Halt(RunStatus.PAUSED, "me"), cmd.Cancel("me")
WAITING = "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND application_name = ?"


@pytest.fixture
def connect(machine, database):
    """Gives a runtime with sessions of its own, which `WAITING` knows by the schema's name."""
    machine.env["MELRA_DATABASE_URL"] += f"&application_name={database.schema}"
    with ExitStack() as stack:
        yield lambda: stack.enter_context(Runtime(Settings.from_environment(machine.env)))


def plan(machine, count=1):
    return [machine.plan(node("a", info())) for _ in range(count)]


@contextmanager
def in_flight(runtime, run_id, first=lambda reader: None):
    """A pause that has its row and its position. It is committed on leaving, or once `commit`,
    which this gives, is called."""
    is_sent, commit = threading.Event(), threading.Event()

    def linger(open_reader):
        first(open_reader())
        open_reader().position()
        is_sent.set()
        assert commit.wait(60)
        return []

    stream = runtime.journal.stream(run_id)
    batch = [Proposal(stream, [PAUSE], True), Proposal(stream, linger, True)]
    with ThreadPoolExecutor() as pool:
        pool.submit(runtime.committer.commit_together, batch)
        try:
            assert is_sent.wait(60)
            yield commit.set
        finally:
            commit.set()
    assert [each.error for each in batch] == [None, None]


def test_an_open_transaction_holds_up_no_writer_of_another_stream(machine, connect):
    slow, other = plan(machine, 2)

    with in_flight(connect(), slow):
        assert machine.resume(other)["status"] == DONE
        assert machine.status(slow) != "paused"

    assert machine.status(slow) == "paused"


def test_a_writer_of_the_same_stream_waits_and_comes_after_it(machine, connect, database):
    (run_id,), second = plan(machine), connect()

    with ThreadPoolExecutor() as pool, in_flight(connect(), run_id):
        cancelling = pool.submit(second.committer.append, second.journal.stream(run_id), CANCEL)
        until(lambda: machine.sql(WAITING, database.schema))

    assert cancelling.result()
    types = machine.event_types(run_id)
    assert types.index("workflow.paused") < types.index("workflow.cancelled")
    assert machine.melra("log", "verify")["ok"]


def test_a_row_that_lands_behind_the_cursor_is_given_and_delays_none(machine, connect, cluster):
    slow, quick = plan(machine, 2)
    journal = connect().journal

    def advance(cursor):
        with journal.read() as reader:
            return [change.stream for change in cursor.advance(reader)]

    def at_the_end():
        with journal.read() as reader:
            return Cursor.at_the_end(reader)

    with cluster.connect() as stranger, stranger.transaction():
        stranger.execute("SELECT pg_current_xact_id()")
        early, feed = at_the_end(), Feed(journal)
        with in_flight(connect(), slow):
            machine.melra("workflow", "pause", quick)
            late = at_the_end()
            assert [advance(early), advance(early), advance(late)] == [[quick], [], []]
            assert {entry.event["aggregateId"] for entry in feed.read()} == {quick}

        assert [advance(each) for each in (early, late, early, late)] == [[slow], [slow], [], []]
        assert {entry.event["aggregateId"] for entry in feed.read()} == {slow}


def test_a_cursor_waits_for_a_writer_that_is_newer_than_all_that_have_ended(machine, connect):
    """Its number is beyond those that a snapshot knows of, and its position is not."""
    (older, newer), journal = plan(machine, 2), connect().journal
    with journal.read() as reader:
        cursor = Cursor.at_the_end(reader)
    row = "INSERT INTO events VALUES (nextval('positions'), %s, 99, '', NULL, 0, '', '')"

    def advance():
        with journal.read() as reader:
            return [change.stream for change in cursor.advance(reader)]

    cluster, schema = machine.database.cluster, machine.database.schema
    with cluster.connect(schema) as first, cluster.connect(schema) as second:
        first.execute("BEGIN; SELECT pg_current_xact_id()")
        second.execute("BEGIN; SELECT pg_current_xact_id()")
        second.execute(row, [newer])
        first.execute(row, [older])
        first.execute("COMMIT")
        assert [advance(), advance()] == [[older], []]
        second.execute("COMMIT")

    assert advance() == [newer]


def test_of_a_batch_with_one_stream_overtaken_each_is_committed_once(machine, connect):
    run_ids, runtime = plan(machine, 3), connect()
    batch = [Proposal(runtime.journal.stream(each), [CANCEL], True) for each in run_ids]
    machine.melra("workflow", "pause", run_ids[1])

    runtime.committer.commit_together(batch)

    assert [(each.error, bool(each.records)) for each in batch] == [(None, True)] * 3
    assert [machine.event_types(each).count("workflow.cancelled") for each in run_ids] == [1] * 3
    assert "workflow.paused" in machine.event_types(run_ids[1])
    assert machine.melra("log", "verify")["ok"]


@pytest.mark.parametrize("has_read", [True, False], ids=["loaded", "taken for new"])
def test_a_stale_writer_cannot_append_to_a_pruned_stream(machine, connect, has_read):
    (run_id,), runtime = plan(machine), connect()
    stale = (runtime.journal.stream if has_read else runtime.journal.unloaded)(run_id)
    machine.resume(run_id)
    machine.melra("log", "prune", "--older-than", "0s")

    with pytest.raises(melra.MelraError, match="workflow_pruned"):
        runtime.committer.append(stale, PAUSE)

    assert machine.event_types(run_id) == ["stream.pruned"]
    assert machine.melra("log", "verify")["ok"]


def test_a_cancel_gets_through_to_a_run_whose_owner_commits_without_pause(fleet, machine, other):
    process = machine.script("fleet_endless")
    until(lambda: len(fleet.ledger) > 20)

    other.call("workflow", "cancel", "run")

    process.communicate(timeout=60)
    assert other.inspect("run")["status"] == "cancelled"
    assert len(fleet.ledger) == len(set(fleet.ledger))
    assert other.melra("log", "verify")["ok"]


def test_a_grants_limit_holds_across_processes(machine, connect, database):
    grant = {"id": "two", "capability": "terminal.run", "effects": ["mutate"], "maxOperations": 2}
    (bystander,), paths = plan(machine), [machine.save(effect(name)) for name in "abcd"]
    machine.policy(capabilities=[grant])

    # All are let go at once, when each has seen the grant unused and is about to commit.
    with in_flight(connect(), bystander, lambda writer: writer.grant_uses(b"any")):
        racers = [machine.spawn("run", "--request", path, "--yes") for path in paths]
        until(lambda: len(machine.sql(WAITING, database.schema)) == len(racers))

    assert sorted(finish(each)[0] for each in racers) == [0, 0, 4, 4]
    assert len(machine.ledger) == 2


def test_a_copy_notices_a_row_that_was_in_flight(machine, connect, monkeypatch):
    slow, quick = plan(machine, 2)
    transfer = moving.transfer

    with in_flight(connect(), slow) as commit:
        machine.melra("workflow", "pause", quick)
        monkeypatch.setattr(moving, "transfer", lambda *both: (commit(), transfer(*both)))

        assert machine.code("log", "copy", "--to", "sqlite:") == "store_in_use"

    assert machine.inspect(slow)["status"] == "paused"
