"""Finding one's way in the types of the documents, beside the JSON that is meant to fit them."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from functools import cache, reduce
from types import NoneType, UnionType
from typing import Annotated, Any, Generic, NamedTuple, TypeVar, Union, get_args, get_origin

from melra.document import MAY_STAND_ALONE, TaggedBy, camel_case

T = TypeVar("T")


class Tagged(NamedTuple):
    """A union whose members are told apart by the value of one key."""

    key: str
    members: dict[str, Any]


class Outline(NamedTuple):
    """What a walk asks of a shape at every step."""

    fields: dict[str, Any]  # a document's shapes, by key
    of_values: Any  # the shape under any other key of an object
    of_items: Any  # that of a list's items
    union: Tagged | None
    is_text: bool
    is_whole: bool
    lone: Any  # the shape of an object that stands for a list of one


class ByShape(Generic[T]):
    """A cache that goes by identity, since hashing a union of documents is slow."""

    _MOST_KEPT = 4096

    def __init__(self, make: Callable[[Any], T]) -> None:
        self._make = make
        self._kept: dict[int, tuple[T, Any]] = {}  # with the shape, which keeps its id in use

    def of(self, shape: Any) -> T:
        if (known := self._kept.get(id(shape))) is None:
            if len(self._kept) >= self._MOST_KEPT:
                self._kept.clear()
            known = self._kept[id(shape)] = self._make(shape), shape
        return known[0]


def _outline(shape: Any) -> Outline:
    origin, arguments = get_origin(shape), get_args(shape)
    of_values = arguments[1] if origin is dict else None
    bare = arguments[0] if origin is Annotated else shape
    return Outline(
        fields(shape) if is_document(shape) else {},
        of_values,
        arguments[0] if origin is tuple else of_values,
        _tagged(*arguments[:2]) if origin is Annotated else None,
        bare is str,
        bare is int,
        arguments[0] if origin is tuple and arguments[0] in MAY_STAND_ALONE else None,
    )


outline = ByShape(_outline).of


def join(path: str, key: str | int) -> str:
    if isinstance(key, int):
        return f"{path}[{key}]"
    return f"{path}.{key}" if path else key


def path_of(keys: Iterable[str | int], start: str = "") -> str:
    return reduce(join, keys, start)


def children(raw: Any) -> Iterable[tuple[Any, Any]]:
    """The keys and values of an object, or the positions and items of a list."""
    return raw.items() if isinstance(raw, dict) else enumerate(raw) if isinstance(raw, list) else ()


def find(
    wanted: tuple[Any, ...], shape: Any, raw: Any, path: str
) -> Iterator[tuple[str, Any, Any]]:
    """The path, shape and JSON of each outermost part of `raw` that is meant as one of `wanted`."""
    if id(shape) in map(id, wanted):
        yield path, shape, raw
    elif isinstance(raw, dict | list):
        shape = narrowed(shape, raw)
        for key, item in children(raw):
            if inner := inside(shape, key):
                yield from find(wanted, inner, item, join(path, key))


def narrowed(shape: Any, raw: Any) -> Any:
    """Of a tagged union, the member that an object's tag names, or None. Any other shape stays."""
    if not isinstance(raw, dict):
        return shape
    found = outline(shape)
    if union := found.union:
        return union.members.get(str(raw.get(union.key)))
    return found.lone or shape


def inside(shape: Any, key: str | int) -> Any:
    found = outline(shape)
    return found.of_items if isinstance(key, int) else found.fields.get(key, found.of_values)


def is_document(shape: Any) -> bool:
    return isinstance(shape, type) and hasattr(shape, "__dataclass_fields__")


@cache
def fields(shape: Any) -> dict[str, Any]:
    return {
        camel_case(field.name): _not_optional(field.type) for field in dataclasses.fields(shape)
    }


def description(shape: Any, key: str | int) -> str:
    declared = dataclasses.fields(shape) if is_document(shape) else ()
    return next(
        (f.metadata.get("description", "") for f in declared if camel_case(f.name) == key), ""
    )


def tagged(shape: Any) -> Tagged | None:
    return outline(shape).union


def _tagged(union: Any, tag: Any) -> Tagged | None:
    if not isinstance(tag, TaggedBy):
        return None
    members = {get_args(fields(member)[tag.key])[0]: member for member in get_args(union)}
    return Tagged(tag.key, members)


def members(union: Any) -> dict[str, Any]:
    found = tagged(union)
    assert found is not None
    return found.members


def _not_optional(shape: Any) -> Any:
    if get_origin(shape) in (Union, UnionType) and NoneType in get_args(shape):
        return get_args(shape)[0]
    return shape
