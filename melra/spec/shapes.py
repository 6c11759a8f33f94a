"""Finding one's way in the types of the documents, beside the JSON that is meant to fit them."""

import dataclasses
from collections.abc import Iterable, Iterator
from functools import cache, reduce
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

from melra.document import TaggedBy, camel_case


class Tagged(NamedTuple):
    """A union whose members are told apart by the value of one key."""

    key: str
    members: dict[str, Any]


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
    if shape in wanted:
        yield path, shape, raw
        return
    shape = narrowed(shape, raw)
    for key, item in children(raw):
        if inner := inside(shape, key):
            yield from find(wanted, inner, item, join(path, key))


def narrowed(shape: Any, raw: Any) -> Any:
    """Of a tagged union, the member that an object's tag names, or None. Any other shape stays."""
    if isinstance(raw, dict) and (union := tagged(shape)):
        return union.members.get(str(raw.get(union.key)))
    return shape


def inside(shape: Any, key: str | int) -> Any:
    if is_document(shape):
        return fields(shape).get(str(key))
    origin, arguments = get_origin(shape), get_args(shape)
    if origin is tuple and isinstance(key, int):
        return arguments[0]
    return arguments[1] if origin is dict else None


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


@cache
def tagged(shape: Any) -> Tagged | None:
    if get_origin(shape) is not Annotated or not isinstance(get_args(shape)[1], TaggedBy):
        return None
    union, tag = get_args(shape)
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
