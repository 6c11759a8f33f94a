"""Connections that are lost at the worst moments."""

import signal
from contextlib import closing

import pytest

from melra.errors import MelraError
from melra.log.postgres import errors
from tests.engine.harness import DONE, finish
from tests.postgres.hosts import ABOUT_A_TASK, said_by
from tests.support.documents import effect, node
from tests.support.machine import until
from tests.support.proxy import Cut
from tests.support.server import HttpServer


@pytest.mark.parametrize("how", Cut)
def test_an_intent_that_may_not_have_landed_is_not_dispatched(fleet, machine, how):
    machine.proxy.cut_next_commit(how, ABOUT_A_TASK)

    assert machine.finish("fleet_checked") == "database_unreachable"
    assert (machine.proxy.cuts, fleet.ledger) == (1, [])

    assert machine.finish("fleet_checked") == DONE
    machine.proxy.deliver_held_commits()
    assert fleet.ledger == ["one", "two"]
    assert machine.melra("log", "verify")["ok"]


@pytest.mark.parametrize("how", Cut)
def test_an_outcome_is_recorded_once_however_its_commit_is_cut(fleet, machine, how):
    process = fleet.held_at("after-one", machine, "fleet_unchecked")
    machine.proxy.cut_next_commit(how, ABOUT_A_TASK)

    fleet.open_gate("after-one")

    assert said_by(process) == DONE
    machine.proxy.deliver_held_commits()

    types = machine.event_types("run")
    assert (machine.proxy.cuts, fleet.ledger) == (1, ["one", "two"])
    assert types.count("task.settled") == 2
    assert not any("conflict" in each for each in types)


def test_a_worker_that_is_cut_off_starts_nothing_and_reports_when_it_is_back(fleet, machine, other):
    first = fleet.held_at("before-one", machine, "fleet_checked")
    machine.proxy.block()

    # Its check says "not applied", which from here is no proof.
    assert other.finish("fleet_checked") == "recovery_required"
    assert "may still be running on host" in str(other.inspect("run"))

    fleet.open_gate("before-one")
    assert "waiting for the database" in first.stderr.readline()
    assert fleet.ledger == ["one"]
    machine.proxy.unblock()

    assert said_by(first) == DONE
    assert fleet.ledger == ["one", "two"]


def test_a_late_attempt_at_an_idempotent_step_is_on_record(fleet, machine, other):
    first = fleet.held_at("before-one", machine, "fleet_repeatable")
    machine.proxy.cut_all()
    assert other.finish("fleet_repeatable") == DONE

    fleet.open_gate("before-one")

    assert said_by(first) == DONE
    assert fleet.ledger == ["one", "one"]
    assert other.report(other.inspect("run"), "repeatable#1")["task"]["conflicts"] == 1


def test_those_who_follow_the_log_outlast_an_outage(machine, other):
    run_id = other.asking(node("a", effect("a"), "go"))
    watch = machine.spawn("watch", "--last", "1")
    watch.stdout.readline()
    machine.env["MELRA_WORKSPACE"] = str(other.work)
    path = f"/api/workflows/{run_id}/stream"

    with closing(HttpServer(machine).http) as http, http.stream("GET", path) as response:
        machine.proxy.block()
        until(lambda: machine.proxy.refusals >= 6)
        other.melra("workflow", "pause", run_id)
        machine.proxy.unblock()

        for lines in (watch.stdout, response.iter_lines()):
            assert any("paused" in line for line in lines)


def test_a_lock_that_was_lost_is_not_relied_on(machine, other):
    with machine.engine() as engine, other.engine() as remote:
        ours, far = (each._embedding.runtime.journal.leases for each in (engine, remote))
        lost = ours.take("run")

        machine.proxy.cut_all()

        until(lambda: not lost.lock.is_held and not far.is_alive(lost.name, "run"))
        assert far.is_alive(ours.take("next").name, "next")
        with machine.engine() as neighbour:
            near = neighbour._embedding.runtime.journal.leases
            assert near.is_alive(lost.name, "run"), "on its own host, it is known to be alive"
            ours.give_back(lost, "run", retire=False)
            assert not near.is_alive(lost.name, "run")


def test_a_command_that_lost_its_lock_starts_no_more_and_says_so(machine):
    run_id = machine.plan(node("a", effect("a", hold=True)), node("b", effect("b"), "a"))
    process = machine.start(run_id, "a")

    machine.proxy.cut_all()
    machine.release("a")

    code, _, stderr = finish(process)
    assert (code, machine.ledger) == (1, ["a"])
    assert "workflow_lease_lost" in stderr or "database_unreachable" in stderr
    assert machine.resume(run_id)["status"] == DONE
    assert machine.ledger == ["a", "b"]


def test_an_outage_does_not_cut_a_running_command_short(machine):
    run_id = machine.plan(node("a", effect("a", hold=True)))
    process = machine.start(run_id, "a")

    machine.proxy.block()
    until(lambda: machine.proxy.refusals >= 3)
    machine.release("a")
    assert "waiting for the database" in process.stderr.readline()
    machine.proxy.unblock()

    finish(process)
    assert machine.resume(run_id)["status"] == DONE
    assert "task.doubted" not in machine.event_types(run_id)


def test_a_worker_outlasts_an_outage_and_says_so_once(machine, other, monkeypatch):
    monkeypatch.setattr(errors, "_first_line", lambda _: f"reason {machine.proxy.refusals}")
    run_id = machine.asking(node("a", effect("a"), "go"))
    machine.worker()

    machine.proxy.block()
    until(lambda: machine.proxy.refusals >= 6)
    other.answer(run_id)
    machine.proxy.unblock()

    machine.reaches(run_id)
    assert machine.ledger == ["a"]
    assert [each.split(":")[0] for each in machine.errors(None)] == ["database_unreachable"]


def test_a_worker_that_waits_to_report_can_still_be_stopped(fleet, machine):
    fleet.held_at("before-one", machine, "fleet_checked").kill()
    (fleet.root / "before-one.reached").unlink()
    worker = machine.app_worker()
    until((fleet.root / "before-one.reached").exists)

    machine.proxy.block()
    fleet.open_gate("before-one")
    until(lambda: fleet.ledger)
    worker.send_signal(signal.SIGTERM)

    assert finish(worker)[0] == 0
    machine.proxy.unblock()
    assert machine.finish("fleet_checked") == DONE
    assert fleet.ledger == ["one", "two"]


def test_an_engine_is_of_use_again_once_the_server_is(machine):
    with machine.engine() as engine:
        machine.proxy.block()
        with pytest.raises(MelraError, match="database_unreachable"):
            engine.runs()
        machine.proxy.unblock()

        def answers():
            try:
                return engine.runs() == []
            except MelraError:
                return False

        until(answers)


def test_a_writer_that_freezes_holding_the_lock_is_cut_off(machine, other, monkeypatch):
    monkeypatch.setattr("melra.log.postgres.transactions.FROZEN_WRITER_MS", 100)

    def freeze_while_another_writes(journal):
        with journal.write(synced=True) as writer:
            writer.position()
            assert other.run(node("a", effect("a")))["status"] == DONE

    with machine.engine() as engine, pytest.raises(MelraError, match="database_unreachable"):
        freeze_while_another_writes(engine._embedding.runtime.journal)
