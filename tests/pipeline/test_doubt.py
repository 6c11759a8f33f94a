"""`fails_on`, `check` and `resolve`. Ctrl-C cuts a step short, so no outcome is logged."""

from dataclasses import dataclass

import pytest

import melra
from tests.pipeline.world import RUN, Declined

pytestmark = pytest.mark.both_stores


class Expired(Declined):
    pass


@dataclass
class Charge:
    cents: int


@pytest.mark.parametrize("fails_on", [Declined, Expired, (KeyError, Declined)])
def test_an_exception_in_fails_on_is_a_failure_and_the_check_is_not_asked(world, fails_on):
    pay = world.step("pay", raises={"pay": Expired()}, fails_on=fails_on, check=world.do)
    assert type(world.failure(lambda: pay())) is Expired
    assert world.effects == ["pay"]


@pytest.mark.parametrize("error", [TimeoutError(), KeyError("typo"), melra.Fail("no")])
def test_any_other_exception_is_doubt_which_the_body_cannot_catch(world, error):
    pay = world.step("pay", raises={"pay": error}, fails_on=Declined)

    def body():
        try:
            pay()
        except Exception:
            world.do("caught")

    for _ in range(2):
        wait = world.parked(body)
        assert (wait.node_id, wait.reason) == ("pay#1", "recovery_required")
    assert world.effects == ["pay"]


@pytest.mark.parametrize("cut_short", [False, True])
def test_applied_settles_the_step_with_the_checks_value(world, cut_short):
    @melra.mutation(check=lambda cents, *, fee: melra.Applied(Charge(cents + fee)))
    def pay(cents, *, fee=5) -> Charge:
        world.do("pay")
        raise KeyboardInterrupt if cut_short else TimeoutError

    if cut_short:
        world.raises(KeyboardInterrupt, lambda: pay(100) == Charge(105))
    assert world.run(lambda: pay(100) == Charge(105)).result is True
    assert world.effects == ["pay"]


def test_a_check_gets_the_arguments_as_they_were_before_the_step_changed_them(world):
    @melra.mutation(check=lambda items: melra.Applied(items))
    def pay(items):
        items.clear()
        raise TimeoutError

    assert world.run(lambda: pay([1, 2])).result == [1, 2]


def test_not_applied_after_an_exception_fails_the_step_with_that_exception(world):
    pay = world.step("pay", raises={"pay": OSError("reset")}, check=lambda _: melra.NotApplied())
    assert repr(world.failure(lambda: pay())) == "OSError('reset')"
    assert world.effects == ["pay"]


def test_not_applied_after_an_interruption_permits_a_fresh_attempt(world):
    pay = world.step("pay", raises={"pay": KeyboardInterrupt()}, check=lambda _: melra.NotApplied())
    world.raises(KeyboardInterrupt, lambda: pay())
    assert (world.run(lambda: pay()).result, world.effects) == ("pay", ["pay", "pay"])


@pytest.mark.parametrize(
    "answer", [melra.Unknown, lambda: 1 / 0, lambda: None, lambda: True, lambda: melra.NotApplied]
)
def test_a_check_that_cannot_tell_parks_the_run_and_is_asked_again(world, answer):
    answers = [answer]
    pay = world.step("pay", raises={"pay": OSError()}, check=lambda _: answers[-1]())
    assert world.parked(lambda: pay()).node_id == "pay#1"
    answers.append(lambda: melra.Applied("found"))
    assert (world.run(lambda: pay()).result, world.effects) == ("found", ["pay"])


def test_not_applied_at_a_later_asking_still_fails_with_the_steps_exception(world):
    answers = [melra.Unknown()]
    pay = world.step("pay", raises={"pay": OSError("reset")}, check=lambda _: answers[-1])
    world.parked(lambda: pay())
    answers.append(melra.NotApplied())
    assert repr(world.failure(lambda: pay())) == "OSError('reset')"


def test_a_check_that_mended_code_adds_settles_a_parked_run(world):
    pay = world.step("pay", raises={"pay": OSError()})
    world.parked(lambda: pay())
    pay = world.step("pay", check=lambda _: melra.Applied("found"))
    assert (world.run(lambda: pay()).result, world.effects) == ("found", ["pay"])


@pytest.mark.parametrize(
    ("outcome", "result", "attempts"),
    [(melra.Applied((1,)), (1,), 1), (melra.NotApplied(), "pay", 2)],
)
def test_a_person_settles_doubt_either_way(world, outcome, result, attempts):
    pay = world.step("pay", raises={"pay": OSError()})
    world.engine.resolve(world.parked(lambda: pay()).task_id, outcome)
    assert (world.run(lambda: pay()).result, len(world.effects)) == (result, attempts)


def test_a_cancelled_run_does_not_end_while_a_mutation_is_in_doubt(world):
    answers = [melra.Unknown()]
    pay = world.step("pay", raises={"pay": OSError()}, check=lambda _: answers[-1])
    ship = world.step("ship")
    world.parked(lambda: [pay(), ship()])
    assert world.engine.cancel(RUN).status == "recovery_required"
    answers.append(melra.Applied("found"))
    assert (world.engine.resume(RUN).status, world.effects) == ("cancelled", ["pay"])


@pytest.mark.parametrize("kind", [melra.read, melra.idempotent])
def test_a_repeatable_step_that_was_cut_short_is_simply_repeated(world, kind):
    save = world.step("save", kind, raises={"save": KeyboardInterrupt()})
    world.raises(KeyboardInterrupt, lambda: save())
    assert (world.run(lambda: save()).result, world.effects) == ("save", ["save", "save"])


def test_a_step_that_is_cut_short_every_time_gets_three_fresh_attempts_and_fails(world):
    @melra.mutation(check=lambda: melra.NotApplied())
    def pay():
        world.do("pay")
        raise KeyboardInterrupt

    for _ in range(8):
        world.raises((KeyboardInterrupt, melra.MelraError), lambda: pay())
    assert (world.now.status, len(world.effects)) == ("failed", 4)


def test_an_interrupted_step_that_has_since_become_a_mutation_is_not_repeated_on_a_guess(world):
    save = world.step("save", melra.idempotent, raises={"save": KeyboardInterrupt()})
    world.raises(KeyboardInterrupt, lambda: save())
    save = world.step("save")
    world.raises(melra.MelraError, lambda: save())
    assert world.effects == ["save"]


def test_a_call_that_a_person_settles_after_its_replay_began_gives_that_result(world):
    pay = world.step("pay", raises={"pay": TimeoutError()})
    task_id = world.raises(melra.RecoveryRequired, lambda: pay()).run.waiting[0].task_id

    def body():
        world.engine.resolve(task_id, melra.Applied("by hand"))
        return pay()

    assert (world.run(body).result, world.effects) == ("by hand", ["pay"])
