"""What the server does for its hosts: the time, wake-ups and locks."""

import os
import shutil
import sys
import threading

import pytest

import melra
from melra.log.journal import Journal
from melra.log.postgres import listener
from melra.log.postgres.clock import ServerClock
from tests.engine.harness import DONE, clock_moved
from tests.support.documents import effect, node, typed
from tests.support.machine import until

HOUR_MS = 3_600_000
SERVER_NOW = "SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint"
LOCKS_OF = """
SELECT count(*) FROM pg_locks JOIN pg_stat_activity USING (pid)
WHERE locktype = 'advisory' AND application_name = ?
"""
FORKING = """\
import os, sys, melra
engine = melra.Engine()
lease = engine._embedding.runtime.journal.leases.take("run")
if os.fork() == 0:
    print(lease.name, flush=True)
sys.stdin.read()
"""


@pytest.fixture
def no_polling(monkeypatch):
    monkeypatch.setattr(listener, "POLL_SECONDS", 1e9)


def leases_of(engine):
    return engine._embedding.runtime.journal.leases


def sessions(machine, name):
    machine.env["MELRA_DATABASE_URL"] += f"&application_name={name}"
    sql = "SELECT query FROM pg_stat_activity WHERE application_name = ?"
    return lambda: [query for (query,) in machine.sql(sql, name)]


def test_timers_and_events_keep_the_servers_time(machine, monkeypatch):
    run_id = machine.begin(typed("nap", "sleep", durationMs=HOUR_MS))["id"]
    real = melra.clock.time.time
    monkeypatch.setattr("time.time", lambda: real() + 48 * 3600)

    with clock_moved(48):
        run = machine.melra("workflow", "resume", run_id, "--no-wait")
        machine.run(node("a", effect("a")))

    assert run["nodes"]["nap"]["status"] == "running"
    assert machine.sql("SELECT max(at) FROM events") <= [(machine.sql(SERVER_NOW)[0][0] + 1000,)]


def test_a_slow_answer_does_not_set_the_clock_back(monkeypatch):
    ticks = [0.0]
    monkeypatch.setattr("melra.log.postgres.clock._ticks_ms", lambda: ticks[0])
    clock = ServerClock()
    clock.heard(5_000, asked_at=0)

    ticks[0] = 60_000
    clock.heard(5_001, asked_at=0)

    assert clock.now() == 65_000


def test_an_idle_worker_is_woken_by_a_notification(machine, other, no_polling, monkeypatch):
    run_id = machine.asking(node("a", effect("a"), "go"))
    heard, news = [], Journal.news
    monkeypatch.setattr(Journal, "news", lambda it: heard.append(found := news(it)) or found)
    machine.worker()
    # Connecting counts as news too. By the second poll after that, the worker has looked.
    until(lambda: sum(map(bool, heard)) > 2)

    other.answer(run_id)

    machine.reaches(run_id)


def test_a_worker_that_hears_nothing_still_looks(machine, other, monkeypatch):
    monkeypatch.setattr(listener.Listener, "_listen", lambda self: None)
    run_id = machine.asking(node("a", effect("a"), "go"))
    machine.worker()
    machine.let_workers_look()

    other.answer(run_id)

    machine.reaches(run_id)


def test_a_hundred_live_runs_share_three_connections_and_one_lock(machine):
    queries = sessions(machine, name := f"bounded_{machine.database.schema}")
    all_in = threading.Barrier(101)

    @melra.mutation
    def meet() -> None:
        all_in.wait(60)
        all_in.wait(60)

    @melra.workflow
    def meeting() -> None:
        meet()

    with machine.engine() as engine:
        handles = [engine.start(meeting) for _ in range(100)]
        all_in.wait(60)
        assert 1 <= len(queries()) <= 3
        assert machine.sql(LOCKS_OF, name) == [(1,)]
        all_in.wait(60)
        assert {each.wait().status for each in handles} == {DONE}
    until(lambda: queries() == [])


def test_two_stores_in_one_database_share_no_lock(fleet, machine, other, cluster):
    (stranger := fleet.host()).env["MELRA_DATABASE_URL"] = cluster.new_database().url()

    with machine.engine() as one, other.engine() as same, stranger.engine() as another:
        name = leases_of(one).take("run").name

        assert [leases_of(each).is_alive(name, "run") for each in (same, another)] == [True, False]


def test_a_forked_child_does_not_keep_its_dead_parents_locks(machine, other):
    reading, writing = os.pipe()
    parent = machine.spawn("-c", FORKING, program=[sys.executable], stdin=reading)
    name = parent.stdout.readline().strip()

    with other.engine() as engine:
        assert leases_of(engine).is_alive(name, "run")
        parent.kill()

        until(lambda: not leases_of(engine).is_alive(name, "run"))
    os.close(reading)
    os.close(writing)


def test_a_holder_whose_home_has_gone_is_not_taken_for_dead(machine):
    with machine.engine() as holder, machine.engine() as neighbour:
        name = leases_of(holder).take("run").name

        shutil.rmtree(machine.home)

        assert leases_of(neighbour).is_alive(name, "run")
