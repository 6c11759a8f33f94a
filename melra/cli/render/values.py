"""Named values: as JSON, or as Python would write them if they are a step's or a workflow's."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from rich.pretty import pretty_repr

from melra.cli.render.screen import Screen

_MAX_INLINE_CHARS = 72
_NAME = re.compile(r"\w[\w. ]*")


def show_fields(screen: Screen, fields: Mapping[str, Any], *, is_python: bool = False) -> None:
    """Text goes without quotes, unless that would hide where it begins or ends."""
    for name, value in fields.items():
        if isinstance(value, str) and "\n" in value:
            screen.say((f"  {name}:", "dim"))
            screen.block(value)
        elif isinstance(value, str) and value and value == value.strip():
            screen.say((f"  {name}: ", "dim"), value)
        else:
            show_value(screen, name, value, is_python=is_python)


def show_value(screen: Screen, name: str, value: Any, *, is_python: bool = False) -> None:
    if "\n" in (text := spelled(value, is_python=is_python)):
        screen.say((f"  {name}:", "dim"))
        screen.block(text)
    else:
        screen.say((f"  {name}: ", "dim"), text)


def spelled(value: Any, *, is_python: bool) -> str:
    """Nothing is left out, since an approval may rest on it."""
    if is_python and (readable := _readable(value)) != value:
        return pretty_repr(readable, max_width=_MAX_INLINE_CHARS)
    inline = json.dumps(value, ensure_ascii=False)
    if len(inline) <= _MAX_INLINE_CHARS:
        return inline
    return json.dumps(value, indent=2, ensure_ascii=False)


@dataclass(repr=False)
class _Call:
    """rich prints it as a call, under the name of its class."""

    arguments: list[tuple[str | None, Any]]

    def __rich_repr__(self) -> Iterator[tuple[str | None, Any]]:
        return iter(self.arguments)


def _readable(tree: Any) -> Any:
    """The codec's tagged values become calls. They are not decoded, which could run users' code."""
    if isinstance(tree, list):
        return [_readable(item) for item in tree]
    if not isinstance(tree, dict):
        return tree
    inner = {key: _readable(item) for key, item in tree.items()}
    match inner:
        case {"$": "object", "class": str(name), "v": dict(fields), **rest} if not rest and all(
            map(str.isidentifier, fields)
        ):
            arguments: list[tuple[str | None, Any]] = list(fields.items())
        case {"$": str(name), "v": content, **rest} if not rest:
            arguments = [(None, content)]
        case _:
            return inner
    return type(name, (_Call,), {})(arguments) if _NAME.fullmatch(name) else inner
