"""Several processes after the same work."""

import os
import signal

from tests.engine.harness import DONE, clock_moved, finish
from tests.support.documents import definition, effect, info, node
from tests.support.machine import FRESH_MELRA, until

CHAIN = (node("a", effect("a")), node("b", effect("b"), "a"))


def race(machine, *args):
    return [finish(racer) for racer in [machine.spawn(*args) for _ in range(3)]]


def winners(outcomes, refusal):
    assert all(code == 0 or refusal in stderr for code, _, stderr in outcomes), outcomes
    return [printed for code, printed, _ in outcomes if code == 0]


def test_at_most_once_when_processes_race_to_resume_a_killed_run(machine):
    run_id = machine.plan(*CHAIN)
    machine.die_resuming("begin", run_id)
    runs = winners(race(machine, "workflow", "resume", run_id, "--yes"), "workflow_lease_held")
    assert {run["status"] for run in runs} == {DONE}
    assert machine.ledger == ["a", "b"]


def test_at_most_once_when_processes_race_to_start_one_id(machine):
    start = ("workflow", "run", machine.save(definition(*CHAIN)), "--id", "order-1", "--yes")
    assert winners(race(machine, *start), "workflow_lease_held")
    assert machine.event_types("order-1").count("workflow.created") == 1
    assert machine.ledger == ["a", "b"]


def test_at_most_once_when_processes_race_with_one_request_key(machine):
    path = machine.save(effect("a", requestKey="order-1"))
    assert winners(race(machine, "run", "--request", path, "--yes"), "task_still_in_flight")
    assert len(machine.melra("tasks")["tasks"]) == 1
    assert machine.ledger == ["a"]


def test_processes_that_race_for_the_last_use_of_a_grant_get_one_between_them(machine):
    grant = {"id": "once", "capability": "terminal.run", "effects": ["mutate"], "maxOperations": 1}
    machine.policy(capabilities=[grant])
    outcomes = race(machine, "run", "--request", machine.save(effect("a")), "--yes")
    assert sorted(code for code, _, _ in outcomes) == [0, 4, 4]
    assert machine.ledger == ["a"]


def test_an_id_or_a_request_key_is_refused_for_different_work(machine):
    machine.melra("workflow", "plan", machine.save(definition(*CHAIN)), "--id", "order-1")
    machine.task(effect("a", requestKey="order-1"), exit=3)
    before = machine.events()
    other_run = ("workflow", "run", machine.save(definition(CHAIN[0])), "--id", "order-1")
    other_task = ("run", "--request", machine.save(effect("b", requestKey="order-1")))
    assert machine.code(*other_run, "--yes") == "workflow_id_conflict"
    assert machine.code(*other_task, "--yes") == "request_key_conflict"
    assert machine.events() == before


def test_a_stopped_owner_is_not_mistaken_for_a_dead_one(machine):
    run_id = machine.plan(node("a", effect("a", hold=True)), CHAIN[1])
    owner = machine.spawn("workflow", "resume", run_id, "--yes", program=FRESH_MELRA)
    until(lambda: machine.ledger)
    owner.send_signal(signal.SIGSTOP)
    os.waitpid(owner.pid, os.WUNTRACED)
    machine.release("a")
    before = machine.events()
    with clock_moved(hours=48):
        assert machine.code("workflow", "resume", run_id, "--yes") == "workflow_lease_held"
    assert machine.events() == before
    assert machine.run(node("other", info()))["status"] == DONE
    owner.send_signal(signal.SIGCONT)
    assert finish(owner)[1]["status"] == DONE
    assert machine.ledger == ["a", "b"]
