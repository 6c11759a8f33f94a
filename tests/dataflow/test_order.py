"""`when`, `after`, `onFailure`, and the dependencies that expressions imply."""

import pytest

from tests.dataflow.flows import echo, error_of, result_of, run_with, step
from tests.engine.harness import DONE, missing_file
from tests.support.documents import effect, file, info, typed, undo, write
from tests.support.machine import last_task, phrase_for, statuses

FLAG = {"dry": {"type": "boolean", "default": False}}


@pytest.mark.parametrize(
    ("when", "status"),
    [
        (True, DONE),
        (False, "skipped"),
        ("${{ !inputs.dry }}", DONE),
        ("!nodes.a.result.success", "skipped"),
        ("nodes.a.result.exitCode == `0` && !inputs.dry", DONE),
        ("inputs.dry || nodes.a.status != 'verified_complete'", "skipped"),
    ],
)
def test_when_decides(machine, when, status):
    run = machine.run(step("b", info(), when=when), step("a", echo()), inputs=FLAG)
    assert statuses(run)["b"] == status


@pytest.mark.parametrize("when", ["nodes.a.result.stdout", "nodes.a.result.signal"])
def test_a_when_that_is_no_boolean_fails_its_node_and_is_named(machine, when):
    run = machine.run(step("a", echo()), step("b", effect("b"), when=when), exit=2)
    assert f"when: `{when}` is " in error_of(run, "b")
    assert machine.ledger == []


def test_a_tolerated_failure_skips_dependents_and_lets_those_after_it_read_it(machine):
    report = write("out", "${{ nodes.a.status }} ${{ nodes.a.result.exitCode }}")
    run = machine.run(
        step("a", effect("a", exit=3), onFailure="continue"),
        step("declared", effect("declared"), "a"),
        step("implied", report),
        step("further", effect("further"), "implied"),
        step("report", report, after=["a", "further"], when="nodes.a.status == 'failed'"),
        undo("a", includePartial=True),
        exit=2,
    )
    assert run["status"] == "partially_complete"
    assert [name for name, status in statuses(run).items() if status != "skipped"] == [
        "a",
        "report",
    ]
    assert ((machine.work / "out").read_text(), machine.ledger) == ("failed 3", ["a"])


def test_after_does_not_outlast_a_failure_of_the_run(machine):
    machine.run(step("a", missing_file()), step("b", effect("b"), after=["a"]), exit=2)
    assert machine.ledger == []


def test_previous_is_the_last_result_of_the_same_list(machine):
    more = echo("-n", "${{ previous.stdout }}+")
    counting = echo("-n", "${{ previous.stdout || '' }}${{ index }}")
    run = machine.run(
        typed("p", "parallel", branches=[[echo("-n", "a"), more, more], [echo("-n", "b"), more]]),
        typed("loop", "bounded_loop", body=[counting], maxIterations=3),
    )
    assert [each["stdout"] for each in result_of(machine, run, "p")["results"]] == ["a++", "b+"]
    assert result_of(machine, run, "loop")["stdout"] == "012"


def test_predicates_take_expressions(machine):
    test = {"type": "result_equals", "path": "stdout", "value": "${{ nodes.a.result.stdout }}"}
    run = machine.run(
        step("a", echo("1")),
        typed("loop", "bounded_loop", body=[echo("${{ index }}")], maxIterations=5, until=test),
        step("b", echo("1")),
        typed("if", "condition", sourceNodeId="b", predicate=test, whenTrue=[effect("same")]),
    )
    assert (run["nodes"]["loop"]["iterations"], machine.ledger) == (2, ["same"])


def test_a_compensation_reads_its_targets_result(machine):
    run = machine.run(
        step("a", write("${{ run.id }}.txt")),
        step("b", missing_file(), "a"),
        undo("a", file("move", "${{ nodes.a.result.path }}", destination="${{ nodes.b.status }}")),
        exit=2,
    )
    assert statuses(run)["undo-a"] == "compensated"
    assert [path.name for path in machine.work.glob("*[dt]")] == ["failed"]


def test_a_compensation_whose_when_has_no_answer_parks_the_run(machine):
    unsure = undo("a", when="nodes.a.result.stdout")
    run = machine.run(step("a", effect("a")), step("b", missing_file(), "a"), unsure, exit=2)
    assert (run["status"], machine.ledger) == ("recovery_required", ["a"])
    machine.melra("resolve", last_task(run, "undo-a"), "--as", "not-applied")
    assert machine.resume(run["id"], exit=2)["status"] == "failed"
    assert machine.ledger == ["a", "undo-a"]


def test_an_approval_covers_the_request_as_it_was_resolved(machine):
    (machine.work / "in").write_text("first")
    nodes = (
        typed("gate", "approval", forNodeId="b"),
        step("a", file("read", "in")),
        step("b", effect("${{ nodes.a.result.content }}")),
    )
    one = run_with(machine, [], *nodes, exit=3)
    (machine.work / "in").write_text("second")
    other = run_with(machine, [], *nodes, exit=3)
    assert "first" in str(machine.melra("inspect", last_task(one, "b"), "--reveal"))
    phrases = [run["nodes"]["gate"]["approval"]["phrase"] for run in (one, other)]
    assert phrases[0] != phrases[1]
    machine.melra("workflow", "resume", one["id"], "--approval", phrase_for(one["nodes"]["gate"]))
    assert machine.ledger == ["first"]


def test_nobody_is_asked_to_approve_what_is_known_not_to_run(machine):
    guarded = step("a", effect("${{ inputs.name }}"), when="inputs.name != `null`")
    gate = typed("gate", "approval", forNodeId="a")
    run = run_with(machine, [], gate, guarded, inputs={"name": {"default": None}})
    assert statuses(run) == {"gate": "skipped", "a": "skipped"}


@pytest.mark.parametrize(("path", "ledger"), [("effect.py", ["b"]), ("missing", [])])
def test_an_approval_may_come_before_what_its_targets_when_reads(machine, path, ledger):
    nodes = (
        typed("gate", "approval", forNodeId="b"),
        step("a", file("stat", path), "gate"),
        step("b", effect("b"), when="nodes.a.result.exists"),
    )
    run = run_with(machine, [], *nodes, exit=3)
    machine.melra("workflow", "resume", run["id"], "--approval", phrase_for(run["nodes"]["gate"]))
    assert machine.ledger == ledger


@pytest.mark.parametrize("continues", [False, True])
def test_an_approval_node_fails_if_its_target_cannot_be_resolved(machine, continues):
    target = step("b", effect("${{ nodes.a.result.release.nothing }}"))
    target["onFailure"] = "continue" if continues else "fail"
    run = machine.run(typed("gate", "approval", forNodeId="b"), step("a", info()), target, exit=2)
    assert run["status"] == ("partially_complete" if continues else "failed")
    assert "`nodes.a.result.release.nothing` is null" in error_of(run, "gate")
    assert machine.ledger == []
