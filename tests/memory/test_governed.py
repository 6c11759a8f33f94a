"""Memory through the whole engine."""

import json

import pytest

from melra.effects.memory.shelf import Shelf
from tests.support.documents import node, request, typed
from tests.support.machine import ROOT


def memory(action, **fields):
    return request({"kind": "memory", "action": action, **fields})


PUT = memory("put", key="pet", value="an aardvark")


def test_a_change_needs_approval_and_no_text_is_shown_or_stored_readably(machine):
    assert machine.task(PUT, exit=3)["task"]["policyDecision"]["effect"] == "mutate"
    assert machine.task(memory("list"))["output"]["memories"] == []
    stored = machine.task(PUT, "--yes")
    assert [each["type"] for each in stored["receipt"]["evidence"]] == ["memory_stored"]
    found = machine.task(memory("search", query="aardvarks"))
    assert found.pop("output")["memories"][0]["value"] == "an aardvark"
    assert "aardvark" not in json.dumps([stored, found])
    files = [each for each in machine.home.rglob("*") if each.is_file()]
    assert any(each.parent.name == "memory" for each in files)
    assert not any(b"aardvark" in each.read_bytes() for each in files)


@pytest.mark.parametrize("change", [memory("delete", key="pet"), memory("clear")])
def test_the_engine_checks_that_what_was_deleted_is_gone(machine, monkeypatch, change):
    machine.task(PUT, "--yes")
    with monkeypatch.context() as patch:
        patch.setattr(Shelf, "erase", lambda shelf, numbers: None)
        assert machine.task(change, "--yes", exit=2)["task"]["status"] == "partial"
    receipt = machine.task(change, "--yes")["receipt"]
    assert (receipt["effect"], receipt["evidence"][0]["type"]) == ("destructive", "memory_absent")


def test_the_engine_checks_that_what_was_put_is_there(machine, monkeypatch):
    monkeypatch.setattr(Shelf, "add", lambda shelf, *added: None)
    assert machine.task(PUT, "--yes", exit=2)["task"]["status"] == "partial"


def test_deleting_what_is_not_there_fails_with_no_doubt(machine):
    task = machine.task(memory("delete", id="none"), "--yes", exit=2)["task"]
    assert (task["status"], task["error"].split(":")[0]) == ("failed", "memory_not_found")


def test_changes_that_undo_each_other_side_by_side_all_succeed(machine):
    put = memory("put", id="pet", key="pet", value="an aardvark")
    branches = [[put, memory("clear"), put]] * 6
    machine.run(typed("all", "parallel", branches=branches), node("look", memory("list"), "all"))
    assert len(machine.task(memory("list"))["output"]["memories"]) == 1


def test_the_example_corrects_itself_and_recalls_the_correction(machine):
    run = machine.melra("workflow", "run", ROOT / "workflows" / "memory.yaml", "--yes")
    assert run["outputs"] == {"answer": "Releases go out on Thursdays"}
