"""Reading a document that is plainly valid, without the wait for pydantic's import.

The rules are those that its classes declare. This refuses nothing: whatever it is not sure of,
such as a date or a number that stands for a text, it leaves to `validate`.
"""

import dataclasses
import re
from collections.abc import Callable, Mapping
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

from melra.document import camel_case
from melra.spec.shapes import is_document

T = TypeVar("T")

_MAX_EXACT_NUMBER = 2**53
_LIMITS: dict[str, Callable[[Any, Any], object]] = {
    "description": lambda value, text: True,
    "ge": lambda value, least: value >= least,
    "le": lambda value, most: value <= most,
    "min_length": lambda value, least: len(value) >= least,
    "max_length": lambda value, most: len(value) <= most,
    # Beyond these characters, Python's patterns and pydantic's differ.
    "pattern": lambda text, form: text.isascii() and text.isprintable() and re.search(form, text),
}


def read(shape: type[T], raw: Any) -> T | None:
    """What `validate` would give, or None if only that can tell."""
    try:
        value: T = _value(shape, raw)
    except ValueError:
        return None
    return value


def _value(shape: Any, raw: Any) -> Any:
    origin, inner = get_origin(shape), get_args(shape)
    if origin in (Union, UnionType) and inner[1:] == (NoneType,):
        return None if raw is None else _value(inner[0], raw)
    if origin is Literal and any(type(each) is type(raw) and each == raw for each in inner):
        return raw
    if origin is tuple and inner[1:] == (...,) and isinstance(raw, list):
        return tuple(_value(inner[0], item) for item in raw)
    if origin is dict and inner[0] is str and isinstance(raw, dict):
        return {_value(str, key): _value(inner[1], item) for key, item in raw.items()}
    if is_document(shape) and isinstance(raw, dict):
        return _document(shape, raw)
    if shape is bool and type(raw) is bool:
        return raw
    if shape is str and type(raw) is str:
        return raw.encode().decode()  # which half of a surrogate pair does not survive
    if shape in (int, float) and type(raw) in (int, shape) and abs(raw) < _MAX_EXACT_NUMBER:
        return shape(raw)
    raise ValueError


def _document(shape: Any, raw: dict[str, Any]) -> Any:
    given = {}
    for field in dataclasses.fields(shape):
        if (key := camel_case(field.name)) in raw:
            given[field.name] = _within(field.metadata, _value(field.type, raw[key]))
        elif field.default is dataclasses.MISSING:
            raise ValueError
    if len(given) != len(raw):
        raise ValueError
    return shape(**given)


def _within(limits: Mapping[str, Any], value: Any) -> Any:
    for name, limit in limits.items():
        if name not in _LIMITS or not (value is None or _LIMITS[name](value, limit)):
            raise ValueError
    return value
