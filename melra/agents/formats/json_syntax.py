"""Reading JSON, JSONC and JSON5, noting where each value is written.

`json` and `json5` give values without their places, so an edit through them would lose the file's
comments and layout. No library that keeps them is in wide use.
"""

import json
import math
import re
from dataclasses import dataclass
from typing import Any

from melra.agents.formats.editor import Malformed, Span, line_at


@dataclass(frozen=True)
class Dialect:
    is_lenient: bool = False  # comments, and a comma before a closing bracket
    is_json5: bool = False


JSON = Dialect()
JSONC = Dialect(is_lenient=True)
JSON5 = Dialect(is_lenient=True, is_json5=True)

_COMMENT = r"//[^\r\n]*+|/\*.*?\*/"
_GAPS = {
    JSON: re.compile(r"[ \t\r\n]*+"),
    JSONC: re.compile(rf"(?:[ \t\r\n]++|{_COMMENT})*+", re.DOTALL),
    JSON5: re.compile(rf"(?:[\s\ufeff]++|{_COMMENT})*+", re.DOTALL),
}
_STRING = re.compile(r'"(?:[^"\\\r\n]++|\\.)*+"')
_STRING5 = re.compile(r"""(["'])((?:(?!\1)[^\\\r\n]|\\\r\n|\\.)*+)\1""", re.DOTALL)
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?(?:[eE][-+]?[0-9]++)?")
_NUMBER5 = re.compile(
    r"""[-+]? (?: Infinity | NaN | 0[xX][0-9a-fA-F]++
        | (?: (?:0|[1-9][0-9]*+) (?:\.[0-9]*+)? | \.[0-9]++ ) (?:[eE][-+]?[0-9]++)? )""",
    re.VERBOSE,
)
_NAME5 = re.compile(r"(?![0-9])(?:[\w$]|\\u[0-9a-fA-F]{4})++")
_ESCAPE5 = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|\r\n|.)", re.DOTALL)
_ESCAPED = dict(zip("bfnrtv0", "\b\f\n\r\t\v\0", strict=True))
_ESCAPED |= dict.fromkeys(("\n", "\r", "\r\n", "\u2028", "\u2029"), "")
_WORDS = {"true": True, "false": False, "null": None}


def parse(text: str, dialect: Dialect) -> tuple[Any, Span | None]:
    """Text that holds no value has no span. Of two equal keys the later counts, as in the apps."""
    return _Parser(text, dialect).document()


def skip_gap(text: str, index: int, dialect: Dialect) -> int:
    """Past any spaces and comments."""
    gap = _GAPS[dialect].match(text, index)
    return gap.end() if gap else index


class _Parser:
    def __init__(self, text: str, dialect: Dialect) -> None:
        self._text, self._dialect, self._at = text, dialect, 0

    def document(self) -> tuple[Any, Span | None]:
        if not self._peek():
            return None, None
        found = self._value()
        if self._peek():
            raise self._expected("the end of the file")
        return found

    def _value(self) -> tuple[Any, Span]:
        opening = self._peek()
        span = Span(self._at, self._at, lead=self._at)
        value: Any
        if opening == "{":
            value = self._members(span, "}")
        elif opening == "[":
            value = list(self._members(span, "]").values())
        else:
            value = self._scalar()
        span.end = self._at
        return value, span

    def _members(self, span: Span, closing: str) -> dict[str | int, Any]:
        members: dict[str | int, Any] = {}
        self._at += 1
        while self._peek() != closing:
            lead = self._at
            key = self._key() if closing == "}" else len(members)
            members[key], span.children[key] = self._value()
            span.children[key].lead = lead
            if self._peek() == ",":
                comma = self._at
                self._at += 1
                if self._peek() == closing and not self._dialect.is_lenient:
                    raise self._fault(f"there may be no comma before {closing}", comma)
            elif self._peek() != closing:
                raise self._expected(f"a comma or {closing}")
        self._at += 1
        return members

    def _key(self) -> str:
        key = self._string()
        if key is None and self._dialect.is_json5 and (name := self._take(_NAME5)):
            key = self._unescape(name[0])
        if key is None:
            raise self._expected("a key" if self._dialect.is_json5 else "a key in double quotes")
        if self._peek() != ":":
            raise self._expected("a colon")
        self._at += 1
        return key

    def _scalar(self) -> Any:
        if (text := self._string()) is not None:
            return text
        if number := self._take(_NUMBER5 if self._dialect.is_json5 else _NUMBER):
            return _number(number[0])
        for word, value in _WORDS.items():
            if self._text.startswith(word, self._at):
                self._at += len(word)
                return value
        raise self._expected("a value")

    def _string(self) -> str | None:
        if not self._text.startswith(('"', "'") if self._dialect.is_json5 else '"', self._at):
            return None
        found = self._take(_STRING5 if self._dialect.is_json5 else _STRING)
        if found is None:
            raise self._fault("a string is not closed on this line", self._at)
        if self._dialect.is_json5:
            return self._unescape(found[2])
        try:
            return str(json.loads(found[0]))
        except json.JSONDecodeError:
            why = r"a string has a bad escape or a raw tab (a backslash is written \\)"
            raise self._fault(why, found.start()) from None

    def _unescape(self, text: str) -> str:
        def character(escape: re.Match[str]) -> str:
            code = escape[1]
            if code in "xu123456789":
                raise self._fault(r"a string has a bad escape (a backslash is \\)", self._at)
            return chr(int(code[1:], 16)) if code[0] in "xu" else _ESCAPED.get(code, code)

        # The trip through UTF-16 joins the halves of a surrogate pair.
        halves = _ESCAPE5.sub(character, text).encode("utf-16", "surrogatepass")
        return halves.decode("utf-16", "surrogatepass")

    def _peek(self) -> str:
        self._at = skip_gap(self._text, self._at, self._dialect)
        return self._text[self._at : self._at + 1]

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self._text, self._at):
            self._at = found.end()
        return found

    def _expected(self, what: str) -> Malformed:
        found = self._text[self._at : self._at + 2]
        if not found:
            return self._fault(f"it ends where {what} should be", len(self._text.rstrip()))
        if found in ("//", "/*"):
            is_open = self._dialect.is_lenient
            why = "a comment is not closed" if is_open else "this app's JSON takes no comments"
            return self._fault(why, self._at)
        return self._fault(f"{found[0]!r} is where {what} should be", self._at)

    def _fault(self, why: str, index: int) -> Malformed:
        return Malformed(why, line_at(self._text, index))


def _number(text: str) -> float:
    if text.endswith("NaN"):
        return math.nan  # one object, so that two readings of a file compare equal
    return int(text, 16) if "x" in text.lower() else float(text)
