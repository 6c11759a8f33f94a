"""A server's limits: its table of locks, and its timeouts."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from melra.errors import MelraError
from tests.engine.harness import DONE
from tests.postgres.hosts import said_by
from tests.support.documents import effect, node
from tests.support.machine import until

HELD = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid != pg_backend_pid()"


@pytest.fixture
def cluster(own_cluster):
    return own_cluster


def test_a_full_lock_table_costs_no_lock_that_is_held(machine, other, cluster):
    with machine.engine() as engine, other.engine() as another:
        journal = engine._embedding.runtime.journal
        first = journal.own("first")
        with cluster.lock_table_full(), pytest.raises(MelraError, match="max_locks_per_trans"):
            journal.own("second")

        assert first.is_held
        assert another._embedding.runtime.journal.is_owned("first")
        for lock in (first, journal.own("second")):
            lock.remove()


def test_turns_that_were_taken_before_the_table_filled_are_given_back(machine, cluster):
    ids = [machine.plan(node("a", effect("a"))) for _ in range(8)]

    with machine.engine() as engine:
        journal = engine._embedding.runtime.journal
        with journal.read() as reader:
            rows = [reader.stream(each) for each in ids]
        first = journal.own("first")
        with cluster.lock_table_full() as hog:
            hog.execute("SELECT pg_advisory_unlock(generate_series(1, 4))")
            with pytest.raises(MelraError, match="max_locks_per_transaction"):
                journal.take_turns(rows, 8)

        assert first.is_held
        assert machine.sql(HELD) == [(1,)]
        first.remove()


def test_an_outcome_waits_for_room_in_the_lock_table(fleet, machine, cluster):
    process = fleet.held_at("after-one", machine, "fleet_unchecked")

    with cluster.lock_table_full():
        fleet.open_gate("after-one")
        assert "waiting for the database" in process.stderr.readline()

    assert said_by(process) == DONE
    assert fleet.ledger == ["one", "two"]


def test_an_outcome_whose_statement_is_cancelled_is_sent_again(fleet, machine, database):
    process = fleet.held_at("after-one", machine, "fleet_unchecked")
    cancel = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event_type = 'Lock'"

    with database.cluster.connect(database.schema) as rival, rival.transaction():
        rival.execute("LOCK melra_store IN EXCLUSIVE MODE")
        fleet.open_gate("after-one")
        until(lambda: machine.sql(cancel))

    assert said_by(process) == DONE
    assert fleet.ledger == ["one", "two"]


def test_no_timeout_of_the_servers_applies(machine, database):
    """Each that this server has. `transaction_timeout` came with version 17."""
    kin = "^(statement|lock|transaction|idle_.*session)_timeout$"
    names = [name for (name,) in machine.sql("SELECT name FROM pg_settings WHERE name ~ ?", kin)]
    options = "%20".join(f"-c{name}%3D300" for name in names)
    machine.env["MELRA_DATABASE_URL"] += f"&options={options}"
    run_id = machine.plan(node("a", effect("a")))

    def outlast_them():
        machine.sql("SELECT pg_sleep(0.5)")

    with machine.engine() as engine, ThreadPoolExecutor() as pool:
        journal = engine._embedding.runtime.journal
        lock = journal.own("idle")
        with journal.read() as reader:
            position = reader.position()
            outlast_them()
            assert reader.position() == position
        with database.cluster.connect(database.schema) as rival, rival.transaction():
            rival.execute("LOCK melra_store IN EXCLUSIVE MODE")
            pausing = pool.submit(engine.pause, run_id)
            outlast_them()

        assert pausing.result().status == "paused"
        assert lock.is_held
        lock.remove()
