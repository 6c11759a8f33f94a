"""Reading YAML 1.2, by building values from libyaml's events.

A library's own loader makes a tree of nodes first, which takes many times the time and memory,
and it cannot stop at a limit or keep a number's spelling.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn

import yaml
from yaml.cyaml import CBaseLoader

from melra.errors import InvalidDocument, Problem
from melra.spec import written
from melra.spec.shapes import path_of
from melra.spec.source import limits, yaml_scalars, yaml_slips
from melra.spec.source.lines import Token
from melra.spec.source.yaml_scalars import CORE
from melra.spec.suggestions import nearest

_INVALID = "yaml_invalid"
_CORE_TAGS = {CORE + name for name in ("str", "int", "float", "bool", "null", "map", "seq")}


class _Anchor(NamedTuple):
    value: Any
    text: str | None  # as written, if it is a scalar
    values: int
    chars: int
    height: int


def read(text: str, source: str) -> Any:
    if forbidden := yaml_slips.forbidden_character(text):
        raise InvalidDocument(source, [Problem(_INVALID, "", *forbidden)])
    return _Builder(text, source).document()


def tokens(text: str) -> Iterator[Token]:
    """They stop at the limit of depth, or where the text stops being YAML."""
    parser: Any = CBaseLoader(text)
    depth = 0
    with suppress(yaml.YAMLError, UnicodeError):
        while depth <= limits.MAX_DEPTH and (event := parser.get_event()):
            line = event.start_mark.line + 1
            if isinstance(event, yaml.ScalarEvent):
                yield Token(
                    "merge" if _is_merge(event) else "scalar", line, event.value, event.anchor
                )
            elif isinstance(event, yaml.AliasEvent):
                yield Token("alias", line, str(event.anchor))
            elif isinstance(event, yaml.CollectionStartEvent):
                depth += 1
                is_object = isinstance(event, yaml.MappingStartEvent)
                yield Token("object" if is_object else "list", line, "", event.anchor)
            elif isinstance(event, yaml.CollectionEndEvent):
                depth -= 1
                yield Token("end", line)


def _is_merge(key: Any) -> bool:
    return type(key) is yaml.ScalarEvent and key.value == "<<" and not key.style and not key.tag


class _Builder:
    def __init__(self, text: str, source: str) -> None:
        self._text, self._source = text, source
        self._parser: Any = CBaseLoader(text)
        self._problems: list[Problem] = []
        self._path: list[str | int] = []
        self._known_keys: dict[str, str] = {}  # one copy of each, however often it is used
        self._anchors: dict[str, _Anchor | None] = {}  # None until its value ends
        # Sizes so far, as if each alias were written out.
        self._values = self._chars = self._deepest = 0
        self._aliased_values = self._aliased_chars = 0

    def document(self) -> Any:
        next_event = self._parser.get_event
        try:
            next_event()
            if type(next_event()) is yaml.StreamEndEvent:
                self._refuse("it is empty, or holds only comments", 1)
            value = self._value(next_event())
            next_event()
            if type(event := next_event()) is not yaml.StreamEndEvent:
                self._refuse("a second document begins here; remove ---, or split the file", event)
        except yaml.MarkedYAMLError as error:
            self._refuse(*yaml_slips.explain(error, self._text))
        except UnicodeError:
            self._refuse("a tag here is not Unicode text; remove it", None)
        if self._problems:
            raise InvalidDocument(self._source, self._problems)
        return value

    def _value(self, event: Any) -> Any:
        if type(event) is yaml.AliasEvent:
            return self._alias(event).value
        if (name := event.anchor) is None:
            return self._build(event)
        self._anchors[name] = None
        values, chars, deepest, depth = self._values, self._chars, self._deepest, len(self._path)
        self._deepest = depth
        value = self._build(event)
        size = self._values - values, self._chars - chars, self._deepest - depth
        if self._anchors[name] is None:  # or else the name was given again, inside this value
            self._anchors[name] = _Anchor(value, getattr(event, "value", None), *size)
        self._deepest = max(deepest, self._deepest)
        return value

    def _build(self, event: Any) -> Any:
        self._values += 1
        if len(self._path) > self._deepest:
            self._reach(len(self._path), event)
        if event.tag is not None:
            return self._tagged(event)
        if type(event) is not yaml.ScalarEvent:
            return self._object() if type(event) is yaml.MappingStartEvent else self._list()
        self._chars += len(event.value)
        return event.value if event.style else yaml_scalars.plain(event.value)

    def _tagged(self, event: Any) -> Any:
        tag: str = event.tag
        name = tag.replace(CORE, "!!")[:100]
        # A bare ! is legal, but in `when: ! x` it would vanish and turn the meaning round.
        if tag not in _CORE_TAGS:
            remedy = "remove it, or if the ! is part of the text, put the whole value in quotes"
            self._refuse(f"the tag {name} is not supported; {remedy}", event)
        if type(event) is yaml.MappingStartEvent and name == "!!map":
            return self._object()
        if type(event) is yaml.SequenceStartEvent and name == "!!seq":
            return self._list()
        if type(event) is yaml.ScalarEvent:
            self._chars += len(event.value)
            with suppress(ValueError):
                return yaml_scalars.tagged(tag, event.value)
        return self._refuse(f"does not fit its tag {name}; remove the tag", event)

    def _list(self) -> Any:
        items: list[Any] = []
        spellings: dict[Any, str] = {}
        while type(event := self._parser.get_event()) is not yaml.SequenceEndEvent:
            items.append(self._item(len(items), spellings, event))
        return written.with_spellings(items, spellings)

    def _object(self) -> Any:
        items: dict[str, Any] = {}
        spellings: dict[Any, str] = {}
        merged: list[dict[str, Any]] | None = None
        while type(event := self._parser.get_event()) is not yaml.MappingEndEvent:
            if _is_merge(event):
                if merged is not None:
                    self._note("<< appears twice in one object; write <<: [*one, *other]", event)
                merged = self._merged(event)
                continue
            if (key := self._key(event)) in items:
                self._note("appears twice in one object; keep one", event, key)
            items[key] = self._item(key, spellings)
        for other in merged or ():
            spellings |= {k: v for k, v in written.spellings_in(other).items() if k not in items}
            items |= {key: item for key, item in other.items() if key not in items}
        return written.with_spellings(items, spellings)

    def _item(self, key: str | int, spellings: dict[Any, str], event: Any = None) -> Any:
        self._path.append(key)  # first, so that a slip in the next event has this path
        event = event or self._parser.get_event()
        value = self._value(event)
        self._path.pop()
        if type(value) is bool and not (text := self._as_written(event)).islower():
            spellings[key] = text
        return value

    def _key(self, event: Any) -> str:
        if type(event) is not yaml.ScalarEvent or event.anchor or event.tag:
            if isinstance(event, yaml.CollectionStartEvent):
                remedy = 'put it in quotes, and write an expression as "${{ x }}"'
                self._refuse(f"a key must be text, not a list or an object; {remedy}", event)
            self._value(event)
            return self._as_written(event)
        key: str = event.value
        self._chars += len(key)
        if known := self._known_keys.get(key):
            return known
        # These parse, but as a key that nobody meant.
        if not event.style and key.count("${{") > key.count("}}"):
            self._refuse(yaml_slips.QUOTE_EXPRESSION, event)
        if not event.style and key.startswith("\xa0"):
            self._refuse(yaml_slips.NO_BREAK_SPACES, event)
        return self._known_keys.setdefault(key, key)

    def _as_written(self, event: Any) -> str:
        anchor = self._anchors[str(event.anchor)] if type(event) is yaml.AliasEvent else None
        text: str | None = anchor.text if anchor else event.value
        if text is None:
            self._refuse("a key must be text, but this alias is for a list or an object", event)
        return text

    def _merged(self, key: Any) -> list[dict[str, Any]]:
        value = self._item("<<", {})
        others = value if isinstance(value, list) else [value]
        if not all(isinstance(other, dict) for other in others):
            self._refuse("<< takes an object or a list of objects, as in <<: *defaults", key)
        return others

    def _alias(self, event: Any) -> _Anchor:
        name = event.anchor
        if name not in self._anchors:
            best = nearest(name, self._anchors)
            remedy = f"Did you mean *{best}?" if best else "Add it, or put the text in quotes"
            self._refuse(f"no anchor &{name[:100]} comes before this alias. {remedy}", event)
        if (anchor := self._anchors[name]) is None:
            self._refuse(f"*{name[:100]} is inside its own anchor; move it outside", event)
        self._reach(len(self._path) + anchor.height, event)
        self._values += anchor.values
        self._chars += anchor.chars
        self._aliased_values += anchor.values
        self._aliased_chars += anchor.chars
        for used, limit, unit in (
            (self._aliased_values, limits.MAX_ALIASED_VALUES, "values"),
            (self._aliased_chars, limits.MAX_ALIASED_CHARS, "characters"),
        ):
            if used > limit:
                self._refuse(f"aliases expand to over {limit:,} {unit}; repeat less", event)
        return anchor

    def _reach(self, depth: int, event: Any) -> None:
        if depth >= limits.MAX_DEPTH:
            self._refuse(limits.TOO_DEEP, event)
        self._deepest = max(depth, self._deepest)

    def _note(self, message: str, where: Any, *keys: str) -> None:
        """`where` is an event or a line."""
        line = where.start_mark.line + 1 if hasattr(where, "start_mark") else where
        self._problems.append(Problem(_INVALID, path_of((*self._path, *keys)), message, line))
        if len(self._problems) >= limits.MAX_PROBLEMS:
            raise InvalidDocument(self._source, self._problems) from None

    def _refuse(self, message: str, where: Any) -> NoReturn:
        self._note(message, where)
        raise InvalidDocument(self._source, self._problems) from None
