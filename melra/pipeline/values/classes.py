"""The classes that are rebuilt from an annotation, taken apart and put together again.

No constructor or validator runs twice: a value comes back with the fields that it had.
"""

import dataclasses
import sys
from collections import deque
from collections.abc import Iterator
from enum import Enum, Flag
from functools import cached_property
from typing import Any, get_args, get_origin, get_type_hints, is_typeddict

from msgspec import Struct, structs

Fields = dict[str, Any]

_INDIRECTIONS = ("__value__", "__supertype__", "__bound__")
# Annotating with a class from one of these says nothing about which subclass to rebuild.
_TOO_GENERAL = {"abc", "builtins", "collections", "enum", "msgspec", "pydantic", "typing"}


class Classes:
    """The classes that an annotation leads to, by name."""

    def __init__(self, annotation: Any = Any, *, accepts_any: bool = False) -> None:
        self._annotation = annotation
        self._accepts_any = accepts_any
        self._by_name: dict[str, type] = {}

    def find(self, name: str) -> type | None:
        if name not in self._by_name:
            # Looked for again on a miss, since a subclass may have been defined meanwhile.
            for kind in _reachable(self._annotation):
                self._by_name.setdefault(kind.__name__, kind)
        return self._by_name.get(name)

    def rebuilds(self, kind: type) -> bool:
        return self._accepts_any or self.find(kind.__name__) is kind


def is_rebuildable(kind: type) -> bool:
    return (
        dataclasses.is_dataclass(kind)
        or issubclass(kind, Enum | Struct)
        or _is_model(kind)
        or (issubclass(kind, tuple) and hasattr(kind, "_fields"))
    )


def take_apart(value: Any) -> Fields:
    kind = type(value)
    if isinstance(value, Enum):
        return {"value": value.value} if isinstance(value, Flag) else {"name": value.name}
    if isinstance(value, tuple):
        return dict(value._asdict())  # type: ignore[attr-defined]
    if isinstance(value, Struct):
        return structs.asdict(value)
    if _is_model(kind):
        unset = sorted(set(kind.model_fields) - value.model_fields_set)
        hidden = {"__unset__": unset, "__private__": value.__pydantic_private__}
        return {**dict(value), **{key: item for key, item in hidden.items() if item}}
    declared = (field.name for field in dataclasses.fields(value))
    return {
        name: getattr(value, name)
        for name in (*declared, *getattr(value, "__dict__", ()))
        if hasattr(value, name)
        and name != "__orig_class__"
        and not isinstance(getattr(kind, name, None), cached_property)
    }


def put_together(kind: Any, fields: Fields) -> Any:
    """Raises if the class has since gained a field with no default, or lost an enum member."""
    if issubclass(kind, Enum):
        return kind(fields["value"]) if issubclass(kind, Flag) else kind[fields["name"]]
    if issubclass(kind, Struct):
        made = kind(**fields)
        for name, item in fields.items():
            structs.force_setattr(made, name, item)
        return made
    if issubclass(kind, tuple):
        return kind(**fields)
    return _model(kind, fields) if _is_model(kind) else _dataclass(kind, fields)


def _dataclass(kind: Any, fields: Fields) -> Any:
    for field in dataclasses.fields(kind):
        if field.name in fields:
            continue
        if field.default is not dataclasses.MISSING:
            fields[field.name] = field.default
        elif field.default_factory is not dataclasses.MISSING:
            fields[field.name] = field.default_factory()
        elif field.init:
            raise TypeError(f"its field {field.name} was not recorded, and has no default")
    made = object.__new__(kind)
    for name, item in fields.items():
        object.__setattr__(made, name, item)
    return made


def _model(kind: Any, fields: Fields) -> Any:
    unset, private = fields.pop("__unset__", ()), fields.pop("__private__", None)
    for name, field in kind.model_fields.items():
        if name not in fields and field.is_required():
            raise TypeError(f"its field {name} was not recorded, and has no default")
    made = kind.model_construct(set(fields) - set(unset), **fields)
    # model_construct looks for aliases first, which could swap two fields.
    made.__dict__.update({name: fields[name] for name in kind.model_fields if name in fields})
    if private:
        made.__pydantic_private__.update(private)
    return made


def _is_model(kind: type) -> bool:
    pydantic = sys.modules.get("pydantic.main")
    return pydantic is not None and issubclass(kind, pydantic.BaseModel)


def _reachable(annotation: Any) -> Iterator[type]:
    # Kept by id, since not every annotation can be hashed; the dict keeps each id in use.
    seen: dict[int, Any] = {}
    waiting = deque([annotation])
    while waiting:
        if id(each := waiting.popleft()) not in seen:
            seen[id(each)] = each
            if isinstance(each, type) and is_rebuildable(each):
                yield each
            waiting += _leads_to(each)


def _leads_to(annotation: Any) -> list[Any]:
    if isinstance(annotation, Enum):
        return [type(annotation)]  # from Literal[Colour.RED]
    if not isinstance(annotation, type):
        # Behind an alias made by `type`, a NewType, and a TypeVar.
        behind = (getattr(annotation, name, None) for name in _INDIRECTIONS)
        return [get_origin(annotation), *get_args(annotation), *behind]
    has_fields = is_rebuildable(annotation) or is_typeddict(annotation)
    general = annotation.__module__.partition(".")[0] in _TOO_GENERAL
    return [
        *(_field_annotations(annotation) if has_fields else ()),
        *(() if general else type.__subclasses__(annotation)),
    ]


def _field_annotations(kind: Any) -> list[Any]:
    if _is_model(kind):
        return [field.annotation for field in kind.model_fields.values()]
    try:
        return list(get_type_hints(kind, localns={kind.__name__: kind}).values())
    except (NameError, TypeError):
        return list(getattr(kind, "__annotations__", {}).values())
