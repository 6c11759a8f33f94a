"""PgBouncer, in each of its modes."""

import threading
from contextlib import ExitStack, contextmanager

import psycopg
import pytest

from melra.errors import MelraError
from tests.engine.harness import DONE
from tests.support.documents import effect, node
from tests.support.pooler import pgbouncer


@contextmanager
def behind_pooler(machine, **settings):
    """Gives a way for another program to connect to the same pool."""
    cluster = machine.database.cluster
    with pgbouncer(cluster, **settings) as port:
        machine.env["MELRA_DATABASE_URL"] = machine.database.url(port=port)
        yield lambda: psycopg.connect(cluster.url(port=port), autocommit=True)


def warm(connect, sessions):
    with ExitStack() as stack:
        for _ in range(sessions):
            stack.enter_context(connect()).execute("BEGIN")


@pytest.mark.parametrize("mode", ["transaction", "statement"])
def test_it_is_refused_by_name_and_nothing_is_left_in_its_session(machine, mode):
    changed = "SELECT name FROM pg_settings WHERE source = 'session' AND name != 'application_name'"

    with behind_pooler(machine, pool_mode=mode, default_pool_size=1) as connect:
        said = machine.error("worker")

        assert said.startswith("melra: database_pooled")
        assert "PgBouncer" in said
        assert "pool_mode = session" in said
        with connect() as neighbour:
            assert set(neighbour.execute(changed)) <= {("client_encoding",)}


@pytest.mark.parametrize("sessions", [2, 3])
@pytest.mark.parametrize("round_robin", [0, 1])
def test_however_it_deals_out_its_sessions(machine, sessions, round_robin):
    with behind_pooler(machine, pool_mode="transaction", server_round_robin=round_robin) as connect:
        warm(connect, sessions)

        assert machine.code("status") == "database_pooled"


def test_however_busy_it_is(machine):
    enough = threading.Event()

    def keep_busy(connect):
        with connect() as neighbour:
            while not enough.is_set():
                neighbour.execute("SELECT pg_sleep(0.001)", prepare=False)

    with behind_pooler(machine, pool_mode="transaction", default_pool_size=3) as connect:
        threads = [threading.Thread(target=keep_busy, args=(connect,)) for _ in range(4)]
        for thread in threads:
            thread.start()
        try:
            assert {machine.code("status") for _ in range(10)} == {"database_pooled"}
        finally:
            enough.set()
            for thread in threads:
                thread.join()


def test_a_session_pool_works_and_its_locks_hold(machine, other):
    with behind_pooler(machine, pool_mode="session"):
        assert machine.run(node("a", effect("a")))["status"] == DONE

        with machine.engine() as one, other.engine() as another:
            lease = one._embedding.runtime.journal.leases.take("run")
            assert another._embedding.runtime.journal.leases.is_alive(lease.name, "run")


def test_a_session_pool_needs_no_session_to_spare(machine):
    with behind_pooler(machine, pool_mode="session", default_pool_size=1):
        assert machine.melra("workflow", "list")["workflows"] == []


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"password": "wrong"}, "database_login_refused"),
        ({"user": "nobody"}, "database_login_refused"),
        ({"database": "missing"}, "database_not_found"),
    ],
)
def test_its_own_refusals_are_not_taken_for_an_outage(machine, database, change, code):
    with pgbouncer(database.cluster) as port:
        machine.env["MELRA_DATABASE_URL"] = database.url(port=port, **change)

        with pytest.raises(MelraError, match=code):
            machine.open_engine()
