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
        ours, theirs = (each._embedding.runtime.journal.leases for each in (engine, another))
        first = ours.take("first")
        ours.give_back(first, "", retire=True)
        with cluster.lock_table_full(), pytest.raises(MelraError, match="max_locks_per_trans"):
            ours.take("second")

        assert first.lock.is_held
        assert theirs.is_alive(first.name, "first")
        assert theirs.is_alive(ours.take("second").name, "second")


def test_more_runs_need_no_more_room_in_the_lock_table(machine, cluster):
    with machine.engine() as engine:
        leases = engine._embedding.runtime.journal.leases
        leases.take("first")
        with cluster.lock_table_full():
            assert all(leases.take(f"run-{number}").lock.is_held for number in range(8))

        assert machine.sql(HELD) == [(1,)]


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
        lock = journal.leases.take("idle").lock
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
