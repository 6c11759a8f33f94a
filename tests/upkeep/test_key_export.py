"""A backup is not called good while its only key would be lost with the home."""

import json
import os
import shutil
import stat
from base64 import b64encode
from itertools import count

import pytest

from melra.log.keyfile import read_key
from tests.upkeep.stores import finish_runs, limited

_numbers = count()


@pytest.fixture
def stored(machine):
    finish_runs(machine, "done")
    return machine


def exit_of_backup(machine, *flags):
    done = machine.call("log", "backup", path := machine.root / f"backup-{next(_numbers)}", *flags)
    assert json.loads(done.stdout)["bytes"] == path.stat().st_size
    assert ("melra key export PATH" in done.stderr) == (done.returncode == 2)
    return done.returncode


def test_a_backup_exits_2_until_the_key_is_exported_and_that_export_opens_it(stored):
    assert "melra key export" in stored.call("doctor").stdout
    assert [exit_of_backup(stored, *flags) for flags in ([], ["--without-key"], [])] == [2, 0, 2]
    stored.melra("log", "backup", early := stored.root / "early", exit=2)

    said = stored.melra("key", "export", key := stored.root / "it's the key")

    assert key.read_text().strip() not in str(said)
    assert (exit_of_backup(stored), stat.S_IMODE(key.stat().st_mode)) == (0, 0o600)
    assert "melra key export" not in stored.call("doctor").stdout
    shutil.rmtree(stored.home)
    stored.home.mkdir(mode=0o700)
    shutil.copy(early, stored.home / "melra.sqlite")
    shutil.copy(key, stored.home / "payload.key")
    assert stored.inspect("done")["status"] == "verified_complete"


def test_an_export_of_another_key_does_not_count_and_is_not_overwritten(stored):
    stored.melra("key", "export", old := stored.root / "old.key")
    before = old.read_text()
    for name in ("melra.sqlite", "payload.key"):
        (stored.home / name).unlink()
    finish_runs(stored, "anew")

    assert stored.code("key", "export", old) == "key_export_exists"
    assert (exit_of_backup(stored), old.read_text()) == (2, before)


def test_a_copy_that_is_there_already_counts_and_is_made_private(stored):
    (key := stored.root / "mine").write_bytes((stored.home / "payload.key").read_bytes())
    key.chmod(0o644)
    stored.melra("key", "export", key)
    assert (exit_of_backup(stored), stat.S_IMODE(key.stat().st_mode)) == (0, 0o600)


def test_a_copy_in_another_spelling_counts_and_is_left_as_it_is(stored):
    spelled = b64encode(read_key(stored.home)) + b"\r\n"
    (key := stored.root / "mine").write_bytes(spelled)
    stored.melra("key", "export", key)
    assert (exit_of_backup(stored), key.read_bytes()) == (0, spelled)


def test_missing_folders_are_made_and_are_private(stored):
    stored.melra("key", "export", key := stored.root / "keys" / "melra" / "payload.key")
    assert [stat.S_IMODE(each.stat().st_mode) for each in key.parents[:2]] == [0o700, 0o700]
    assert read_key(key.parent) == read_key(stored.home)


@pytest.mark.parametrize("in_a_file", [False, True])
def test_a_key_that_the_user_supplied_needs_no_export(machine, in_a_file):
    key = b64encode(os.urandom(32)).decode() + "\n"
    if in_a_file:
        machine.home.mkdir(mode=0o700)
        (machine.home / "payload.key").write_text(key)
    else:
        machine.env["MELRA_PAYLOAD_KEY"] = key
    machine.task({"goal": "Look", "operation": {"kind": "system", "action": "info"}})
    assert exit_of_backup(machine) == 0


def test_a_place_that_would_not_help_or_would_leak_is_refused_and_does_not_count(stored):
    root, home = stored.root, stored.home
    (root / "folder-link").symlink_to(home)
    (root / "key-link").symlink_to(home / "payload.key")
    (root / "dangling").symlink_to("nowhere")
    before = set(root.rglob("*"))
    refusals = {
        "key_export_unfit": [
            *(home / "copy", home / "payload.key", stored.work / ".." / "home" / "copy"),
            *(root / "folder-link" / "copy", root / "key-link", "in-the-workspace"),
        ],
        "key_export_exists": [root, root / "dangling", os.devnull],
        "key_export_failed": [root / "dangling" / "folder", root / ("x" * 300)],
    }
    for code, places in refusals.items():
        assert [stored.code("key", "export", each) for each in places] == [code] * len(places)
    assert set(root.rglob("*")) == before
    assert exit_of_backup(stored) == 2


def test_a_full_disk_leaves_no_half_of_a_key(stored):
    with stored.open_engine():  # so that the command need not create the log's other files
        full = limited("RLIMIT_FSIZE", 10)
        assert stored.code("key", "export", key := stored.root / "k", **full) == "key_export_failed"
    assert (key.exists(), exit_of_backup(stored)) == (False, 2)


@pytest.mark.parametrize("command", [["key", "export"], ["log", "backup"]])
def test_the_placeholder_is_not_taken_for_a_name(stored, command):
    assert "PATH is only a placeholder" in stored.error(*command, "PATH", cwd=stored.root)
    assert not (stored.root / "PATH").exists()


def test_only_the_key_of_a_store_is_exported(machine):
    assert machine.code("key", "export", key := machine.root / "k") == "store_missing"
    assert not machine.home.exists()
    finish_runs(machine, "done")
    machine.env["MELRA_PAYLOAD_KEY"] = "B" * 43
    assert (machine.code("key", "export", key), key.exists()) == ("payload_key_mismatch", False)
