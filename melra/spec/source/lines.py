"""Finding the line of a path. Values do not carry their lines, so the text is read again."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from melra.errors import Problem
from melra.spec.shapes import join, path_of
from melra.spec.source.limits import MAX_DEPTH

_STEP = re.compile(r"[.\[]|\Z")


class Token(NamedTuple):
    """The start or end of a value. In an object, keys and values take turns."""

    kind: Literal["object", "list", "end", "scalar", "merge", "alias"]
    line: int
    text: str = ""
    anchor: str | None = None


class _Place(NamedTuple):
    line: int
    inside: dict[str | int, "_Place"]


def with_lines(problems: Sequence[Problem], tokens: Iterator[Token]) -> list[Problem]:
    """A path that is not in the text gets the line of its nearest ancestor that is."""
    if (first := next(tokens, None)) is None:
        return list(problems)
    wanted = {ancestor for problem in problems for ancestor in _ancestry(problem.path)}
    root = _Outline(tokens, wanted).place(first, "", 0)
    lines = {"": root.line, **dict(_lines(root, "", wanted))}

    def line_of(path: str) -> int:
        return next(lines[each] for each in reversed(_ancestry(path)) if each in lines)

    return [each._replace(line=each.line or line_of(each.path)) for each in problems]


def path_at_end(tokens: Iterable[Token]) -> str:
    """The path of what was being read when the tokens stopped."""
    keys: list[str | int | None] = []  # None in an object that awaits a key
    for token in tokens:
        if token.kind in ("object", "list"):
            keys.append(None if token.kind == "object" else 0)
            continue
        if token.kind == "end":
            keys.pop()
        if keys and isinstance(key := keys[-1], int):
            keys[-1] = key + 1
        elif keys:
            keys[-1] = token.text if key is None else None
    return path_of(key for key in keys if key is not None)


def _ancestry(path: str) -> list[str]:
    """Outermost first. A key with a dot in it adds a path that nothing has, which is harmless."""
    steps = zip(_STEP.finditer(path), range(2 * MAX_DEPTH), strict=False)
    return ["", *(path[: step.start()] for step, _ in steps)]


def _lines(place: _Place, path: str, wanted: set[str]) -> Iterator[tuple[str, int]]:
    for key, inner in place.inside.items():
        if (inner_path := join(path, key)) in wanted and inner_path != path:
            yield inner_path, inner.line
            yield from _lines(inner, inner_path, wanted)


class _Outline:
    """Keeps the places on the way to a wanted path, and all that an alias could lead to."""

    def __init__(self, tokens: Iterator[Token], wanted: set[str]) -> None:
        self._tokens, self._wanted = tokens, wanted
        self._anchors: dict[str, _Place] = {}

    def place(self, token: Token, path: str | None, depth: int) -> _Place:
        """With no `path`, everything inside is kept."""
        if token.kind == "alias":
            return self._anchors.get(token.text, _Place(token.line, {}))
        place = _Place(token.line, {})
        if token.kind in ("object", "list") and depth < MAX_DEPTH:
            self._fill(place, token.kind == "object", None if token.anchor else path, depth + 1)
        if token.anchor:
            self._anchors[token.anchor] = place
        return place

    def _fill(self, place: _Place, is_object: bool, path: str | None, depth: int) -> None:
        for index, first in enumerate(self._tokens):
            if first.kind == "end":
                return
            key = first.text if is_object else index
            value = next(self._tokens, first) if is_object else first
            if is_object and first.kind == "merge":
                self._merge(place, self.place(value, None, depth))
                continue
            inner_path = None if path is None else join(path, key)
            inner = self.place(value, inner_path, depth)
            if inner_path is None or inner_path in self._wanted:
                place.inside[key] = _Place(first.line, inner.inside)

    def _merge(self, place: _Place, merged: _Place) -> None:
        for part in merged.inside.values() if 0 in merged.inside else (merged,):
            for key, inner in part.inside.items():
                place.inside.setdefault(key, inner)
