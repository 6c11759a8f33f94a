"""Each kind of node but compensation, which has a file of its own."""

import pytest

from tests.engine.harness import DONE, finish, witnessed
from tests.support.documents import effect, exists, file, info, node, typed, write
from tests.support.machine import phrase_for, statuses, until

QUESTION = typed("ask", "human_input", prompt="Ship?", choices=["yes", "no"])


def equals(path, value):
    return {"type": "result_equals", "path": path, "value": value}


def choose(source, predicate):
    branches = {"whenTrue": [effect("yes-1"), effect("yes-2")], "whenFalse": [effect("no")]}
    return typed("if", "condition", source, sourceNodeId=source, predicate=predicate, **branches)


def test_a_read_a_write_and_a_checkpoint_pass_through_the_documented_statuses(machine):
    run_id = machine.plan(
        node("read", info()),
        node("write", write("out"), "read"),
        typed("save", "checkpoint", "write"),
    )
    advance = ("workflow", "advance", run_id)
    seen = [machine.inspect(run_id), machine.melra(*advance)["run"]]
    seen.append(waiting := machine.melra(*advance, exit=3)["run"])
    assert not (machine.work / "out").exists()
    seen.append(machine.melra(*advance, "--approval", phrase_for(waiting["nodes"]["write"]))["run"])
    seen.append(machine.melra(*advance)["run"])
    assert [r["status"] for r in seen] == [
        "planned",
        "running",
        "awaiting_approval",
        "running",
        DONE,
    ]
    assert (machine.work / "out").read_text() == "text"
    events = machine.melra("workflow", "events", run_id)["events"]
    assert [e["sequence"] for e in events] == list(range(1, seen[-1]["stateVersion"] + 1))
    assert "workflow.checkpoint_saved" in {event["type"] for event in events}


def test_an_approval_node_collects_the_approval_and_its_target_runs_in_its_own_turn(machine):
    run_id = machine.plan(
        typed("gate", "approval", forNodeId="b"),
        node("a", info(), "gate"),
        node("b", effect("b"), "a"),
    )
    gate = machine.melra("workflow", "resume", run_id, exit=3)["nodes"]["gate"]
    wave = machine.melra("workflow", "advance", run_id, "--approval", phrase_for(gate))
    assert statuses(wave["run"]) == {"gate": DONE, "a": "ready", "b": "pending"}
    assert machine.melra("workflow", "resume", run_id)["status"] == DONE
    assert machine.ledger == ["b"]


def test_rejecting_at_an_approval_node_fails_the_run(machine):
    run_id = machine.plan(typed("gate", "approval", forNodeId="a"), node("a", effect("a"), "gate"))
    run = machine.melra("workflow", "resume", run_id, exit=3)
    machine.melra("reject", run["nodes"]["gate"]["approval"]["taskId"])
    assert machine.resume(run_id, exit=2)["status"] == "failed"
    assert machine.ledger == []


@pytest.mark.parametrize(("answer", "ledger"), [("yes", ["yes-1", "yes-2"]), ("no", ["no"])])
def test_a_condition_runs_the_chosen_list_in_order(machine, answer, ledger):
    run_id = machine.plan(QUESTION, choose("ask", equals("value", "yes")))
    machine.resume(run_id, "--input", f"ask={answer}")
    assert machine.ledger == ledger


def test_a_condition_keeps_its_choice_when_the_world_changes(machine):
    run_id = machine.plan(node("a", info()), choose("a", exists("flag")))
    machine.melra("workflow", "resume", run_id, exit=3)
    (machine.work / "flag").touch()
    machine.resume(run_id)
    assert machine.ledger == ["no"]


def test_parallel_branches_run_together_and_each_in_order(machine):
    branches = [[effect(f"{name}1", hold=True), effect(f"{name}2")] for name in "ab"]
    owner = machine.start(machine.plan(typed("fan", "parallel", branches=branches)), "a1", "b1")
    machine.release("b1")
    until(lambda: "b2" in machine.ledger)
    machine.release("a1")
    assert finish(owner)[1]["status"] == DONE
    assert machine.ledger[2:] == ["b2", "a2"]


def test_a_parallel_branch_stops_at_its_first_failure(machine):
    branches = [[effect("a", exit=1), effect("never")], [effect("b")]]
    run = machine.run(typed("fan", "parallel", branches=branches), exit=2)
    assert statuses(run) == {"fan": "failed"}
    assert sorted(machine.ledger) == ["a", "b"]


def test_a_loop_ends_when_until_holds_for_its_last_result(machine):
    body = [effect("a"), file("read", "ledger")]
    twice = equals("content", "a\na\n")
    run = machine.run(typed("loop", "bounded_loop", body=body, maxIterations=5, until=twice))
    assert (run["nodes"]["loop"]["iterations"], machine.ledger) == (2, ["a", "a"])


@pytest.mark.parametrize(
    ("fields", "exit", "status"), [({}, 0, DONE), ({"until": exists("never")}, 2, "failed")]
)
def test_a_loop_stops_at_its_bound_which_is_a_failure_if_until_never_held(
    machine, fields, exit, status
):
    loop = typed("loop", "bounded_loop", body=[effect("a")], maxIterations=3, **fields)
    assert machine.run(loop, exit=exit)["status"] == status
    assert machine.ledger == ["a"] * 3


def test_a_killed_loop_goes_on_from_where_it_was(machine):
    body = [effect("a"), effect("b", hold=True, **witnessed("b"))]
    run_id = machine.plan(typed("loop", "bounded_loop", body=body, maxIterations=2))
    machine.kill_during(run_id, "b")
    machine.resume(run_id)
    assert machine.ledger == ["a", "b", "a", "b"]


def test_a_question_waits_for_one_of_its_choices_and_holds_up_nothing_else(machine):
    run = machine.run(QUESTION, node("a", effect("a")), exit=4)
    assert statuses(run) == {"ask": "awaiting_input", "a": DONE}
    assert run["nodes"]["ask"]["prompt"] == "Ship?"
    refused = machine.code("workflow", "resume", run["id"], "--input", "ask=maybe")
    assert refused == "workflow_input_not_a_choice"
    machine.resume(run["id"], "--input", "ask=no")
    assert machine.inspect(run["id"], "--reveal")["nodes"]["ask"]["result"] == {"value": "no"}


def test_an_early_answer_is_kept_for_its_own_question_only(machine):
    first, last = ({**QUESTION, "id": name} for name in ("first", "last"))
    run_id = machine.plan(
        first, {**QUESTION, "dependsOn": ["first"]}, {**last, "dependsOn": ["ask"]}
    )
    machine.resume(run_id, "--input", "ask=yes", exit=4)
    run = machine.resume(run_id, "--input", "first=no", exit=4)
    assert statuses(run) == {"first": DONE, "ask": DONE, "last": "awaiting_input"}


def test_an_empty_answer_is_an_answer(machine):
    run_id = machine.plan(typed("ask", "human_input", prompt="Notes?"))
    machine.resume(run_id, "--input", "ask=")
    assert machine.inspect(run_id, "--reveal")["nodes"]["ask"]["result"] == {"value": ""}


def test_a_delegation_is_decided_by_its_evidence_and_not_by_its_answer(machine):
    job = typed("job", "delegation", assignee="ann", goal="Write", requiredEvidence=[exists("it")])
    run_id = machine.run(job, exit=4)["id"]
    assert statuses(machine.resume(run_id, "--input", "job=done", exit=2)) == {"job": "failed"}
    (machine.work / "it").touch()
    assert machine.melra("workflow", "retry", run_id, "--input", "job=now")["status"] == DONE
