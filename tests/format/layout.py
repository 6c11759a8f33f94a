"""Every shape that reaches the log, as text. It changes only with the format."""

import dataclasses
import re
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin, get_type_hints

from msgspec import NODEFAULT, Struct, structs

from melra.core.events import BY_TYPE
from melra.log.postgres import schema as postgres
from melra.log.sqlite import schema as sqlite
from melra.spec.definition import Node
from melra.spec.request import Request


def layout():
    # Requests are stored as JSON, and so is a node whose own fields hold expressions.
    lines, found = [], dict.fromkeys([*BY_TYPE.values(), Request, *get_args(get_args(Node)[0])])
    while len(lines) < len(found):
        lines.append(_described(list(found)[len(lines)], found))
    tables = [sqlite.EVENTS, sqlite.DERIVED, postgres.EVENTS, postgres.DERIVED, postgres.APPEND]
    return "\n".join([*sorted(lines), *tables])


def shapes(listing):
    """By name: an enum's values, as a set, or else the lines of its fields."""
    found = re.findall(
        r"^(\w+(?: as \S+)?)(?:: (.*))?((?:\n    .*)*)", listing.split("\n\n")[0], re.M
    )
    return {
        name: set(values.split(" | ")) if values else fields.split("\n")[1:]
        for name, values, fields in found
    }


def _described(kind, found):
    if issubclass(kind, Enum):
        return f"{kind.__name__}: {' | '.join(each.value for each in kind)}"
    if issubclass(kind, Struct):
        fields = [(each.name, each.type, each.default) for each in structs.fields(kind)]
        stored_as = (
            vars(kind).get("type") if kind in BY_TYPE.values() else kind.__struct_config__.tag
        )
    else:
        types, stored_as = get_type_hints(kind), None
        fields = [(each.name, types[each.name], each.default) for each in dataclasses.fields(kind)]
    parts = (
        f"\n    {name}: {_named(annotation, found)}"
        + ("" if default in (NODEFAULT, dataclasses.MISSING) else f" = {default!r}")
        for name, annotation, default in fields
    )
    return kind.__name__ + (f" as {stored_as}" if stored_as else "") + "".join(parts)


def _named(annotation, found):
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _named(parts[0], found)
    if origin is Literal:
        return " | ".join(map(repr, parts))
    if origin in (Union, UnionType):
        return " | ".join(_named(each, found) for each in parts)
    if origin:
        return f"{origin.__name__}[{', '.join(_named(each, found) for each in parts)}]"
    if annotation in (NoneType, ...):
        return "None" if annotation is NoneType else "..."
    if issubclass(annotation, Enum | Struct) or dataclasses.is_dataclass(annotation):
        found[annotation] = None
    return annotation.__name__
