from contextlib import suppress
from dataclasses import dataclass

import pytest

import melra
from tests.pipeline.world import RUN, Declined

pytestmark = pytest.mark.both_stores


@dataclass
class Charge:
    cents: int


def failing_after(*calls):
    def body():
        for call in calls:
            call()
        raise melra.Fail("changed my mind")

    return body


def test_undos_run_in_reverse_order_across_scopes_and_only_once(world):
    pay = world.step("pay", undo=world.undo)
    inner = melra.workflow(name="inner")(lambda: pay(2))
    body = failing_after(lambda: pay(1), inner, lambda: pay.map([3, 4], concurrency=1))
    for _ in range(2):
        assert "changed my mind" in str(world.failure(body))
    world.engine.resume(RUN)
    assert world.effects[4:] == ["undo pay:4", "undo pay:3", "undo pay:2", "undo pay:1"]


def test_a_mutation_that_failed_is_not_undone(world):
    pay = world.step("pay", undo=world.undo, fails_on=Declined, raises={"pay:2": Declined()})
    world.failure(lambda: [pay(1), pay(2)])
    assert world.effects == ["pay:1", "pay:2", "undo pay:1"]


def test_a_failure_that_the_body_catches_undoes_nothing(world):
    pay = world.step("pay", undo=world.undo)
    inner = melra.workflow(name="inner")(failing_after(pay))

    def body():
        with suppress(melra.Fail):
            inner()

    assert (world.run(body).status, world.effects) == ("verified_complete", ["pay"])


def test_an_undo_gets_the_recorded_result_whatever_the_body_did_to_it(world):
    @melra.mutation(undo=lambda charge: world.do(charge))
    def pay() -> Charge:
        return Charge(5)

    world.failure(failing_after(lambda: setattr(pay(), "cents", 0)))
    assert world.effects == [Charge(5)]


def test_an_undo_gets_the_result_that_a_check_found(world):
    pay = world.step(
        "pay", undo=world.undo, raises={"pay": OSError()}, check=lambda _: melra.Applied("found")
    )
    world.failure(failing_after(pay))
    assert world.effects == ["pay", "undo found"]


def test_an_undo_has_its_own_key_and_can_ask_for_the_original(world):
    def refund(key):
        world.effects += [key, melra.step_key(original=True), melra.step_key()]

    world.failure(failing_after(melra.mutation(name="pay", undo=refund)(lambda: melra.step_key())))
    key, original, own = world.effects
    assert key == original != own


def test_an_undo_that_raises_is_in_doubt_and_holds_the_earlier_ones(world):
    def refund(result):
        world.do("refund")
        raise TimeoutError

    body = failing_after(world.step("hold", undo=world.undo), world.step("pay", undo=refund))
    world.parked(body)
    wait = world.parked(body)
    assert world.effects == ["hold", "pay", "refund"]
    world.engine.resolve(wait.task_id, melra.Applied(None))
    world.failure(body)
    assert world.effects == ["hold", "pay", "refund", "undo hold"]


def test_an_undo_that_is_known_to_have_failed_is_shown_and_not_repeated(world):
    refund = world.step("refund", fails_on=Declined, raises={"refund:pay": Declined("no way")})
    body = failing_after(world.step("pay", undo=refund))
    for _ in range(2):
        run = world.raises((melra.RunFailed, melra.RecoveryRequired), body).run
    assert "no way" in run.nodes["pay#1:undo"].error
    assert world.effects == ["pay", "refund:pay"]


def test_an_undo_that_is_a_step_is_settled_by_its_own_check(world):
    def find(result):
        return melra.Applied(world.do(f"check {result}"))

    refund = world.step("refund", raises={"refund:pay": OSError()}, check=find)
    world.failure(failing_after(world.step("pay", undo=refund)))
    assert world.effects == ["pay", "refund:pay", "check pay"]


def test_an_undo_that_needs_approval_waits_for_it(world):
    body = failing_after(world.step("pay", undo=world.step("refund", approval=True)))
    (wait,) = world.run(body).waiting
    assert world.effects == ["pay"]
    world.engine.approve(wait.task_id)
    world.failure(body)
    assert world.effects == ["pay", "refund:pay"]


def test_whoever_approves_an_undo_sees_what_it_will_be_given(world):
    body = failing_after(world.step("pay", undo=world.step("approved_refund", approval=True)))
    assert world.run(body).waiting[0].arguments == {"item": "pay"}


@pytest.mark.parametrize("compensate", [False, True])
def test_a_cancel_undoes_only_when_it_is_asked_to(world, compensate):
    pay = world.step("pay", undo=world.undo)
    world.run(lambda: [pay(1), pay(2), melra.ask("?"), pay(3)])
    assert world.engine.cancel(RUN, compensate=compensate).status == "cancelled"
    assert world.effects == ["pay:1", "pay:2", *["undo pay:2", "undo pay:1"] * compensate]


def test_a_run_with_a_bug_or_a_divergence_can_still_be_cancelled_and_undone(world):
    pay = world.step("pay", undo=world.undo)
    world.raises(ZeroDivisionError, lambda: [pay(1), 1 / 0])
    world.raises(melra.Diverged, lambda: pay(2))
    assert world.engine.cancel(RUN, compensate=True).status == "cancelled"
    assert world.effects == ["pay:1", "undo pay:1"]


def test_retry_never_goes_on_as_if_an_undone_mutation_still_stood(world):
    hold = world.step("hold", undo=world.undo)
    pay = world.step("pay", fails_on=Declined, raises={"pay": Declined()})
    world.failure(lambda: [hold(), pay()])
    with suppress(melra.MelraError):
        world.engine.retry(RUN)
    assert (world.now.status, world.effects[3:]) in [
        ("failed", []),
        ("verified_complete", ["hold", "pay"]),
    ]


def test_an_undo_comes_from_the_runs_own_step_when_another_run_reuses_the_name(world):
    first = world.step("pay", undo=lambda result: world.do("first undo"))
    world.run(lambda: [first(), melra.ask("?")])
    world.step("pay", undo=lambda result: world.do("second undo"))
    world.engine.cancel(RUN, compensate=True)
    assert world.effects == ["pay", "first undo"]


def test_an_undo_that_was_added_before_its_step_ran_is_honoured(world):
    world.engine.approve(
        world.run(failing_after(world.step("pay", approval=True))).waiting[0].task_id
    )
    world.failure(failing_after(world.step("pay", approval=True, undo=world.undo)))
    assert world.effects == ["pay", "undo pay"]


def test_an_undo_that_was_removed_from_the_code_is_not_skipped_silently(world):
    world.run(lambda: [world.step("pay", undo=world.undo)(), melra.ask("?")])
    world.raises(melra.MelraError, failing_after(world.step("pay")), match="put that back")
    world.failure(failing_after(world.step("pay", undo=world.undo)))
    assert world.effects == ["pay", "undo pay"]
