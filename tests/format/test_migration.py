"""A store of an earlier format is migrated by its first write, and none of its rows is touched."""

import signal
import sys
from contextlib import ExitStack, closing, contextmanager
from itertools import count

import pytest

from melra.disk import FileLock
from melra.log.sqlite.schema import FORMAT_VERSION
from tests.engine.harness import DONE, finish
from tests.format.frozen import SCHEMA, proofs, tasks_shown
from tests.support.machine import ROOT, until

pytestmark = pytest.mark.both_stores

TABLES = ("events", "streams", "tasks", "snapshots")


@pytest.fixture
def sql(thawed, database):
    return (lambda text: database.cluster.sql(text, schema=SCHEMA)) if database else thawed.sql


@pytest.fixture
def its_format(sql, database):
    return lambda: sql("SELECT format FROM melra_store" if database else "PRAGMA user_version")[0][
        0
    ]


def rows(sql, table="events"):
    return sql(f"SELECT * FROM {table} ORDER BY 1")


def test_it_is_migrated_by_a_write_and_not_by_a_look(thawed, sql, its_format):
    then, before = its_format(), [rows(sql, each) for each in TABLES]
    file = thawed.home / "melra.sqlite"
    content = file.exists() and file.read_bytes()

    thawed.answers()
    thawed.melra("log", "verify")
    thawed.melra("log", "prune", "--older-than", "0s", "--dry-run")
    thawed.melra("log", "backup", "--without-key", thawed.root / "copy.sqlite")

    assert (its_format(), [rows(sql, each) for each in TABLES]) == (then, before)
    assert content == (file.exists() and file.read_bytes())
    thawed.melra("workflow", "pause", "waiting")
    assert (its_format(), rows(sql)[:-1]) == (FORMAT_VERSION, before[0])


def test_it_is_not_migrated_under_an_owner_of_format_1(thawed, its_format):
    with closing(FileLock.acquire(thawed.home / "owners" / "live")):
        assert thawed.code("workflow", "pause", "waiting") == "store_busy"
    assert its_format() == 1
    assert thawed.melra("workflow", "pause", "waiting")["status"] == "paused"


@contextmanager
def held_back(database, writers):
    """On leaving, they are all waiting to migrate. SQLite cannot tell, and lets them race."""
    with ExitStack() as stack:
        if database:
            rival = stack.enter_context(database.cluster.connect(SCHEMA))
            rival.execute("BEGIN; LOCK melra_store IN ROW SHARE MODE")
        yield
        waiting = f"SELECT FROM pg_locks WHERE relation = '{SCHEMA}.melra_store'::regclass"
        until(
            lambda: (
                not database or len(database.cluster.sql(f"{waiting} AND NOT granted")) == writers
            )
        )


def test_processes_that_start_on_it_at_once_all_succeed(thawed, database, its_format):
    runs = ("waiting", "interrupted", "py-waiting")
    for number in range(300):
        (thawed.home / "owners" / f"dead-{number}").touch()

    with held_back(database, len(runs)):
        starting = [thawed.spawn("workflow", "pause", run) for run in runs]

    assert [finish(each)[::2] for each in starting] == [(0, "")] * len(runs)
    assert {thawed.inspect(run)["status"] for run in runs} == {"paused"}
    assert (its_format(), thawed.melra("log", "verify")["problems"]) == (FORMAT_VERSION, [])


def test_a_kill_during_the_first_write_loses_nothing(thawed, database, sql, its_format):
    before, found = rows(sql), []
    if database:
        moments = (("melra.log.postgres.link.Link.script", number) for number in count(1))
    else:
        store, queries = "melra.log.sqlite.store.SqliteStore", "melra.log.sqlite.writes.Queries"
        moments = [(f"{store}.begin_writing", 1), (f"{queries}.append", 1)]
        moments += [(f"{queries}.project", 1), ("melra.engine.committer.Committer._write", 1)]

    for function, call in moments:
        dying = [sys.executable, ROOT / "tests/upkeep/dying.py", function, str(call)]
        done = thawed.call("workflow", "pause", "waiting", program=dying)
        assert done.returncode == -signal.SIGKILL, done.stderr
        assert rows(sql)[: len(before)] == before
        found.append(its_format())
        if found[-1] == FORMAT_VERSION:
            break

    assert found[-3:] == [1, 1, FORMAT_VERSION]
    assert thawed.melra("workflow", "pause", "waiting")["status"] == "paused"
    assert len(rows(sql)) == len(before) + 1
    assert thawed.melra("log", "verify")["problems"] == []


@pytest.fixture
def mixed(thawed, database):
    """What is shown of `interrupted` once it has ended, with rows of both formats."""
    then = proofs(tasks_shown(thawed))
    if database:  # This is another host than the one that made it.
        thawed.melra("workflow", "rehost", "interrupted")
    assert thawed.resume("interrupted")["status"] == DONE
    now = proofs(tasks_shown(thawed))
    settled = {name: proof for name, proof in then.items() if proof[1]}
    assert settled == {name: now[name] for name in settled} != {}
    return about("interrupted", thawed)


def about(run, machine):
    tasks = tasks_shown(machine, run)
    assert tasks
    events = machine.melra("workflow", "events", run)["events"]
    return machine.inspect(run, "--reveal")["nodes"], events, proofs(tasks)


def test_a_stream_of_both_formats_is_verified_rebuilt_and_pruned(thawed, mixed, sql):
    assert thawed.melra("log", "verify")["problems"] == []
    thawed.melra("log", "rebuild")
    assert about("interrupted", thawed) == mixed

    thawed.melra("log", "prune", "--older-than", "0s")

    assert thawed.event_types("interrupted") == ["stream.pruned"]
    assert sql("SELECT id FROM tasks WHERE stream = 'interrupted'") == []
    assert thawed.melra("log", "verify")["problems"] == []


def test_a_stream_of_both_formats_is_backed_up_and_copied(thawed, mixed, database, cluster):
    (home := thawed.root / "restored").mkdir(mode=0o700)
    key, target = (thawed.home / "payload.key").read_text(), cluster.new_database().url()
    thawed.melra("log", "backup", "--without-key", home / "melra.sqlite")
    thawed.melra("log", "copy", "--to", "sqlite:" if database else target)

    copied = {"MELRA_DATABASE_URL": "" if database else target}
    restored = {"MELRA_DATABASE_URL": "", "MELRA_HOME": str(home), "MELRA_PAYLOAD_KEY": key}
    for place in (copied, restored):
        thawed.env |= place
        assert about("interrupted", thawed) == mixed
        thawed.melra("workflow", "cancel", "paused")
        assert thawed.melra("log", "verify")["problems"] == []
