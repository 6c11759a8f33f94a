"""A field that was cut or altered fails whatever reads it, and only that."""

import os

import pytest

from melra.effects.file import reads
from tests.dataflow.flows import echo, error_of, step
from tests.support.documents import effect, file, typed, write
from tests.support.machine import last_task

LISTING = file("list", "dir")
HAS_A = {"type": "result_equals", "path": "entries.0.name", "value": "a"}


@pytest.fixture(autouse=True)
def cut_listing(machine, monkeypatch):
    monkeypatch.setattr(reads, "MAX_ENTRIES", 1)
    (machine.work / "dir").mkdir()
    for name in "ab":
        (machine.work / "dir" / name).touch()


def saving(text):
    return write("out", f"${{{{ {text} }}}}")


@pytest.mark.parametrize(
    "reader",
    [
        step("b", saving("nodes.a.result.entries")),
        step("b", saving("nodes.a.result")),
        step("b", saving("nodes.each.result.results[*].entries")),
        step("b", saving("nodes.both.result")),
        step("b", write("out"), when="length(nodes.a.result.entries) > `0`"),
        typed("b", "for_each", items="nodes.a.result.entries", body=[write("out")]),
        typed("b", "for_each", items="nodes.each.result.results", body=[write("out")]),
        typed("b", "parallel", branches=[[LISTING, saving("previous.entries")]]),
        typed("b", "human_input", prompt="${{ nodes.a.result.entries[0].name }}?"),
    ],
)
def test_a_node_that_reads_a_cut_field_fails_before_dispatch(machine, reader):
    run = machine.run(
        step("a", LISTING),
        typed("each", "for_each", items="['x']", body=[LISTING]),
        typed("both", "parallel", branches=[[echo()], [LISTING]]),
        reader,
        exit=2,
    )
    assert "`entries` was cut at 1 entries; list its folders" in error_of(run, "b")
    assert not (machine.work / "out").exists()


def test_its_other_fields_are_read_and_an_output_says_why_it_has_no_value(machine):
    outputs = {"names": "nodes.a.result.entries[*].name", "path": "nodes.a.result.path"}
    run = machine.run(
        step("a", LISTING), step("b", saving("nodes.a.result.truncated")), outputs=outputs
    )
    assert (machine.work / "out").read_text() == "true"
    assert run["outputs"] == {"names": None, "path": "dir"}
    assert "`entries` was cut" in run["outputErrors"]["names"]


def test_a_name_that_is_not_utf8_makes_a_listing_inexact(machine, monkeypatch):
    monkeypatch.undo()
    (machine.work / "dir" / os.fsdecode(b"caf\xe9")).touch()
    run = machine.run(step("a", LISTING), step("b", saving("nodes.a.result.entries")), exit=2)
    assert "has a name that is not UTF-8" in error_of(run, "b")


def test_a_listing_of_over_ten_thousand_is_whole(machine, monkeypatch):
    monkeypatch.undo()
    for number in range(10_000):
        os.link(machine.work / "dir" / "a", machine.work / "dir" / str(number))
    run = machine.run(step("a", LISTING), outputs={"count": "length(nodes.a.result.entries)"})
    assert run["outputs"] == {"count": 10_002}


@pytest.mark.parametrize(
    "tester",
    [
        typed(
            "b",
            "condition",
            sourceNodeId="a",
            predicate=HAS_A,
            whenTrue=[effect("yes")],
            whenFalse=[effect("no")],
        ),
        typed("b", "bounded_loop", body=[LISTING], maxIterations=3, until=HAS_A),
    ],
)
def test_a_cut_field_chooses_no_branch_and_ends_no_loop(machine, tester):
    run = machine.run(step("a", LISTING), tester, step("c", effect("c"), "b"), exit=2)
    assert run["status"] == "recovery_required"
    assert "`entries` was cut" in error_of(run, "b")
    assert machine.ledger == []


def test_a_read_whose_evidence_is_cut_is_partial(machine):
    task = machine.task(file("list", "dir", HAS_A), exit=2)["task"]
    assert task["status"] == "partial"
    assert "`entries` was cut" in task["error"]


@pytest.mark.parametrize("sought", ["start", "end"])
def test_a_change_whose_evidence_is_cut_waits_for_a_person(machine, sought):
    printing = {
        "goal": "test",
        "operation": {
            "kind": "terminal",
            "action": "run",
            "command": "python3",
            "args": ["-S", "-c", "open('count', 'a').write('1'); print('start to end')"],
            "maxOutputChars": 6,
        },
        "requiredEvidence": [{"type": "result_contains", "path": "stdout", "value": sought}],
    }
    run = machine.run(step("a", printing), step("b", effect("b"), "a"), exit=2)
    assert (run["status"], machine.ledger) == ("recovery_required", [])
    assert "`stdout` was cut" in machine.report(run, "a")["task"]["error"]

    machine.melra("resolve", last_task(run, "a"), "--as", "applied")
    assert machine.resume(run["id"])["status"] == "verified_complete"
    assert ((machine.work / "count").read_text(), machine.ledger) == ("1", ["b"])
