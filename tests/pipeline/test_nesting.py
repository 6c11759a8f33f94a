import contextvars
from concurrent.futures import ThreadPoolExecutor

import pytest

import melra

KINDS = [melra.read, melra.idempotent, melra.mutation]


def attempt(call):
    try:
        return call()
    except melra.UsageError:
        return "refused"


def test_a_read_is_an_ordinary_function_outside_a_workflow(world):
    look = world.step("look", melra.read)
    assert (look(1), look.map([2, 3])) == ("look:1", ["look:2", "look:3"])
    assert world.engine.runs() == []


@pytest.mark.parametrize("kind", [melra.idempotent, melra.mutation, melra.workflow])
def test_any_other_call_outside_a_run_is_refused_but_its_bare_function_works(world, kind):
    pay = world.step("pay", kind)
    for call in (pay, pay.named("a"), lambda: pay.map([1])):
        with pytest.raises(melra.UsageError, match="pay"):
            call()
    assert world.effects == []
    assert pay.fn(1) == "pay:1"


@pytest.mark.parametrize("outer", range(3))
@pytest.mark.parametrize("inner", range(3))
def test_a_step_may_call_only_one_that_is_no_stronger(world, outer, inner):
    within = world.step("inner", KINDS[inner])
    around = KINDS[outer](name="outer")(lambda: attempt(within))
    run = world.run(lambda: around())
    assert run.result == ("inner" if inner <= outer else "refused")
    assert world.effects == ["inner"] * (inner <= outer)
    assert list(run.nodes) == ["outer#1"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_step_that_needs_approval_cannot_hide_inside_another(world, kind):
    within = world.step("inner", kind, approval=True)
    around = melra.mutation(name="outer")(lambda: attempt(within))
    assert (world.run(lambda: around()).result, world.effects) == ("refused", [])


def test_a_read_inside_a_mutation_does_not_borrow_its_strength(world):
    pay = world.step("pay")
    look = melra.read(name="look")(lambda: attempt(pay))
    around = melra.mutation(name="outer")(lambda: look())
    assert (world.run(lambda: around()).result, world.effects) == ("refused", [])


@pytest.mark.parametrize(
    "call",
    [
        lambda: melra.ask("?"),
        lambda: melra.sleep(0),
        lambda: melra.now(),
        lambda: melra.effect({}),
        melra.workflow(name="inner")(lambda: 1),
    ],
)
def test_what_belongs_in_a_body_is_refused_in_a_step_and_outside_a_run(world, call):
    around = melra.mutation(name="outer")(lambda: attempt(call))
    assert world.run(lambda: around()).result == attempt(call) == "refused"


@pytest.mark.parametrize("copies_context", [False, True])
def test_a_thread_that_the_body_started_may_read_and_may_not_mutate(world, copies_context):
    pay, look = world.step("pay"), world.step("look", melra.read)

    def body():
        prefix = [contextvars.copy_context().run] * copies_context
        with ThreadPoolExecutor(1) as pool:
            return [pool.submit(*prefix, attempt, step).result() for step in (pay, look)]

    run = world.run(body)
    assert (run.result, world.effects, dict(run.nodes)) == (["refused", "look"], ["look"], {})


def test_a_check_may_read_and_may_not_mutate(world):
    other, look = world.step("other"), world.step("look", melra.read)
    pay = world.step(
        "pay", raises={"pay": OSError()}, check=lambda _: melra.Applied([look(), attempt(other)])
    )
    assert world.run(lambda: pay()).result == ["look", "refused"]


def test_step_key_is_refused_outside_a_step_and_original_outside_an_undo(world):
    original = melra.read(name="key")(lambda: attempt(lambda: melra.step_key(original=True)))
    assert world.run(lambda: [attempt(melra.step_key), original()]).result == ["refused"] * 2
    assert attempt(melra.step_key) == "refused"
