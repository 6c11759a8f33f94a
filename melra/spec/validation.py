"""Validating documents with pydantic, and turning its errors into problems with remedies."""

import json
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, get_args, get_origin

from melra.document import BadFields
from melra.errors import Problem
from melra.spec import shapes, written
from melra.spec.shapes import join
from melra.spec.suggestions import nearest, suggest
from melra.spec.written import as_text_where_wanted

if TYPE_CHECKING:
    from pydantic import TypeAdapter
    from pydantic_core import ErrorDetails

__all__ = [
    "adapter_for",
    "as_text_where_wanted",
    "encode",
    "nearest",
    "suggest",
    "validate",
    "without_schema",
]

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


@cache
def adapter_for(shape: Any) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter

    return TypeAdapter(shape)


def encode(shape: Any, value: Any) -> bytes:
    """The stored form, with every default spelled out so that no upgrade can change it."""
    return adapter_for(shape).dump_json(value, by_alias=True)


def as_written(shape: Any, value: Any) -> Any:
    """A typed document as the JSON that a person would write for it."""
    return adapter_for(shape).dump_python(value, mode="json", by_alias=True, exclude_defaults=True)


def without_schema(raw: Any) -> Any:
    """Editors read `$schema`, and keys that begin `x-` hold anchors. They mean nothing to us."""
    if not isinstance(raw, dict):
        return raw
    kept = {k: v for k, v in raw.items() if k != "$schema" and not k.startswith("x-")}
    return written.with_spellings(kept, written.spellings_in(raw))


def validate(shape: Any, raw: Any, code: str, path: str = "") -> tuple[Any, list[Problem]]:
    """The document, or None and everything that is wrong with it."""
    # pydantic lets a field's Python name pass in JSON, and does not look behind a mistyped tag.
    spelling = _Spelling()
    mended = json.dumps(spelling.mend(shape, raw, path))
    value, errors = _attempt(shape, mended)
    if not errors and not spelling.faults:
        return value, []

    faults = spelling.faults
    for error in [*errors, *_rules_behind(shape, mended, errors)]:
        for where, message in _describe(shape, error, path):
            is_rule = error["type"] == "value_error"
            if where not in spelling.meant and not (is_rule and _follows(where, message, spelling)):
                faults.setdefault(where, message)
    return None, [Problem(code, where, message) for where, message in faults.items()]


def _follows(where: str, rule: str, spelling: "_Spelling") -> bool:
    """Whether a rule is broken only for want of something that has been reported already."""
    alternatives = (join(where.rpartition(".")[0], key) for key in rule.split("`")[1::2])
    has_faulty_part = any(each.startswith(f"{where}.") for each in spelling.faults)
    return has_faulty_part or not spelling.meant.isdisjoint(alternatives)


def _attempt(shape: Any, text: str) -> tuple[Any, list["ErrorDetails"]]:
    from pydantic import ValidationError

    try:
        return adapter_for(shape).validate_json(text), []
    except ValidationError as invalid:
        return None, invalid.errors(include_url=False)


def _rules_behind(shape: Any, text: str, errors: list["ErrorDetails"]) -> list["ErrorDetails"]:
    """Rules that span fields run only once each field is sound, so try without the unsound."""
    raw, left_out = json.loads(text), set()
    for error in errors:
        keys, holder = _locate(shape, error)[0], raw
        while keys and isinstance(keys[-1], int):
            keys.pop()
        with suppress(LookupError):  # it was missing, or went with an earlier error
            for key in keys[:-1]:
                holder = holder[key]
            del holder[keys[-1]]
            left_out.add(str(keys[-1]))
    rules = (each for each in _attempt(shape, json.dumps(raw))[1] if each["type"] == "value_error")
    # One that asks for either of two keys would only be missing what was left out.
    return [each for each in rules if left_out.isdisjoint(each["msg"].split("`")[1::2])]


class _Spelling:
    """Reports unknown keys and mistyped tags, and mends a copy so that the rest can be checked."""

    def __init__(self) -> None:
        self.faults: dict[str, str] = {}
        self.meant: set[str] = set()  # keys that are absent only because they were mistyped

    def mend(self, shape: Any, raw: Any, path: str) -> Any:
        if isinstance(raw, dict):
            return self._mend_object(shape, raw, path)
        if isinstance(raw, list):
            items = written.parts(shape, raw)
            return [self.mend(inner, item, join(path, index)) for index, inner, item in items]
        if isinstance(raw, int | float):
            raw = as_text_where_wanted(shape, raw)
            if fault := written.out_of_range(raw):
                self.faults[path] = fault
                return 0
        return raw

    def _mend_object(self, shape: Any, raw: dict[str, Any], path: str) -> dict[str, Any]:
        if union := shapes.tagged(shape):
            raw = self._mend_tag(*union, raw, path)
            shape = union[1].get(str(raw.get(union[0])))
        known = shapes.fields(shape) if shapes.is_document(shape) else raw
        for key in (key for key in raw if key not in known):
            self._report_key(key, known, union, raw, path)
        items = written.parts(shape, raw)
        return {k: self.mend(inner, v, join(path, k)) for k, inner, v in items if k in known}

    def _mend_tag(
        self, key: str, members: dict[str, Any], raw: dict[str, Any], path: str
    ) -> dict[str, Any]:
        tag = raw.get(key)
        if key not in raw or (isinstance(tag, str) and tag in members):
            return raw
        self.faults[join(path, key)] = _not_an_option(tag, members)
        best = nearest(tag, members) if isinstance(tag, str) else None
        return {**raw, key: best} if best else raw

    def _report_key(
        self,
        key: str,
        known: dict[str, Any],
        union: tuple[str, dict[str, Any]] | None,
        raw: dict[str, Any],
        path: str,
    ) -> None:
        remedy = suggest(key, known)
        if best := nearest(key, known):
            self.meant |= {join(path, best)} if best not in raw else set()
        elif union and (tags := [t for t, m in union[1].items() if key in shapes.fields(m)]):
            remedy = f"It goes with the {union[0]} {' or '.join(tags)}, not {raw[union[0]]}"
        self.faults[join(path, key)] = f"unknown key. {remedy}"


def _locate(shape: Any, error: "ErrorDetails") -> tuple[list[str | int], Any, Any]:
    """The keys that lead to an error, the shape that holds it, and the shape that it missed."""
    keys, holder = [], None
    for key in error["loc"]:
        if union := shapes.tagged(shape):
            shape = union[1].get(str(key))
        else:
            holder, shape = shape, shapes.inside(shape, key)
            keys.append(key)
    return keys, holder, shape


def _describe(shape: Any, error: "ErrorDetails", path: str) -> list[tuple[str, str]]:
    keys, holder, shape = _locate(shape, error)
    for key in keys:
        path = join(path, key)
    kind, context, found = error["type"], error.get("ctx", {}), error["input"]

    if isinstance(fields := context.get("error"), BadFields):
        return [(join(path, key), message) for key, message in fields.messages.items()]
    if kind.startswith("union_tag") and (union := shapes.tagged(shape)):
        # A tag that is there but unknown has been reported with the spelling.
        return [(join(path, union[0]), f"is required. Use one of: {', '.join(union[1])}")]
    if kind == "literal_error" and get_origin(shape) is Literal:
        return [(path, _not_an_option(found, get_args(shape)))]
    if kind == "missing":
        return [(path, "is required; add it")]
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


def _not_an_option(found: Any, options: Iterable[Any]) -> str:
    names = [each if isinstance(each, str) else json.dumps(each) for each in options]
    word = found if isinstance(found, str) else ""
    return f"{_quoted(found)} is not supported. {suggest(word, names)}"


def _quoted(value: Any) -> str:
    text = repr(value) if isinstance(value, str) else json.dumps(value)
    return text if len(text) <= _MAX_QUOTED_CHARS else f"{text[:_MAX_QUOTED_CHARS]}..."


def _type_name(value: Any) -> str:
    names = {str: "a string", list: "a list", dict: "an object", int: "a number"}
    return names.get(type(value)) or json.dumps(value)
