"""Finding a value in a result, and comparing it."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from melra.evidence.inexact import Guarded, guarded, guarded_json, whole

Result = dict[str, Any]

MISSING = object()
BODY_KEYS = ("content", "stdout", "value")


def look_up(result: Result, path: str) -> Any:
    """Raises `InexactField` if the path meets a field that was cut or altered."""
    keys = path.split(".")
    is_parsed = keys[0] == "json" and "json" not in result
    found, keys = (parsed_body(result), keys[1:]) if is_parsed else (guarded(result), keys)
    for key in keys:
        if isinstance(found, Mapping) and key in found:
            found = found[key]
        elif isinstance(found, list) and key.isdecimal() and int(key) < len(found):
            found = found[int(key)]
        else:
            return MISSING
    return whole(found)


def parsed_body(result: Result) -> Any:
    """MISSING if it is not JSON."""
    fields, key = guarded(result), next((key for key in BODY_KEYS if key in result), "")
    if isinstance(fields, Guarded) and (text := fields.masked_text(key)):
        # If it does not parse, the mask may be why, so it is refused below.
        with suppress(ValueError, RecursionError):
            return guarded_json(json.loads(text))
    body = fields.get(key)
    try:
        return json.loads(body or "")
    except (TypeError, ValueError, RecursionError):
        return MISSING


def equal(left: Any, right: Any) -> bool:
    """JSON's equality: unlike Python's, it never takes a boolean for a number."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(equal(left[key], right[key]) for key in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(equal, left, right))
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def contains(whole: Any, text: str) -> bool:
    """A number or a boolean in a list counts as its JSON: `value: 7` arrives here as text."""
    if isinstance(whole, list):
        return any(
            text == (json.dumps(item) if isinstance(item, int | float) else item) for item in whole
        )
    return isinstance(whole, str) and text in whole


def type_of(value: Any) -> str:
    """With its article, for a message."""
    names = {bool: "a boolean", str: "a string", list: "a list", Mapping: "an object"}
    other = "null" if value is None else "a number"
    return next((name for kind, name in names.items() if isinstance(value, kind)), other)
