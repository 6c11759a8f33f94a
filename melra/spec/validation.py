"""Validating a document with pydantic, so that every problem is found in one pass."""

import json
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from melra.errors import Problem
from melra.spec import wording
from melra.spec.shapes import ByShape, join
from melra.spec.spelling import Spelling, as_it_stands

if TYPE_CHECKING:
    from pydantic import TypeAdapter
    from pydantic_core import ErrorDetails


def _adapter(shape: Any) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter

    return TypeAdapter(shape)


adapter_for = ByShape(_adapter).of


def encode(shape: Any, value: Any, without: set[str] | None = None) -> bytes:
    """The stored form, with every default spelled out so that no upgrade can change it."""
    return adapter_for(shape).serializer.to_json(value, by_alias=True, exclude=without)


def as_written(shape: Any, value: Any) -> Any:
    """A typed document as the JSON that a person would write for it."""
    return adapter_for(shape).dump_python(value, mode="json", by_alias=True, exclude_defaults=True)


def validate(shape: Any, raw: Any, code: str, path: str = "") -> tuple[Any, list[Problem]]:
    """The document, or None and everything that is wrong with it."""
    if (text := as_it_stands(raw)) is not None:
        # Most documents have nothing to mend, and pydantic refuses those that do.
        try:
            return adapter_for(shape).validator.validate_json(text), []
        except ValueError:
            pass
    spelling = Spelling()
    mended = json.dumps(spelling.mend(shape, raw, path))
    value, errors = _attempt(shape, mended)
    if not errors and not spelling.faults:
        return value, []

    faults = spelling.faults
    for error in [*errors, *_rules_behind(shape, mended, errors)]:
        for mended_at, message in wording.describe(shape, error, path):
            where, is_rule = spelling.as_written(mended_at), error["type"] == "value_error"
            if where not in spelling.meant and not (is_rule and _follows(where, message, spelling)):
                faults.setdefault(where, message)
    return None, [Problem(code, where, message) for where, message in faults.items()]


def _follows(where: str, rule: str, spelling: Spelling) -> bool:
    """Whether a rule is broken only for want of something that has been reported already."""
    alternatives = (join(where.rpartition(".")[0], key) for key in rule.split("`")[1::2])
    has_faulty_part = any(each.startswith(f"{where}.") for each in spelling.faults)
    return has_faulty_part or not spelling.meant.isdisjoint(alternatives)


def _attempt(shape: Any, text: str) -> tuple[Any, list["ErrorDetails"]]:
    from pydantic import ValidationError

    try:
        return adapter_for(shape).validator.validate_json(text), []
    except ValidationError as invalid:
        return None, invalid.errors(include_url=False)


def _rules_behind(shape: Any, text: str, errors: list["ErrorDetails"]) -> list["ErrorDetails"]:
    """Rules that span fields run only once each field is sound, so try without the unsound."""
    raw, left_out = json.loads(text), set()
    for error in errors:
        keys, holder = wording.locate(shape, error)[0], raw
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
