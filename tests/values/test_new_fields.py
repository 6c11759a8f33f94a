"""A live run goes on when a recorded class gains a field that a factory fills."""

import asyncio
import dataclasses
from datetime import UTC, datetime
from uuid import uuid4

import msgspec
import pydantic
import pytest

import melra


def data_class(**factories):
    fields = [(name, object, dataclasses.field(default_factory=f)) for name, f in factories.items()]
    return dataclasses.make_dataclass("Order", ["total", *fields], frozen=True)


def model(**factories):
    fields = {name: (object, pydantic.Field(default_factory=f)) for name, f in factories.items()}
    return pydantic.create_model("Order", total=(int, ...), **fields)


def struct(**factories):
    fields = [(name, object, msgspec.field(default_factory=f)) for name, f in factories.items()]
    return msgspec.defstruct("Order", ["total", *fields])


def now():
    return datetime.now(UTC)


@pytest.fixture
def engine(tmp_path):
    with melra.Engine(tmp_path / "home", workspace=tmp_path) as opened:
        yield opened


def shop(order_class, effects, total=5):
    def undo(order):
        effects.append(("undo", getattr(order, "id", None)))

    @melra.mutation(undo=undo)
    def place() -> order_class:
        effects.append("place")
        return order_class(total=total)

    @melra.mutation
    def charge(order: order_class):
        effects.append("charge")

    @melra.mutation
    def label(order: order_class, text: str):
        effects.append((order.id, text))

    @melra.workflow
    def selling():
        charge(order := place())
        for name in ("first", "second", "third"):
            melra.ask("?", name=name)
            label(order, f"order {order.id}")

    return selling


def answer(engine, name, workflow):
    engine.answer("r", name, "yes")
    return engine.run(workflow, run_id="r")


@pytest.mark.parametrize("define", [data_class, model, struct])
def test_what_a_factory_first_gave_is_what_every_replay_gets(engine, define):
    effects = []
    engine.run(shop(define(), effects), run_id="r")
    answer(engine, "first", shop(define(id=uuid4), effects))
    grown_again = shop(define(id=uuid4, at=now, notes=list), effects)
    answer(engine, "second", grown_again)
    assert answer(engine, "third", grown_again).status == "verified_complete"
    id_ = effects[2][0]
    assert effects == ["place", "charge", *[(id_, f"order {id_}")] * 3]


def test_an_undo_gets_the_same_default_as_the_steps_did(engine):
    effects = []
    engine.run(shop(data_class(), effects), run_id="r")
    answer(engine, "first", shop(data_class(id=uuid4), effects))
    engine.cancel("r", compensate=True)
    assert effects[3:] == [("undo", effects[2][0])]


def test_a_run_that_is_undone_straight_after_the_change_records_nothing_new(engine):
    effects = []
    nodes = engine.run(shop(data_class(), effects), run_id="r").nodes
    engine.pause("r")
    engine.run(shop(data_class(id=lambda: 7), effects), run_id="r")
    assert engine.cancel("r", compensate=True).nodes.keys() == nodes.keys()
    assert effects[2:] == [("undo", 7)]


@pytest.mark.parametrize("define", [data_class, model, struct])
def test_only_the_new_field_of_a_bodys_own_value_may_differ(engine, define):
    def flow(order_class, total):
        @melra.mutation
        def charge(order: order_class): ...

        return melra.workflow(name="flow")(
            lambda: [charge(order_class(total=total)), melra.ask("?")]
        )

    engine.run(flow(define(), 5), run_id="r")
    with pytest.raises(melra.Diverged):
        engine.run(flow(define(id=uuid4), 6), run_id="r")
    assert answer(engine, "ask", flow(define(id=uuid4), 5)).status == "verified_complete"


def test_a_default_that_an_answer_leaves_out_is_the_same_on_replay(engine):
    order_class, seen = model(id=uuid4), []

    @melra.workflow
    def asking():
        seen.append(melra.ask("?", returns=order_class).id)
        melra.ask("?", name="then")

    engine.run(asking, run_id="r")
    engine.answer("r", "ask", '{"total": 5}')
    engine.run(asking, run_id="r")
    answer(engine, "then", asking)
    assert seen == [seen[0]] * 2


def test_an_async_body_and_a_map_keep_their_defaults_too(engine):
    seen = []

    def flow(order_class):
        @melra.read
        async def load(total: int) -> order_class:
            return order_class(total=total)

        @melra.workflow
        async def loading():
            orders = [*await asyncio.gather(load(1), load(2)), *await load.map([3, 4])]
            seen.append({getattr(order, "id", None) for order in orders})
            await melra.ask("?")

        return loading

    engine.run(flow(data_class()), run_id="r")
    engine.run(grown := flow(data_class(id=uuid4)), run_id="r")
    assert answer(engine, "ask", grown).status == "verified_complete"
    assert len(seen[-1]) == 4
    assert seen[-2] == seen[-1]


def test_a_runs_own_argument_keeps_its_default_too(engine):
    seen = []

    def run(order_class):
        @melra.workflow
        def holding(order: order_class):
            seen.append((getattr(order, "id", None), getattr(order, "at", None)))
            melra.ask("?")

        return engine.run(holding, order_class(total=5), run_id="r")

    run(data_class())
    for factories in ({"id": uuid4}, {"id": uuid4, "at": now}):
        for _ in range(2):
            seen.clear()
            run(data_class(**factories))
            engine.resume("r")
            assert seen == [seen[0]] * 2
            assert None not in seen[0][: len(factories)]
