"""What a worker goes on with, and what it leaves alone."""

import signal
import sys

import pytest

from tests.engine.harness import finish, witnessed
from tests.support.documents import EXIT_0, effect, info, node, request, typed, write
from tests.support.machine import last_task, until

pytestmark = pytest.mark.both_stores

LOOKS_RIGHT = {"type": "semantic", "question": "Does it look right?"}
START_AND_DIE = """\
import os, signal, app, melra
from melra.api.supervisor import Supervisor
Supervisor.watch = lambda *args: None
melra.Engine().start(app.worked_flow, "first", run_id="started")
os.kill(os.getpid(), signal.SIGKILL)
"""


def test_it_waits_for_a_live_owner_and_takes_over_once_that_is_killed(machine):
    held = effect("held", hold=True, **witnessed("held"))
    run_id = machine.plan(node("held", held), node("last", effect("last"), "held"))
    owner = machine.start(run_id, "held")
    before = machine.event_types(run_id)
    machine.worker()
    machine.let_workers_look()
    owner.send_signal(signal.SIGSTOP)
    machine.release("held")
    machine.let_workers_look()
    assert machine.event_types(run_id) == before

    owner.kill()

    machine.reaches(run_id)
    assert (machine.ledger, machine.claims(run_id)) == (["held", "last"], 2)


def test_python_runs_are_taken_up_by_a_worker_that_has_their_code(machine):
    owner = machine.spawn(
        "workflow", "run", "app.py:worked_flow", "--set", "first=held", "--id", "killed"
    )
    until(lambda: machine.ledger)
    owner.kill()
    died = machine.call("-c", START_AND_DIE, program=[sys.executable])
    assert (died.returncode, machine.status("started")) == (-signal.SIGKILL, "planned")
    machine.worker()
    until(lambda: machine.errors("killed") and machine.errors("started"))
    assert "--app" in machine.errors("killed")[0]
    assert (machine.claims("killed"), machine.claims("started")) == (1, 0)

    machine.worker_process("--app", "app.py")

    machine.reaches("killed")
    machine.reaches("started")
    assert sorted(machine.ledger) == ["first", "held", "last", "last"]


def test_it_fires_sleeps_and_timeouts(machine):
    slept = machine.begin(typed("nap", "sleep", durationMs=500), node("a", effect("a"), "nap"))
    asked = machine.begin(
        typed("ask", "human_input", prompt="Go on?", timeoutMs=500),
        node("never", effect("never"), "ask"),
        exit=4,
    )

    machine.worker()

    machine.reaches(slept["id"])
    machine.reaches(asked["id"], "failed")
    assert machine.ledger == ["a"]
    assert machine.claims(slept["id"]) == machine.claims(asked["id"]) == 2


def test_it_lets_judgements_lapse_in_runs_and_alone(machine):
    machine.policy(preapproved=[{"capability": "*"}], approvalTtlMs=1000)
    run = machine.begin(node("a", effect("a", evidence=[EXIT_0, LOOKS_RIGHT])), exit=4)
    alone = machine.task(request(info()["operation"], LOOKS_RIGHT), exit=2)["task"]
    assert alone["status"] == "waiting_user"

    machine.worker()

    machine.reaches(run["id"], "recovery_required")
    until(lambda: (alone["id"], "partial", None) in machine.drives)
    assert machine.ledger == ["a"]


def test_it_goes_on_after_each_thing_that_a_person_can_say(machine):
    machine.worker()
    doubted = effect("doubted", hold=True, fields={"timeoutMs": 300})
    run_id = machine.asking(
        node("write", write("out.txt"), "go"),
        node("judged", effect("judged", evidence=[EXIT_0, LOOKS_RIGHT]), "write"),
        node("doubted", doubted, "judged"),
        node("last", effect("last"), "doubted"),
    )

    machine.answer(run_id)
    machine.reaches(run_id, "awaiting_approval")
    machine.melra("approve", last_task(machine.inspect(run_id), "write"))
    machine.reaches(run_id, "awaiting_input")
    task = machine.report(machine.inspect(run_id), "judged")["task"]
    judgement = task["judgements"][0]["judgementId"]
    machine.melra("judge", task["id"], "--judgement", judgement, "--verdict", "yes")
    machine.reaches(run_id, "recovery_required")
    machine.melra("resolve", last_task(machine.inspect(run_id), "doubted"), "--as", "applied")

    machine.reaches(run_id)
    assert [name for name in machine.ledger if name != "doubted"] == ["judged", "last"]
    assert machine.ledger.count("doubted") <= 1


def test_it_leaves_what_was_planned_stepped_or_halted(machine):
    machine.plan(node("a", effect("planned")))
    stepped = machine.plan(node("look", info()), node("a", effect("stepped"), "look"))
    machine.melra("workflow", "advance", stepped)
    for halt in ("pause", "suspend"):
        machine.melra("workflow", halt, run_id := machine.asking(node("a", effect(halt), "go")))
        machine.answer(run_id)
    unapproved = machine.task(write("out.txt"), exit=3)["task"]["id"]
    machine.melra("approve", unapproved)
    before = machine.sql("SELECT id, sequence FROM streams")

    machine.worker()
    machine.let_workers_look()

    assert set(before) < set(machine.sql("SELECT id, sequence FROM streams"))
    assert machine.ledger == []


def test_a_run_that_a_bug_suspends_is_left_so(machine):
    machine.melra("workflow", "run", "app.py:worked_bug", "--id", "bug", exit=4, cwd=machine.work)
    worker = machine.worker_process("--app", "app.py")
    machine.answer("bug")
    machine.reaches("bug", "suspended")
    machine.let_workers_look()

    worker.terminate()

    assert finish(worker)[2].count("KeyError") == 1
    assert (machine.ledger, machine.claims("bug")) == (["before-the-bug"], 2)


@pytest.mark.parametrize("signals", [1, 2])
def test_sigterm_lets_a_step_end_and_a_second_does_not_wait(machine, signals):
    machine.call("-c", START_AND_DIE.replace('"first"', '"held"'), program=[sys.executable])
    worker = machine.worker_process("--app", "app.py")
    until(lambda: machine.ledger)

    worker.terminate()
    until(lambda: "stopping" in worker.stderr.readline())
    worker.terminate() if signals == 2 else machine.release("held")

    code, printed, _ = finish(worker)
    stopped = {1: (0, {"stopped": True, "drives": 1}), 2: (-signal.SIGTERM, None)}
    assert (code, printed) == stopped[signals]
    assert machine.ledger == ["held"]
    machine.worker_process("--app", "app.py")
    machine.reaches("started")
    assert machine.ledger == ["held", "last"]
