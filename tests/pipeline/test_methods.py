"""Steps and workflows that are methods. `self` is not recorded."""

import threading

import pytest

import melra
from tests.pipeline.test_decorated import calling, passing_through
from tests.pipeline.world import RUN


class Till:
    def __init__(self, world, name="till"):
        self.world, self.name = world, name
        self.client = threading.Lock()  # which could not be stored

    def find(self, amount):
        return melra.Applied(self.world.do(f"{self.name} found {amount}"))

    def take_back(self, result):
        self.world.do(f"{self.name} took back {result}")

    @melra.mutation(check=find, undo=take_back)
    def give_back(self, amount: int = 100):
        self.world.do(f"{self.name} refunded {amount}")
        if amount < 0:
            raise ConnectionError
        return amount

    @melra.idempotent
    def void(self, result: int):
        self.world.do(f"{self.name} voided {result}")

    @melra.mutation(undo=void)
    async def charge(self, amount: int) -> int:
        return amount

    @passing_through
    @melra.mutation
    def wrapped(self, amount=100):
        return amount

    @melra.mutation
    def oddly_named(this, amount=100):
        return amount

    @classmethod
    @melra.mutation
    def of_the_class(cls, amount=100):
        return amount

    @staticmethod
    @melra.mutation
    def static_above(amount=100):
        return amount

    @melra.mutation
    @staticmethod
    def static_below(amount=100):
        return amount

    @melra.workflow
    def close_up(self, amount):
        self.give_back(amount)
        return melra.ask("Fine?")


class OtherTill(Till):
    def find(self, amount):
        return melra.Applied(self.world.do("the subclass's check"))


@pytest.mark.parametrize(
    "call",
    [
        lambda till: till.give_back(5),
        lambda till: till.give_back(amount=5),
        lambda till: Till.give_back(till, 5),
        lambda till: till.give_back.named("key")(5),
        lambda till: till.give_back.map([5])[0],
        lambda till: till.give_back.fn(5),
        lambda till: till.wrapped(5),
        lambda till: till.oddly_named(5),
        lambda till: till.of_the_class(5),
        lambda till: Till.of_the_class(5),
        lambda till: till.static_above(5),
        lambda till: till.static_below(5),
    ],
)
def test_a_method_gets_its_argument_however_it_is_called(world, call):
    assert world.run(lambda: call(Till(world))).result == 5


@pytest.mark.parametrize("call", [lambda: Till.give_back(5), lambda: Till.give_back.map([5])])
def test_a_method_with_no_instance_is_refused(world, call):
    world.raises(melra.UsageError, call, match="call it on an instance")
    assert world.now.nodes == {}


def test_a_replay_takes_a_new_instance_and_repeats_nothing(world):
    for name in ("first", "second"):
        world.engine.run(Till(world, name).close_up, 5, run_id=RUN)
    world.answer()
    assert world.engine.resume(RUN).result == "yes"
    assert world.effects == ["first refunded 5"]


def test_a_check_is_asked_of_the_instance_that_was_called(world):
    world.run(lambda: [Till(world, "a").give_back(-1), OtherTill(world, "b").give_back(-2)])
    assert world.effects == ["a refunded -1", "a found -1", "b refunded -2", "the subclass's check"]


def test_each_call_is_undone_by_its_own_instance(world):
    async def body():
        Till(world, "a").give_back(1)
        await Till(world, "b").charge(2)
        raise melra.Fail("no")

    world.failure(body)
    assert world.effects == ["a refunded 1", "b voided 2", "a took back 1"]


def test_what_has_no_instance_says_so(world, machine):
    with pytest.raises(melra.MelraError, match="is a method"):
        world.engine.plan(calling("void", [1]))
    world.engine.run(Till(world).close_up, 5, run_id=RUN)
    with machine.open_engine() as other, pytest.raises(melra.UsageError, match="is a method"):
        other.resume(RUN)


class Job:
    @melra.workflow
    def main(self):
        return [self.act(), melra.ask("?")]


class Billing(Job):
    @melra.mutation
    def act(self):
        return "billed"


class Cleanup(Billing):
    @melra.mutation
    def act(self):
        return [super().act(), "cleaned"]


def test_one_classs_workflow_does_not_answer_for_anothers(world):
    assert world.engine.run(Billing().main, run_id=RUN).name == "Billing.main"
    with pytest.raises(melra.Conflict, match=r"a run of Billing\.main"):
        world.engine.run(Cleanup().main, run_id=RUN)


def test_a_function_does_not_drive_the_run_of_a_method_of_its_name(world, machine):
    world.engine.run(Billing().main, run_id=RUN)
    melra.workflow(name="main")(lambda: world.do("the function"))
    with machine.open_engine() as other, pytest.raises(melra.UsageError, match=r"Billing\.main"):
        other.resume(RUN)
    assert world.effects == []


def test_a_step_may_call_on_a_method_that_it_overrides(world):
    result = world.run(lambda: [Billing().act(), Cleanup().act()]).result
    assert result == ["billed", ["billed", "cleaned"]]


def test_a_factorys_workflows_do_not_drive_each_others_runs(world, machine):
    def purging(table):
        return melra.workflow(name="purge")(lambda: [melra.ask("?"), world.step(table)()])

    staging, production = purging("staging"), purging("production")
    world.run(staging)
    world.answer()
    with machine.open_engine(workspace=machine.work) as other:
        with pytest.raises(melra.UsageError, match="has made 2 workflows named 'purge'"):
            other.resume(RUN)
        other.run(staging, run_id=RUN)
    assert (world.effects, production.fn is staging.fn) == (["staging"], False)
