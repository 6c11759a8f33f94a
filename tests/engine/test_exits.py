"""The ways out of doubt and failure: resolve, retry and abandon."""

import os

from tests.engine.harness import DONE, missing_file
from tests.support.documents import EXIT_0, effect, exists, info, node, typed, undo
from tests.support.machine import last_task, statuses

CHAIN = (node("a", effect("a")), node("b", effect("b"), "a"))


def retry(machine, run, *flags, exit=0):
    return machine.melra("workflow", "retry", run["id"], "--yes", *flags, exit=exit)


def test_resolved_as_applied_the_run_goes_on_and_the_receipt_names_the_person(machine):
    run_id, task_id = machine.parked(*CHAIN)
    (first,) = machine.melra("inspect", task_id)["receipts"]
    machine.melra("resolve", task_id, "--as", "applied", "--reason", "I checked")
    kept, added = machine.report(machine.resume(run_id), "a")["receipts"]
    assert kept == first
    assert added["resolvedBy"].startswith("cli:")
    assert [(e["strength"], "I checked" in e["summary"]) for e in added["evidence"]] == [
        ("attested", True)
    ]
    assert machine.ledger == ["b"]


def test_a_result_given_with_a_resolution_reaches_a_later_condition(machine):
    predicate = {"type": "result_equals", "path": "stdout", "value": "v2"}
    branches = {"whenTrue": [effect("yes")], "whenFalse": [effect("no")]}
    choose = typed("if", "condition", "a", sourceNodeId="a", predicate=predicate, **branches)
    run_id, task_id = machine.parked(CHAIN[0], choose)
    machine.melra("resolve", task_id, "--as", "applied", "--result", '{"stdout": "v2"}')
    machine.resume(run_id)
    assert machine.ledger == ["yes"]


def test_a_condition_does_not_guess_when_the_result_was_lost(machine):
    branches = {"whenTrue": [effect("yes")], "whenFalse": [effect("no")]}
    choose = typed("if", "condition", "a", sourceNodeId="a", predicate=EXIT_0, **branches)
    run_id, task_id = machine.parked(CHAIN[0], choose)
    machine.melra("resolve", task_id, "--as", "applied")
    parked = machine.resume(run_id, exit=2)
    assert (statuses(parked)["if"], machine.ledger) == ("recovery_required", [])
    assert parked["next"][0]["command"] == f"melra resolve {task_id} --as applied --result JSON"
    machine.melra("resolve", task_id, "--as", "applied", "--result", '{"exitCode": 0}')
    assert (machine.resume(run_id)["status"], machine.ledger) == (DONE, ["yes"])


def test_resolved_as_not_applied_the_node_gets_a_fresh_task(machine):
    run_id, task_id = machine.parked(*CHAIN)
    machine.melra("resolve", task_id, "--as", "not-applied")
    assert machine.code("resolve", task_id, "--as", "not-applied") == "task_not_in_doubt"
    assert machine.task_statuses(machine.resume(run_id), "a") == ["failed", "verified_success"]
    assert machine.ledger == ["a", "b"]


def test_resolved_as_failed_the_run_fails(machine):
    run_id, task_id = machine.parked(*CHAIN)
    machine.melra("resolve", task_id, "--as", "failed")
    assert machine.resume(run_id, exit=2)["status"] == "failed"
    assert machine.ledger == []


def test_resolve_is_refused_until_both_the_owner_and_its_orphan_have_ended(machine):
    run_id = machine.plan(node("a", effect("a", hold=True)))
    owner = machine.start(run_id, "a")
    task_id = last_task(machine.inspect(run_id), "a")
    for verdict in ("applied", "not-applied", "failed"):
        assert machine.code("resolve", task_id, "--as", verdict) == "task_still_in_flight"
    owner.kill()
    owner.wait()
    for verdict in ("not-applied", "failed"):
        refusal = machine.error("resolve", task_id, "--as", verdict)
        assert "task_still_in_flight" in refusal
        assert str(os.getpgid(machine.pid_of("a"))) in refusal
    machine.lose_outcomes("a")
    assert machine.melra("resolve", task_id, "--as", "failed")["status"] == "failed"


def test_retry_gives_new_tasks_only_to_what_did_not_take_effect(machine):
    branches = [[effect("b"), missing_file(), effect("c")], [info()]]
    run = machine.run(
        CHAIN[0],
        typed("fan", "parallel", "a", branches=branches),
        node("d", effect("d"), "fan"),
        exit=2,
    )
    assert retry(machine, run, exit=2)["status"] == "failed"
    (machine.work / "missing").touch()
    assert "error" not in retry(machine, run)
    assert machine.ledger == ["a", "b", "c", "d"]


def test_retry_verifies_a_partial_change_again_without_repeating_it(machine):
    run = machine.run(node("a", effect("a", evidence=[exists("late")])), CHAIN[1], exit=2)
    assert machine.task_statuses(retry(machine, run, exit=2), "a") == ["partial"]
    (machine.work / "late").touch()
    assert machine.task_statuses(retry(machine, run), "a") == ["verified_success"]
    assert machine.ledger == ["a", "b"]


def test_retry_repeats_only_the_partial_change_that_is_named_and_asks_for_approval(machine):
    run = machine.run(*(node(name, effect(name, exit=1)) for name in "ab"), exit=2)
    machine.melra("workflow", "retry", run["id"], "--repeat", last_task(run, "a"), exit=2)
    assert sorted(machine.ledger) == ["a", "b"]
    retry(machine, run, "--repeat", last_task(run, "b"), exit=2)
    assert machine.ledger.count("b") == 2


def test_retry_refuses_to_repeat_a_change_that_succeeded(machine):
    run = machine.run(CHAIN[0], node("b", missing_file(), "a"), exit=2)
    repeat = ("--repeat", last_task(run, "a"))
    assert machine.code("workflow", "retry", run["id"], *repeat) == "task_not_repeatable"
    assert machine.inspect(run["id"]) == run


def test_a_retry_that_is_refused_for_a_mistyped_input_leaves_the_run_failed(machine):
    run = machine.run(node("a", missing_file()), exit=2)
    refusal = machine.code("workflow", "retry", run["id"], "--input", "typo=yes")
    assert refusal == "workflow_input_unknown_node"
    assert machine.inspect(run["id"])["status"] == "failed"


def test_retry_brings_back_the_waits_that_the_failure_withdrew(machine):
    gate = typed("gate", "approval", forNodeId="a")
    ask = typed("ask", "human_input", prompt="Well?")
    run_id = machine.plan(gate, node("a", effect("a"), "gate"), ask, node("b", missing_file()))
    machine.melra("workflow", "resume", run_id, exit=2)
    (machine.work / "missing").touch()
    run = machine.melra("workflow", "retry", run_id, exit=3)
    assert statuses(run) == {
        "gate": "awaiting_approval",
        "a": "pending",
        "ask": "awaiting_input",
        "b": DONE,
    }
    assert machine.resume(run_id, "--input", "ask=yes")["status"] == DONE
    assert machine.ledger == ["a"]


def test_retry_is_refused_once_something_was_compensated(machine):
    run = machine.run(CHAIN[0], node("b", missing_file(), "a"), undo("a"), exit=2)
    assert machine.code("workflow", "retry", run["id"], "--yes") == "workflow_not_retryable"
    assert machine.ledger == ["a", "undo-a"]


def test_abandon_ends_a_run_in_doubt_and_claims_nothing_about_its_task(machine):
    run_id, task_id = machine.parked(*CHAIN, undo("a"))
    assert machine.code("workflow", "retry", run_id, "--yes") == "workflow_not_retryable"
    run = machine.melra("workflow", "abandon", run_id, "--reason", "nobody knows")
    assert run["status"] == "cancelled"
    assert "nobody knows" in run["error"]
    assert machine.task_statuses(run, "a") == ["recovery_required"]
    machine.melra("resolve", task_id, "--as", "not-applied")
    assert machine.resume(run_id, exit=2)["status"] == "cancelled"
    assert machine.ledger == []


def test_abandon_is_refused_while_the_owner_lives_and_works_once_it_is_dead(machine):
    run_id = machine.plan(node("a", effect("a", hold=True)))
    owner = machine.start(run_id, "a")
    abandon = ("workflow", "abandon", run_id, "--reason", "stuck")
    assert machine.code(*abandon) == "workflow_lease_held"
    owner.kill()
    owner.wait()
    run = machine.melra(*abandon)
    assert (run["status"], machine.task_statuses(run, "a")) == ("cancelled", ["recovery_required"])
