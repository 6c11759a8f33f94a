"""A stored value as ordinary JSON, for people, expressions and clients.

Each part takes the form that `outside` reads by its annotation. One that has none keeps its tag.
Secrets are masked.
"""

from datetime import date, time, timedelta
from typing import Any

from msgspec import json, to_builtins

from melra.values import codec, libraries, scalars
from melra.values.codec import CONTENT, MISSHAPEN, SHOWN, TAG, Tree

_MAX_INTEGER_BITS = 4096


def as_plain(tree: Tree) -> Any:
    if isinstance(tree, list):
        return [as_plain(item) for item in tree]
    if not isinstance(tree, dict):
        return tree
    if TAG not in tree:
        return {key: as_plain(item) for key, item in tree.items()}
    try:
        return _untagged(tree)
    except MISSHAPEN:
        return codec.masked(tree)


def _untagged(tree: dict[str, Any]) -> Any:
    tag, content = tree[TAG], tree[CONTENT]
    if tag == "object":
        return as_plain(tree[SHOWN]) if SHOWN in tree else _fields(as_plain(content))
    if tag == "dict":
        merged = {_key(as_plain(key)): as_plain(item) for key, item in content}
        return merged if len(merged) == len(content) else codec.masked(tree)
    if form := libraries.BY_TAG.get(tag):
        return form.show(as_plain(content))
    if tag == "bytearray" or tag not in (*scalars.SPELLED_OUT, *scalars.BUILT_IN_TAGS):
        return as_plain(content)
    match value := codec.decode(tree, None, "it"):
        case bytes():
            return value.decode()
        case date() | time() | timedelta():
            return to_builtins(value)
        case int() if value.bit_length() <= _MAX_INTEGER_BITS:
            return value
        case int() | str():
            return tree
        case _:
            return str(value)


def _fields(fields: dict[str, Any]) -> dict[str, Any]:
    """Without a pydantic model's bookkeeping."""
    fields.pop("__unset__", None)
    if fields.keys().isdisjoint(fields.get("__extra__", ())):
        fields |= fields.pop("__extra__", {})
    return fields


def _key(key: Any) -> str:
    return key if isinstance(key, str) else json.encode(key).decode()
