"""Changing code under a live run: what diverges, and what does no harm."""

import runpy
import threading
from contextlib import suppress

import pytest

import melra
from tests.pipeline.world import Declined


def begin(world, start):
    """Leaves a run of `start` and a question, answered and ready to go on. Gives its body."""
    world.run(body := then_ask(start))
    world.answer()
    return body


def then_ask(start):
    return lambda: [start(), melra.ask("?")][0]


def diverges(world, before, after, match):
    original = begin(world, before)
    effects = list(world.effects)
    world.raises(melra.Diverged, then_ask(after), match=match)
    assert world.now.status == "suspended"
    assert "diverged" in world.now.error
    assert world.run(original).status == "verified_complete"
    assert world.effects == effects


def goes_on(world, before, after):
    """Gives the effects that the edited body adds."""
    begin(world, before)
    count = len(world.effects)
    assert world.run(then_ask(after)).status == "verified_complete"
    return world.effects[count:]


@pytest.mark.parametrize("kind", [melra.read, melra.idempotent, melra.mutation])
@pytest.mark.parametrize(("old", "new"), [(1, 2), (1, True), (1, 1.0), ([1], (1,)), (1, None)])
def test_a_changed_argument_diverges_and_is_named(world, kind, old, new):
    pay = world.step("pay", kind)
    diverges(world, lambda: pay(old), lambda: pay(new), "pay#1.*item")


def test_a_renamed_mutation_diverges_before_it_is_repeated(world):
    diverges(world, world.step("pay"), world.step("charge"), "charge#1.*pay#1")


def test_a_removed_mutation_diverges_at_the_end_of_the_body(world):
    diverges(world, world.step("pay"), lambda: None, "pay#1")


def test_a_new_mutation_ahead_of_a_recorded_one_diverges(world):
    pay, ship = world.step("pay"), world.step("ship")
    diverges(world, pay, lambda: [ship(), pay()], "ship#1.*pay#1")


def test_swapped_calls_never_get_each_others_results(world):
    pay = world.step("pay")
    diverges(world, lambda: [pay(1), pay(2)], lambda: [pay(2), pay(1)], "pay#1")


def test_a_renamed_called_workflow_diverges(world):
    pay = world.step("pay")
    old, new = (melra.workflow(name=name)(lambda: pay()) for name in ("old", "new"))
    diverges(world, old, new, "old#1/pay#1")


@pytest.mark.parametrize("inwards", [True, False])
def test_a_mutation_moved_between_scopes_diverges(world, inwards):
    pay = world.step("pay")
    inner = melra.workflow(name="inner")(lambda: pay())
    diverges(world, *((pay, inner) if inwards else (inner, pay)), "pay#1")


def test_a_called_workflow_that_drops_its_mutation_diverges(world):
    old, new = (melra.workflow(name="inner")(f) for f in (lambda: world.step("pay")(), lambda: 1))
    diverges(world, old, new, "inner#1/pay#1")


def test_a_called_workflow_that_now_fails_short_of_its_mutation_diverges(world):
    @melra.workflow(name="inner")
    def refusing():
        raise melra.Fail("out of stock")

    def fall_back():
        with suppress(melra.Fail):
            return refusing()
        return world.step("pay_elsewhere")()

    old = melra.workflow(name="inner")(lambda: world.step("pay")())
    diverges(world, old, fall_back, "inner#1/pay#1")


@pytest.mark.parametrize(
    "edit",
    [
        lambda pay: pay.map("ab", key=str.upper),
        lambda pay: pay.map("ab"),
        lambda pay: pay.map("a", key=str),
        lambda pay: [pay("a"), pay("b")],
    ],
)
def test_changed_map_keys_diverge(world, edit):
    pay = world.step("pay")
    diverges(world, lambda: pay.map("ab", key=str), lambda: edit(pay), r"pay#1\[[ab]\]")


def test_an_unkeyed_map_in_another_order_diverges(world):
    pay = world.step("pay")
    diverges(world, lambda: pay.map("ab"), lambda: pay.map("ba"), "item")


def test_an_unkeyed_map_whose_items_have_shifted_repeats_none_of_them(world):
    pay = world.step("pay")
    diverges(world, lambda: pay.map("bc"), lambda: pay.map("abc", concurrency=1), "item")


def test_an_unkeyed_concurrent_map_whose_items_have_shifted_repeats_none_of_them(world):
    pay, overtaken = world.step("pay"), threading.Event()

    @melra.workflow
    def order(item):
        if item == "a":
            # It is slow to come to its recorded call, but does not rely on being overtaken.
            overtaken.wait(1)
        pay(item)
        overtaken.set()

    begin(world, lambda: order.map("b"))
    overtaken.clear()
    world.raises(melra.Diverged, then_ask(lambda: order.map("ab")))
    assert world.effects == ["pay:b"]


def test_a_body_cannot_catch_a_divergence(world):
    pay, ship = world.step("pay"), world.step("ship")

    def careless():
        with suppress(Exception):
            pay(2)
        ship()

    diverges(world, lambda: pay(1), careless, "pay#1")


def test_a_mutation_in_doubt_is_not_repeated_under_a_new_name(world):
    world.parked(lambda: world.step("pay", raises={"pay": OSError()})())
    world.raises(melra.Diverged, lambda: world.step("charge")(), match="pay#1")
    assert world.effects == ["pay"]


def test_a_new_parameter_diverges_only_when_it_is_not_at_its_default(world):
    old = melra.mutation(name="pay")(lambda cents: world.do(cents))
    new = melra.mutation(name="pay")(lambda cents, currency="EUR": world.do(cents))
    begin(world, lambda: old(5))
    world.raises(melra.Diverged, then_ask(lambda: new(5, "USD")), match="currency")
    assert (world.run(then_ask(lambda: new(5))).result, world.effects) == (5, [5])


def test_arguments_are_compared_by_name_and_value_not_by_how_they_were_written(world):
    old = melra.mutation(name="pay")(lambda who, extra: world.do(who))
    new = melra.mutation(name="pay")(lambda extra, who: world.do(who))
    before, after = lambda: old("me", {"a": 1, "b": 2}), lambda: new({"b": 2, "a": 1}, who="me")
    assert goes_on(world, before, after) == []


@pytest.mark.parametrize("kind", [melra.read, melra.idempotent])
def test_a_new_repeatable_step_may_go_anywhere(world, kind):
    pay, new = world.step("pay"), world.step("new", kind)
    assert goes_on(world, pay, lambda: [new(), pay()]) == ["new"]


def test_a_new_mutation_may_follow_the_recorded_ones(world):
    pay, ship = world.step("pay"), world.step("ship")
    assert goes_on(world, pay, lambda: [pay(), ship()]) == ["ship"]


def test_a_read_may_be_removed(world):
    pay, look = world.step("pay"), world.step("look", melra.read)
    assert goes_on(world, lambda: [look(), pay()], pay) == []


def test_a_steps_code_and_options_may_change_under_its_name(world):
    @melra.mutation(name="pay", fails_on=Declined, timeout=60, approval=True, undo=world.undo)
    def charge(item=None):
        world.do("charge")

    assert goes_on(world, world.step("pay"), charge) == []


def test_a_workflow_may_gain_a_parameter_with_a_default(world):
    world.run(lambda order: melra.ask("?"), 1)
    world.answer()
    assert world.run(lambda order, rush=False: [melra.ask("?"), rush], 1).result == ["yes", False]


@pytest.mark.parametrize("left", ["question", "approval", "interruption"])
def test_a_run_completes_when_the_harmless_call_that_it_stopped_at_is_removed(world, left):
    look = world.step(
        "look", melra.read, approval=left == "approval", raises={"look": KeyboardInterrupt}
    )
    with suppress(KeyboardInterrupt):
        world.run(lambda: melra.ask("?") if left == "question" else look())
    run = world.run(lambda: "done")
    assert (run.result, run.waiting) == ("done", [])


SOURCE = """
import melra
class Refused(Exception): pass
@melra.mutation(fails_on=Refused)
def pay():
    effects.append("pay")
    raise Refused("no")
@melra.workflow
def flow():
    try:
        pay()
    except Refused as error:
        return [str(error), melra.ask("?")]
"""


def test_a_comment_and_a_moved_file_do_not_strand_a_run(world, tmp_path):
    def load(name, source):
        (path := tmp_path / f"{name}.py").write_text(source)
        return runpy.run_path(str(path), {"effects": world.effects}, name)["flow"]

    world.run(load("old_home", SOURCE))
    world.answer()
    (tmp_path / "old_home.py").unlink()
    assert world.run(load("new_home", SOURCE)).result == ["no", "yes"]
    assert world.run(load("old_home", "# A comment.\n" + SOURCE)).result == ["no", "yes"]
    assert world.effects == ["pay"]
