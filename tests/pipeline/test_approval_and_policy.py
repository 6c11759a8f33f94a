import json
import threading

import pytest

import melra
from tests.pipeline.world import RUN
from tests.support import documents


@pytest.mark.parametrize("kind", [melra.read, melra.idempotent, melra.mutation])
def test_a_step_waits_for_approval_and_shows_its_arguments(world, kind):
    pay = world.step("pay", kind, approval=True)
    (wait,) = world.run(lambda: pay(5)).waiting
    assert (wait.node_id, wait.reason, wait.arguments) == (
        "pay#1",
        "awaiting_approval",
        {"item": 5},
    )
    assert (world.run(lambda: pay(5)).status, world.effects) == ("awaiting_approval", [])
    world.engine.approve(wait.task_id)
    assert (world.run(lambda: pay(5)).result, world.effects) == ("pay:5", ["pay:5"])


def test_an_approval_does_not_cover_other_arguments(world):
    pay = world.step("pay", approval=True)
    world.engine.approve(world.run(lambda: pay(5)).waiting[0].task_id)
    world.raises(melra.Diverged, lambda: pay(5000), match="pay#1.*item")
    assert world.effects == []
    assert world.run(lambda: pay(5)).result == "pay:5"


def test_an_approval_does_not_cover_a_default_that_has_changed(world):
    pay = melra.mutation(name="pay", approval=True)(lambda cents=5: world.do(cents))
    world.engine.approve(world.run(lambda: pay()).waiting[0].task_id)
    pay = melra.mutation(name="pay", approval=True)(lambda cents=5000: world.do(cents))
    world.raises(melra.Diverged, lambda: pay(), match="cents")
    assert world.effects == []


def test_an_approval_is_used_once_even_for_equal_arguments(world):
    pay = world.step("pay", approval=True)
    world.engine.approve(world.run(lambda: [pay(5), pay(5)]).waiting[0].task_id)
    (wait,) = world.run(lambda: [pay(5), pay(5)]).waiting
    assert (wait.node_id, world.effects) == ("pay#2", ["pay:5"])


def test_a_rejection_fails_the_run_and_undoes_it(world):
    hold, pay = world.step("hold", undo=world.undo), world.step("pay", approval=True)
    world.engine.reject(world.run(lambda: [hold(), pay()]).waiting[0].task_id, reason="too much")
    error = world.failure(lambda: [hold(), pay()])
    assert (type(error), world.effects) == (melra.Rejected, ["hold", "undo hold"])
    assert "too much" in str(error)


def test_a_body_may_catch_a_rejection_and_meets_it_again_on_replay(world):
    pay = world.step("pay", approval=True)

    def body():
        try:
            return pay()
        except melra.Rejected:
            return melra.ask("What now?")

    world.engine.reject(world.run(body).waiting[0].task_id)
    assert world.run(body).status == "awaiting_input"
    world.answer()
    assert (world.run(body).result, world.effects) == ("yes", [])


def test_a_wait_for_a_person_holds_no_thread(world):
    pay = world.step("pay", approval=True)
    world.run(lambda: pay())
    before = set(threading.enumerate())
    runs = [world.run(lambda: pay(), run_id=f"run-{n}") for n in range(10)]
    assert {run.status for run in runs} == {"awaiting_approval"}
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("kind", [melra.idempotent, melra.mutation])
def test_policy_denies_a_change_and_retry_goes_on_once_it_is_allowed(governed, machine, kind):
    look, pay = governed.step("look", melra.read), governed.step("pay", kind)
    machine.policy(mutations="deny")
    assert "mutations_disabled" in str(governed.failure(lambda: [look(), pay()]))
    assert governed.effects == ["look"]
    machine.policy()
    assert governed.engine.retry(RUN).result == governed.effects == ["look", "pay"]


def test_policy_is_read_again_after_an_approval(governed, machine):
    pay = governed.step("pay", approval=True)
    governed.engine.approve(governed.run(lambda: pay()).waiting[0].task_id)
    machine.policy(mutations="deny")
    assert "mutations_disabled" in str(governed.failure(lambda: pay()))
    assert governed.effects == []


def test_a_grant_limits_which_steps_run_and_how_often(governed, machine):
    grant = {"id": "g", "capability": "python.call", "effects": ["mutate"], "target": "pay"}
    machine.policy(capabilities=[{**grant, "maxOperations": 3}])
    pay, ship = governed.step("pay"), governed.step("ship")
    error = governed.failure(lambda: [pay.map(range(8), return_exceptions=True), ship()])
    assert "capability_not_granted" in str(error)
    assert [effect[:3] for effect in governed.effects] == ["pay"] * 3


def test_an_unreadable_policy_stops_work_without_failing_the_run(governed, machine):
    hold, pay = governed.step("hold", undo=governed.undo), governed.step("pay")
    governed.run(body := lambda: [hold(), melra.ask("?"), pay()])
    governed.answer()
    machine.policy(mutations="perhaps")
    governed.raises(melra.MelraError, body, match="mutations")
    machine.policy()
    assert governed.run(body).result == ["hold", "yes", "pay"]
    assert governed.effects == ["hold", "pay"]


def test_an_effect_is_approved_as_policy_says_runs_once_and_is_replayed(world, machine):
    def body():
        melra.effect(documents.write("note", "first"))
        return [melra.effect(documents.file("read", "note"))["content"], melra.ask("?")]

    (wait,) = world.run(body).waiting
    assert not (machine.work / "note").exists()
    world.engine.approve(wait.task_id)
    world.run(body)
    (machine.work / "note").write_text("edited")
    world.answer()
    assert world.run(body).result == ["first", "yes"]
    assert (machine.work / "note").read_text() == "edited"


def test_an_effect_that_policy_denies_is_a_failure(world, machine):
    error = world.failure(lambda: melra.effect(documents.write("../outside")))
    assert "path_outside_workspace" in str(error)
    assert not (machine.root / "outside").exists()


def test_a_changed_effect_has_diverged(world, machine):
    (wait,) = world.run(lambda: melra.effect(documents.write("note", "first"))).waiting
    world.engine.approve(wait.task_id)
    world.raises(melra.Diverged, lambda: melra.effect(documents.write("note", "second")))
    assert not (machine.work / "note").exists()


def test_a_malformed_effect_is_a_bug_in_the_body(world):
    world.raises(melra.MelraError, lambda: melra.effect({"goal": "g"}), match="operation")
    assert world.now.status == "suspended"


def test_a_step_has_a_receipt_which_says_whether_it_was_reconciled(world, machine):
    pay = world.step("pay", raises={"pay:2": OSError()}, check=lambda _: melra.Applied("found"))
    nodes = world.run(lambda: [pay(1), pay(2)]).nodes.values()
    plain, checked = (
        json.dumps(machine.melra("inspect", node.task_ids[0])["receipts"]) for node in nodes
    )
    assert "python.call" in plain
    assert ("step_check" in plain, "step_check" in checked) == (False, True)


def test_a_fresh_attempt_after_an_interruption_keeps_the_approval(world):
    pay = world.step(
        "pay",
        approval=True,
        raises={"pay": KeyboardInterrupt()},
        check=lambda _: melra.NotApplied(),
    )
    world.engine.approve(world.run(lambda: pay()).waiting[0].task_id)
    world.raises(KeyboardInterrupt, lambda: pay())
    assert world.run(lambda: pay()).result == "pay"


def test_retry_after_a_rejection_asks_again(world):
    pay = world.step("pay", approval=True)
    world.engine.reject(world.run(lambda: pay()).waiting[0].task_id)
    world.failure(lambda: pay())
    assert (world.engine.retry(RUN).status, world.effects) == ("awaiting_approval", [])


def test_the_circuit_breaker_does_not_apply_to_steps(world):
    look = world.step("look", melra.read, raises={f"look:{n}": OSError() for n in range(5)})
    run = world.run(lambda: look.map(range(6), concurrency=1, return_exceptions=True)[-1])
    assert run.result == "look:5"
