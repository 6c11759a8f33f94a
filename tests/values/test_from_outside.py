"""What comes from outside a run is converted to its declared type, or refused."""

from __future__ import annotations

import sys
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Literal, TypedDict

import msgspec
import numpy as np
import pydantic
import pytest

import melra
from melra.effects.python.signature import Signature
from melra.values import outside
from tests.values.trips import exactly, refusal

if TYPE_CHECKING:
    import fractions as exact
    from collections.abc import Sequence
    from uuid import UUID

    import shop
    from shop import Basket


class Row(pydantic.BaseModel):
    quantity: int


class Other(pydantic.BaseModel):
    quantity: int


class Price(pydantic.BaseModel, strict=True):
    amount: Decimal = pydantic.Field(alias="Amount")
    day: date | None = None
    rate: float = 0
    notes: Any = None


class Wire(msgspec.Struct):
    amount: Decimal
    rate: float = 0


class Keyed(TypedDict):
    amount: Decimal


@dataclass
class Ticket:
    id: UUID
    basket: Basket | None = None


@pytest.fixture
def engine(tmp_path):
    with melra.Engine(tmp_path / "home", workspace=tmp_path) as opened:
        yield opened


def answered(engine, value, **options):
    """What the body got, as a list, and the run."""
    got = []
    engine.run(
        melra.workflow(name="flow")(lambda: got.append(melra.ask("?", **options))), run_id="r"
    )
    engine.answer("r", "ask", value)
    with suppress(melra.UsageError):
        engine.resume("r")
    return got, engine.get("r")


@pytest.mark.parametrize(
    ("returns", "value"),
    [
        (bool, {"approved": False}),
        (bool, '{"approved": false}'),
        (bool, [False]),
        (bool, None),
        (int, None),
        (int, True),
        (int, 1.5),
        (int, date(2030, 1, 2)),
        (Literal[1, 2], True),
        (str, 7),
        (list[int], [1, True]),
        (list[int], (1, "many")),
        (Row, {"quantity": "many"}),
        (Row, {"quantity": True}),
        (Row, Other(quantity=1)),
        (tuple[Row, Other], (Other(quantity=1), Row(quantity=1))),
        (Keyed, {"amount": date(2030, 1, 2)}),
        (np.ndarray, (1,)),
        (pydantic.SecretStr, "**********"),
    ],
    ids=repr,
)
def test_an_answer_that_does_not_fit_never_reaches_the_body(engine, returns, value):
    got, run = answered(engine, value, returns=returns)
    assert (got, run.status) == ([], "suspended")
    assert "answer_unusable: the answer to ask" in run.waiting[0].error


@pytest.mark.parametrize(
    ("returns", "value", "expected"),
    [
        (bool, False, False),
        (int | None, None, None),
        (float, 5, 5),
        (Decimal, 19.99, Decimal("19.99")),
        (list[Decimal], "[10.50, 1e-400]", [Decimal("10.50"), Decimal("1e-400")]),
        (tuple[int, date], [1, "2030-01-02"], (1, date(2030, 1, 2))),
        (dict[str, Any], {"a": 0.5, "b": (0.5,)}, {"a": 0.5, "b": (0.5,)}),
        (Any, [0.5], [0.5]),
        (Row, {"quantity": "2"}, Row(quantity=2)),
        (list[Row], (Row(quantity=1), {"quantity": 2}), [Row(quantity=1), Row(quantity=2)]),
        (Wire, {"amount": Decimal("1.10")}, Wire(Decimal("1.10"))),
        (list[Wire], [Wire(Decimal(1))], [Wire(Decimal(1))]),
        (Keyed, {"amount": Decimal("1.10")}, {"amount": Decimal("1.10")}),
        (list[Ticket], [Ticket(None)], [Ticket(None)]),
        (np.ndarray | None, np.arange(2), np.arange(2)),
    ],
    ids=repr,
)
def test_an_answer_reaches_the_body_as_the_declared_type(engine, returns, value, expected):
    got, _ = answered(engine, value, returns=returns)
    assert exactly(got) == exactly([expected])


def test_an_answer_that_did_not_fit_may_be_given_again(engine):
    got, _ = answered(engine, {"approved": False}, returns=bool)
    engine.answer("r", "ask", False)
    assert (engine.resume("r").status, got) == ("verified_complete", [False])


def test_a_choice_is_converted_too(engine):
    assert answered(engine, "no", choices=["yes", "no"], returns=bool)[0] == [False]


def test_true_is_not_the_choice_one(engine):
    with pytest.raises(melra.Refused, match="not_a_choice"):
        answered(engine, True, choices=[0, 1])


def test_a_secret_cannot_be_offered_as_a_choice(engine):
    assert "shown to people" in refusal(
        lambda: answered(engine, 1, choices=[pydantic.SecretStr("a")])
    )


FINE = "1.000000000000000001"


@pytest.mark.parametrize(
    ("annotation", "text", "expected"),
    [
        (list[Decimal], f"[10.50, 10.5, {FINE}]", [*map(Decimal, ("10.50", "10.5", FINE))]),
        (list[Decimal | str], '[10.50, "1.0"]', [Decimal("10.50"), "1.0"]),
        (tuple[Decimal, float, Any], "[1.10, 1.10, [1.10]]", (Decimal("1.10"), 1.1, [1.1])),
        (
            Price,
            '{"Amount": 10.50, "day": "2030-01-02", "notes": 1.10}',
            Price(Amount=Decimal("10.50"), day=date(2030, 1, 2), notes=1.1),
        ),
        (Wire, f'{{"amount": {FINE}, "rate": 1.10}}', Wire(Decimal(FINE), 1.1)),
        (Keyed, '{"amount": 10.50}', {"amount": Decimal("10.50")}),
    ],
)
def test_a_decimal_inside_json_keeps_its_digits(annotation, text, expected):
    assert exactly(outside.from_text(text, annotation, "it")) == exactly(expected)


@pytest.mark.parametrize(("kind", "key"), [(Price, "Amount"), (Wire, "amount")])
def test_a_float_whose_digits_are_gone_is_refused_only_for_a_decimal(kind, key):
    assert "write it as text" in refusal(outside.from_json, {key: 10.5}, kind, "it")
    made = outside.from_json({key: "10.50", "rate": 0.1}, kind, "it")
    assert exactly([made.amount, made.rate]) == exactly([Decimal("10.50"), 0.1])


def from_text(function, text):
    signature = Signature(function)
    return signature.decode(signature.from_text({"x": text}, "f"), "f")[0][0]


def test_the_standard_librarys_names_are_resolved_although_only_checkers_import_them():
    def takes(x: Sequence[exact.Fraction]): ...

    def takes_ticket(x: Ticket): ...

    assert [str(each * 3) for each in from_text(takes, '["1/3"]')] == ["1"]
    assert from_text(takes_ticket, f'{{"id": "{7:032}"}}').id.int == 7


def named(x: Basket): ...
def dotted(x: shop.Basket[int] | None): ...
def inside(x: list[Basket]): ...
def in_a_field(x: Ticket): ...


@pytest.mark.parametrize(
    ("function", "text"),
    [
        (named, "{}"),
        (dotted, "1"),
        (inside, "[1]"),
        (in_a_field, f'{{"id": "{7:032}", "basket": 1}}'),
    ],
)
def test_any_other_such_name_takes_no_value_and_is_not_imported(function, text):
    assert "Basket is not defined when the program runs; define or import it" in refusal(
        from_text, function, text
    )
    assert "shop" not in sys.modules


@melra.mutation
def settle_up() -> list[Decimal]:
    raise ConnectionResetError


@melra.workflow
def settling() -> list[Decimal]:
    return settle_up()


@pytest.mark.parametrize("unfit", [None, {"a": Decimal(1)}, [date(2030, 1, 2)]], ids=repr)
def test_a_result_given_from_python_is_converted_or_asked_for_again(engine, unfit):
    with pytest.raises(melra.RecoveryRequired) as parked:
        engine.run(settling, run_id="r")
    task_id = parked.value.run.waiting[0].task_id
    engine.resolve(task_id, melra.Applied(unfit))
    assert "the result given for settle_up#1 does not fit" in refusal(engine.resume, "r")
    engine.resolve(task_id, melra.Applied(("1.10", 2)))
    assert exactly(engine.resume("r").result) == exactly([Decimal("1.10"), Decimal(2)])
