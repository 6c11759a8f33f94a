"""Building values from a YAML parser's events, since no library's loader keeps `007` as written."""

import re
from functools import cached_property
from typing import Any, NoReturn

from pyrs_yaml import YamlParseError

from melra.errors import InvalidDocument, Problem
from melra.spec import written
from melra.spec.shapes import children, path_of
from melra.spec.source import limits, yaml_scalars, yaml_slips
from melra.spec.source.yaml_events import Event, events, is_merge
from melra.spec.source.yaml_events import tokens as tokens

# Control characters, and those that some editors and readers take for line breaks.
_FORBIDDEN = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")


def read(text: str, source: str) -> Any:
    return _Builder(text, source).document()


def _size(value: Any) -> tuple[int, int, int]:
    """The values and characters in it, and the levels below it."""
    if not (isinstance(value, dict | list) and value):
        return 1, len(str(getattr(value, "spelling", value))), 0
    values, chars, heights = zip(*(_size(item) for _, item in children(value)), strict=True)
    keys = sum(map(len, value)) if isinstance(value, dict) else 0
    return 1 + sum(values), keys + sum(chars), 1 + max(heights)


class _Builder:
    def __init__(self, text: str, source: str) -> None:
        self._text, self._source, self._events = text, source, events(text)
        self._problems: list[Problem] = []
        self._path: list[str | int | None] = []  # None for the root, and for a key
        self._known_keys: dict[str, str] = {}  # one copy of each, however often it is used
        self._anchors: dict[str, Event] = {}  # each with what was `built`, and later its `size`
        self._aliased_values = self._aliased_chars = 0

    def document(self) -> Any:
        if found := _FORBIDDEN.search(self._text):
            code, line = f"{ord(found[0]):04X}", self._text.count("\n", 0, found.start()) + 1
            remedy = rf"remove it, or write \u{code} in double quotes"
            self._refuse(f"there is an invisible character here, U+{code}; {remedy}", line)
        try:
            next(self._events)
            if next(self._events)["type"] == "stream_end":
                self._refuse("it is empty, or holds only comments", 1)
            value = self._value(None, {}, None)
            next(self._events)
            if (event := next(self._events))["type"] != "stream_end":
                self._refuse("a second document begins here; remove ---, or split the file", event)
        except YamlParseError as error:
            self._refuse(*yaml_slips.explain(str(error), self._text))
        if self._problems:
            raise InvalidDocument(self._source, self._problems)
        return value

    def _value(self, key: str | int | None, spellings: dict[Any, str], event: Event | None) -> Any:
        (path := self._path).append(key)  # first, so that a slip in the next event has this path
        event = event or next(self._events)
        if len(path) > limits.MAX_DEPTH:
            self._refuse(limits.TOO_DEEP, event)
        if (value := event["value"]) is None:
            value = self._object() if event["type"] == "mapping_start" else self._list()
        if event["tag"]:
            value = self._tagged(event, value)
        elif event["style"] == "plain":
            value = yaml_scalars.plain(value)
        elif event["type"] == "alias":
            value = self._alias(event)
        if event["anchor"]:
            self._anchors[event["anchor"]] = event | {"built": value}
        if type(value) is bool and not (text := self._as_written(event)).islower():
            spellings[key] = text
        path.pop()
        return value

    def _tagged(self, event: Event, raw: Any) -> Any:
        tag = re.sub(r"^!<tag:yaml\.org,2002:(\w+)>", r"!!\1", event["tag"][:100])
        # A bare ! is legal, but in `when: ! x` it would vanish and turn the meaning round.
        if tag not in yaml_scalars.TAGS:
            remedy = "remove it, or if the ! is part of the text, put the whole value in quotes"
            self._refuse(f"the tag {tag} is not supported; {remedy}", event)
        try:
            return yaml_scalars.tagged(tag, raw)
        except ValueError:
            self._refuse(f"does not fit its tag {tag}; remove the tag", event)

    def _list(self) -> Any:
        items: list[Any] = []
        spellings: dict[Any, str] = {}
        while (event := next(self._events))["type"] != "sequence_end":
            items.append(self._value(len(items), spellings, event))
        return written.with_spellings(items, spellings)

    def _object(self) -> Any:
        items: dict[str, Any] = {}
        spellings: dict[Any, str] = {}
        merged: list[dict[str, Any]] | None = None
        while (event := next(self._events))["type"] != "mapping_end":
            if event["value"] == "<<" and is_merge(event):
                if merged is not None:
                    self._note("<< appears twice in one object; write <<: [*one, *other]", event)
                value = self._value("<<", {}, None)
                merged = value if isinstance(value, list) else [value]
                if not all(isinstance(other, dict) for other in merged):
                    self._refuse("<< takes an object or a list of them, as in <<: *base", event)
                continue
            if (key := self._key(event)) in items:
                self._note("appears twice in one object; keep one", event, key)
            items[key] = self._value(key, spellings, None)
        for other in merged or ():
            spellings |= {k: v for k, v in written.spellings_in(other).items() if k not in items}
            items |= {key: item for key, item in other.items() if key not in items}
        return written.with_spellings(items, spellings)

    def _key(self, event: Event) -> str:
        key: str = event["value"]
        if event["style"] is None or event["anchor"] or event["tag"] or key == "~":
            self._value(None, {}, event)
            return self._as_written(event)
        if known := self._known_keys.get(key):
            return known
        # These parse, but as a key that nobody meant.
        if event["style"] == "plain" and key.count("${{") > key.count("}}"):
            self._refuse(yaml_slips.QUOTE_EXPRESSION, event)
        if event["style"] == "plain" and key.startswith("\xa0"):
            self._refuse(yaml_slips.NO_BREAK_SPACE, event)
        return self._known_keys.setdefault(key, key)

    def _as_written(self, event: Event) -> str:
        scalar = self._anchors[event["value"]] if event["type"] == "alias" else event
        text: str = scalar["value"]
        if scalar["type"] != "scalar":
            remedy = 'put it in quotes, and write an expression as "${{ x }}"'
            self._refuse(f"a key must be text, not a list or an object; {remedy}", event)
        if text == "~" and scalar["style"] == "plain":  # which the parser also gives for nothing
            return text if self._lines[scalar["line"]].startswith(text, scalar["column"]) else ""
        return text

    @cached_property
    def _lines(self) -> list[str]:
        return [*self._text.split("\n"), ""]

    def _alias(self, event: Event) -> Any:
        if (anchor := self._anchors.get(event["value"])) is None:
            self._refuse("this alias is inside its own anchor; move it outside", event)
        values, chars, height = anchor["size"] = anchor.get("size") or _size(anchor["built"])
        if len(self._path) + height > limits.MAX_DEPTH:
            self._refuse(limits.TOO_DEEP, event)
        self._aliased_values += values
        self._aliased_chars += chars
        for used, limit, unit in (
            (self._aliased_values, limits.MAX_ALIASED_VALUES, "values"),
            (self._aliased_chars, limits.MAX_ALIASED_CHARS, "characters"),
        ):
            if used > limit:
                self._refuse(f"aliases expand to over {limit:,} {unit}; repeat less", event)
        return anchor["built"]

    def _note(self, message: str, where: Event | int, *keys: str) -> None:
        line = where if isinstance(where, int) else where["line"] + 1
        path = path_of(key for key in (*self._path, *keys) if key is not None)
        self._problems.append(Problem("yaml_invalid", path, message, line))
        if len(self._problems) >= limits.MAX_PROBLEMS:
            raise InvalidDocument(self._source, self._problems) from None

    def _refuse(self, message: str, where: Event | int) -> NoReturn:
        self._note(message, where)
        raise InvalidDocument(self._source, self._problems) from None
