import json
from concurrent.futures import ThreadPoolExecutor

from tests.support.documents import definition, effect, exists, file, info, node, typed, write
from tests.support.machine import last_task, statuses, until
from tests.support.server import HttpServer, approval_of, executing


def test_a_run_goes_a_wave_at_a_time(server, shared):
    nodes = (
        node("read", info()),
        node("write", write("out"), "read"),
        typed("save", "checkpoint", "write"),
    )
    run, seen = server.plan_run(definition(*nodes)), []
    while run["status"] != "verified_complete":
        seen.append(run["status"])
        run = server.advance(run)
    assert seen == ["planned", "running", "awaiting_approval", "running"]
    assert (shared.work / "out").read_text() == "text"
    assert server.call("melra_workflow_status", workflowId=run["id"]) == shared.inspect(run["id"])


def test_a_wave_gives_its_own_tasks_and_events(server):
    run = server.plan_run(definition(node("a", info()), node("b", info(), "a")))
    wave = server.call("melra_workflow_advance", workflowId=run["id"])
    assert [task["nodeId"] for task in wave["tasks"]] == ["a"]
    wanted = range(run["stateVersion"] + 1, wave["run"]["stateVersion"] + 1)
    assert [event["sequence"] for event in wave["events"]] == list(wanted)


def test_inputs_answers_and_outputs(server):
    asking = definition(
        typed("ask", "human_input", prompt="${{ inputs.who }}?", choices=["yes", "no"]),
        inputs={"who": {}},
        outputs={"said": "nodes.ask.result.value"},
    )
    assert server.code("melra_workflow_plan", definition=asking) == "workflow_inputs_invalid"
    run = server.drive(server.plan_run(asking, inputs={"who": "You"}))
    assert run["nodes"]["ask"]["prompt"] == "You?"
    unlisted = {"workflowId": run["id"], "inputs": [{"nodeId": "ask", "value": "maybe"}]}
    assert server.code("melra_workflow_advance", **unlisted) == "workflow_input_not_a_choice"
    assert server.advance(run, inputs=[{"nodeId": "ask", "value": "no"}])["outputs"] == {
        "said": "no"
    }


def test_a_client_cannot_create_a_schedule(server, shared):
    scheduled = definition(node("a", file("stat", "a"))) | {"name": "n", "schedule": {"every": 1}}
    assert server.plan_run(scheduled)["status"] == "planned"
    assert shared.melra("schedule", "list") == {"schedules": []}


def test_the_outputs_of_an_operators_finished_run_are_not_revealed(server, shared):
    (shared.work / "private").write_text("the contents")
    run = shared.run(node("a", file("read", "private")), outputs={"all": "nodes.a.result.content"})
    assert run["outputs"] == {"all": "the contents"}
    assert "the contents" not in json.dumps(
        server.call("melra_workflow_advance", workflowId=run["id"])
    )


def test_a_request_key_finds_its_run_again_and_refuses_other_work(server, shared):
    once = definition(node("a", effect("keyed")))
    runs = [server.drive(server.plan_run(once, requestKey="once")) for _ in range(2)]
    assert (runs[0]["id"], shared.ledger.count("keyed")) == (runs[1]["id"], 1)
    other = {"definition": definition(node("b", info())), "requestKey": "once"}
    assert server.code("melra_workflow_plan", **other) == "request_key_conflict"


def test_only_who_planned_a_run_is_told_what_its_failed_command_said(server, shared):
    nodes = node("fine", file("read", "effect.py")), node("bad", effect("bad", exit=1))

    def outputs(run):
        waiting = server.advance(run)["nodes"]["bad"]
        advancing = {"workflowId": run["id"], "approvals": [approval_of(waiting)]}
        wave = server.call("melra_workflow_advance", **advancing)
        assert wave["run"]["status"] == "failed"
        return [task["output"]["stderr"] for task in wave["tasks"] if "output" in task]

    assert outputs(server.plan_run(definition(*nodes))) == ["bad went wrong\n"]
    assert outputs(shared.inspect(shared.plan(*nodes))) == []


def test_all_of_a_definitions_problems_come_together(server):
    bad = definition(node("a", info(), "nowhere"), node("b", file("read", "/etc/passwd")))
    error = server.result("melra_workflow_plan", definition=bad)["structuredContent"]["error"]
    codes = {problem["code"] for problem in error["problems"]}
    assert codes == {"workflow_dependency_missing", "workflow_policy_blocked"}


def test_a_runs_task_is_the_runs_to_execute_and_cancel(server, shared):
    run = server.advance(server.plan_run(definition(node("a", effect("owned")))))
    task = server.call("melra_task_status", taskId=last_task(run, "a"))
    assert server.code("melra_execute", **executing(task)) == "task_not_executable"
    refused = server.error("melra_task_cancel", taskId=task["id"])
    assert refused.startswith("task_not_cancellable: ")
    assert "melra_workflow_cancel" in refused
    assert server.call("melra_workflow_cancel", workflowId=run["id"])["status"] == "cancelled"
    assert "owned" not in shared.ledger


def test_control_executes_nothing(server):
    run = server.plan_run(definition(node("a", info())))

    def control(action):
        return server.call("melra_workflow_control", workflowId=run["id"], action=action)

    assert [control(action)["status"] for action in ("pause", "suspend")] == ["paused", "suspended"]
    assert "melra_workflow_control" in server.error("melra_workflow_advance", workflowId=run["id"])
    assert control("resume")["nodes"]["a"]["taskIds"] == []
    assert server.drive(run)["status"] == "verified_complete"
    ended = {"workflowId": run["id"], "action": "pause"}
    assert server.code("melra_workflow_control", **ended) == "workflow_not_haltable"


def test_advance_does_not_wait_for_a_timer(server):
    run = server.advance(server.plan_run(definition(typed("nap", "sleep", durationMs=3_600_000))))
    assert (run["status"], "wakeAt" in run) == ("running", True)


def test_a_run_that_is_being_driven_can_be_seen_and_cancelled(server, shared):
    nodes = node("a", effect("held", hold=True)), node("b", effect("later"), "a")
    run = server.advance(server.plan_run(definition(*nodes)))
    with ThreadPoolExecutor() as pool:
        driving = pool.submit(server.advance, run)
        until(lambda: "held" in shared.ledger)
        assert server.code("melra_workflow_advance", workflowId=run["id"]) == "workflow_lease_held"
        cancelled = server.call("melra_workflow_cancel", workflowId=run["id"])
        assert cancelled["status"] == driving.result()["status"] == "recovery_required"
    assert "later" not in shared.ledger


def test_a_new_server_waits_for_the_command_of_one_that_was_killed(machine):
    first = HttpServer(machine)
    task = first.plan(effect("a", hold=True, exit=3))
    with ThreadPoolExecutor() as pool:
        pool.submit(first.call, "melra_execute", **executing(task))
        until(lambda: machine.ledger)
        first.process.kill()
        first.process.wait()
        again = pool.submit(HttpServer(machine).call, "melra_execute", taskId=task["id"])
        until(lambda: "task.doubted" in machine.event_types(task["id"]))
        machine.release("a")
    assert (again.result()["output"]["exitCode"], machine.ledger) == (3, ["a"])


def test_a_server_that_is_killed_in_mid_change_is_replaced_and_nothing_is_repeated(machine):
    first = HttpServer(machine)
    seen = effect("a", hold=True, reconciliation=[exists("a.done")])
    run = first.advance(first.plan_run(definition(node("a", seen), node("b", effect("b"), "a"))))
    alone = first.plan(effect("alone", hold=True))
    with ThreadPoolExecutor() as pool:
        calls = (
            pool.submit(first.advance, run),
            pool.submit(first.call, "melra_execute", **executing(alone)),
        )
        until(lambda: len(machine.ledger) == 2)
        first.process.kill()
        assert all(call.exception() for call in calls)
    machine.lose_outcomes("a", "alone")

    second = HttpServer(machine, "--http", "--port", first.port)
    assert statuses(first.drive(run)) == {"a": "verified_complete", "b": "verified_complete"}
    parked = first.call("melra_execute", taskId=alone["id"], approval=approval_of(alone))["task"]
    assert parked["status"] == "recovery_required"
    assert f"melra resolve {alone['id']} --as applied" in [
        each["command"] for each in parked["next"]
    ]
    assert sorted(machine.ledger) == ["a", "alone", "b"]
    second.stop()


def test_a_large_wave_answers_with_its_last_events_and_the_whole_run(server):
    run = server.plan_run(definition(*(node(f"n{n}", info()) for n in range(400))))
    wave = server.call("melra_workflow_advance", workflowId=run["id"])
    assert (wave["truncated"], len(wave["events"]), len(wave["run"]["nodes"])) == (True, 1000, 400)
    assert wave["events"][-1]["sequence"] == wave["run"]["stateVersion"]
