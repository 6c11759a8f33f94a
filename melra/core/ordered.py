"""A set that keeps its order of arrival."""

from collections import OrderedDict
from typing import TypeVar

T = TypeVar("T")


class OrderedSet(OrderedDict[T, None]):
    # A plain dict takes longer to find its first item the more were removed before it.
    __slots__ = ()

    def first(self) -> T:
        return next(iter(self))

    def include(self, item: T, wanted: bool = True) -> None:
        if wanted:
            self[item] = None
        else:
            self.pop(item, None)
