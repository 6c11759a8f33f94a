"""Named values, such as an operation's fields or a run's outputs."""

import json
from collections.abc import Mapping
from typing import Any

from melra.cli.render.screen import Screen

_MAX_INLINE_CHARS = 72


def show_fields(screen: Screen, fields: Mapping[str, Any]) -> None:
    """Text goes without quotes, unless that would hide where it begins or ends."""
    for name, value in fields.items():
        if isinstance(value, str) and "\n" in value:
            screen.say((f"  {name}:", "dim"))
            screen.block(value)
        elif isinstance(value, str) and value and value == value.strip():
            screen.say((f"  {name}: ", "dim"), value)
        else:
            show_value(screen, name, value)


def show_value(screen: Screen, name: str, value: Any) -> None:
    if "\n" in (text := spelled(value)):
        screen.say((f"  {name}:", "dim"))
        screen.block(text)
    else:
        screen.say((f"  {name}: ", "dim"), text)


def spelled(value: Any) -> str:
    """As JSON, in few lines. Nothing is left out, since an approval may rest on it."""
    inline = json.dumps(value, ensure_ascii=False)
    if len(inline) <= _MAX_INLINE_CHARS:
        return inline
    items = (
        [json.dumps(each, ensure_ascii=False) for each in value] if isinstance(value, list) else []
    )
    if items and max(map(len, items)) <= _MAX_INLINE_CHARS:
        return "[\n  " + ",\n  ".join(items) + "\n]"
    return json.dumps(value, indent=2, ensure_ascii=False)
