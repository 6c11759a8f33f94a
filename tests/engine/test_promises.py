"""Promises that are not about syncs (test_durability.py) or doubt (test_doubt.py)."""

import itertools
import json
import os
import shlex
import signal

import pytest

from tests.engine.harness import DONE, clock_moved, dying, finish, missing_file, witnessed
from tests.support.documents import (
    command,
    definition,
    effect,
    exists,
    file,
    info,
    node,
    typed,
    undo,
    write,
)
from tests.support.machine import last_task, until


def test_log_first_the_intent_is_in_the_log_while_the_effect_runs(machine):
    run_id = machine.plan(node("a", effect("a", hold=True)), node("b", effect("b"), "a"))
    machine.start(run_id, "a")
    types = machine.event_types(run_id)
    assert (types.count("task.started"), types.count("task.returned")) == (1, 0)


def test_at_most_once_whichever_commit_the_owner_dies_after(machine):
    for commit in itertools.count(1):
        first, second = f"a{commit}", f"b{commit}"
        run_id = machine.plan(node("a", effect(first)), node("b", effect(second), "a"))
        done = machine.call(
            "workflow", "resume", run_id, "--yes", program=dying(f"commit:{commit}")
        )
        assert machine.resume(run_id)["status"] == DONE
        assert machine.ledger[2 * commit - 2 :] == [first, second]
        if done.returncode == 0:
            break
    assert commit > 4
    assert machine.melra("log", "verify")["ok"]
    assert not list((machine.home / "attempts").iterdir())


def test_at_most_once_a_finished_run_or_task_is_not_done_again(machine):
    path = machine.save(definition(node("a", effect("a"))))
    run = machine.melra("workflow", "run", path, "--id", "once", "--yes")
    task = machine.task(effect("b", requestKey="once"), "--yes")
    assert machine.melra("workflow", "run", path, "--id", "once", "--yes") == run
    assert machine.resume("once") == run
    assert machine.task(effect("b", requestKey="once"), "--yes") == task
    assert machine.melra("run", "--task", task["task"]["id"], "--yes") == task
    assert machine.ledger == ["a", "b"]


def test_at_most_once_a_change_gets_none_of_the_retries_of_a_read(machine):
    done = machine.task(effect("a", exit=1, budget={"maxRetries": 3}), "--yes", exit=2)
    assert (done["task"]["status"], done["task"]["attempts"]) == ("partial", 1)
    assert machine.ledger == ["a"]


WAITS = {
    "planned": ([node("a", info())], None),
    "awaiting_approval": ([node("a", effect("a"))], "resume"),
    "awaiting_input": ([typed("a", "human_input", prompt="Well?")], "resume"),
    "paused": ([node("a", info())], "pause"),
    "suspended": ([node("a", info())], "suspend"),
}


def follow(machine, way_out):
    program, *args = shlex.split(way_out["command"].replace("ANSWER", "mine"))
    assert program == "melra"
    done = machine.call(*args)
    assert done.returncode != 1, done.stderr


@pytest.mark.parametrize("status", WAITS)
def test_always_an_exit_the_printed_command_ends_the_wait(machine, status):
    nodes, verb = WAITS[status]
    run_id = "it's;$odd"
    machine.melra("workflow", "plan", machine.save(definition(*nodes)), "--id", run_id)
    if verb:
        machine.call("workflow", verb, run_id)
    run = machine.inspect(run_id)
    assert run["status"] == status
    follow(machine, run["next"][0])
    assert machine.inspect(run_id)["status"] == DONE


def test_always_an_exit_leads_from_a_killed_owner_through_doubt_to_the_end(machine):
    run_id = machine.plan(node("a", effect("a", hold=True)))
    machine.kill_during(run_id, "a")
    for status in ("running", "recovery_required"):
        run = machine.inspect(run_id)
        assert run["status"] == status
        follow(machine, run["next"][0])
    assert machine.inspect(run_id)["status"] == DONE
    assert machine.ledger == ["a"]


def test_the_log_is_the_truth_a_run_in_doubt_goes_on_from_its_events_alone(machine):
    run_id = machine.plan(
        node("a", effect("a", hold=True, **witnessed("a"))), node("b", effect("b"), "a")
    )
    machine.kill_during(run_id, "a")
    before = machine.answers()
    for (table,) in machine.sql("SELECT name FROM sqlite_schema WHERE type = 'table'"):
        if table != "events":
            machine.sql(f"DROP TABLE {table}")
    machine.melra("log", "rebuild")
    assert machine.answers() == before
    assert machine.resume(run_id)["status"] == DONE
    assert machine.ledger == ["a", "b"]


def look_at_everything(machine):
    machine.answers()
    assert machine.melra("log", "verify")["ok"]
    machine.melra("policy", "test", "--request", machine.save(effect("other")))
    machine.melra("workflow", "validate", machine.save(definition(node("a", info()))))


def test_looking_changes_nothing_in_a_live_run(machine):
    run_id = machine.plan(node("a", effect("a", hold=True)))
    owner = machine.start(run_id, "a")
    before = machine.events()
    look_at_everything(machine)
    assert machine.events() == before
    machine.release("a")
    assert finish(owner)[1]["status"] == DONE


def test_looking_changes_nothing_after_a_kill_or_an_expiry(machine):
    machine.task(effect("b"), exit=3)
    machine.kill_during(machine.plan(node("a", effect("a", hold=True, **witnessed("a")))), "a")
    before = machine.events()
    with clock_moved(hours=1):
        look_at_everything(machine)
    assert machine.events() == before


def test_looking_changes_nothing_where_there_is_no_home_yet(machine):
    look_at_everything(machine)
    assert not machine.home.exists()


def test_sealed_at_rest_no_field_reaches_the_home_in_the_clear(machine):
    def leaks():
        files = [path for path in machine.home.rglob("*") if path.is_file()]
        assert machine.home / "melra.sqlite" in files
        return [path for path in files if b"canary" in bytes(path) + path.read_bytes()]

    script = "import sys; print('can' + 'ary-out'); print('can' + 'ary-err', file=sys.stderr)"
    noisy = command(
        *("python3", "-S", "-c", script, "canary-argument"),
        evidence=[{"type": "result_contains", "path": "stdout", "value": "canary-out"}],
        fields={"env": {"NAME": "canary-environment"}, "input": "canary-input"},
        identity={"principal": {"kind": "human", "id": "canary-principal"}},
        goal="canary-goal",
    )
    path = machine.save(
        definition(
            node("canary-node", noisy),
            node("write", write("canary-path", "canary-content")),
            node("read", file("read", "canary-path"), "write"),
            typed("ask", "human_input", prompt="canary-prompt", choices=["canary-answer", "no"]),
            typed("save", "checkpoint", "canary-node", "read", "ask"),
            node("held", effect("canary-held", hold=True, **witnessed("canary-never")), "save"),
            name="canary-name",
            description="canary-description",
        )
    )
    answer = ("--input", "ask=canary-answer")
    owner = machine.spawn("workflow", "run", path, "--id", "run", "--yes", *answer)
    until(lambda: machine.ledger)
    assert (machine.home / "melra.sqlite-wal").stat().st_size
    assert leaks() == []

    os.kill(machine.pid_of("canary-held"), signal.SIGKILL)
    task_id = last_task(finish(owner)[1], "held")
    lost = ("--result", '{"stdout": "canary-result"}', "--reason", "canary-reason")
    machine.melra("resolve", task_id, "--as", "applied", *lost)
    failing = {**file("read", "canary-missing"), "requestKey": "canary-key"}
    failed = machine.task({**failing, "budget": {"maxRetries": 0}}, exit=2)
    assert "canary-missing" in failed["task"]["error"]
    assert machine.sql("SELECT count(*) FROM snapshots") == [(1,)]
    assert leaks() == []
    revealed = json.dumps(machine.inspect("run", "--reveal"))
    assert all(f"canary-{each}" in revealed for each in ("err", "content", "answer", "result"))


def test_one_pipeline_gives_a_lone_task_and_a_node_the_same_receipt(machine):
    alone = machine.task(effect("a"), "--yes")
    in_run = machine.report(machine.run(node("a", effect("a"))), "a")
    own = {"receiptId", "taskId", "startedAt", "endedAt"}
    first, second = alone["receipt"], in_run["receipts"][0]
    assert {k: first[k] for k in first.keys() - own} == {k: second[k] for k in second.keys() - own}
    tried = machine.melra("policy", "test", "--request", machine.save(effect("a")))
    assert tried["decision"] == first["policyDecision"]


def test_one_pipeline_holds_every_kind_of_node_to_the_policy_in_force_at_dispatch(machine):
    holds = {"sourceNodeId": "first", "predicate": exists("effect.py")}
    runs = [
        machine.plan(node("first", info()), *nodes)
        for nodes in (
            [node("it", effect("a"))],
            [typed("it", "parallel", branches=[[effect("a")], [info()]])],
            [typed("it", "bounded_loop", body=[effect("a")], maxIterations=1)],
            [typed("it", "condition", "first", **holds, whenTrue=[effect("a")])],
            [node("fail", missing_file(), "first"), undo("first")],
        )
    ]
    approved = machine.task(effect("a"), exit=3)["task"]["id"]
    machine.melra("approve", approved)
    machine.policy(mutations="deny")
    for run_id in runs:
        machine.resume(run_id, exit=2)
    machine.melra("run", "--task", approved, exit=4)
    assert len(machine.melra("tasks", "--status", "policy_blocked")["tasks"]) == len(runs) + 1
    assert machine.ledger == []


def test_one_pipeline_lets_only_its_run_execute_a_task(machine):
    run = machine.melra("workflow", "resume", machine.plan(node("a", effect("a"))), exit=3)
    assert machine.code("run", "--task", last_task(run, "a"), "--yes") == "task_not_executable"
    assert machine.ledger == []
