"""Keys and tags that are mistyped, or in the wrong place.

pydantic lets a field's Python name pass in JSON, and does not look behind a mistyped tag.
"""

import re
from typing import Any, NamedTuple

from melra.document import PYTHON_NAMES
from melra.spec import shapes, wording, written
from melra.spec.shapes import join
from melra.spec.suggestions import nearest, suggest

_SNAKE_CASE_KEY = re.compile(rb'"([a-z0-9]++_\w*+)":')


def as_it_stands(raw: Any) -> bytes | None:
    """Its JSON, unless it may have a fault that only `Spelling` finds, and pydantic lets pass."""
    text = written.in_range_as_json(raw)
    if text and b"_" in text:
        keys = map(bytes.decode, _SNAKE_CASE_KEY.findall(text))
        return text if PYTHON_NAMES.isdisjoint(keys) else None
    return text


class _Object(NamedTuple):
    path: str
    shape: Any  # a member of `union`, if there is one
    union: shapes.Tagged | None
    raw: dict[str, Any]

    def lacks(self, key: str) -> bool:
        return _has_field(self.shape, key) and key not in self.raw


class Spelling:
    """Reports them, and mends a copy so that the rest can be checked."""

    def __init__(self) -> None:
        self.faults: dict[str, str] = {}
        self.meant: set[str] = set()  # keys that are absent only because of those faults
        self._made_lists: list[str] = []

    def mend(self, shape: Any, raw: Any, path: str, outer: _Object | None = None) -> Any:
        if isinstance(raw, dict) and (lone := shapes.outline(shape).lone):
            self._made_lists.append(path)
            return [self._mend_object(lone, raw, path, outer)]
        if isinstance(raw, dict):
            return self._mend_object(shape, raw, path, outer)
        if isinstance(raw, list):
            items = written.parts(shape, raw)
            return [self.mend(inner, item, join(path, index)) for index, inner, item in items]
        if isinstance(raw, int | float):
            raw = written.as_text_where_wanted(shape, raw)
            if shapes.outline(shape).is_whole:
                raw = written.as_whole(raw)
            if fault := written.out_of_range(raw):
                self.faults[path] = fault
                return 0
        return raw

    def as_written(self, path: str) -> str:
        """Where a part of the mended copy is in the original."""
        for each in self._made_lists:
            if path.startswith(first := join(each, 0)):
                return each + path.removeprefix(first)
        return path

    def _mend_object(
        self, shape: Any, raw: dict[str, Any], path: str, outer: _Object | None
    ) -> dict[str, Any]:
        if union := shapes.tagged(shape):
            raw = self._mend_tag(union, raw, path)
            shape = shapes.narrowed(shape, raw)
        here = _Object(path, shape, union, raw)
        known = shapes.fields(shape) if shapes.is_document(shape) else raw
        for key in (key for key in raw if key not in known):
            remedy = self._its_place(key, here, outer) or self._its_spelling(key, here)
            self.faults[join(path, key)] = f"unknown key. {remedy}"
        items = (each for each in written.parts(shape, raw) if each[0] in known)
        return {key: self.mend(inner, item, join(path, key), here) for key, inner, item in items}

    def _mend_tag(self, union: shapes.Tagged, raw: dict[str, Any], path: str) -> dict[str, Any]:
        key, members = union
        tag = raw.get(key)
        if key not in raw or (isinstance(tag, str) and tag in members):
            return raw
        self.faults[join(path, key)] = wording.not_an_option(tag, members)
        best = nearest(tag, members) if isinstance(tag, str) else None
        return {**raw, key: best} if best else raw

    def _its_place(self, key: str, here: _Object, outer: _Object | None) -> str | None:
        """For a key that is one level off, as a slip in indentation leaves it."""
        known = shapes.fields(here.shape)
        if key == here.shape.__name__.lower():
            self.meant |= {join(here.path, each) for each in known if here.lacks(each)}
            return f"This is the {key} itself; move its keys out here"
        if outer and outer.lacks(key):
            self.meant.add(join(outer.path, key))
            return f"Move it out one level, beside `{here.path.rpartition('.')[2]}`"
        for name, shape in known.items():
            inner = here.raw.get(name, {})
            if _has_field(shapes.narrowed(shape, inner), key):
                at = join(here.path, name)
                self.meant.add(at if here.lacks(name) else join(at, key))
                return f"Move it inside `{name}`"
        return None

    def _its_spelling(self, key: str, here: _Object) -> str:
        known, union = shapes.fields(here.shape), here.union
        if best := nearest(key, known):
            self.meant |= {join(here.path, best)} if here.lacks(best) else set()
        elif union and (tags := [t for t, each in union.members.items() if _has_field(each, key)]):
            return f"It goes with the {union.key} {' or '.join(tags)}, not {here.raw[union.key]}"
        return suggest(key, known)


def _has_field(shape: Any, key: str) -> bool:
    return shapes.is_document(shape) and key in shapes.fields(shape)
