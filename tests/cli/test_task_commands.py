import json

import pytest

from melra import __version__
from tests.cli.inline import IN_DOUBT
from tests.support.documents import command, effect, file, info, node, write
from tests.support.machine import last_task, phrase_for

pytestmark = pytest.mark.both_stores

TASK_KEYS = {"id", "request", "status", "policyDecision", "receiptIds", "createdAt", "updatedAt"}
CONTRACT_KEYS = {
    *("taskId", "identity", "capability", "operation", "effect", "risk", "target", "traits"),
    *("postconditions", "budget", "executionGuarantee"),
}


def test_run_prints_the_task_its_output_its_receipt_and_its_certificate(cli):
    done = cli.task(info())
    task = done["task"]
    assert set(done) == {"task", "output", "receipt", "certificate"}
    assert set(task) >= TASK_KEYS
    assert set(task["contract"]) == CONTRACT_KEYS
    assert task["receiptIds"] == [done["receipt"]["receiptId"]]
    assert task["certificateId"] == done["certificate"]["certificateId"]
    for verb in ("inspect", "export"):
        shown = {"task": task, "receipts": [done["receipt"]], "certificate": done["certificate"]}
        assert cli.melra(verb, task["id"]) == shown


@pytest.mark.parametrize("flags", [[], ["--request", "-"]])
def test_run_reads_a_request_from_stdin(cli, flags):
    assert cli.melra("run", *flags, input=json.dumps(info()))["output"]["cpuCount"] >= 1


@pytest.mark.parametrize(
    ("its_request", "flags", "status", "exit"),
    [
        (write("out"), ["--yes"], "verified_success", 0),
        (write("out"), [], "awaiting_approval", 3),
        (command("bash"), ["--yes"], "policy_blocked", 4),
        (effect("a", exit=1), ["--yes"], "partial", 2),
        ({**file("read", "absent"), "budget": {"maxRetries": 0}}, [], "failed", 2),
        (IN_DOUBT, ["--yes"], "recovery_required", 2),
    ],
)
def test_run_exits_by_the_tasks_status(cli, its_request, flags, status, exit):
    task = cli.task(its_request, *flags, exit=exit)["task"]
    assert task["status"] == status
    assert cli.melra("run", "--task", task["id"], exit=exit)["task"]["status"] == status


def test_only_the_exact_phrase_approves_a_task(cli):
    task = cli.task(effect("a"), exit=3)["task"]
    approval = task["approval"]
    assert set(approval) == {"approvalId", "taskId", "actionDigest", "phrase", "expiresAt"}
    assert approval["phrase"] == f"APPROVE {approval['actionDigest'][:12]}"
    again = ("run", "--task", task["id"], "--approval")
    assert "approval_phrase_mismatch" in cli.error(*again, f"{approval['approvalId']}:APPROVE")
    assert cli.ledger == []
    cli.melra(*again, phrase_for(task))
    cli.melra(*again, phrase_for(task))
    assert cli.ledger == ["a"]


def test_approve_records_a_decision_and_executes_nothing(cli):
    task_id = cli.task(effect("a"), exit=3)["task"]["id"]
    assert set(cli.melra("approve", task_id)) >= TASK_KEYS
    assert cli.ledger == []
    cli.melra("run", "--task", task_id)
    assert cli.ledger == ["a"]


def test_a_rejected_task_never_runs(cli):
    task_id = cli.task(effect("a"), exit=3)["task"]["id"]
    assert "too risky" in cli.melra("reject", task_id, "--reason", "too risky")["error"]
    assert "task_not_awaiting_approval" in cli.error("approve", task_id)
    cli.melra("run", "--task", task_id, "--yes", exit=2)
    assert cli.ledger == []


@pytest.mark.parametrize(("given", "kept"), [('{"id": 7}', {"id": 7}), ("null", {"value": None})])
def test_resolve_keeps_the_result_that_a_person_supplies(cli, given, kept):
    task_id = cli.task(IN_DOUBT, "--yes", exit=2)["task"]["id"]
    assert "--result" in cli.error("resolve", task_id, "--as", "applied", "--result", "{")
    task = cli.melra("resolve", task_id, "--as", "applied", "--result", given)
    assert task["status"] == "verified_success"
    assert cli.melra("inspect", task_id, "--reveal")["task"]["result"] == kept


def test_a_request_key_gives_the_first_task_and_refuses_another_request(cli):
    first, second = (cli.task(effect("a", requestKey="k"), "--yes") for _ in range(2))
    assert first == second
    other = cli.save(effect("b", requestKey="k"))
    assert "request_key_conflict" in cli.error("run", "--request", other, "--yes")
    assert cli.ledger == ["a"]


def test_a_request_with_a_key_can_be_repeated_with_its_approval(cli):
    task = cli.task(effect("a", requestKey="k"), exit=3)["task"]
    cli.task(effect("a", requestKey="k"), "--approval", phrase_for(task))
    assert cli.ledger == ["a"]


def test_a_task_of_a_run_is_executed_only_by_its_run(cli):
    task_id = last_task(cli.waiting(node("a", effect("a"))), "a")
    assert "task_not_executable" in cli.error("run", "--task", task_id, "--yes")
    assert cli.ledger == []


def test_tasks_and_status_count_tasks_in_runs_and_on_their_own(cli):
    in_run = last_task(cli.waiting(node("a", write("out"))), "a")
    alone = cli.task(info())["task"]["id"]
    tasks = cli.melra("tasks")["tasks"]
    assert [task["id"] for task in tasks] == [alone, in_run]
    assert all(set(task) >= TASK_KEYS for task in tasks)
    assert cli.melra("tasks", "--status", "awaiting_approval")["tasks"] == tasks[1:]
    summary = cli.melra("status")
    assert summary["workflows"] == {"awaiting_approval": 1}
    assert summary["tasks"] == {"awaiting_approval": 1, "verified_success": 1}


@pytest.mark.parametrize(
    ("its_request", "outcome", "capability", "target", "exit"),
    [
        (file("list", "./"), "allow", "file.list", ".", 0),
        (write("a/../out"), "confirm", "file.write", "out", 3),
        (command("sudo"), "deny", "terminal.run", "command:sudo", 4),
    ],
)
def test_policy_test_says_what_run_would_decide(
    cli, its_request, outcome, capability, target, exit
):
    tested = cli.melra("policy", "test", "--request", cli.save(its_request))
    assert tested["classified"] == {"capability": capability, "target": target}
    assert tested["decision"]["outcome"] == outcome
    assert tested["decision"] == cli.task(its_request, exit=exit)["task"]["policyDecision"]


def test_verify_and_rebuild_report_on_the_log_and_change_no_answer(cli):
    run = cli.run(node("a", write("out")))
    for verb in ("verify", "rebuild"):
        report = cli.melra("log", verb)
        assert (report["ok"], report["problems"]) == (True, [])
        assert report["events"] >= run["stateVersion"]
    assert cli.inspect(run["id"]) == run


def test_version_is_printed_both_ways(cli):
    assert cli.melra("version") == {"product": "MELRA", "version": __version__}
    assert cli.call("--version").stdout == f"{__version__}\n"
