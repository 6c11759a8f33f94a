import threading
from contextlib import suppress

import pytest

import melra
from tests.pipeline.world import RUN, Declined

pytestmark = pytest.mark.both_stores


def declining(world, *items, **options):
    raises = {f"pay:{item}": Declined(item) for item in items}
    return world.step("pay", fails_on=Declined, raises=raises, **options)


def test_results_are_in_the_order_of_the_items_not_of_finishing(world):
    done = [threading.Event() for _ in range(5)]
    done[4].set()

    @melra.mutation
    def pay(index):
        assert done[index + 1].wait(60)
        world.do(index)
        done[index].set()
        return index

    assert world.run(lambda: pay.map(n for n in range(4))).result == [0, 1, 2, 3]
    assert world.effects == [3, 2, 1, 0]


@pytest.mark.parametrize(("options", "width"), [({}, 8), ({"concurrency": 3}, 3)])
def test_as_many_items_run_at_once_as_the_concurrency_allows(world, options, width):
    barrier, inside = threading.Barrier(width, timeout=60), set()

    @melra.read
    def look(item):
        inside.add(item)
        barrier.wait()
        seen = len(inside)
        barrier.wait()
        inside.remove(item)
        return seen

    assert set(world.run(lambda: look.map(range(width * 3), **options)).result) == {width}


def test_an_empty_map_gives_an_empty_list(world):
    assert world.run(lambda: world.step("pay").map([])).result == []


@pytest.mark.parametrize(
    ("items", "options"),
    [([1], {"concurrency": 0}), ({1, 2}, {}), ([1, 2], {"key": lambda item: "same"})],
)
def test_a_map_that_could_not_be_replayed_is_refused_before_any_item_runs(world, items, options):
    world.raises(melra.UsageError, lambda: world.step("pay").map(items, **options))
    assert world.effects == []


@pytest.mark.parametrize("concurrency", [1, 8])
def test_every_item_runs_and_then_the_first_failure_is_raised(world, concurrency):
    pay = declining(world, 1, 3)
    assert world.failure(lambda: pay.map(range(5), concurrency=concurrency)).args == (1,)
    assert sorted(world.effects) == [f"pay:{n}" for n in range(5)]


def test_failures_are_returned_in_place_the_first_time_and_on_replay(world):
    pay, seen = declining(world, 1), []

    def body():
        seen.append(repr(pay.map(range(3), return_exceptions=True)))
        melra.ask("?")

    world.run(body)
    world.run(body)
    assert seen == ["['pay:0', Declined(1), 'pay:2']"] * 2
    assert len(world.effects) == 3


def test_keyed_items_survive_a_new_order_and_new_neighbours(world):
    pay = world.step("pay")
    world.run(lambda: [pay.map("ab", key=str), melra.ask("?")])
    world.answer()
    run = world.run(lambda: [pay.map("cba", key=str), melra.ask("?")])
    assert run.result[0] == ["pay:c", "pay:b", "pay:a"]
    assert sorted(world.effects) == ["pay:a", "pay:b", "pay:c"]


def test_keys_that_look_like_paths_do_not_collide(world):
    keys = ["a", "a]", "a/b", "a%2Fb", "a]/pay#1", "é", "a:undo"]
    pay = world.step("pay", undo=world.undo)
    world.run(body := lambda: [pay.map(keys, key=str), melra.ask("?")])
    world.answer()
    assert world.run(body).result[0] == [f"pay:{key}" for key in keys]
    assert len(world.effects) == len(keys)


def test_a_key_that_ends_like_an_undo_does_not_collide_with_one(world):
    pay = world.step("pay", undo=world.undo)
    run = world.run(lambda: [pay.named(key)(key) for key in ("a", "a:undo")])
    assert run.result == ["pay:a", "pay:a:undo"]


@pytest.mark.parametrize("concurrency", [1, 8])
def test_an_item_in_doubt_holds_the_result_but_not_the_other_items(world, concurrency):
    pay = world.step("pay", raises={"pay:0": OSError()})

    def body():
        return pay.map(range(3), concurrency=concurrency, return_exceptions=True)

    wait = world.parked(body)
    assert (wait.node_id, len(world.effects)) == ("pay#1[0]", 3)
    world.engine.resolve(wait.task_id, melra.Applied("found"))
    assert (world.run(body).result, len(world.effects)) == (["found", "pay:1", "pay:2"], 3)


def test_nothing_is_undone_until_the_item_in_doubt_is_settled(world):
    raises = {"pay:0": Declined(), "pay:1": OSError()}
    pay = world.step("pay", raises=raises, fails_on=Declined, undo=world.undo)
    wait = world.parked(body := lambda: pay.map(range(3)))
    assert len(world.effects) == 3
    world.engine.resolve(wait.task_id, melra.Applied("found"))
    world.failure(body)
    assert sorted(world.effects[3:]) == ["undo found", "undo pay:2"]


def test_each_item_of_a_mapped_workflow_is_a_scope_that_waits_by_itself(world):
    pay, ship = world.step("pay"), world.step("ship")

    @melra.workflow
    def order(item):
        return [pay(item), melra.ask("Ship?"), ship(item)]

    run = world.run(body := lambda: order.map("ab", key=str))
    assert {wait.node_id for wait in run.waiting} == {"order#1[a]/ask", "order#1[b]/ask"}
    world.answer("B", "order#1[b]/ask")
    assert (len(world.run(body).waiting), world.effects[2:]) == (1, ["ship:b"])
    world.answer("A", "order#1[a]/ask")
    assert world.run(body).result == [["pay:a", "A", "ship:a"], ["pay:b", "B", "ship:b"]]
    assert len(world.effects) == 4


def test_maps_nest(world):
    pay = world.step("pay")
    row = melra.workflow(name="row")(lambda r: pay.map([r + c for c in "xy"]))
    assert world.run(lambda: row.map("ab")).result == [["pay:ax", "pay:ay"], ["pay:bx", "pay:by"]]


def test_a_bug_in_an_item_is_neither_returned_nor_hidden_by_a_failure(world):
    pay = declining(world, 0, undo=world.undo)
    order = melra.workflow(name="order")(lambda n: [pay(n), 1 / (n - 1)])
    world.raises(ZeroDivisionError, lambda: order.map(range(3), return_exceptions=True))
    world.raises(ZeroDivisionError, lambda: order.map(range(3)))
    assert (world.now.status, len(world.effects)) == ("suspended", 3)


def test_retry_repeats_every_item_that_failed_and_no_other(world):
    pay = declining(world, 1, 3)
    world.failure(lambda: pay.map(range(4)))
    assert world.engine.retry(RUN).result == [f"pay:{n}" for n in range(4)]
    assert sorted(world.effects[4:]) == ["pay:1", "pay:3"]


def test_retry_leaves_alone_the_failed_items_that_the_body_has_seen(world):
    pay = declining(world, 0, 1, "last")

    def body():
        pay.map([0], return_exceptions=True)
        with suppress(Declined):
            pay.map([1])
        return pay("last")

    world.failure(body)
    assert (world.engine.retry(RUN).result, world.effects[3:]) == ("pay:last", ["pay:last"])
