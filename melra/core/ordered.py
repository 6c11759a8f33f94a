"""A set that keeps its order of arrival."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

T = TypeVar("T")


class OrderedSet(Generic[T]):
    # A plain dict takes longer to find its first item the more were removed before it.
    __slots__ = ("_items",)

    def __init__(self, items: Iterable[T] = ()) -> None:
        self._items: OrderedDict[T, None] = OrderedDict.fromkeys(items)

    def __iter__(self) -> Iterator[T]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __contains__(self, item: object) -> bool:
        return item in self._items

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OrderedSet) and self._items == other._items

    def __repr__(self) -> str:
        return f"OrderedSet({list(self)})"

    def first(self) -> T:
        return next(iter(self._items))

    def include(self, item: T, wanted: bool = True) -> None:
        if wanted:
            self._items[item] = None
        else:
            self._items.pop(item, None)
