"""Dataclasses, enums, structs and named tuples are rebuilt from the annotation."""

from collections import namedtuple
from dataclasses import InitVar, dataclass, field, make_dataclass
from enum import Enum, Flag, IntEnum, IntFlag, StrEnum
from functools import cached_property
from typing import Annotated, Generic, Literal, NamedTuple, NewType, TypedDict, TypeVar

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.values.trips import comes_back, loaded, refusal, stored, trip

T = TypeVar("T")
Colour = Enum("Colour", {"RED": (1, 2), "BLUE": object()})
Access = Flag("Access", "READ WRITE")


@dataclass(frozen=True, slots=True)
class Line:
    sku: str
    colour: Colour = Colour.RED


@dataclass
class Box(Generic[T]):
    item: T


@dataclass
class Crate(Box[Line]):
    pass


class Point(NamedTuple):
    x: int
    line: Line | None = None


class Row(TypedDict):
    line: Line


class Wire(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    first_line: Line
    access: Access


@dataclass
class Order:
    lines: dict[Line, tuple[Point, ...]]
    either: Wire | Line | None
    rows: list[Row]


LINES = st.builds(Line, st.text(max_size=3), st.sampled_from(Colour))
WIRES = st.builds(Wire, first_line=LINES, access=st.builds(Access, st.integers(0, 3)))
POINTS = st.builds(Point, st.integers(), st.none() | LINES)


@given(
    st.builds(
        Order,
        st.dictionaries(LINES, st.tuples(POINTS), max_size=2),
        WIRES | LINES | st.none(),
        st.lists(st.fixed_dictionaries({"line": LINES}), max_size=2),
    )
)
def test_classes_inside_each_other_come_back_exactly(order):
    assert comes_back(order)


@pytest.mark.parametrize(
    ("value", "annotation"),
    [
        (Box[Line](Line("a")), Box[Line]),
        (Crate(Line("a")), Crate),
        (Colour.BLUE, Literal[Colour.BLUE]),
        (Line("a"), Annotated[Line, "a note"]),
        (Line("a"), NewType("Special", Line)),
        (Line("a"), TypeVar("Bound", bound=Line)),
        (Line("a"), TypeVar("Either", int, Line)),
        (IntEnum("Level", "LOW").LOW, None),
        (StrEnum("Word", "YES").YES, None),
        (IntFlag("Bits", "A")(9), None),
        (namedtuple("Pair", "a b")(1, (2,)), None),
    ],
)
def test_each_way_to_name_a_class_leads_to_it(value, annotation):
    assert comes_back(value, annotation)


def test_a_class_that_the_annotation_does_not_name_is_refused():
    refused = refusal(stored, Box(Point(1)), Box)
    assert "at ['item']: its annotation does not name its class, Point" in refused


@pytest.mark.parametrize("slots", [False, True])
def test_a_subclass_comes_back_as_itself_even_when_it_is_defined_again(slots):
    @dataclass(slots=slots)
    class Animal:
        name: str

    for _ in range(2):

        @dataclass(slots=slots)
        class Dog(Animal):
            tricks: int

        assert comes_back(Dog("Rex", 2), Animal)


def test_two_classes_of_one_name_are_never_confused():
    first, second = make_dataclass("Item", ["a"]), make_dataclass("Item", ["a"])
    assert comes_back(first(1), first | second)
    assert "another class of that name" in refusal(stored, second(1), first | second)


def test_post_init_does_not_run_again_and_what_it_set_is_kept():
    class Noted:
        __slots__ = ("note",)

    @dataclass
    class Price(Noted):
        cents: int
        rate: InitVar[int]
        tax: int = field(init=False)

        def __post_init__(self, rate):
            self.cents *= 100
            self.tax, self.extra, self.note = rate, "extra", "note"

        @cached_property
        def handle(self):
            return object()

    price = Price(2, 7)
    assert price.handle
    back = trip(price, Price)
    assert (vars(back), back.note) == ({"cents": 200, "tax": 7, "extra": "extra"}, "note")


def test_a_struct_keeps_what_its_post_init_made():
    class Price(msgspec.Struct, dict=True):
        cents: int

        def __post_init__(self):
            self.cents *= 100

    price = Price(2)
    price.note = "kept"
    back = trip(price, Price)
    assert (back.cents, back.note) == (200, "kept")


def test_a_named_tuples_own_constructor_does_not_run_again():
    class Cents(namedtuple("Cents", "amount")):
        def __new__(cls, euros):
            return super().__new__(cls, euros * 100)

    assert comes_back(Cents(2))


def test_an_attribute_named_like_a_tag_is_kept():
    box = Box(1)
    vars(box)["$"] = "tuple"
    assert vars(trip(box, Box)) == {"item": 1, "$": "tuple"}


def test_what_could_never_be_read_back_is_refused_when_it_is_stored():
    @dataclass
    class Bag(dict):
        label: str

    class Open(Enum):
        KNOWN = 1

        @classmethod
        def _missing_(cls, value):
            made = object.__new__(cls)
            made._name_, made._value_ = "OTHER", value
            return made

    assert "cannot be stored: this Bag could not be rebuilt" in refusal(stored, Bag("a"), Bag)
    assert "cannot be stored: this Open could not be rebuilt" in refusal(stored, Open(2), Open)


def test_a_dataclass_that_contains_itself_is_refused():
    box = Box(None)
    box.item = box
    assert "contains itself" in refusal(stored, box, Box)


def slotted(*names, **defaults):
    fields = [*names, *((name, int, value) for name, value in defaults.items())]
    return make_dataclass("Item", fields, slots=True)


def struct(*names, **defaults):
    return msgspec.defstruct("Item", [*names, *((k, int, v) for k, v in defaults.items())])


def named_tuple(*names, **defaults):
    return namedtuple("Item", [*names, *defaults], defaults=defaults.values())


@pytest.mark.parametrize("define", [slotted, struct, named_tuple])
def test_a_changed_class_takes_a_new_default_and_refuses_other_changes(define):
    old, grown = define("a", "b"), define("b", "a", c=3)
    data = stored(old(1, 2), old)
    assert loaded(data, grown) == grown(a=1, b=2, c=3)
    assert "Item no longer fits" in refusal(loaded, data, define("a", "b", "c"))
    assert "Item no longer fits" in refusal(loaded, data, define("a"))


def test_a_removed_class_or_member_is_refused_and_never_loaded_as_none():
    assert "the result of step#1 cannot be rebuilt: it was recorded as the class Box" in refusal(
        loaded, stored(Box(1), Box), int | None
    )
    assert "BLUE" in refusal(loaded, stored(Colour.BLUE, Colour), Enum("Colour", "RED"))
