"""An approval covers replacing a file only if there was one to be warned of."""

import time

import pytest
from msgspec.structs import replace

from melra.effects.attempt import Attempt
from melra.effects.file.adapter import FileAdapter
from tests.support.documents import file, node, typed, write
from tests.support.machine import until

CHANGES = pytest.mark.parametrize(
    "change", [write("b", "new"), file("move", "a", destination="b")], ids=["write", "move"]
)


def approved(machine, change):
    (machine.work / "a").write_text("new")
    task = machine.task(change, exit=3)["task"]
    machine.melra("approve", task["id"])
    return task["id"]


def approved_in_format_1(machine, monkeypatch, change):
    def unaware(*args, classify=FileAdapter.classify):
        found = classify(*args)
        plain = replace(found.classification, traits=(), replaces=None)
        return replace(found, classification=plain)

    with monkeypatch.context() as patch:
        patch.setattr(FileAdapter, "classify", unaware)
        return approved(machine, change)


def appear(machine):
    """Later than all that went before, even by the file system's coarse clock."""
    now, path = time.time_ns() + 1_000_000, machine.work / "b"
    until(lambda: path.write_text("precious") and path.stat().st_ctime_ns > now)


def execute(machine, task_id, exit=0):
    return machine.melra("run", "--task", task_id, exit=exit)["task"]


@CHANGES
def test_a_file_that_has_appeared_since_is_asked_about(machine, change):
    task_id = approved(machine, change)
    appear(machine)
    assert execute(machine, task_id, exit=3)["contract"]["traits"] == ["replaces-existing-file"]
    assert (machine.work / "b").read_text() == "precious"
    machine.melra("approve", task_id)
    execute(machine, task_id)
    assert (machine.work / "b").read_text() == "new"


@CHANGES
def test_a_file_that_appears_at_the_last_moment_is_spared(machine, monkeypatch, change):
    def begin(attempt, begin=Attempt.begin_with_others):
        begin(attempt)
        appear(machine)

    task_id = approved(machine, change)
    monkeypatch.setattr(Attempt, "begin_with_others", begin)
    assert execute(machine, task_id, exit=2)["error"].startswith("file_appeared: b ")
    assert (machine.work / "b").read_text() == "precious"
    assert list(machine.work.glob(".melra-*")) == []


def test_writes_that_nobody_was_asked_about_may_race_for_a_name(machine):
    machine.run(typed("all", "parallel", branches=[[write("b")]] * 8), node("c", write("c")))
    assert (machine.work / "b").read_text() == "text"


@CHANGES
@pytest.mark.parametrize("was_there", [False, True])
def test_an_old_approval_holds_for_what_has_not_changed(machine, monkeypatch, change, was_there):
    if was_there:
        appear(machine)
    execute(machine, approved_in_format_1(machine, monkeypatch, change))
    assert (machine.work / "b").read_text() == "new"


@CHANGES
def test_an_old_approval_does_not_cover_a_newer_file(machine, monkeypatch, change):
    task_id = approved_in_format_1(machine, monkeypatch, change)
    appear(machine)
    assert execute(machine, task_id, exit=3)["status"] == "awaiting_approval"
    assert (machine.work / "b").read_text() == "precious"
