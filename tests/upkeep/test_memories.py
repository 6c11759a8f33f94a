"""Memories in a backup, and in the home that it is restored to."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import apsw
import pytest

from melra.disk import NamedLock
from melra.log import carried, shelves
from melra.log.journal import Journal
from tests.memory.test_governed import memory
from tests.support.documents import definition, node
from tests.support.machine import until
from tests.upkeep.stores import engine_of, kill_after
from tests.upkeep.test_backup import copy, restore  # noqa: F401

# ruff: noqa: F811 (the fixture is imported)


def put(machine, *values, **fields):
    for value in values:
        machine.task(memory("put", id=value, key="k", value=value, **fields), "--yes")


def listed(machine, **fields):
    found = machine.task(memory("list", limit=1000, **fields))["output"]["memories"]
    return [each["value"] for each in found]


def failure(machine, **fields):
    listing = memory("list", **fields) | {"budget": {"maxRetries": 0}}
    return machine.task(listing, exit=2)["task"]["error"].split(":")[0]


def back_up(machine, path):
    return machine.melra("log", "backup", path, "--without-key")


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.both_stores
def test_every_scope_comes_back_from_one_sealed_file(machine, copy, database, monkeypatch):
    monkeypatch.setattr(carried, "_PART_BYTES", 10_000)
    put(machine, "aardvark", "zebra")
    put(machine, "shared", scope="user")
    before = files(machine.home / "memory")

    report = back_up(machine, copy)

    assert (files(machine.home / "memory"), list(copy.parent.iterdir())) == (before, [copy])
    assert report["memoryScopes"] == 2
    assert {"the key", "the policy", "artifacts"} <= set(report["leftOut"])
    assert ("other hosts' memories" in report["leftOut"]) == bool(database)
    assert b"CREATE TABLE bodies" not in copy.read_bytes()
    restore(machine, copy)
    machine.melra("log", "rebuild")
    assert listed(machine, query="aardvarks") == ["aardvark"]
    assert (listed(machine), listed(machine, scope="user")) == (["zebra", "aardvark"], ["shared"])
    assert machine.melra("log", "verify")["ok"]


def test_looking_at_a_restored_home_or_backing_it_up_changes_nothing(machine, copy):
    put(machine, "kept")
    put(machine, "shared", scope="user")
    back_up(machine, copy)
    restore(machine, copy)
    put(machine, "later")
    before = files(machine.home)

    for command in (["status"], ["tasks"], ["log", "verify"]):
        machine.melra(*command)
    back_up(machine, second := copy.with_name("second"))

    assert files(machine.home) == before
    restore(machine, second)
    assert (listed(machine), listed(machine, scope="user")) == (["later", "kept"], ["shared"])


@pytest.mark.parametrize(
    "function",
    [
        "melra.log.carried.parts",
        "melra.disk.publish",
        "melra.log.carried.unpack",
        "melra.effects.memory.shelf.Shelf.note_change",
    ],
)
def test_a_kill_while_they_are_unpacked_loses_none_and_revives_none(machine, copy, function):
    put(machine, "kept", "doomed")
    back_up(machine, copy)
    restore(machine, copy)
    deleting = machine.save(memory("delete", id="doomed"))

    kill_after(machine, function, 1, "run", "--request", deleting, "--yes")

    assert listed(machine) == ["doomed", "kept"]
    machine.melra("run", "--request", deleting, "--yes", "--new")
    assert listed(machine) == ["kept"]
    shutil.rmtree(machine.home / "memory")
    assert listed(machine) == []


def test_first_users_that_race_all_land_on_the_restored_memories(machine, copy):
    put(machine, "kept")
    back_up(machine, copy)
    restore(machine, copy)
    requests = [machine.save(memory("put", key="k", value=value)) for value in "abcd"]
    racing = [machine.spawn("run", "--request", each, "--yes") for each in requests]
    assert [each.wait() for each in racing] == [0] * 4
    assert sorted(listed(machine)) == [*"abcd", "kept"]


def test_restoring_over_later_memories_keeps_those(machine, copy):
    put(machine, "kept", "doomed")
    back_up(machine, copy)
    machine.task(memory("delete", id="doomed"), "--yes")
    put(machine, "later")

    shutil.copy(copy, machine.home / "melra.sqlite")

    assert listed(machine) == ["later", "kept"]


def test_earlier_memories_give_way_and_different_ones_are_never_overwritten(machine, copy):
    put(machine, "first")
    put(machine, "first", scope="user")
    shutil.copytree(machine.home, fork := machine.root / "fork")
    put(machine, "second")
    put(machine, "second", scope="user")
    back_up(machine, copy)
    machine.env["MELRA_HOME"] = str(fork)
    put(machine, "other", scope="user")
    (different,) = fork.glob("memory/user-*")
    before = different.read_bytes()

    shutil.copy(copy, fork / "melra.sqlite")

    assert listed(machine) == ["second", "first"]
    assert (failure(machine, scope="user"), different.read_bytes()) == ("memory_conflict", before)
    different.unlink()
    assert listed(machine, scope="user") == ["second", "first"]


@pytest.mark.parametrize(
    "harm",
    [
        "UPDATE shelves SET sealed = zeroblob(99) WHERE part = 1",
        "DELETE FROM shelves WHERE part > 0",
    ],
)
def test_damage_to_the_backups_memories_is_found(machine, copy, monkeypatch, harm):
    monkeypatch.setattr(carried, "_PART_BYTES", 10_000)
    put(machine, "kept")
    back_up(machine, copy)
    restore(machine, copy)
    machine.sql(harm)
    assert machine.melra("log", "verify", exit=2)["problems"][0]["code"] == "memory_damaged"
    assert (failure(machine), files(machine.home / "memory")) == ("memory_damaged", {})


def test_a_damaged_scope_goes_along_and_stops_no_backup(machine, copy):
    put(machine, "kept")
    put(machine, "lost", scope="user")
    next(machine.home.glob("memory/user-*")).write_text("not a database, by a long way")
    back_up(machine, copy)
    restore(machine, copy)
    assert (listed(machine), failure(machine, scope="user")) == (["kept"], "memory_damaged")


def test_half_of_a_killed_change_is_not_in_the_backup(machine, copy):
    put(machine, "kept")
    (path,) = machine.home.glob("memory/*.sqlite")
    with closing(apsw.Connection(str(path))) as connection:
        connection.execute("BEGIN; DELETE FROM memories")
        connection.cache_flush()
        half_done = files(path.parent)
    for each, content in half_done.items():
        each.write_bytes(content)
    back_up(machine, copy)
    restore(machine, copy)
    assert listed(machine) == ["kept"]


def remember(machine, value):
    with engine_of(machine) as engine:
        run = engine.plan(definition(node("a", memory("put", key="k", value=value))), run_id=value)
        engine.resume(run.id)


@pytest.mark.both_stores
def test_the_log_and_the_memories_are_of_one_moment(machine, copy, monkeypatch):
    """A put comes between the copy of the memories and that of the log."""
    put(machine, "first")
    policy = machine.policy(preapproved=[{"capability": "memory.put", "target": "memory:*"}])
    shutil.copy(policy, machine.home)
    whole_store, held, is_waiting, putting = (
        Journal.whole_store,
        shelves.held,
        threading.Event(),
        [],
    )

    def watched(home):
        is_waiting.set()
        return held(home)

    def interrupted(journal):
        if not putting:
            monkeypatch.setattr(shelves, "held", watched)
            putting.append(pool.submit(remember, machine, "between"))
            until(is_waiting.is_set)
            assert NamedLock.acquire(machine.home, shelves.FOLDER) is None
        return whole_store(journal)

    with ThreadPoolExecutor(1) as pool:
        monkeypatch.setattr(Journal, "whole_store", interrupted)
        back_up(machine, copy)
        putting[0].result()

    assert listed(machine) == ["between", "first"]
    restore(machine, copy)
    assert (listed(machine), machine.inspect("between")["status"]) == (["first"], "paused")
