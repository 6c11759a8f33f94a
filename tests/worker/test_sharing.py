"""Slots, other workers, other commands, and runs that cannot go on."""

import shutil

import pytest

from melra import clock
from melra.api import supervisor
from melra.log.sqlite.writes import Queries
from tests.engine.harness import finish, missing_file
from tests.support.documents import effect, info, node, request, typed
from tests.support.machine import until

UNLOADED_STEP = """\
import melra

@melra.mutation(name="only.here")
def step() -> None:
    with open("ledger", "a") as ledger:
        print("step", file=ledger)
"""


@pytest.fixture
def impatient(monkeypatch):
    """Workers try again at once, so that anything which they would repeat is soon repeated."""
    monkeypatch.setattr(supervisor, "_FIRST_RETRY_SECONDS", 0.001)
    monkeypatch.setattr(supervisor, "LOOK_AGAIN_SECONDS", 0.001)


def test_several_workers_claim_each_run_once(machine):
    names = [f"run-{number}" for number in range(12)]
    ids = [machine.asking(node("a", effect(name), "go")) for name in names]
    workers = [machine.worker_process() for _ in range(3)]

    with machine.engine() as engine:
        for run_id in ids:
            engine.answer(run_id, "go", "yes")
    for run_id in ids:
        machine.reaches(run_id)
    for each in workers:
        each.terminate()

    assert sum(finish(each)[1]["drives"] for each in workers) == len(ids)
    assert sorted(machine.ledger) == sorted(names)
    assert {machine.claims(run_id) for run_id in ids} == {2}


def test_a_read_that_backs_off_is_claimed_only_to_be_retried(machine, monkeypatch, impatient):
    monkeypatch.setattr("melra.core.decide.outcomes.next_backoff_ms", lambda *_: 100_000)
    run_id = machine.asking(node("read", missing_file(maxRetries=1), "go"))
    machine.worker()
    machine.worker()
    machine.answer(run_id)
    until(lambda: "task.attempt_failed" in machine.event_types(run_id))

    machine.let_workers_look()
    machine.let_workers_look()

    assert machine.claims(run_id) == 2


def test_concurrency_is_kept_and_the_longest_due_goes_first(machine):
    names = ["long", "short", "third", "fourth"]
    ids = [machine.asking(node("a", effect(name, hold=True), "go")) for name in names]
    sleeper = machine.asking(typed("nap", "sleep", "go", durationMs=3_600_000))
    for run_id in (sleeper, *ids):
        machine.answer(run_id)

    machine.worker(concurrency=2)

    until(lambda: len(machine.ledger) == 2)
    assert [machine.claims(run_id) for run_id in ids] == [2, 2, 1, 1]
    machine.release("short")
    until(lambda: len(machine.ledger) == 3)
    assert (machine.ledger[2], machine.claims(ids[3])) == ("third", 1)
    machine.release("third", "fourth")
    machine.reaches(ids[3])
    assert machine.status(ids[0]) == "running"


def test_a_command_that_has_just_replied_gets_to_drive_the_run(machine, monkeypatch):
    replied, older = (machine.asking(node("a", effect(name), "go")) for name in ("new", "old"))
    machine.answer(older)
    later = clock.now() + 1000
    monkeypatch.setattr(clock, "now", lambda: later)
    machine.answer(replied)

    machine.worker()

    machine.reaches(older)
    assert machine.claims(replied) == 1


def test_a_run_that_it_cannot_drive_is_never_claimed(machine, impatient):
    machine.melra(
        "workflow", "run", "app.py:worked_bug", "--id", "theirs", exit=4, cwd=machine.work
    )
    machine.answer("theirs")
    before = machine.event_types("theirs")

    machine.worker()

    until(lambda: machine.errors("theirs"))
    machine.let_workers_look()
    machine.let_workers_look()
    assert machine.event_types("theirs") == before
    assert len(machine.errors("theirs")) == 1


def test_a_step_whose_code_is_missing_costs_each_worker_one_claim(machine, impatient):
    (machine.work / "steps.py").write_text(UNLOADED_STEP)
    call = request({"kind": "python", "action": "call", "function": "only.here"})
    nodes = [typed("go", "human_input", prompt="Go on?"), node("call", call, "go")]
    path = machine.save({"name": "test", "nodes": nodes})
    run = machine.melra("workflow", "run", path, "--app", "steps.py", exit=4, cwd=machine.work)
    machine.answer(run["id"])
    machine.worker()
    machine.worker()
    until(lambda: len(machine.errors(run["id"])) == 2)

    machine.let_workers_look()
    machine.let_workers_look()

    assert (machine.claims(run["id"]), len(machine.errors(run["id"]))) == (3, 2)
    assert (machine.status(run["id"]), machine.ledger) == ("running", [])


def test_a_damaged_run_is_named_once_and_stops_no_other(machine, impatient):
    machine.answer(run_id := machine.asking(node("a", effect("a"), "go")))
    machine.sql("UPDATE events SET payload = x'00' WHERE stream = ? AND sequence = 1", run_id)
    before = machine.sql("SELECT hash FROM events WHERE stream = ?", run_id)

    machine.worker(concurrency=1)
    machine.let_workers_look()

    (said,) = machine.errors(run_id)
    assert said.startswith("log_damaged")
    assert machine.sql("SELECT hash FROM events WHERE stream = ?", run_id) == before
    assert machine.ledger == []


def without_its_workspace(machine):
    shutil.copytree(machine.work, elsewhere := machine.root / "elsewhere")
    machine.env["MELRA_WORKSPACE"] = str(elsewhere)
    run_id = machine.asking(node("a", effect("a"), "go"))
    machine.env["MELRA_WORKSPACE"] = str(machine.work)
    shutil.rmtree(elsewhere)
    machine.answer(run_id)
    return run_id


def test_a_run_whose_workspace_is_gone_is_named_once_and_stops_no_other(machine, impatient):
    run_id = without_its_workspace(machine)

    machine.worker(concurrency=1)
    until(lambda: machine.claims(run_id) > 3)
    machine.let_workers_look()

    (said,) = machine.errors(run_id)
    assert "melra workflow move" in said
    assert (machine.status(run_id), machine.ledger) == ("running", [])


def test_workers_that_fail_alike_do_not_wake_each_other(machine, monkeypatch):
    monkeypatch.setattr(supervisor, "_FIRST_RETRY_SECONDS", 300)
    run_id = without_its_workspace(machine)
    machine.worker()
    machine.worker()
    until(lambda: len(machine.errors(run_id)) == 2)

    machine.let_workers_look()
    machine.let_workers_look()

    assert machine.claims(run_id) == 3


def test_an_unreadable_policy_is_named_once_and_work_goes_on_when_it_is_mended(machine):
    ids = [machine.asking(node("look", info(), "go")) for _ in range(3)]
    for run_id in ids:
        machine.answer(run_id)
    machine.policy(mutations="sometimes")
    assert "mutations" in machine.error("worker")

    machine.worker()

    until(lambda: machine.drives)
    assert {machine.claims(run_id) for run_id in ids} == {1}
    machine.policy()
    for run_id in ids:
        machine.reaches(run_id)
    assert len(machine.errors(None)) == 1


def test_an_idle_worker_does_not_list_the_runs_again(machine, monkeypatch):
    machine.begin(typed("nap", "sleep", durationMs=3_600_000))
    calls = []
    for name in ("changes", "streams_due"):
        monkeypatch.setattr(Queries, name, _noting(calls, getattr(Queries, name)))

    machine.worker()

    until(lambda: calls.count("changes") > 6)
    # One as it starts, and one at the watcher's first look, which has nothing to compare with.
    # The record of its host is news too, if that comes after.
    assert calls.count("streams_due") in (2, 3)


def _noting(calls, function):
    return lambda *args, **more: calls.append(function.__name__) or function(*args, **more)
