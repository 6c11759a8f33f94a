"""`check`, `creates`, `repeatable` and `retries`."""

import pytest

from tests.http.provider import hang_up, reply
from tests.support.documents import request
from tests.support.machine import last_task, statuses, until

HELD = "- id: a\n  run: python3 effect.py a 0 hold\n  "
GONE = """[python3, -c, "import os; exit(3 * os.path.exists('a.done'))"]"""
PYTHON = {"type": "command_succeeds", "command": "python3", "args": ["effect.py", "check", "0"]}


@pytest.mark.parametrize(
    ("check", "status"),
    [
        ("check: ls a.done", "verified_complete"),
        ("creates: a.done", "verified_complete"),
        ("check: {run: [python3, -c, 'open(\"a.done\")']}", "verified_complete"),
        (f"check: {{run: {GONE}, exit: 3}}", "verified_complete"),
        (f"check: {{run: {GONE}, exit: 4}}", "recovery_required"),
        ("check: ls missing", "recovery_required"),
        ("check: ls effect.py", "recovery_required"),
        (
            "check: {run: [python3, -c, 'import time; time.sleep(9)'], timeout: 50ms}",
            "recovery_required",
        ),
    ],
)
def test_only_a_check_that_has_turned_true_settles_doubt(machine, check, status):
    machine.kill_during(machine.plan_steps(HELD + check), "a")
    run = machine.resume("r", exit=0 if status == "verified_complete" else 2)
    assert (statuses(run), machine.ledger) == ({"a": status}, ["a"])


def test_a_get_as_check_is_let_in_by_the_steps_own_server_only(machine, provider, other):
    provider.on("POST /things", hang_up)
    provider.on("GET /things/1", reply(404), reply(200))
    other.on("GET /things/2", reply(404))
    provider.on("POST /more", reply(201))
    headers = "headers: {Authorization: Bearer abc, Content-Type: text/plain}"
    machine.steps(
        f"""
        - {{post: "{provider.url}/things", {headers}, check: {{get: "{provider.url}/things/1"}}}}
        - {{post: "{provider.url}/more", {headers}, check: {{get: "{other.url}/things/2"}}}}
        """
    )
    probes = [call.headers for call in provider.calls if call.command == "GET"]
    assert [(h["Authorization"], h["Content-Type"]) for h in probes] == [("Bearer abc", None)] * 2
    assert [call.headers["Authorization"] for call in other.calls] == [None]
    assert provider.count("POST") == 2


def test_a_check_may_wait_for_something_to_be_gone(machine, provider):
    url = provider.on("DELETE /thing", hang_up)
    provider.on("GET /thing", reply(200), reply(404))
    machine.steps(f"- {{delete: '{url}', check: {{get: '{url}', status: 404}}}}")
    assert provider.count("DELETE") == 1


def test_a_check_is_judged_as_any_command_is(machine):
    path = machine.file("- {run: python3 effect.py a 0, check: make done}")
    assert "steps[0].check" in (said := machine.error("workflow", "validate", path))
    assert "'make' is not in allowedCommands" in said

    read = request({"kind": "system", "action": "info"}, requiredEvidence=[PYTHON])
    assert machine.task(read, exit=3)["task"]["status"] == "awaiting_approval"
    machine.policy(mutations="deny")
    assert machine.task(read, "--yes", exit=4)["task"]["status"] == "policy_blocked"
    assert not (machine.work / "check.pid").exists()


def test_to_send_a_file_needs_leave_to_read_it(machine):
    grant = {"id": "post", "capability": "http.post", "effects": ["mutate"]}
    machine.policy(capabilities=[grant])
    path = machine.file("- {post: 'http://localhost/', file: effect.py}")
    assert "to send its file" in machine.error("workflow", "validate", path)
    machine.policy(
        capabilities=[grant, {"id": "read", "capability": "file.*", "effects": ["read"]}]
    )
    assert machine.melra("workflow", "validate", path)["valid"]


def test_a_nodes_own_predicate_cannot_run_a_command_unapproved(machine):
    look = {"id": "look", "request": request({"kind": "system", "action": "info"})}
    choose = {"id": "if", "type": "condition", "sourceNodeId": "look", "predicate": PYTHON}
    path = machine.save({"name": "n", "nodes": [look, choose]})
    assert "not known to be a read" in machine.error("workflow", "run", path, "--yes")


def test_a_check_that_is_not_installed_stops_its_step_before_it_runs(machine):
    machine.policy(allowedCommands=["python3", "nowhere"])
    run = machine.steps("- {run: python3 effect.py a 0, check: nowhere}", exit=2)
    assert "command_not_found" in run["error"]
    assert machine.ledger == []


@pytest.mark.parametrize(("word", "times"), [("repeatable: true", 1), ("retries: 2", 3)])
def test_a_repeatable_command_that_fails_goes_again_when_asked(machine, word, times):
    run = machine.steps(f"- {{id: a, run: python3 effect.py a 1, {word}}}", exit=2)
    assert machine.ledger == ["a"] * times
    assert "the exit code is 1" in run["error"]
    task = machine.melra("inspect", last_task(run, "a"), "--reveal")
    assert "a went wrong" in str(task)
    machine.retry(exit=2)
    assert machine.ledger == ["a"] * 2 * times


def test_a_repeatable_command_that_failed_is_undone(machine):
    machine.steps(
        "- {run: python3 effect.py a 1, repeatable: true, undo: python3 effect.py undo 0}", exit=2
    )
    assert machine.ledger == ["a", "undo"]


def test_a_repeatable_command_that_outlives_its_engine_is_waited_for(machine):
    machine.kill_during(machine.plan_steps(HELD + "repeatable: true"), "a", release=False)
    process = machine.spawn("workflow", "resume", "r", "--yes")
    until(lambda: "waiting for the command" in process.stderr.readline())
    machine.release("a")
    assert process.wait() == 0
    assert machine.ledger == ["a"]


def test_a_repeatable_command_whose_outcome_is_lost_goes_again(machine):
    machine.kill_during(machine.plan_steps(HELD + "repeatable: true"), "a")
    machine.resume("r")
    assert machine.ledger == ["a", "a"]


@pytest.mark.parametrize(("word", "times"), [("repeatable: true", 1), ("retries: 1", 3)])
def test_a_failure_that_outlives_its_engine_is_retried_only_with_retries(machine, word, times):
    steps = f"- {{run: python3 effect.py a 1 hold, {word}}}"
    machine.kill_during(machine.plan_steps(steps), "a", release=False)
    machine.release("a")
    assert "the exit code is 1" in machine.resume("r", exit=2)["error"]
    assert machine.ledger == ["a"] * times


def undone_put(machine, provider, *, before, puts, after):
    """How often the undo of a repeatable request is sent, in a run that then fails."""
    url = provider.on("PUT /tag", *puts)
    provider.on("GET /tag", reply(before), reply(after))
    provider.on("DELETE /tag", reply(204))
    step = (
        f"{{id: a, put: '{url}', retries: 1, check: {{get: '{url}'}}, undo: {{delete: '{url}'}}}}"
    )
    run = machine.steps(f"- {step}\n- read: missing", exit=2)
    return statuses(run)["a"], provider.count("DELETE")


@pytest.mark.parametrize(
    ("before", "puts", "after", "outcome"),
    [
        (404, [reply(409)], 404, ("failed", 0)),
        (404, [reply(503), reply(409)], 404, ("failed", 1)),
        (404, [reply(503)], 404, ("failed", 1)),
        (404, [hang_up], 200, ("verified_complete", 1)),
        (200, [reply(503), reply(200)], 200, ("verified_complete", 0)),
    ],
)
def test_a_repeatable_request_is_undone_if_it_may_have_acted(
    machine, provider, before, puts, after, outcome
):
    assert undone_put(machine, provider, before=before, puts=puts, after=after) == outcome


def test_retries_send_a_request_again_and_keep_its_grants_use(machine, provider):
    url = provider.on("PUT /thing", reply(503), hang_up, reply(503))
    machine.policy(
        capabilities=[
            {"id": "once", "capability": "http.*", "effects": ["mutate"], "maxOperations": 1}
        ]
    )
    machine.steps(f"- {{put: '{url}', retries: 2}}", exit=2)
    assert "capability_" in machine.retry(exit=2)["error"]
    assert provider.count("PUT") == 3
