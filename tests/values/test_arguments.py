"""How arguments are compared on replay, and converted when they come from outside Python."""

from dataclasses import dataclass, make_dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict

import msgspec
import pydantic
import pytest

import melra
from melra.effects.python.signature import Signature
from tests.values.trips import exactly, refusal


def call(function, *args, **kwargs):
    signature = Signature(function)
    tree = signature.encode(args, kwargs, "f#1")
    return signature, msgspec.json.decode(msgspec.json.encode(tree))


def difference(recorded, current):
    return current[0].difference(recorded[1], current[1])


def taking(annotation):
    def function(x: annotation) -> annotation: ...

    return function


def everything(a, /, b=2, *rest, c=3, **more): ...


@pytest.mark.parametrize(
    ("recorded", "current", "expected"),
    [
        (call(everything, 1, 2), call(everything, 1, c=3, b=2), None),
        (call(everything, 1, x=1, y=2), call(everything, 1, y=2, x=1), None),
        (call(everything, {"a": 1, "b": 2}), call(everything, {"b": 2, "a": 1}), None),
        (call(everything, [{1: 1, 2: 2}]), call(everything, [{2: 2, 1: 1}]), None),
        (call(everything, float("nan")), call(everything, float("nan")), None),
        (call(everything, 1), call(everything, 1.0), "a"),
        (call(everything, 1), call(everything, True), "a"),
        (call(everything, {1: 0}), call(everything, {True: 0}), "a"),
        (call(everything, [1]), call(everything, (1,)), "a"),
        (call(everything, [1, 2]), call(everything, [2, 1]), "a"),
        (call(everything, 1, 2, 3), call(everything, 1, 2), "rest"),
        (call(everything, 1), call(everything, 1, c=4), "c"),
        (call(everything, 1), call(everything, 1, x=1), "more"),
        (call(lambda a, b: 0, 1, 2), call(lambda b, *, a: 0, 2, a=1), None),
        (call(lambda a: 0, 1), call(lambda a, new=5, *rest, **more: 0, 1), None),
        (call(lambda a: 0, 1), call(lambda a, new=print: 0, 1), None),
        (call(lambda a: 0, 1), call(lambda a, new=1: 0, 1, True), "new"),
        (call(lambda a=1: 0), call(lambda a=2: 0), "a"),
        (call(lambda a, b: 0, 1, 2), call(lambda a: 0, 1), "b"),
    ],
)
def test_arguments_are_compared_by_name_and_exact_value(recorded, current, expected):
    assert difference(recorded, current) == expected


def test_a_new_field_at_its_default_is_no_difference():
    old, new = make_dataclass("Item", ["a"]), make_dataclass("Item", ["a", ("b", int, 0)])
    recorded = call(taking(old), old(1))
    assert difference(recorded, call(taking(new), new(1))) is None
    assert difference(recorded, call(taking(new), new(1, 1))) == "x"


def test_every_kind_of_parameter_is_given_back_as_a_copy():
    given = [1]
    signature, arguments = call(everything, given, 5, 6, a=7, **{"$": 8})
    args, kwargs = signature.decode(arguments, "f#1")
    assert (args, kwargs) == (([1], 5, 6), {"c": 3, "a": 7, "$": 8})
    assert args[0] is not given


def test_a_call_that_does_not_fit_is_a_type_error_that_lists_the_parameters():
    with pytest.raises(TypeError, match=r"f#1: missing .*; it takes a, b, rest, c, more"):
        call(everything)


def test_a_recorded_argument_whose_parameter_is_gone_asks_for_it_back():
    assert "put that parameter back" in refusal(Signature(lambda: 0).decode, {"a": 1}, "f#1")


Size = Enum("Size", {"SMALL": "s"})
Wire = msgspec.defstruct("Wire", [("day", date)])
Model = pydantic.create_model("Model", day=(date, ...))
DAY, DAY_JSON = date(2025, 1, 2), '{"day": "2025-01-02"}'


@dataclass
class Plain:
    day: date


class Row(TypedDict):
    day: date


def from_text(annotation, text):
    signature = Signature(taking(annotation))
    return signature.decode(signature.from_text({"x": text}, "f"), "f")[0][0]


@pytest.mark.parametrize(
    ("annotation", "text", "expected"),
    [
        (Any, "007", "007"),
        (str, "null", "null"),
        (int, "42", 42),
        (float, "1", 1.0),
        (bool, "false", False),
        (int | None, "null", None),
        (Literal[1, 2], "2", 2),
        (Decimal, "1.10", Decimal("1.10")),
        (Path, "a/b", Path("a/b")),
        (datetime, "2025-01-02T00:00Z", datetime(2025, 1, 2, tzinfo=UTC)),
        (Size, "s", Size.SMALL),
        (tuple[int, ...], "[1, 2]", (1, 2)),
        (dict[int, set[str]], '{"1": ["a"]}', {1: {"a"}}),
        (Plain, DAY_JSON, Plain(DAY)),
        (Wire, DAY_JSON, Wire(DAY)),
        (Model, DAY_JSON, Model(day=DAY)),
        (Row, DAY_JSON, {"day": DAY}),
    ],
)
def test_text_is_converted_by_the_annotation(annotation, text, expected):
    assert exactly(from_text(annotation, text)) == exactly(expected)


@pytest.mark.parametrize(
    ("annotation", "text"),
    [
        (int, "1.5"),
        (bool, "perhaps"),
        (list[int], "[1,"),
        (Size, "xl"),
        (Plain, "{}"),
        (Wire, '{"day": 1}'),
        (pydantic.PositiveInt, "-1"),
        (Annotated[int, pydantic.Field(le=5)], "6"),
        (type("Opaque", (), {}), "1"),
        (msgspec.defstruct("Vague", [("a", "Undefined")]), '{"a": 1}'),
    ],
)
def test_text_that_does_not_fit_is_refused_by_name(annotation, text):
    assert "argument x of f does not fit its annotation" in refusal(from_text, annotation, text)


def test_text_is_converted_by_a_registered_codec():
    class Code:
        def __init__(self, number):
            self.number = int(number)

    melra.register_codec(Code, lambda code: code.number, Code)
    assert from_text(Code, "7").number == 7
    assert "does not fit" in refusal(from_text, Code, "seven")


def test_positional_only_and_variadic_parameters_are_converted_too():
    def function(a: int, /, *days: date, **limits: int): ...

    signature = Signature(function)
    texts = signature.from_text({"a": "1", "most": "2"}, "f")
    assert signature.decode(texts, "f") == ((1,), {"most": 2})
    plain = signature.from_json([1, "2025-01-02"], {}, "f")
    assert signature.decode(plain, "f") == ((1, DAY), {})


def test_a_result_typed_by_hand_is_converted_by_the_annotation():
    signature = Signature(taking(Plain))
    assert signature.decode_result({"day": "2025-01-02"}, "f#1", typed_by_hand=True) == Plain(DAY)
    with pytest.raises(melra.UsageError, match="the result given for f#1 does not fit"):
        signature.decode_result({}, "f#1", typed_by_hand=True)
