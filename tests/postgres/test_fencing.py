"""`NotApplied(fenced=True)` holds from any host. test_hosts.py shows that a plain one does not."""

from tests.engine.harness import DONE
from tests.postgres.hosts import said_by


def test_another_host_repeats_a_fenced_step_whose_owner_was_killed(fleet, machine, other):
    process = fleet.held_at("before-one", machine, "fleet_fenced")
    other.app_worker()

    process.kill()

    other.reaches("run")
    assert fleet.ledger == ["one", "two"]


def test_a_fenced_owner_that_was_only_cut_off_changes_nothing(fleet, machine, other):
    process = fleet.held_at("before-one", machine, "fleet_fenced")
    machine.proxy.cut_all()
    assert other.finish("fleet_fenced") == DONE

    fleet.open_gate("before-one")

    said_by(process)
    assert (fleet.ledger, other.status("run")) == (["one", "two"], DONE)
    assert "task.conflicted" in other.event_types("run")
