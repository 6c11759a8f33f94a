"""Other processes that own a run, and what is left when they are killed or interrupted."""

import signal
import sys

import pytest

import melra
from tests.api import shop
from tests.api.world import PATIENCE, meanwhile, task_of
from tests.support.machine import until


def owner(machine, workflow, held=1, kind="Engine"):
    """A process that is driving run `r`, and is inside `held` steps whose effects have landed."""
    process = machine.spawn(kind, workflow, program=[sys.executable, "-m", "tests.api.shop"])
    until(lambda: len(machine.ledger) == held)
    return process


def kill(process):
    process.kill()
    process.wait()


def test_run_waits_for_an_owner_in_another_process_and_recover_does_not_disturb_it(engine, machine):
    process = owner(machine, "order")
    before = engine.events("r")
    waiting, (handle,) = meanwhile(engine.run, shop.order, "slow", run_id="r"), engine.recover()
    with pytest.raises(melra.TimedOut):
        handle.wait(0.2)
    assert engine.events("r") == before
    machine.release("slow")
    assert process.wait() == 0
    assert waiting.result(PATIENCE).result == handle.wait(PATIENCE).result == ["slow", "last"]
    assert machine.ledger == ["slow", "last"]


@pytest.mark.parametrize("how", ["run", "start"])
def test_whoever_waits_for_an_owner_takes_over_when_it_is_killed(engine, machine, how):
    process = owner(machine, "order")
    handle = engine.start(shop.order, "slow", run_id="r") if how == "start" else None
    waiting = meanwhile(
        handle.wait if handle else lambda: engine.run(shop.order, "slow", run_id="r")
    )
    with pytest.raises(TimeoutError):
        waiting.result(0.1)
    kill(process)
    assert waiting.result(PATIENCE).result == machine.ledger == ["slow", "last"]


def test_a_kill_in_a_gather_is_settled_by_each_steps_check(either, machine):
    kill(owner(machine, "gathered", 2, "AsyncEngine"))
    assert either.run(shop.gathered, "slow", run_id="r").result == ["slow-a", "slow-b", "last"]
    assert sorted(machine.ledger) == ["last", "slow-a", "slow-b"]


def test_a_kill_in_a_gather_parks_only_the_step_that_has_no_check(engine, machine):
    kill(owner(machine, "gathered_blind", 2))
    (handle,) = engine.recover()
    with pytest.raises(melra.RecoveryRequired) as parked:
        handle.wait(PATIENCE)
    assert parked.value.run.nodes["shop_checked_async#1"].status == "verified_complete"
    engine.resolve(task_of(parked.value.run), melra.Applied("by hand"))
    assert handle.wait(PATIENCE).result == ["slow-a", "by hand"]
    assert sorted(machine.ledger) == ["slow-a", "slow-b"]


def test_cancelling_a_killed_run_settles_its_doubt_before_it_undoes(engine, machine):
    kill(owner(machine, "order"))
    assert engine.cancel("r", compensate=True).status == "cancelled"
    assert machine.ledger == ["slow", "undo-slow"]


@pytest.mark.parametrize(
    ("kind", "workflow", "held"),
    [
        ("Engine", "order", ["slow"]),
        ("Engine", "mapped", ["slow-a", "slow-b"]),
        ("Engine", "gathered", ["slow-a", "slow-b"]),
        ("AsyncEngine", "order", ["slow"]),
        ("AsyncEngine", "gathered", ["slow-a", "slow-b"]),
    ],
)
def test_ctrl_c_reaches_the_caller_and_leaves_the_run_resumable(
    engine, machine, kind, workflow, held
):
    process = owner(machine, workflow, len(held), kind)
    process.send_signal(signal.SIGINT)
    machine.release(*held)
    assert (process.communicate(timeout=PATIENCE)[1], process.returncode) == ("", 130)
    assert engine.run(getattr(shop, workflow), "slow", run_id="r").result == [*held, "last"]
    assert sorted(machine.ledger) == ["last", *held]


def test_on_a_full_disk_nothing_is_dispatched_and_a_started_run_goes_on_with_room(machine):
    text = """
import resource, melra
from tests.support.machine import until
room = resource.getrlimit(resource.RLIMIT_FSIZE)
calls = []
charge = melra.mutation(name="charge")(lambda: calls.append("charged"))
@melra.workflow
def flow():
    if not calls:
        calls.append("full")
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, room[1]))
    charge()
with melra.Engine() as engine:
    handle = engine.start(flow, run_id="r")
    try:
        handle.wait(20)
    except melra.MelraError as error:
        print(type(error).__name__, *calls)
    resource.setrlimit(resource.RLIMIT_FSIZE, room)
    until(lambda: engine.get("r").status == "verified_complete", 20)
    print(*calls)
"""
    done = machine.call("-B", "-c", text, program=[sys.executable])
    assert done.stdout.splitlines() == ["StoreError full", "full charged"]
