"""`home-1.0.0.tar.gz` was made by that release on 2026-01-01. Never make it again.

Each memory's value is its id. The policy cut every life to 30 days, and that of `week` to 7.
"""

import tarfile
from pathlib import Path

import pytest

from tests.engine.harness import QuickMachine
from tests.memory.test_governed import memory
from tests.upkeep.stores import kill_after
from tests.upkeep.test_backup import restore

# `soon`, `month` and `spring` asked for dates that have passed. So did `pruned`, but the log no
# longer has its request. `month` asked for the very millisecond that the policy would have given.
LASTING = {
    **dict.fromkeys(("undated", "correction", "week", "pruned")),
    "far": "2999-01-01T00:00:00.000Z",
    "expression": "2998-01-01T00:00:00.000Z",
    "node": "2997-01-01T00:00:00.000Z",
}


@pytest.fixture
def old(tmp_path):
    machine = QuickMachine(tmp_path)
    with tarfile.open(Path(__file__).with_name("home-1.0.0.tar.gz")) as archive:
        archive.extractall(machine.home, filter="tar")
    yield machine
    machine.close()


def expiries(machine, **fields):
    found = machine.task(memory("list", scope="user", **fields))["output"]["memories"]
    return {each["value"]: each.get("expiresAt") for each in found}


def test_each_lasts_as_its_caller_asked_though_the_policys_date_has_passed(old):
    assert expiries(old) == LASTING


def test_a_change_that_comes_first_erases_none_of_them(old):
    old.task(memory("put", scope="user", key="new", value="new"), "--yes")
    assert expiries(old, includeSuperseded=True) == LASTING | {"new": None, "stale": None}


def test_a_prune_that_comes_first_loses_no_callers_date(old):
    assert old.melra("log", "prune", "--older-than", "1d")["workflows"] == 1
    assert expiries(old) == LASTING


@pytest.mark.parametrize("first", [["status"], ["log", "prune", "--older-than", "1d"]])
def test_they_last_through_a_backup_that_is_made_before_their_first_use(old, first):
    old.melra("log", "backup", copy := old.root / "backup", exit=2)
    restore(old, copy)
    old.melra(*first)
    assert expiries(old) == LASTING


def test_a_kill_halfway_loses_nothing(old):
    listing = old.save(memory("list", scope="user"))
    kill_after(old, "melra.effects.memory.shelf.Shelf.set_expiry", 3, "run", "--request", listing)
    assert expiries(old) == LASTING


def test_looking_leaves_the_files_as_they_were(old):
    (path,) = (old.home / "memory").iterdir()
    before = path.read_bytes()
    old.melra("status")
    old.melra("log", "prune", "--older-than", "1d", "--dry-run")
    assert path.read_bytes() == before
