"""pydantic's errors in our words: where each is, and what to write there."""

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, get_args, get_origin

from melra.document import BadFields
from melra.spec import shapes
from melra.spec.shapes import join, path_of
from melra.spec.suggestions import suggest

if TYPE_CHECKING:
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
    "datetime_type": "a time, such as 2030-01-01T00:00:00Z",
}
_LIMITS = {
    "greater_than_equal": "must be at least {ge:,}",
    "less_than_equal": "must be at most {le:,}",
    "string_too_short": "may not be empty",
    "string_too_long": "is too long; it takes at most {max_length:,} characters",
    "too_long": "is too long; it takes at most {max_length:,} items",
    "datetime_parsing": "must be a time, such as 2030-01-01T00:00:00Z",
}


def locate(shape: Any, error: "ErrorDetails") -> tuple[list[str | int], Any, Any]:
    """The keys that lead to an error, the shape that holds it, and the shape that it missed."""
    keys, holder = [], None
    for key in error["loc"]:
        if union := shapes.tagged(shape):
            shape = union.members.get(str(key))
        else:
            holder, shape = shape, shapes.inside(shape, key)
            keys.append(key)
    return keys, holder, shape


def describe(shape: Any, error: "ErrorDetails", path: str) -> list[tuple[str, str]]:
    keys, holder, shape = locate(shape, error)
    path = path_of(keys, path)
    kind, context, found = error["type"], error.get("ctx", {}), error["input"]

    if isinstance(fields := context.get("error"), BadFields):
        return [(join(path, key), message) for key, message in fields.messages.items()]
    if kind.startswith("union_tag") and (union := shapes.tagged(shape)):
        # A tag that is there but unknown has been reported with the spelling.
        return [(join(path, union.key), f"is required. Use one of: {', '.join(union.members)}")]
    if kind == "literal_error" and get_origin(shape) is Literal:
        return [(path, not_an_option(found, get_args(shape)))]
    if kind == "missing" and get_origin(shape) is Literal:
        return [(path, f"is required. Use one of: {', '.join(get_args(shape))}")]
    if kind == "missing":
        return [(path, "is required; add it")]
    if kind == "tuple_type" and shapes.outline(shape).lone:
        return [(path, f"must be an object, in braces, or a list of them, not {_type_name(found)}")]
    if kind in _EXPECTED and keys == ["schedule"] and type(found) in (str, int):
        example = f"{{{'cron' if isinstance(found, str) else 'every'}: {_quoted(found)}}}"
        return [(path, f"must be an object, not {_type_name(found)}; write {example}")]
    if kind in _EXPECTED:
        return [(path, f"must be {_EXPECTED[kind]}, not {_type_name(found)}")]
    if kind in _LIMITS:
        return [(path, _LIMITS[kind].format(**context))]
    if kind == "string_pattern_mismatch":
        return [(path, f"{_quoted(found)} is not allowed. {shapes.description(holder, keys[-1])}")]
    if kind == "too_short":
        # Items that were themselves refused do not count towards the length.
        return [] if found else [(path, "needs at least one item")]
    return [(path, error["msg"].replace("Input should", "should"))]


def not_an_option(found: Any, options: Iterable[Any]) -> str:
    names = [each if isinstance(each, str) else json.dumps(each) for each in options]
    word = found if isinstance(found, str) else ""
    return f"{_quoted(found)} is not supported. {suggest(word, names)}"


def _quoted(value: Any) -> str:
    text = repr(value) if isinstance(value, str) else json.dumps(value)
    return text if len(text) <= _MAX_QUOTED_CHARS else f"{text[:_MAX_QUOTED_CHARS]}..."


def _type_name(value: Any) -> str:
    names = {str: "a string", list: "a list", dict: "an object", int: "a number"}
    return names.get(type(value)) or json.dumps(value)
