import json
import sys
from pathlib import Path

import pytest

import melra
from tests.support.documents import effect, file, info, node, request, typed, undo, write
from tests.support.machine import last_task, phrase_for, until
from tests.support.server import HttpServer, StdioServer

QUESTION = {"type": "semantic", "question": "Is it right?"}


@pytest.fixture
def enforced(machine):
    machine.env |= {"MELRA_MODE": "enforced", "MELRA_HARNESS_TOOLS": "1"}
    return machine


def as_operator(machine, *args, **options):
    """From a shell that has no MELRA_MODE."""
    mode = machine.env.pop("MELRA_MODE")
    try:
        return machine.call(*args, **options)
    finally:
        machine.env["MELRA_MODE"] = mode


def guessed(approval):
    return {
        "approvalId": approval["approvalId"],
        "phrase": f"APPROVE {approval['actionDigest'][:12]}",
    }


def test_only_an_operator_approves(enforced):
    server = StdioServer(enforced)
    policy = server.call("melra_capabilities")["policy"]
    wanted = {"mode": "enforced", "approvals": "operator", "sandbox": "bubblewrap"}
    assert policy.items() >= (wanted | {"allowLocalhost": False}).items()

    task = server.call("melra_plan", **effect("a"))
    assert "APPROVE" not in json.dumps(task)
    assert server.code("melra_execute", taskId=task["id"]) == "approval_required"
    phrase = guessed(task["approval"])
    assert (
        server.code("melra_execute", taskId=task["id"], approval=phrase)
        == "approval_in_band_refused"
    )
    assert (
        server.code("approve", taskId=task["id"], phrase=phrase["phrase"])
        == "approval_in_band_refused"
    )
    pair = f"{phrase['approvalId']}:{phrase['phrase']}"
    for flags in (["--yes"], ["--approval", pair]):
        assert enforced.code("run", "--task", task["id"], *flags) == "approval_in_band_refused"
        assert as_operator(enforced, "run", "--task", task["id"], *flags).returncode == 1
    assert enforced.ledger == []

    assert as_operator(enforced, "approve", task["id"]).returncode == 0
    receipt = server.call("melra_execute", taskId=task["id"])["receipt"]
    assert (receipt["mode"], receipt["approval"]["via"]) == ("enforced", "operator")
    assert enforced.ledger == ["a"]


def test_the_ordinary_tools_say_whom_to_ask_and_then_go_on(enforced):
    server = StdioServer(enforced)
    asked = server.call("write_file", path="a", content="text")
    assert f"melra approve {asked['taskId']}" in asked["detail"]
    assert server.call("approve", taskId=asked["taskId"]) == asked
    enforced.melra("approve", asked["taskId"])
    assert server.call("approve", taskId=asked["taskId"])["status"] == "verified_success"


def test_a_phrase_from_developer_mode_is_no_use_to_an_enforced_process(machine):
    task = machine.task(effect("a"), exit=3)["task"]
    machine.env["MELRA_MODE"] = "enforced"
    server, phrase = StdioServer(machine), guessed(task["approval"])
    assert (
        server.code("melra_execute", taskId=task["id"], approval=phrase)
        == "approval_in_band_refused"
    )
    assert "phrase" not in machine.melra("run", "--task", task["id"], exit=3)["task"]["approval"]
    assert machine.ledger == []


def test_what_a_phrase_has_approved_is_asked_for_again_by_an_enforced_process(machine):
    run_id = machine.plan(typed("gate", "approval", forNodeId="a"), node("a", effect("a")))
    gate = machine.melra("workflow", "advance", run_id, exit=3)["run"]["nodes"]["gate"]
    machine.melra("workflow", "advance", run_id, "--approval", phrase_for(gate))
    machine.env["MELRA_MODE"] = "enforced"
    run = machine.melra("workflow", "resume", run_id, exit=3)
    assert machine.ledger == []
    machine.melra("approve", last_task(run, "a"))
    assert machine.melra("workflow", "resume", run_id)["status"] == "verified_complete"


def test_a_client_cannot_set_a_halted_undoing_going_by_cancelling(enforced):
    nodes = (node("a", effect("a")), undo("a"), typed("ask", "human_input", "a", prompt="?"))
    run_id = enforced.plan(*nodes)
    enforced.melra("approve", last_task(enforced.melra("workflow", "resume", run_id, exit=3), "a"))
    enforced.melra("workflow", "resume", run_id, exit=4)
    enforced.call("workflow", "cancel", run_id, "--compensate")
    enforced.melra("approve", last_task(enforced.inspect(run_id), "undo-a"))
    enforced.melra("workflow", "pause", run_id)
    refused = StdioServer(enforced).code("melra_workflow_cancel", workflowId=run_id)
    assert (refused, enforced.ledger) == ("workflow_resume_needs_operator", ["a"])


def test_only_an_operator_judges(enforced):
    server = StdioServer(enforced)
    task_id = server.call("melra_plan", **info() | {"requiredEvidence": [QUESTION]})["id"]
    judgement = server.call("melra_execute", taskId=task_id)["task"]["judgements"][0]["judgementId"]
    verdict = {"taskId": task_id, "judgementId": judgement, "verdict": "yes"}
    verdict["identity"] = {"principal": {"kind": "human", "id": "other"}}
    assert server.code("melra_task_judge", **verdict) == "judgement_in_band_refused"
    del enforced.env["MELRA_MODE"]
    assert StdioServer(enforced).code("melra_task_judge", **verdict) == "judgement_in_band_refused"
    judged = enforced.melra("judge", task_id, "--judgement", judgement, "--verdict", "yes")
    assert judged["task"]["status"] == "verified_success"


def test_a_client_lifts_its_own_halt_and_never_an_operators(enforced):
    server = StdioServer(enforced)
    run = {"workflowId": enforced.plan(node("a", info()))}
    server.call("melra_workflow_control", **run, action="pause")
    assert server.call("melra_workflow_control", **run, action="resume")["status"] == "planned"

    server.call("melra_workflow_control", **run, action="pause")
    enforced.melra("workflow", "pause", run["workflowId"])
    server.call("melra_workflow_control", **run, action="suspend")
    refused = server.code("melra_workflow_control", **run, action="resume")
    assert refused == "workflow_resume_needs_operator"
    assert enforced.melra("workflow", "resume", run["workflowId"])["status"] == "verified_complete"


def test_a_laxer_process_drives_nothing_and_the_printed_exit_works(enforced):
    run_id = enforced.plan(node("a", info()))
    paused = enforced.melra("workflow", "pause", run_id)
    before = enforced.events()
    for flags in ([], ["--unsafe-local"]):
        refused = as_operator(enforced, "workflow", "resume", run_id, *flags)
        assert "mode_too_lax" in refused.stderr
    assert enforced.events() == before
    done = as_operator(enforced, "-c", paused["next"][0]["command"], program=["sh"])
    assert json.loads(done.stdout)["status"] == "verified_complete"


def test_a_laxer_worker_and_engine_leave_it_alone(enforced, monkeypatch):
    path = enforced.save({"name": "w", "nodes": [node("a", effect("a"))]})
    run = enforced.melra("workflow", "run", path, exit=3)
    enforced.melra("approve", last_task(run, "a"))
    del enforced.env["MELRA_MODE"]
    worker = enforced.spawn("worker")
    until(lambda: "mode_too_lax" in worker.stderr.readline())
    with melra.Engine(enforced.home) as engine:
        assert engine.recover() == []
    assert enforced.ledger == []
    monkeypatch.setenv("MELRA_MODE", "enforced")
    with melra.Engine(enforced.home) as engine:
        assert engine.resume(run["id"]).status == "verified_complete"


def test_setup_reports_the_mode_that_an_entry_keeps(enforced):
    enforced.melra("setup", "--client", "cursor", "--write")
    again = as_operator(enforced, "setup", "--client", "cursor", "--write")
    assert json.loads(again.stdout)["mode"] == "enforced"


def test_a_laxer_process_records_no_answer(enforced):
    run_id = enforced.plan(typed("ask", "human_input", prompt="?"))
    before = enforced.events()
    for action in ("resume", "advance"):
        assert as_operator(enforced, "workflow", action, run_id, "--input", "ask=a").returncode == 1
    assert enforced.events() == before


def test_localhost_is_off_unless_the_policy_says_otherwise(enforced):
    get = enforced.save(
        request({"kind": "http", "action": "request", "url": "http://localhost:9/"})
    )
    for policy, outcome in (({"version": "2"}, "deny"), ({"allowLocalhost": True}, "allow")):
        enforced.policy(**policy)
        assert enforced.melra("policy", "test", "--request", get)["decision"]["outcome"] == outcome


def test_nothing_starts_without_a_sandbox_unless_the_policy_says_off(enforced):
    enforced.env["PATH"] = str(Path(sys.executable).parent)
    assert enforced.code("serve") == enforced.code("worker") == "sandbox_unavailable"
    assert not enforced.home.exists()
    assert "sandbox_unavailable" in enforced.task(effect("a"), exit=4)["task"]["error"]
    enforced.policy(sandbox="off")
    assert StdioServer(enforced).call("melra_capabilities")["policy"]["sandbox"] == "none"


def test_a_client_cannot_register_itself(enforced):
    import httpx

    server = HttpServer(enforced)
    metadata = {"redirect_uris": ["http://127.0.0.1:1/back"], "token_endpoint_auth_method": "none"}
    refused = httpx.post(f"{server.base}/register", json=metadata, trust_env=False)
    assert (refused.status_code, "enforced mode" in refused.text) == (400, True)
    assert enforced.melra("clients")["clients"] == []


def test_enforced_mode_refuses_unsafe_local_however_it_is_asked_for(enforced):
    assert enforced.code("--unsafe-local", "status") == "unsafe_local_refused"
    enforced.env["MELRA_UNHINGED"] = "1"
    assert enforced.code("status") == "unsafe_local_refused"


def test_unsafe_local_asks_for_nothing_says_so_and_leaves_receipts(machine):
    machine.policy(mutations="deny", allowedCommands=[], sandbox="required")
    shell = {"kind": "terminal", "action": "run", "command": "sh", "args": ["-c", ": > ../shell"]}
    nodes = [node("shell", request(shell)), node("file", write("../file"))]
    nodes.append(typed("gate", "approval", forNodeId="file"))
    path = machine.save({"name": "w", "nodes": nodes})
    done = machine.spawn("workflow", "run", path, "--unsafe-local").communicate()
    assert done[1].count("warning: --unsafe-local") == 1
    assert all((machine.root / name).exists() for name in ("shell", "file"))
    (receipt,) = machine.melra("inspect", last_task(json.loads(done[0]), "shell"))["receipts"]
    shown = (receipt["mode"], receipt["sandbox"], receipt["policyDecision"]["reason"])
    assert shown == ("unsafe-local", "none", "unsafe_local")


def test_unsafe_local_still_keeps_files_out_of_the_home_and_the_policy(machine):
    machine.policy()
    machine.env["MELRA_UNHINGED"] = "1"
    removal = file("delete", "..", recursive=True)
    for each in (file("read", "../home/payload.key"), write("../policy.json"), removal):
        assert "path_outside_workspace" in machine.task(each, exit=4)["task"]["error"]
    forbidden = write("a") | {"forbiddenEffects": ["mutate"]}
    assert "effect_forbidden_by_request" in machine.task(forbidden, exit=4)["task"]["error"]


def test_unsafe_local_is_no_way_round_what_is_waiting_for_approval(machine):
    task = machine.task(effect("a"), exit=3)["task"]
    assert "mode_too_lax" in machine.call("run", "--task", task["id"], "--unsafe-local").stderr
    assert machine.ledger == []
    machine.melra("run", "--task", task["id"], "--approval", phrase_for(task))


def test_what_was_planned_unsafely_is_governed_by_a_stricter_process(machine):
    path = machine.save({"name": "w", "nodes": [node("a", effect("a"))]})
    run = machine.melra("workflow", "plan", path, "--unsafe-local")
    assert machine.melra("workflow", "resume", run["id"], exit=3)["status"] == "awaiting_approval"
