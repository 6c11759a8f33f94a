"""What every format offers, and what the editors share."""

from dataclasses import dataclass, field
from typing import Any, Protocol

Keys = tuple[str | int, ...]


class Editor(Protocol):
    def load(self, text: str) -> Any:
        """Plain values, or None if the text holds none. Raises `Malformed`."""

    def put(self, text: str, keys: Keys, value: Any) -> str:
        """Sets a value in a container that exists. In a list, the next free index appends."""

    def line_of(self, text: str, keys: Keys) -> int | None:
        """Where that value is written, or else the nearest one that holds it."""


class Malformed(Exception):
    def __init__(self, why: str, line: int | None) -> None:
        super().__init__(why, line)
        self.why = why
        self.line = line


@dataclass
class Span:
    """Where a value is in the text."""

    start: int
    end: int
    lead: int  # where its key starts, if it has one
    children: dict[str | int, "Span"] = field(default_factory=dict)
    is_block: bool = False  # a YAML collection without brackets

    def at(self, keys: Keys) -> "Span":
        """Raises KeyError for a value that is not written there."""
        return self.children[keys[0]].at(keys[1:]) if keys else self

    def nearest(self, keys: Keys) -> "Span":
        child = self.children.get(keys[0]) if keys else None
        return child.nearest(keys[1:]) if child else self

    @property
    def first(self) -> "Span":
        return min(self.children.values(), key=lambda child: child.lead)

    @property
    def last(self) -> "Span":
        return max(self.children.values(), key=lambda child: child.lead)


def line_at(text: str, index: int) -> int:
    return text.count("\n", 0, index) + 1


def line_before(text: str, index: int) -> str:
    """From the start of the line up to `index`."""
    return text[text.rfind("\n", 0, index) + 1 : index]


def splice(text: str, start: int, end: int, new: str) -> str:
    return text[:start] + new + text[end:]


def with_final_newline(text: str) -> str:
    return text if not text or text.endswith("\n") else text + "\n"


def with_value(data: Any, keys: Keys, value: Any) -> Any:
    """What `put` should make of the data. Nothing that `data` holds is changed."""
    if not keys:
        return value
    key, rest = keys[0], keys[1:]
    if isinstance(key, str):
        mapping = data or {}
        return {**mapping, key: with_value(mapping.get(key), rest, value)}
    items = data or []
    old = items[key] if key < len(items) else None
    return [*items[:key], with_value(old, rest, value), *items[key + 1 :]]
