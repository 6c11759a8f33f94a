import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from jsonschema import Draft202012Validator

from melra.core.commands import CancelSoloTask
from melra.engine.runtime import Runtime
from melra.engine.settings import Settings
from tests.support.documents import command, definition, effect, file, info, node, request, write
from tests.support.machine import is_alive, until
from tests.support.server import HANDSHAKE, HttpServer, approval_of, executing

GOVERNED = "capabilities plan execute task_status task_cancel receipt task_judge workflow_plan workflow_advance workflow_status workflow_cancel workflow_control"  # noqa: E501
NO_SUCH = "00000000-0000-4000-8000-000000000000"


def step(name, *args, **more):
    return request({"kind": "python", "action": "call", "function": name, "args": args}, **more)


@pytest.fixture(scope="module")
def tools(server):
    return {each["name"]: each for each in server.rpc("tools/list", {})["result"]["tools"]}


def test_capabilities_say_what_is_on_offer(server, shared, tools):
    offered = server.call("melra_capabilities")
    assert offered["product"] == "MELRA"
    assert offered["tools"] == list(tools)
    assert offered["tools"][:12] == [f"melra_{name}" for name in GOVERNED.split()]
    assert "write" in offered["operations"]["file"]
    assert "for_each" in offered["workflowNodes"]
    assert offered["customEvidence"] == ["is-polite"]
    assert offered["policy"]["mode"] == "developer"
    assert set(offered["steps"]) == {"greet", "leave"}
    described = {
        "kind": "mutation",
        "signature": "(name: str) -> str",
        "description": "Says hello.",
    }
    assert offered["steps"]["greet"] == described


def test_the_instructions_teach_the_loop(server):
    said = server.rpc("initialize", HANDSHAKE)["result"]["instructions"]
    assert len(said) < 1500
    taught = ("melra_plan", "requiredEvidence", "reconciliation", "Never retry doubt")
    assert all(word in said for word in taught)


def test_every_schema_is_strict_and_plain(tools):
    for tool in tools.values():
        Draft202012Validator.check_schema(schema := tool["inputSchema"])
        assert (schema["type"], schema["additionalProperties"]) == ("object", False)
        assert not any(word in json.dumps(schema) for word in ("$ref", "oneOf", '"const"'))
        assert tool["description"]


def test_the_schemas_agree_with_the_engine(tools):
    plan = Draft202012Validator(tools["melra_plan"]["inputSchema"])
    assert plan.is_valid(effect("a"))
    assert not plan.is_valid({**effect("a"), "extra": 1})
    assert not plan.is_valid(file("shred", "a"))
    workflow = Draft202012Validator(tools["melra_workflow_plan"]["inputSchema"])
    assert workflow.is_valid({"definition": definition(node("a", effect("a")))})
    assert not workflow.is_valid({"definition": definition({"id": "a"})})


def test_only_what_changes_nothing_is_marked_read_only(tools):
    def marked(hint):
        return {name.removeprefix("melra_") for name, t in tools.items() if t["annotations"][hint]}

    looking = {"capabilities", "task_status", "receipt", "workflow_status"}
    assert marked("readOnlyHint") == looking | {
        "read_file",
        "list_files",
        "browse",
        "browser_read",
        "recall",
    }
    assert {"execute", "workflow_advance", "approve", "run_command"} <= marked("destructiveHint")
    assert not {"plan", "workflow_advance", "write_file"} & marked("idempotentHint")


def test_a_result_is_one_text_block_and_the_same_as_structured_content(server):
    result = server.result("melra_plan", **info())
    (block,) = result["content"]
    assert json.loads(block["text"]) == result["structuredContent"]
    assert result["structuredContent"]["contract"]["executionGuarantee"] == "read-only"


@pytest.mark.parametrize(
    ("tool", "arguments", "words"),
    [
        ("melra_plan", {**info(), "gaol": "x"}, "request_invalid: melra_plan: gaol: unknown key"),
        ("melra_plan", {"goal": "x"}, "operation: is required"),
        ("melra_plan", {"goal": "x", "operation": "ls"}, "operation: must be an object"),
        ("melra_capabilities", {"verbose": True}, "verbose: unknown key. Remove it"),
        ("melra_execute", {"task_id": NO_SUCH}, "Did you mean 'taskId'?"),
        ("melra_execute", {"taskId": NO_SUCH, "approval": "yes"}, "approval: must be an object"),
        ("melra_execute", {"taskId": NO_SUCH}, "task_not_found"),
        ("melra_task_status", {"taskId": "\0'; --"}, "task_not_found"),
        ("melra_task_status", {"taskId": NO_SUCH, "reveal": True}, "reveal: unknown key"),
        ("melra_receipt", {}, "give either `taskId` or `receiptId`"),
        ("melra_receipt", {"receiptId": ""}, "receipt_not_found"),
        ("melra_workflow_status", {"workflowId": NO_SUCH}, "workflow_not_found"),
        ("melra_workflow_control", {"workflowId": "a", "action": "stop"}, "Use one of: pause"),
        ("melra_workflow_plan", {"definition": "flow.yaml"}, "definition: must be an object"),
        ("melra_paln", {}, "tool_not_found: no tool is 'melra_paln'. Did you mean 'melra_plan'?"),
    ],
)
def test_bad_arguments_are_named(server, tool, arguments, words):
    result = server.result(tool, **arguments)
    assert result["isError"]
    assert words in result["content"][0]["text"]
    assert result["content"][0]["text"].startswith(result["structuredContent"]["error"]["code"])


def test_an_id_is_never_matched_in_part(server):
    assert (
        server.code("melra_task_status", taskId=server.plan(info())["id"][:8]) == "task_not_found"
    )


def test_a_change_waits_for_its_own_approval_and_happens_once(server, shared):
    task, other = server.plan(effect("once")), server.plan(effect("other"))
    wrong = {**approval_of(task), "phrase": other["approval"]["phrase"]}
    asking = server.error("melra_execute", taskId=task["id"])
    assert asking.startswith("approval_required: ")
    assert task["approval"]["phrase"] in asking
    for approval, code in ((wrong, "phrase"), (approval_of(other), "id")):
        refused = server.code("melra_execute", taskId=task["id"], approval=approval)
        assert refused == f"approval_{code}_mismatch"
    assert "once" not in shared.ledger

    done = server.call("melra_execute", **executing(task))
    assert done["task"]["status"] == "verified_success"
    assert done["receipt"]["approval"] == {"by": "mcp:local", "via": "phrase"}
    assert server.call("melra_execute", **executing(task)) == done
    assert shared.ledger.count("once") == 1


def test_an_operators_approval_needs_no_phrase(server, shared):
    task = server.plan(effect("blessed"))
    shared.melra("approve", task["id"])
    assert (
        server.call("melra_execute", taskId=task["id"])["receipt"]["approval"]["via"] == "operator"
    )


def test_a_denial_is_a_result(server):
    done = server.do(file("read", "../home/payload.key"))
    assert done["task"]["policyDecision"]["reason"] == "path_outside_workspace"
    assert (done["task"]["status"], "output" in done) == ("policy_blocked", False)


def test_a_call_that_is_repeated_many_times_at_once_has_one_effect(server, shared):
    def attempt(_):
        task = server.plan(effect("raced", requestKey="raced"))
        return task["id"], server.result("melra_execute", **executing(task))

    with ThreadPoolExecutor(12) as pool:
        ids, results = zip(*pool.map(attempt, range(12)), strict=True)
    codes = {each["structuredContent"].get("error", {}).get("code") for each in results}
    assert len(set(ids)) == 1
    assert None in codes <= {None, "task_still_in_flight"}
    assert shared.ledger.count("raced") == 1


def test_a_receipt_is_found_by_its_own_id(server):
    done = server.do(write("receipted"))
    wanted = {"receipts": [done["receipt"]], "certificate": done["certificate"]}
    assert server.call("melra_receipt", taskId=done["task"]["id"]) == wanted
    assert server.call("melra_receipt", receiptId=done["receipt"]["receiptId"]) == wanted
    assert server.code("melra_receipt", receiptId=done["task"]["id"]) == "receipt_not_found"


def test_a_client_is_sent_as_much_output_as_it_asked_for_and_evidence_sees_it_all(server, shared):
    (shared.work / "long").write_text(text := "x" * 200_000 + "the end")
    ending = {"type": "result_contains", "path": "stdout", "value": "the end"}
    done = server.do(command("cat", "long", evidence=[ending]))
    assert (done["task"]["status"], done["output"]["stdout"]) == ("verified_success", "x" * 100_000)
    assert "maxOutputChars" in done["output"]["inexact"]["stdout"]
    assert len(json.dumps(done)) < 110_000
    whole = server.do(command("cat", "long", fields={"maxOutputChars": 300_000}))["output"]
    assert (whole["stdout"], whole["truncated"]) == (text, False)


def test_only_who_planned_or_executed_a_task_gets_its_output(server, shared):
    (shared.work / "private").write_text("the contents")
    mine, theirs = server.do(file("read", "private")), shared.task(file("read", "private"))
    assert mine["output"]["content"] == "the contents"
    for seen in (
        server.call("melra_task_status", taskId=mine["task"]["id"]),
        server.call("melra_receipt", taskId=mine["task"]["id"]),
        server.call("melra_execute", taskId=theirs["task"]["id"]),
    ):
        assert "the contents" not in json.dumps(seen)


def test_a_slow_task_holds_up_nothing_and_a_cancel_stops_it(server, shared):
    task = server.plan(effect("slow", hold=True))
    with ThreadPoolExecutor() as pool:
        running = pool.submit(server.call, "melra_execute", **executing(task))
        until(lambda: "slow" in shared.ledger)
        pid = shared.pid_of("slow")
        assert server.do(effect("quick"))["task"]["status"] == "verified_success"
        assert server.status(task) == "running"
        assert server.code("melra_execute", **executing(task)) == "task_still_in_flight"
        # It has landed, so to call it cancelled would be false.
        assert server.call("melra_task_cancel", taskId=task["id"])["status"] == "recovery_required"
        assert running.result()["task"]["status"] == "recovery_required"
    assert not is_alive(pid)
    assert server.call("melra_execute", **executing(task))["task"]["status"] == "recovery_required"
    assert shared.ledger.count("slow") == 1


def test_a_cancel_reaches_a_read_that_another_process_is_running(server, shared):
    task = server.plan(command("cat", "silent"))
    process = shared.spawn("run", "--task", task["id"])
    until(lambda: server.status(task) == "running")
    assert server.call("melra_task_cancel", taskId=task["id"])["status"] == "cancelled"
    assert process.wait() == 2


def test_a_cancelled_task_never_runs_and_one_that_has_ended_stays(server, shared):
    task, done = server.plan(effect("never")), server.do(info())["task"]
    cancelled = server.call("melra_task_cancel", taskId=task["id"])
    assert cancelled["error"] == "task_cancelled: cancelled by mcp:local"
    assert server.call("melra_task_cancel", taskId=task["id"]) == cancelled
    assert server.call("melra_execute", **executing(task))["task"]["status"] == "cancelled"
    assert "never" not in shared.ledger
    assert server.call("melra_task_cancel", taskId=done["id"]) == done
    assert shared.melra("log", "verify")["ok"]


def test_a_judge_is_never_the_actor_nor_an_operator(server):
    asked = file("stat", ".", {"type": "semantic", "question": "Is it fine?"})
    task = server.do(asked)["task"]
    judging = {
        "taskId": task["id"],
        "judgementId": task["judgements"][0]["judgementId"],
        "verdict": "yes",
    }

    def by(kind, name):
        behind = [{"kind": "harness", "id": "app"}]
        return {"identity": {"principal": {"kind": kind, "id": name}, "onBehalfOf": behind}}

    assert (
        server.code("melra_task_judge", **judging, **by("agent", "local"))
        == "semantic_judge_is_actor"
    )
    assert server.code("melra_task_judge", **judging, **by("cli", "root")) == "request_invalid"
    judged = server.call("melra_task_judge", **judging, **by("human", "reviewer"))
    assert judged["certificate"]["result"] == "VERIFIED_SUCCESS"
    assert judged["certificate"]["evidence"][-1]["source"] == "harness:app/human:reviewer"


def test_a_background_job_outlives_its_call(server):
    def job(action, **fields):
        operation = {"kind": "terminal", "action": action, **fields}
        evidence = {"type": "result_equals", "path": "started", "value": True}
        return server.do(request(operation, *[evidence] * (action == "start")))["output"]

    started = job("start", command="python3", args=["-S", "effect.py", "job", "0", "hold"])
    assert job("status", jobId=started["jobId"])["running"]


def test_only_an_exposed_step_can_be_named(server, shared):
    polite = {"requiredEvidence": [{"type": "custom", "verifier": "is-polite"}]}
    assert server.do(step("greet", "you") | polite)["output"] == {"value": "hello you"}
    hidden, missing = (server.error("melra_plan", **step(name)) for name in ("secret", "sacred"))
    assert hidden.startswith("step_not_exposed: ")
    assert hidden.replace("secret", "sacred") == missing
    planning = {"definition": definition(node("a", step("secret")))}
    assert server.code("melra_workflow_plan", **planning) == "step_not_exposed"
    assert "secret" not in shared.ledger


def test_a_step_that_is_named_by_an_expression_stays_hidden_whoever_drives_the_run(server, shared):
    (shared.work / "which").write_text("secret")
    nodes = node("a", file("read", "which")), node("b", step("${{ nodes.a.result.content }}"))
    run = server.advance(server.plan_run(definition(*nodes)))
    assert server.code("melra_workflow_advance", workflowId=run["id"]) == "step_not_exposed"
    resumed = shared.call("workflow", "resume", run["id"], "--yes", "--app", "app.py", input="")
    assert "step_not_exposed" in resumed.stderr
    assert "secret" not in shared.ledger


def test_a_step_that_exits_does_not_end_the_server(server):
    assert "called sys.exit(3)" in server.do(step("leave"))["task"]["error"]
    assert server.do(info())["task"]["status"] == "verified_success"


def test_a_cancel_settles_a_task_whose_owner_has_died(server, shared):
    task = server.plan(effect("orphaned", hold=True))
    process = shared.spawn("run", "--task", task["id"], "--yes")
    until(lambda: "orphaned" in shared.ledger)
    process.kill()
    process.communicate()
    assert server.call("melra_task_cancel", taskId=task["id"])["status"] == "recovery_required"


def test_a_cancel_drops_the_question_about_a_read_but_not_about_a_change(server):
    question = {"type": "semantic", "question": "Is it fine?"}
    asked = file("stat", ".", question), file("mkdir", "judged", question)
    ids = [server.do(each)["task"]["id"] for each in asked]
    left = [server.call("melra_task_cancel", taskId=each)["status"] for each in ids]
    assert left == ["cancelled", "waiting_user"]


def cancel_and_die(machine, task, runner):
    """The cancel is logged, and neither its caller nor the task's owner lives to act on it."""
    runner.kill()
    runner.wait()
    with Runtime(Settings(machine.home, machine.work)) as runtime:
        runtime.committer.append(runtime.journal.stream(task["id"]), CancelSoloTask("mcp:local"))


def test_a_cancel_outlasts_a_crash_and_its_read_is_not_run_again(server, shared):
    task = server.plan(command("cat", "silent"))
    runner = shared.spawn("run", "--task", task["id"])
    until(lambda: server.status(task) == "running")
    cancel_and_die(shared, task, runner)
    ended = server.call("melra_execute", taskId=task["id"])["task"]
    assert (ended["status"], ended["attempts"]) == ("cancelled", 1)


def test_a_cancel_outlasts_a_crash_and_its_change_is_in_doubt_and_never_repeated(machine):
    server = HttpServer(machine)
    task = server.plan(effect("a", hold=True))
    runner = machine.spawn("run", "--task", task["id"], "--yes")
    until(lambda: "a" in machine.ledger)
    cancel_and_die(machine, task, runner)
    machine.lose_outcomes("a")
    assert server.call("melra_execute", taskId=task["id"])["task"]["status"] == "recovery_required"
    machine.melra("resolve", task["id"], "--as", "not-applied")
    assert server.call("melra_execute", taskId=task["id"])["task"]["status"] == "failed"
    assert machine.ledger.count("a") == 1
