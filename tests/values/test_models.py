"""Pydantic models come back as they were, without being validated again."""

from datetime import datetime
from decimal import Decimal
from functools import cached_property
from typing import Generic, TypeVar

import pydantic
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field, PrivateAttr, RootModel, create_model, field_validator

from tests.values.trips import comes_back, loaded, refusal, stored, trip

T = TypeVar("T")


class Item(BaseModel, frozen=True):
    price: Decimal = Decimal(0)


class Open(BaseModel, extra="allow"):
    first: int = Field(0, alias="second")
    second: int = Field(0, alias="first")
    items: list[Item] = []


class Page(BaseModel, Generic[T]):
    rows: list[T]


@given(
    st.dictionaries(st.sampled_from(["first", "second", "$", "keys", "_x", "\n"]), st.integers()),
    st.lists(st.builds(Item, price=st.decimals(-9, 9, places=2)), max_size=2),
)
def test_aliases_extras_and_which_fields_were_set_all_come_back(given, items):
    model = Open(**given, items=items)
    back = trip(model, Open)
    assert (back, back.model_fields_set) == (model, model.model_fields_set)
    assert back.model_dump_json() == model.model_dump_json()


def test_no_validator_or_post_init_runs_again_and_private_attributes_are_kept():
    class Price(BaseModel):
        cents: int
        _seen: list = PrivateAttr(default_factory=list)

        @field_validator("cents")
        @classmethod
        def from_euros(cls, euros):
            return euros * 100

        def model_post_init(self, context):
            calls.append(self.cents)
            self._seen.append("made")

        @cached_property
        def handle(self):
            return object()

    calls = []
    price = Price(cents=2)
    assert price.handle
    back = trip(price, Price)
    assert (back.cents, back._seen, calls) == (200, ["made"], [200])


def test_a_root_model_comes_back_even_if_it_iterates_over_its_root():
    class Items(RootModel[list[Item]]):
        def __iter__(self):
            return iter(self.root)

    assert comes_back(Items([Item()]))
    assert comes_back(RootModel[int](1))
    assert trip(Items([Item()]), Items).model_dump() == [{"price": 0}]


def test_a_field_may_be_called_keys():
    assert comes_back(create_model("Ring", keys=(list[str], ...))(keys=["a"]))


def test_a_generic_model_comes_back_with_or_without_its_parameter():
    assert comes_back(Page[Item](rows=[Item()]), Page[Item])
    assert comes_back(Page(rows=[Item()]), Page[Item])


def test_a_pydantic_dataclass_comes_back():
    @pydantic.dataclasses.dataclass
    class Line:
        item: Item

    assert comes_back(Line(Item()))


def test_a_time_that_pydantic_parsed_keeps_its_offset():
    kind = create_model("Event", at=(datetime, ...))
    assert trip(kind(at="2025-01-01T00:00+05:30"), kind).at.isoformat().endswith("00:00+05:30")


def test_a_changed_model_takes_new_defaults_and_refuses_a_new_required_field():
    class Grown(Item):
        tags: list[str] = Field(default_factory=list)
        _hits: int = 0
        _cache: dict = PrivateAttr(default_factory=dict)

    Grown.__name__ = "Item"
    data = stored(Item(price=1), Item)
    assert loaded(data, Grown) == Grown(price=1)
    assert "field size was not recorded" in refusal(
        loaded, data, create_model("Item", size=(int, ...))
    )
