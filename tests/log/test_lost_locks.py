"""Closing any descriptor of a file drops its process's POSIX locks, and so SQLite's."""

import os
import sys
import threading
from contextlib import closing

import apsw
import pytest

import melra
from melra.effects.memory import shelf
from melra.log.opening import Location, create_store, open_journal
from melra.log.sealing import Keys
from melra.log.sqlite import database
from tests.log.neighbours import from_another_process, query_with_another_library, read_every_file
from tests.support.documents import definition, info, node

IMPATIENT_WRITER = """
import melra, melra.log.sqlite.database, sys
melra.log.sqlite.database.BUSY_TIMEOUT_SECONDS = 0
try:
    melra.Engine()._embedding.runtime.journal.write(synced=False).__enter__()
except melra.MelraError as error:
    sys.exit(error.code)
"""


def open_another_engine(home):
    melra.Engine(home).close()


DROPS = pytest.mark.parametrize(
    "drop", [read_every_file, query_with_another_library, open_another_engine]
)


@pytest.fixture
def place(tmp_path):
    create_store(location := Location(tmp_path / "home"))
    return location


@pytest.fixture
def journal(place):
    with closing(open_journal(place)) as opened:
        yield opened


@DROPS
def test_what_follows_a_step_that_reads_the_home_stays_in_the_log(machine, drop):
    @melra.read
    def look_around() -> None:
        drop(machine.home)
        from_another_process(machine.home / "melra.sqlite", "SELECT count(*) FROM events")

    @melra.mutation
    def publish() -> None:
        pass

    @melra.workflow
    def release() -> None:
        look_around()
        publish()

    with machine.open_engine() as engine:
        engine.run(release, run_id="v1")
        sql = "SELECT status FROM streams WHERE id = 'v1'"
        assert "verified_complete" in from_another_process(machine.home / "melra.sqlite", sql)


def test_nobody_empties_the_index_under_an_engine(place, journal):
    with journal.write(synced=True) as writer:
        writer.run("CREATE TABLE filler (x)")
    read_every_file(place.home)
    index = place.home / "melra.sqlite-shm"
    os.truncate(index, size := index.stat().st_size + 65536)
    from_another_process(place.file, "SELECT count(*) FROM events")
    assert index.stat().st_size == size


@DROPS
def test_a_write_still_keeps_out_other_programs(place, journal, drop):
    with journal.write(synced=True):
        drop(place.home)
        assert from_another_process(place.file, "BEGIN IMMEDIATE") == "busy"
        assert from_another_process(place.file, "SELECT count(*) FROM events") == "[(1,)]"
    assert from_another_process(place.file, "BEGIN IMMEDIATE") == "[]"


def test_another_programs_write_keeps_out_the_engine(place, journal):
    journal._store._connection.set_busy_timeout(0)
    with closing(apsw.Connection(str(place.file))) as theirs:
        theirs.execute("BEGIN IMMEDIATE")
        with pytest.raises(melra.MelraError, match="store_busy"), journal.write(synced=True):
            pass
    assert from_another_process(place.file, "BEGIN IMMEDIATE") == "[]"


def test_a_read_keeps_its_view_while_others_write_and_checkpoint(place, journal):
    from_another_process(
        place.file,
        "CREATE TABLE t AS SELECT 'old' AS x; PRAGMA wal_checkpoint; CREATE TABLE later (x)",
    )
    with journal.read() as reader:
        reader.position()
        read_every_file(place.home)
        from_another_process(place.file, "UPDATE t SET x = 'new'; PRAGMA wal_checkpoint(RESTART)")
        assert reader.run("SELECT x FROM t") == [("old",)]
    assert from_another_process(place.file, "PRAGMA wal_checkpoint(TRUNCATE)") == "[(0, 0, 0)]"


def test_a_read_keeps_its_view_past_a_checkpoint_that_had_lost_its_own_locks(place, journal):
    from_another_process(place.file, "CREATE TABLE t AS SELECT 'old' AS x")
    with journal.read() as reader:
        reader.position()
        read_every_file(place.home)
        journal._store._database._index.free(database._FIRST_READER)  # to let that one through
        overwriting = "PRAGMA wal_checkpoint; UPDATE t SET x = 'new'"
        from_another_process(place.file, overwriting)
        assert reader.run("SELECT x FROM t") == [("old",)]


def test_a_lock_that_is_lost_as_a_write_begins_lets_no_other_engine_in(machine, monkeypatch):
    def pin_late(opened, pin=database.WalDatabase.pin_write_lock):
        read_every_file(machine.home)
        said.append(machine.call("-c", IMPATIENT_WRITER, program=[sys.executable]).stderr)
        pin(opened)

    said = []
    with machine.open_engine() as engine:
        monkeypatch.setattr(database.WalDatabase, "pin_write_lock", pin_late)
        with engine._embedding.runtime.journal.write(synced=False):
            assert "store_busy" in said[0]


def test_writers_lose_nothing_while_their_locks_are_dropped_all_the_time(machine):
    machine.plan(node("a", info()))
    machine.sql("CREATE TABLE counter AS SELECT 0 AS n")
    program = ["-m", "tests.log.counting", machine.home, 400]
    counters = [machine.spawn(*program, program=[sys.executable]) for _ in range(3)]
    assert [each.communicate()[1] for each in counters] == [""] * 3
    assert machine.sql("SELECT n FROM counter; PRAGMA integrity_check") == [(1200,), ("ok",)]


def test_the_last_to_close_leaves_one_file_and_no_descriptor(tmp_path):
    melra.Engine(tmp_path).close()
    before = os.listdir("/dev/fd")
    with melra.Engine(tmp_path) as engine:
        open_another_engine(tmp_path)
        engine.plan(definition(node("a", info())))
    assert [each.name for each in tmp_path.glob("melra.*")] == ["melra.sqlite"]
    assert len(os.listdir("/dev/fd")) <= len(before)


def test_a_program_that_never_closes_its_engine_leaves_its_log_in_one_file(machine):
    script = "import melra\n@melra.workflow\ndef f(): pass\nengine = melra.Engine()\nengine.run(f)"
    (path := machine.work / "careless.py").write_text(script)
    done = machine.call(path, program=[sys.executable])
    assert (done.returncode, done.stderr) == (0, "")
    assert (machine.home / "melra.sqlite-wal").stat().st_size == 0
    assert machine.melra("status")["workflows"] == {"verified_complete": 1}


def test_a_change_to_memories_still_keeps_out_everybody(tmp_path, monkeypatch):
    def read():
        with pytest.raises(melra.MelraError) as refusal:
            shelf.opened(tmp_path, keys, "scope", writing=False).__enter__()
        refusals.append(refusal.value.code)

    keys, path, refusals = Keys(bytes(32)), tmp_path / "memory" / "scope.sqlite", []
    monkeypatch.setattr(database, "BUSY_TIMEOUT_SECONDS", 0)
    with shelf.opened(tmp_path, keys, "scope", writing=True) as memories:
        memories.note_change("task", {})
        read_every_file(tmp_path)
        assert from_another_process(path, "BEGIN IMMEDIATE") == "busy"
        (thread := threading.Thread(target=read)).start()
        thread.join()
    assert refusals == ["memory_unavailable"]
    assert from_another_process(path, "SELECT count(*) FROM changes") == "[(1,)]"
