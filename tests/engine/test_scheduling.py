"""What starts when: waves, readiness, limits, budgets, retries and workspaces."""

import itertools
from queue import Empty, SimpleQueue

import pytest

from melra.engine.threads import get_within
from tests.engine.harness import DONE, clock_moved, finish, missing_file
from tests.support.documents import effect, info, node, typed, undo, write
from tests.support.machine import statuses, until


def test_a_wave_is_the_nodes_that_were_ready_on_entry(machine):
    lanes = [[effect("b1"), effect("b2")], [info()]]
    run_id = machine.plan(
        node("a", effect("a")), typed("b", "parallel", branches=lanes), node("c", effect("c"), "a")
    )
    before = machine.inspect(run_id)["stateVersion"]
    wave = machine.melra("workflow", "advance", run_id, "--yes")
    assert statuses(wave["run"]) == {"a": DONE, "b": DONE, "c": "ready"}
    assert sorted(task["nodeId"] for task in wave["tasks"]) == ["a", "b", "b", "b"]
    sequences = [event["sequence"] for event in wave["events"]]
    assert sequences == list(range(before + 1, wave["run"]["stateVersion"] + 1))
    assert sorted(machine.ledger) == ["a", "b1", "b2"]


def test_a_node_starts_as_soon_as_it_is_ready(machine):
    run_id = machine.plan(
        node("slow", effect("slow", hold=True)),
        node("a", effect("a")),
        node("b", effect("b"), "a"),
        node("join", effect("join"), "slow", "b"),
    )
    owner = machine.start(run_id, "slow", "b")
    assert statuses(machine.inspect(run_id))["join"] == "pending"
    machine.release("slow")
    assert finish(owner)[1]["status"] == DONE


def test_no_more_tasks_run_together_than_the_limit_allows(machine):
    branches = [[effect(name, hold=True)] for name in "abcd"]
    run_id = machine.plan(typed("fan", "parallel", branches=branches), node("e", effect("e")))
    owner = machine.spawn("workflow", "resume", run_id, "--yes", "--concurrency", 2)
    until(lambda: len(machine.ledger) >= 2)
    machine.release(*"abcd")
    assert finish(owner)[1]["status"] == DONE
    change = {"task.started": 1, "task.settled": -1}
    assert max(itertools.accumulate(change.get(t, 0) for t in machine.event_types(run_id))) == 2


def test_a_failure_stops_all_new_work(machine):
    run_id = machine.plan(node("a", effect("a", exit=1)), node("b", effect("b")))
    assert machine.resume(run_id, "--concurrency", 1, exit=2)["status"] == "failed"
    assert machine.ledger == ["a"]


def test_a_read_that_outlasts_its_budget_ends_as_budget_exhausted(machine):
    done = machine.task(machine.blocked_read(budget={"maxDurationMs": 100}), exit=2)
    assert done["task"]["status"] == "budget_exhausted"


def test_a_runs_budget_stops_its_work_but_not_its_compensation(machine):
    nodes = (node("a", info()), node("b", machine.blocked_read(), "a"), node("c", effect("c"), "b"))
    run = machine.run(*nodes, undo("a"), budget={"maxDurationMs": 1000}, exit=2)
    assert machine.task_statuses(run, "b") == ["budget_exhausted"]
    assert machine.ledger == ["undo-a"]


def test_waiting_for_a_person_costs_a_run_none_of_its_budget(machine):
    nodes = (node("a", info()), node("b", effect("b"), "a"))
    run_id = machine.plan(*nodes, budget={"maxDurationMs": 60_000})
    machine.melra("workflow", "resume", run_id, exit=3)
    with clock_moved(hours=48):
        assert machine.resume(run_id)["status"] == DONE


def test_waiting_for_a_new_owner_costs_a_run_none_of_its_budget(machine):
    run_id = machine.plan(node("a", effect("a")), budget={"maxDurationMs": 60_000})
    machine.die_resuming("begin", run_id)
    with clock_moved(hours=48):
        assert machine.resume(run_id)["status"] == DONE


@pytest.mark.parametrize(
    ("budget", "status", "attempts"),
    [
        ({"maxRetries": 0}, "failed", 1),
        ({"maxRetries": 2}, "failed", 3),
        ({"maxRetries": 5, "maxSteps": 2}, "budget_exhausted", 2),
    ],
)
def test_a_read_is_retried_as_often_as_its_budget_allows(machine, budget, status, attempts):
    task = machine.task(missing_file(**budget), exit=2)["task"]
    assert (task["status"], task["attempts"]) == (status, attempts)


def test_a_read_succeeds_on_a_retry_and_its_backoff_holds_no_slot(machine):
    run_id = machine.plan(node("read", missing_file(maxRetries=5)), node("make", write("missing")))
    task = machine.report(machine.resume(run_id, "--concurrency", 1), "read")["task"]
    assert (task["status"], task["attempts"] > 1) == ("verified_success", True)


def test_no_wait_leaves_a_read_to_be_retried_later(machine):
    run_id = machine.plan(node("read", missing_file(maxRetries=2)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("time.time_ns", lambda: 2 * 10**18)
        run = machine.resume(run_id, "--no-wait")
    assert (run["status"], run["wakeAt"] > run["updatedAt"]) == ("running", True)
    (machine.work / "missing").touch()
    assert machine.resume(run_id)["status"] == DONE


def test_a_run_and_a_task_keep_the_workspace_that_they_were_planned_in(machine):
    run_id = machine.plan(node("a", effect("a")), node("b", write("out")))
    task_id = machine.task(effect("c"), exit=3)["task"]["id"]
    (elsewhere := machine.root / "elsewhere").mkdir()
    machine.env["MELRA_WORKSPACE"] = str(elsewhere)
    machine.melra("workflow", "resume", run_id, "--yes", cwd=elsewhere)
    machine.melra("run", "--task", task_id, "--yes")
    assert machine.ledger == ["a", "c"]
    assert (machine.work / "out").exists()
    assert list(elsewhere.iterdir()) == []


def test_a_workspace_that_has_gone_is_not_made_anew(machine):
    (workspace := machine.root / "removable").mkdir()
    machine.env["MELRA_WORKSPACE"] = str(workspace)
    run_id = machine.plan(node("a", write("out")))
    workspace.rmdir()
    assert machine.code("workflow", "resume", run_id, "--yes") == "workspace_missing"
    assert not workspace.exists()


def test_a_policy_that_changes_under_a_live_run_applies_to_its_next_dispatch(machine):
    machine.policy()
    run_id = machine.plan(node("a", effect("a", hold=True)), node("b", effect("b"), "a"))
    owner = machine.start(run_id, "a")
    machine.policy(mutations="deny")
    machine.release("a")
    assert machine.task_statuses(finish(owner)[1], "b") == ["policy_blocked"]
    assert machine.ledger == ["a"]


def test_a_policy_that_breaks_under_a_live_run_stops_it_without_losing_an_outcome(machine):
    policy = machine.policy()
    run_id = machine.plan(node("a", effect("a", hold=True)), node("b", effect("b"), "a"))
    owner = machine.start(run_id, "a")
    policy.write_text("{")
    machine.release("a")
    assert (finish(owner)[0], machine.ledger) == (1, ["a"])
    machine.policy()
    assert machine.resume(run_id)["status"] == DONE
    assert machine.ledger == ["a", "b"]


def test_a_wait_whose_time_passes_as_it_begins_still_ends():
    queue = SimpleQueue()
    for number in range(2000):
        queue.put(number)
        assert get_within(queue, 1e-6) == number
        with pytest.raises(Empty):
            get_within(queue, 1e-6)
