"""Dataclasses, enums, models, structs and named tuples, taken apart and put together again.

A value comes back with the fields that it had, and no constructor or validator runs again. The
exception is a struct's `__post_init__`, which cannot be avoided; what it changes is put back.
"""

import dataclasses
import sys
from enum import Enum, Flag
from functools import cached_property
from types import MemberDescriptorType
from typing import Any

from msgspec import Struct, structs

Fields = dict[str, Any]


def is_rebuildable(kind: type) -> bool:
    return (
        dataclasses.is_dataclass(kind)
        or issubclass(kind, Enum | Struct)
        or is_model(kind)
        or (issubclass(kind, tuple) and hasattr(kind, "_fields"))
    )


def is_model(kind: type) -> bool:
    # The module is listed before its class exists, while another thread is importing it.
    model = getattr(sys.modules.get("pydantic.main"), "BaseModel", None)
    return model is not None and issubclass(kind, model)


def slots(kind: type) -> dict[str, MemberDescriptorType]:
    """Where its instances keep attributes outside their `__dict__`."""
    return {
        name: each
        for base in reversed(kind.__mro__)
        for name, each in vars(base).items()
        if type(each) is MemberDescriptorType and not name.startswith("__")
    }


def take_apart(value: Any) -> Fields:
    kind = type(value)
    if isinstance(value, Enum):
        return {"value": value.value} if isinstance(value, Flag) else {"name": value.name}
    if isinstance(value, tuple):
        return {**dict(zip(kind._fields, value, strict=True)), **_attributes(value)}
    if isinstance(value, Struct):
        return {**structs.asdict(value), **_attributes(value)}
    if is_model(kind):
        hidden = {
            "__unset__": sorted(set(kind.model_fields) - value.model_fields_set),
            "__extra__": value.__pydantic_extra__,
            "__private__": value.__pydantic_private__,
        }
        return {**_attributes(value), **{key: item for key, item in hidden.items() if item}}
    declared = (*(field.name for field in dataclasses.fields(value)), *slots(kind))
    held = {name: getattr(value, name) for name in declared if hasattr(value, name)}
    return {**held, **_attributes(value)}


def put_together(kind: Any, fields: Fields) -> Any:
    """Raises if the class has since gained a field with no default, or lost an enum member."""
    if issubclass(kind, Enum):
        return kind(fields["value"]) if issubclass(kind, Flag) else kind[fields["name"]]
    if issubclass(kind, Struct):
        return _struct(kind, dict(fields))
    if issubclass(kind, tuple):
        return _named_tuple(kind, dict(fields))
    return (_model if is_model(kind) else _dataclass)(kind, dict(fields))


def _attributes(value: Any) -> Fields:
    return {
        name: item
        for name, item in getattr(value, "__dict__", {}).items()
        if name != "__orig_class__"
        and not isinstance(getattr(type(value), name, None), cached_property)
    }


def _struct(kind: Any, fields: Fields) -> Any:
    declared = {name: fields.pop(name) for name in kind.__struct_fields__ if name in fields}
    made = kind(**declared)
    for name, item in declared.items():
        structs.force_setattr(made, name, item)
    return _with_attributes(made, fields)


def _named_tuple(kind: Any, fields: Fields) -> Any:
    fields = {**kind._field_defaults, **fields}
    if missing := [name for name in kind._fields if name not in fields]:
        raise _not_recorded(missing[0])
    made = tuple.__new__(kind, [fields.pop(name) for name in kind._fields])
    return _with_attributes(made, fields)


def _dataclass(kind: Any, fields: Fields) -> Any:
    for field in dataclasses.fields(kind):
        if field.name in fields:
            continue
        if field.default is not dataclasses.MISSING:
            fields[field.name] = field.default
        elif field.default_factory is not dataclasses.MISSING:
            fields[field.name] = field.default_factory()
        elif field.init:
            raise _not_recorded(field.name)
    made = object.__new__(kind)
    for name, item in fields.items():
        object.__setattr__(made, name, item)
    return made


def _model(kind: Any, fields: Fields) -> Any:
    unset, extra = fields.pop("__unset__", ()), fields.pop("__extra__", {})
    private = fields.pop("__private__", {})
    given = {*(name for name in kind.model_fields if name in fields), *extra} - set(unset)
    for name, field in kind.model_fields.items():
        if name not in fields:
            if field.is_required():
                raise _not_recorded(name)
            fields[name] = field.get_default(call_default_factory=True, validated_data=fields)
    undefined = sys.modules["pydantic_core"].PydanticUndefined
    for name, attribute in kind.__private_attributes__.items():
        if name not in private and attribute.default_factory:
            private[name] = attribute.default_factory()
        elif name not in private and attribute.default is not undefined:
            private[name] = attribute.get_default()
    # Not by model_construct, which runs model_post_init and takes names for aliases.
    made = object.__new__(kind)
    vars(made).update({name: fields.pop(name) for name in kind.model_fields}, **fields)
    state = {
        "__pydantic_fields_set__": given,
        "__pydantic_extra__": extra if extra or kind.model_config.get("extra") == "allow" else None,
        "__pydantic_private__": private if kind.__private_attributes__ else None,
    }
    for name, item in state.items():
        if item is not None or not kind.__pydantic_root_model__:
            object.__setattr__(made, name, item)
    return made


def _with_attributes(made: Any, attributes: Fields) -> Any:
    if attributes and not hasattr(made, "__dict__"):
        raise TypeError(f"it has no field {next(iter(attributes))} any more")
    if attributes:
        vars(made).update(attributes)
    return made


def _not_recorded(name: str) -> TypeError:
    return TypeError(f"its field {name} was not recorded, and has no default")
