"""One lock stands for all that a process drives, and the log says what it has let go."""

import sys

import pytest

from melra.core.events import OwnerChanged, OwnerReleased
from tests.engine.harness import DONE
from tests.support.machine import until

pytestmark = pytest.mark.both_stores

APP = """\
import os, sys, time
import melra

@melra.mutation(check=lambda name: melra.Applied(None))
def land(name: str) -> None:
    with open("ledger", "a") as ledger:
        ledger.write(name + "\\n")
    while name.startswith("held") and not os.path.exists(name + ".go"):
        time.sleep(0.005)

@melra.workflow
def leased_flow(name: str) -> None:
    if name == "asking":
        melra.ask("Go on?", name="go")
    land(name)

if __name__ == "__main__":
    with melra.Engine() as engine:
        handles = [engine.start(leased_flow, name, run_id=name) for name in sys.argv[2:]]
        if sys.argv[1] == "ask":
            engine.run(leased_flow, "asking", run_id="asking")
            print("asked", flush=True)
        for handle in handles:
            handle.wait()
"""
HELD = [f"held-{number}" for number in range(5)]


def holding(machine, names, then="wait"):
    """A process that is in the middle of a run of each name."""
    (machine.work / "app.py").write_text(APP)
    process = machine.spawn("app.py", then, *names, program=[sys.executable])
    until(lambda: set(names) <= set(machine.ledger))
    return process


def resume(machine, run_id, *flags):
    """In a process of its own, which may load the code."""
    return machine.call("workflow", "resume", run_id, "--app", "app.py", *flags, cwd=machine.work)


def ownership(machine, run_id):
    """Each claim and letting go, in order."""
    with machine.open_engine() as engine:
        journal = engine._embedding.runtime.journal
        stream = journal.stream(run_id)
        with journal.read() as reader:
            events = [record.event for record in stream.records(reader)]
    return [each for each in events if isinstance(each, OwnerChanged | OwnerReleased)]


def test_all_the_runs_of_a_process_are_claimed_under_one_lock(machine):
    holding(machine, HELD)
    holding(machine, ["held-elsewhere"])

    (owner,) = {claim.owner for name in HELD for claim in ownership(machine, name)}

    assert ownership(machine, "held-elsewhere")[0].owner != owner
    assert "workflow_lease_held" in resume(machine, HELD[-1]).stderr


def test_a_run_that_ends_leaves_the_others_of_its_process_owned(machine):
    holding(machine, HELD[:2])

    machine.release(HELD[0])
    until(lambda: machine.inspect(HELD[0])["status"] == DONE)

    assert "workflow_lease_held" in resume(machine, HELD[1]).stderr


def test_a_run_that_was_let_go_is_claimed_while_its_last_owner_lives(machine):
    first = holding(machine, ["held"], then="ask")
    assert first.stdout.readline() == "asked\n"
    assert machine.event_types("asking")[-1] == OwnerReleased.type

    assert resume(machine, "asking", "--input", "go=yes").returncode == 0

    claim, release, next_claim = ownership(machine, "asking")[:3]
    assert (type(release), next_claim.epoch) == (OwnerReleased, claim.epoch + 1)
    assert ownership(machine, "held")[0].owner == claim.owner != next_claim.owner
    assert "workflow_lease_held" in resume(machine, "held").stderr
    assert machine.ledger == ["held", "asking"]


def test_every_run_of_a_killed_process_is_taken_over_with_nothing_let_go(machine):
    first = holding(machine, HELD[:2])

    first.kill()

    with machine.open_engine() as engine:
        until(lambda: not any(map(engine._embedding.runtime.journal.is_owned, HELD[:2])), 30)
    for name in HELD[:2]:
        assert resume(machine, name).returncode == 0
        assert [type(each) for each in ownership(machine, name)[:2]] == [OwnerChanged] * 2
        assert machine.inspect(name)["status"] == DONE
    assert sorted(machine.ledger) == HELD[:2]
