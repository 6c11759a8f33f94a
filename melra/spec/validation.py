"""Validating documents with pydantic, and turning its errors into problems with remedies."""

import dataclasses
import json
from collections.abc import Iterable
from difflib import get_close_matches
from functools import cache
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, Literal, Union, get_args, get_origin

from melra.document import BadFields, TaggedBy, camel_case
from melra.errors import Problem

if TYPE_CHECKING:
    from pydantic import TypeAdapter
    from pydantic_core import ErrorDetails

_MAX_QUOTED_CHARS = 60
_EXPECTED = {
    "string_type": "a string, in double quotes",
    "int_type": "a whole number",
    "float_type": "a number",
    "bool_type": "true or false",
    "tuple_type": "a list, in square brackets",
    "dict_type": "an object, in braces",
    "dataclass_type": "an object, in braces",
    "dataclass_exact_type": "an object, in braces",
    "model_attributes_type": "an object, in braces",
}


@cache
def adapter_for(shape: Any) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter

    return TypeAdapter(shape)


def encode(shape: Any, value: Any) -> bytes:
    """The stored form, with every default spelled out so that no upgrade can change it."""
    return adapter_for(shape).dump_json(value, by_alias=True)


def validate(shape: Any, raw: Any, code: str, path: str = "") -> tuple[Any, list[Problem]]:
    """The document, or None and everything that is wrong with it."""
    from pydantic import ValidationError

    # pydantic lets a field's Python name pass in JSON, so unknown keys are found here.
    problems, meant = [], set()
    for parent, key, known in _unknown_keys(shape, raw, path):
        problems.append(Problem(code, join(parent, key), f"unknown key. {suggest(key, known)}"))
        meant.add(join(parent, nearest(key, known) or ""))
    try:
        value = adapter_for(shape).validate_json(json.dumps(raw))
    except ValidationError as invalid:
        for error in invalid.errors(include_url=False):
            for where, message in _describe(shape, error, path):
                if not (error["type"] == "missing" and where in meant):
                    problems.append(Problem(code, where, message))
        return None, problems
    return (None, problems) if problems else (value, [])


def join(path: str, key: str | int) -> str:
    return f"{path}[{key}]" if isinstance(key, int) else f"{path}.{key}".removeprefix(".")


def nearest(word: str, known: Iterable[str]) -> str | None:
    def plain(text: str) -> str:
        return text[:200].lower().replace("_", "").replace("-", "")

    by_plain = {plain(each): each for each in known}
    close = get_close_matches(plain(word), by_plain, n=1)
    close = close or [each for each in by_plain if len(word) > 3 and plain(word) in each]
    return by_plain[close[0]] if close else None


def suggest(word: str, known: Iterable[str]) -> str:
    options = list(known)
    if best := nearest(word, options):
        return f"Did you mean {best!r}?"
    return f"Use one of: {', '.join(options)}"


def _describe(shape: Any, error: "ErrorDetails", path: str) -> list[tuple[str, str]]:
    for key in error["loc"]:
        tagged = _tagged(shape)
        shape = tagged[1].get(str(key)) if tagged else _inside(shape, key)
        path = path if tagged else join(path, key)
    kind, context, found = error["type"], error.get("ctx", {}), error["input"]

    if kind == "unexpected_keyword_argument":
        return []
    if isinstance(fields := context.get("error"), BadFields):
        return [(join(path, key), message) for key, message in fields.messages.items()]
    if kind.startswith("union_tag") and (tagged := _tagged(shape)):
        key, options = tagged
        if kind == "union_tag_not_found":
            return [(join(path, key), f"is required. Use one of: {', '.join(options)}")]
        return [(join(path, key), _not_an_option(context["tag"], options))]
    if kind == "literal_error" and get_origin(shape) is Literal:
        return [(path, _not_an_option(found, get_args(shape)))]
    if kind == "missing":
        return [(path, "is required; add it")]
    if kind in _EXPECTED:
        return [(path, f"must be {_EXPECTED[kind]}, not {_type_name(found)}")]
    if kind == "too_short":
        # Items that were themselves refused do not count towards the length.
        return [] if found else [(path, "needs at least one item")]
    return [(path, error["msg"].replace("Input should", "should").replace("Tuple", "The list"))]


def _not_an_option(found: Any, options: Iterable[Any]) -> str:
    names = [each if isinstance(each, str) else json.dumps(each) for each in options]
    return f"{repr(found)[:_MAX_QUOTED_CHARS]} is not supported. {suggest(str(found), names)}"


def _type_name(value: Any) -> str:
    names = {str: "a string", list: "a list", dict: "an object", int: "a number"}
    return names.get(type(value)) or json.dumps(value)


def _unknown_keys(shape: Any, raw: Any, path: str) -> Iterable[tuple[str, str, list[str]]]:
    if isinstance(raw, dict) and (tagged := _tagged(shape)):
        shape = tagged[1].get(str(raw.get(tagged[0])))
    if isinstance(raw, dict) and _is_document(shape):
        known = _fields(shape)
        yield from ((path, key, list(known)) for key in raw if key not in known)
    items = (
        raw.items() if isinstance(raw, dict) else enumerate(raw) if isinstance(raw, list) else ()
    )
    for key, item in items:
        if isinstance(item, dict | list) and (inner := _inside(shape, key)):
            yield from _unknown_keys(inner, item, join(path, key))


def _inside(shape: Any, key: str | int) -> Any:
    if _is_document(shape):
        return _fields(shape).get(str(key))
    origin, arguments = get_origin(shape), get_args(shape)
    if origin is tuple and isinstance(key, int):
        return arguments[0]
    return arguments[1] if origin is dict else None


def _is_document(shape: Any) -> bool:
    return dataclasses.is_dataclass(shape)


@cache
def _fields(shape: Any) -> dict[str, Any]:
    return {
        camel_case(field.name): _not_optional(field.type) for field in dataclasses.fields(shape)
    }


def _not_optional(shape: Any) -> Any:
    if get_origin(shape) in (Union, UnionType) and NoneType in get_args(shape):
        return get_args(shape)[0]
    return shape


@cache
def _tagged(shape: Any) -> tuple[str, dict[str, Any]] | None:
    """For a tagged union: the key that tells its members apart, and the member for each tag."""
    if get_origin(shape) is not Annotated or not isinstance(get_args(shape)[1], TaggedBy):
        return None
    union, tag = get_args(shape)
    members = {get_args(_fields(member)[tag.key])[0]: member for member in get_args(union)}
    return tag.key, members
