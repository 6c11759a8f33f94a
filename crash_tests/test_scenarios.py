"""Eight crashes, told through the real command line. `machine.ledger` lists what really ran."""

import signal
import sys

import pytest

from tests.support.documents import definition, effect, exists, file, node
from tests.support.machine import Machine, last_task, phrase_for, statuses, until

DONE = "verified_complete"


class Scene(Machine):
    def killed(self, point, *args):
        """Runs `melra ARGS…`, which gets SIGKILL at that crash point."""
        program = [sys.executable, "-m", "crash_tests.kills.command_line", point]
        done = self.call(*args, program=program)
        assert done.returncode == -signal.SIGKILL, done.stderr

    def report(self, run, name):
        return self.melra("inspect", last_task(run, name), "--reveal")


@pytest.fixture
def machine(tmp_path):
    scene = Scene(tmp_path)
    yield scene
    scene.close()
    scene.melra("log", "verify")


def charge_then_ship(**about_charge):
    return node("charge", effect("charge", **about_charge)), node("ship", effect("ship"), "charge")


def test_restart_after_planning(machine):
    order = machine.save(definition(*charge_then_ship()))
    run_order = ("workflow", "run", order, "--id", "order-1", "--yes")

    machine.killed("after commit of workflow.created", *run_order)
    assert machine.inspect("order-1")["status"] == "planned"
    assert machine.ledger == []

    assert machine.melra(*run_order)["status"] == DONE
    assert machine.ledger == ["charge", "ship"]


def test_restart_at_a_node_boundary(machine):
    run_id = machine.plan(*charge_then_ship())

    machine.killed("before commit of task.started in ship", "workflow", "resume", run_id, "--yes")
    before = machine.inspect(run_id)
    assert statuses(before) == {"charge": DONE, "ship": "ready"}
    assert machine.ledger == ["charge"]

    after = machine.resume(run_id)
    assert after["status"] == DONE
    assert after["nodes"]["charge"] == before["nodes"]["charge"]
    assert machine.ledger == ["charge", "ship"]


def test_restart_after_a_challenge_was_issued(machine):
    run_id = machine.plan(node("charge", effect("charge")))

    machine.killed("after commit of task.planned in charge", "workflow", "resume", run_id)
    challenge = phrase_for(machine.inspect(run_id)["nodes"]["charge"])

    # A restart neither approves it nor asks anew.
    waiting = machine.melra("workflow", "resume", run_id, exit=3)
    assert phrase_for(waiting["nodes"]["charge"]) == challenge
    assert machine.ledger == []

    assert machine.melra("workflow", "resume", run_id, "--approval", challenge)["status"] == DONE
    assert machine.ledger == ["charge"]


def test_restart_after_the_effect_and_before_its_outcome(machine):
    run_id = machine.plan(*charge_then_ship(reconciliation=[exists("charge.done")]))

    machine.killed("after dispatch in charge", "workflow", "resume", run_id, "--yes")
    assert statuses(machine.inspect(run_id))["charge"] == "running"
    assert machine.ledger == ["charge"]

    machine.lose_outcomes()  # as a power cut might

    # `charge.done` was missing before the dispatch, and is there now.
    run = machine.resume(run_id)
    assert run["status"] == DONE
    assert machine.report(run, "charge")["receipts"][-1]["reconciled"] is True
    assert machine.ledger == ["charge", "ship"]


def test_restart_after_the_outcome_and_before_the_node_moves(machine):
    run_id = machine.plan(*charge_then_ship(evidence=[exists("charge.done")]))

    outcome_logged = "after commit of task.returned in charge"
    machine.killed(outcome_logged, "workflow", "resume", run_id, "--yes")
    before = machine.inspect(run_id)
    assert statuses(before) == {"charge": "verifying", "ship": "pending"}

    # There is no doubt to settle. The result that was logged is verified.
    report = machine.report(machine.resume(run_id), "charge")
    assert report["task"]["id"] == last_task(before, "charge")
    assert report["task"]["result"]["exitCode"] == 0
    assert not report["receipts"][-1].get("reconciled")
    assert machine.ledger == ["charge", "ship"]


def test_an_interrupted_read_runs_again(machine):
    (machine.work / "price").write_text("10")
    run_id = machine.plan(node("quote", file("read", "price")))

    machine.killed("after dispatch in quote", "workflow", "resume", run_id)
    (machine.work / "price").write_text("12")

    task = machine.report(machine.resume(run_id), "quote")["task"]
    assert (task["status"], task["attempts"]) == ("verified_success", 2)
    assert task["result"]["content"] == "12"


def test_an_interrupted_mutation_waits_for_a_person(machine):
    machine.policy(sandbox="off")
    run_id = machine.plan(*charge_then_ship(hold=True))

    machine.kill_during(run_id, "charge", release=False)
    machine.kill_supervisor()
    run = machine.resume(run_id, exit=2)
    assert statuses(run) == {"charge": "recovery_required", "ship": "pending"}

    # The command has outlived its engine and its supervisor, so nobody may say that it did nothing.
    task_id = last_task(run, "charge")
    assert "task_still_in_flight" in machine.error("resolve", task_id, "--as", "not-applied")

    # Once it has ended, there is still no evidence of what it did.
    machine.release("charge")
    until(machine.no_attempt_is_running)
    exits = [each["command"] for each in machine.resume(run_id, exit=2)["next"]]
    assert f"melra resolve {task_id} --as applied" in exits
    assert machine.ledger == ["charge"]

    machine.melra("resolve", task_id, "--as", "applied")
    assert machine.resume(run_id)["status"] == DONE
    assert machine.ledger == ["charge", "ship"]


def test_two_advances_at_once(machine):
    run_id = machine.plan(*charge_then_ship(hold=True))

    both = [machine.spawn("workflow", "advance", run_id, "--yes") for _ in range(2)]
    (loser,) = until(lambda: [each for each in both if each.poll() is not None])
    assert "workflow_lease_held" in loser.communicate()[1]

    machine.release("charge")
    assert sorted(each.wait() for each in both) == [0, 1]
    assert statuses(machine.inspect(run_id)) == {"charge": DONE, "ship": "ready"}
    assert machine.ledger == ["charge"]
