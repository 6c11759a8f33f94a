"""Annotations that are text lead to the same classes."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from functools import partial
from typing import TYPE_CHECKING, Final, NamedTuple, NotRequired, TypedDict

import pytest

from melra.effects.python.signature import Signature
from tests.values.trips import comes_back, refusal

if TYPE_CHECKING:
    from fractions import Fraction


@dataclass
class Leaf:
    name: str = "leaf"


class Pair(NamedTuple):
    leaf: Leaf


class Row(TypedDict):
    leaf: NotRequired[Leaf]


@dataclass
class Tree:
    class Season(Enum):
        SPRING = 1

    season: Season
    leaf: Final[Leaf]
    children: list[Tree]
    share: Fraction | None = None


def passes_through(function, value):
    signature = Signature(function)
    return signature.decode(signature.encode([value], {}, "f#1"), "f#1") == ((value,), {})


def test_fields_are_resolved_although_one_is_only_for_type_checkers():
    assert comes_back(Tree(Tree.Season.SPRING, Leaf(), [Tree(Tree.Season.SPRING, Leaf(), [])]))
    assert comes_back(Pair(Leaf()))
    assert comes_back({"leaf": Leaf()}, Row)


def takes(leaf: list[Leaf | Fraction]): ...


class Taker:
    def __call__(self, leaf: list[Leaf]): ...


@pytest.mark.parametrize("function", [takes, partial(takes), Taker(), Taker().__call__])
def test_the_parameters_of_any_callable_are_resolved(function):
    assert passes_through(function, [Leaf()])


def test_a_local_class_is_found_if_the_function_uses_it():
    @dataclass
    class Local:
        more: Local | None

    def uses(value: Local):
        return Local, assigned_later

    def only_names(value: Local): ...

    assert passes_through(uses, Local(Local(None)))
    assert "at the top of the module" in refusal(passes_through, only_names, Local(None))
    assigned_later = None
