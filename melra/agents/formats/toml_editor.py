"""Editing TOML with tomlkit, and reading it with the standard library, which checks its work."""

import re
import tomllib
from contextlib import suppress
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from melra.agents.formats.editor import (
    Keys,
    Malformed,
    line_at,
    with_final_newline,
    with_value,
)

_PLACE = re.compile(r" \(at (?:line (\d+), column \d+|end of document)\)$")
_ESCAPED = re.compile('["\\\\\x00-\x1f\x7f-\x9f]')


class TomlEditor:
    def load(self, text: str) -> Any:
        try:
            # As floats, two readings of `nan` would differ.
            return tomllib.loads(text, parse_float=lambda written: ("float", written))
        except ValueError as error:  # which a number that is too long is, without a place
            place = _PLACE.search(str(error))
            line = int(place[1]) if place and place[1] else line_at(text, len(text.rstrip()))
            why = _PLACE.sub("", str(error))
            raise Malformed(why[:1].lower() + why[1:], line) from None

    def line_of(self, text: str, keys: Keys) -> int | None:
        """Neither library keeps places. It is the first line whose statement defines the value."""
        lines = text.split("\n")
        for number in range(len(lines), 0, -1) if keys else ():
            if str(keys[-1]) in lines[number - 1]:
                with suppress(Malformed):
                    if not _holds(self.load("\n".join([*lines[: number - 1], ""])), keys):
                        return number
        return None

    def put(self, text: str, keys: Keys, value: Any) -> str:
        text = with_final_newline(text)
        if isinstance(value, dict):
            # At the end, a new table parts no comment from the table that it is about.
            table = tomlkit.dumps(with_value(None, keys, _item(value, inline=False)))
            extended = f"{text}\n{table}" if text.strip() else text + table
            with suppress(Malformed):  # An inline table cannot be extended by a [header].
                if self.load(extended) == with_value(self.load(text), keys, value):
                    return extended
        try:
            return _put(text, keys, _item(value, inline=True))
        except (TOMLKitError, ValueError) as error:
            raise Malformed(str(error), None) from None


def _put(text: str, keys: Keys, item: Any) -> str:
    document = tomlkit.parse(text)
    parent: Any = document
    for key in keys[:-1]:
        parent = parent[key]
    if keys[-1] == len(parent):
        parent.append(item)
    else:
        parent[keys[-1]] = item
    return document.as_string()


def _item(value: Any, *, inline: bool) -> Any:
    if isinstance(value, str):
        # tomlkit would write an escape character as \e, which is not TOML 1.0.
        escaped = _ESCAPED.sub(lambda found: _escape(found[0]), value)
        return tomlkit.value(f'"{escaped}"')
    if isinstance(value, list):
        return [_item(each, inline=True) for each in value]
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table() if inline else tomlkit.table()
    for key, each in value.items():
        table[key] = _item(each, inline=inline)
    return table


def _escape(character: str) -> str:
    return f"\\{character}" if character in '"\\' else f"\\u{ord(character):04x}"


def _holds(data: Any, keys: Keys) -> bool:
    return not keys or (
        isinstance(data, dict) and keys[0] in data and _holds(data[keys[0]], keys[1:])
    )
