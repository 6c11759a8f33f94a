"""Creating a store, and refusing one that is not ours to open."""

import base64
import os
import shutil
import stat
from contextlib import closing

import apsw
import pytest
from msgspec import msgpack

import melra
from melra import disk
from melra.log import codec
from melra.log.keyfile import decode_key
from melra.log.sealing import Keys
from melra.log.store import EventRow
from tests.engine.harness import DONE, finish
from tests.support.documents import (
    definition,
    effect,
    info,
    node,
)

KEY = base64.urlsafe_b64encode(b"\xfb" * 32).decode().rstrip("=")


def contents(machine):
    return {path: path.read_bytes() for path in machine.home.rglob("*") if path.is_file()}


def refusals(machine):
    """The codes with which looking, running and rebuilding are refused, all without a trace."""
    before, path = contents(machine), machine.save(definition(node("a", effect("a"))))
    commands = (["status"], ["workflow", "run", path, "--yes"], ["log", "rebuild"])
    codes = {machine.code(*each) for each in commands}
    assert (contents(machine), machine.ledger) == (before, [])
    return codes


def test_the_home_and_all_in_it_are_private_whatever_the_umask(machine):
    previous = os.umask(0)
    try:
        machine.start(machine.plan(node("a", effect("a", hold=True))), "a")
    finally:
        os.umask(previous)
    # A command's own /tmp is private as a whole, and holds its sandbox's mount points.
    its_own = set(machine.home.glob("artifacts/*/tmp/**/*"))
    paths = [machine.home, *set(machine.home.rglob("*")) - its_own]
    assert {"melra.sqlite", "melra.sqlite-wal", "payload.key"} <= {path.name for path in paths}
    for path in paths:
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600), path


def test_first_launches_that_race_share_one_store_and_one_key(machine):
    racers = [
        machine.spawn("run", "--request", machine.save(effect(name)), "--yes") for name in "abcd"
    ]
    assert [finish(racer)[::2] for racer in racers] == [(0, "")] * 4
    assert machine.melra("status")["tasks"] == {"verified_success": 4}
    assert machine.melra("log", "verify")["ok"]


def test_what_a_killed_first_launch_left_behind_does_not_stop_the_next(machine):
    machine.home.mkdir()
    for name in ("create.lock", "payload.new", "melra.sqlite.new", "melra.sqlite.new-wal"):
        (machine.home / name).write_text("half")
    assert machine.run(node("a", info()))["status"] == DONE


def test_a_key_from_the_environment_is_never_written_down(machine):
    machine.env["MELRA_PAYLOAD_KEY"] = KEY
    machine.run(node("a", info()))
    stored = b"".join(contents(machine).values())
    assert KEY.encode() not in stored
    assert b"\xfb" * 32 not in stored
    del machine.env["MELRA_PAYLOAD_KEY"]
    assert refusals(machine) == {"payload_key_missing"}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
def test_a_key_may_be_in_either_alphabet(encode):
    assert decode_key(encode(b"\xfb" * 32).decode(), "the key") == b"\xfb" * 32


def test_a_missing_key_is_never_replaced_and_the_old_one_works_from_the_environment(machine):
    run_id = machine.plan(node("a", info()))
    key = (machine.home / "payload.key").read_text()
    (machine.home / "payload.key").unlink()
    assert refusals(machine) == {"payload_key_missing"}
    machine.env["MELRA_PAYLOAD_KEY"] = key
    assert machine.resume(run_id)["status"] == DONE


@pytest.mark.parametrize("source", ["file", "environment"])
@pytest.mark.parametrize(
    ("key", "code"),
    [
        (KEY, "payload_key_mismatch"),
        (KEY[:-1], "payload_key_invalid"),
        ("é" * 43, "payload_key_invalid"),
        (" ", "payload_key_invalid"),
    ],
    ids=["wrong", "short", "not base64", "blank"],
)
def test_a_bad_key_is_refused_by_name(machine, source, key, code):
    machine.plan(node("a", info()))
    if source == "file":
        (machine.home / "payload.key").write_text(key)
    else:
        machine.env["MELRA_PAYLOAD_KEY"] = key
    assert refusals(machine) == {code}


@pytest.mark.parametrize("mode", ["delete", "wal"])
def test_another_programs_database_is_refused_untouched(machine, mode):
    machine.home.mkdir()
    with closing(apsw.Connection(str(machine.home / "melra.sqlite"))) as theirs:
        # This leaves a WAL that any connection would fold into the database.
        theirs.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
        theirs.pragma("journal_mode", mode)
        theirs.execute("CREATE TABLE events (name); INSERT INTO events VALUES ('theirs')")
    assert refusals(machine) == {"store_foreign"}


@pytest.mark.parametrize("data", [b"", b"garbage" * 1000], ids=["empty", "garbage"])
def test_a_file_that_is_no_database_is_refused_untouched(machine, data):
    machine.home.mkdir()
    (machine.home / "melra.sqlite").write_bytes(data)
    assert refusals(machine) == {"store_foreign"}


def test_a_newer_store_is_refused_untouched(machine):
    machine.plan(node("a", info()))
    machine.sql("PRAGMA user_version = 1000")
    assert refusals(machine) == {"store_too_new"}


def test_an_open_engine_starts_nothing_once_a_newer_release_has_migrated_its_store(machine):
    machine.policy(preapproved=[{"capability": "*"}])
    with machine.open_engine(workspace=machine.work, policy=machine.env["MELRA_POLICY"]) as engine:
        run_id = engine.plan(definition(node("a", effect("a")))).id
        machine.sql("PRAGMA user_version = 1000")
        before = machine.events()
        with pytest.raises(melra.MelraError, match=r"store_too_new.*format 1000"):
            engine.resume(run_id)
    assert (machine.sql("PRAGMA user_version"), machine.ledger) == ([(1000,)], [])
    assert machine.events() == before


def test_an_event_with_a_field_that_this_release_lacks_is_refused_and_not_read_in_part():
    keys, kind = Keys(bytes(32)), "workflow.resumed"
    payload = keys.seal(msgpack.encode([(kind, ["cli:ada", "newer"])]), "run", 2, ("", None))
    with pytest.raises(melra.MelraError, match="store_too_new: event 2 of run"):
        codec.decode_row(keys, EventRow("run", 2, "", None, 0, payload, b""))


def test_a_wal_without_its_database_does_not_become_a_new_store(machine):
    machine.die_resuming("begin", machine.plan(node("a", effect("a"))))
    (machine.home / "melra.sqlite").unlink()
    assert (
        machine.code("run", "--request", machine.save(effect("a")), "--yes") == "store_incomplete"
    )
    assert machine.ledger == []


def test_a_first_page_that_was_torn_in_a_checkpoint_is_recovered_from_the_wal(tmp_path):
    with melra.Engine(tmp_path / "live") as engine:
        engine.plan(definition(node("a", info())), run_id="kept")
        with closing(apsw.Connection(str(tmp_path / "live" / "melra.sqlite"))) as other:
            other.execute("PRAGMA user_version = 1")
        shutil.copytree(tmp_path / "live", tmp_path / "cut", ignore=shutil.ignore_patterns("*-shm"))
    with open(tmp_path / "cut" / "melra.sqlite", "r+b") as torn:
        torn.write(b"\xaa" * 512)
    with melra.Engine(tmp_path / "cut") as engine:
        assert engine.get("kept").status == "planned"


def test_a_home_that_an_earlier_try_made_is_still_synced_into_its_parents(tmp_path, monkeypatch):
    (home := tmp_path.resolve() / "new" / "home").mkdir(parents=True)
    monkeypatch.setattr(disk, "sync_path", (synced := []).append)
    melra.Engine(home).close()
    assert {home.parent, home.parent.parent} <= set(synced)
