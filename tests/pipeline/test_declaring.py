import inspect
from datetime import timedelta

import pytest

import melra

STEPS = [melra.read, melra.idempotent, melra.mutation]
DECORATORS = [*STEPS, melra.workflow]


def double(number: int, *, times: int = 2) -> int:
    """Doubles."""
    return number * times


@pytest.mark.parametrize("decorator", DECORATORS)
@pytest.mark.parametrize(
    ("options", "name"), [(None, "double"), ({}, "double"), ({"name": "twice"}, "twice")]
)
def test_a_decorator_works_bare_or_with_options_and_keeps_the_function(
    world, decorator, options, name
):
    made = (decorator if options is None else decorator(**options))(double)
    run = world.run(lambda: made(4))
    assert run.result == 8
    assert list(run.nodes) == ([] if decorator is melra.workflow else [f"{name}#1"])
    assert inspect.signature(made) == inspect.signature(double)
    assert (made.__name__, made.__doc__, made.fn) == ("double", "Doubles.", double)


@pytest.mark.parametrize(
    ("decorator", "option", "value"),
    [
        *((melra.read, "retries", bad) for bad in (-1, 1.5, True, "3")),
        *((melra.idempotent, "backoff", bad) for bad in (-1, "1s", float("nan"))),
        *((melra.mutation, "timeout", bad) for bad in (0, timedelta(-1), float("inf"), True)),
        *((melra.workflow, "name", bad) for bad in ("", "a/b", "a#1", "a@b", "a[0]", 3)),
        *((melra.mutation, "fails_on", bad) for bad in ("x", ValueError(), KeyboardInterrupt)),
        *((melra.mutation, "check", bad) for bad in (3, lambda: None)),
        *((melra.mutation, "undo", bad) for bad in (3, lambda: None, lambda a, b: None)),
        (melra.mutation, "approval", "yes"),
        (melra.mutation, "retries", -1),
        (melra.mutation, "retry_on", ValueError),
        (melra.read, "retry_on", "x"),
        (melra.read, "check", double),
        (melra.idempotent, "undo", double),
        (melra.idempotent, "fails_on", ValueError),
    ],
)
def test_a_bad_option_is_refused_by_name_when_it_is_declared(decorator, option, value):
    with pytest.raises(melra.UsageError, match=option):
        decorator(**{option: value})(double)


@pytest.mark.parametrize("decorator", DECORATORS)
@pytest.mark.parametrize("target", ["a name", dict, melra.read(double), lambda: (yield)])
def test_only_an_ordinary_undecorated_function_can_be_decorated(decorator, target):
    with pytest.raises(melra.UsageError):
        decorator(target)


def test_two_functions_under_one_name_in_a_run_are_an_error(world):
    first, second = world.step("pay"), world.step("pay")
    world.raises(melra.UsageError, lambda: [first(1), second(2)], match="'pay'")
    assert (world.effects, world.now.status) == (["pay:1"], "suspended")


def test_a_call_is_identified_by_its_scope_name_and_occurrence(world):
    pay = world.step("pay")

    @melra.workflow
    def ship():
        pay()

    run = world.run(lambda: [pay(), ship(), pay.named("x")(), pay(), ship()])
    assert list(run.nodes) == ["pay#1", "ship#1/pay#1", "pay@x", "pay#2", "ship#2/pay#1"]
    assert len(world.engine.runs()) == 1


def test_named_calls_keep_their_results_when_their_order_changes(world):
    pay = world.step("pay")
    world.run(lambda: [*(pay.named(key)(key) for key in ("a/b", "c")), melra.ask("?")])
    world.answer()
    run = world.run(lambda: [*(pay.named(key)(key) for key in ("c", "a/b")), melra.ask("?")])
    assert run.result == ["pay:c", "pay:a/b", "yes"]
    assert world.effects == ["pay:a/b", "pay:c"]


def test_a_key_cannot_name_two_calls_in_one_scope(world):
    pay = world.step("pay")
    world.raises(melra.UsageError, lambda: [pay.named("a")(n) for n in (1, 2)], match="pay@a")
    assert world.effects == ["pay:1"]


@pytest.mark.parametrize("key", ["", None, True, 1.5, "x" * 1000, object()])
def test_a_key_that_would_not_be_stable_is_refused(world, key):
    with pytest.raises(melra.UsageError, match="key"):
        world.step("pay").named(key)


def test_a_call_that_does_not_fit_the_step_is_a_bug_and_dispatches_nothing(world):
    pay = world.step("pay")
    world.raises(TypeError, lambda: pay(amount=3), match="pay#1")
    assert (world.effects, world.now.status) == ([], "suspended")
