"""Reading a text as it was before it was escaped for a URL, a string literal, a shell or HTML."""

import html
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

# As in the repr of some JSON that holds a URL.
_MAX_LAYERS = 3
_MAY_BE_ESCAPED = re.compile(r"""[%+\\&]|'"'""")
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f"}
_HEX = "[0-9a-fA-F]"


class Reading(NamedTuple):
    text: str
    places: Sequence[int]  # where each character begins in the original, and where that ends


def _character_in_utf8(mark: str) -> str:
    more = f"(?:{mark}[89abAB]{_HEX})"
    return rf"{mark}(?:[cdCD]{_HEX}{more}|[eE]{_HEX}{more}{{2}}|[fF]{_HEX}{more}{{3}}|{_HEX}{{2}})"


def _from_bytes(escape: str) -> str:
    raw = bytes.fromhex(escape.replace("%", "").replace("\\x", ""))
    return raw.decode("latin-1" if len(raw) == 1 else "utf-8", "replace")


def _from_form(escape: str) -> str:
    return " " if escape == "+" else _from_bytes(escape)


def _from_literal(escape: str) -> str:
    kind, digits = escape[1], escape[2:].replace("\\u", "")
    if not digits:
        return _CONTROLS.get(kind, kind)
    if kind == "x":
        return _from_bytes(escape)
    return bytes.fromhex(digits).decode("utf-16-be" if kind == "u" else "utf-32-be", "replace")


_IN_A_LITERAL = "|".join(
    (
        _character_in_utf8(r"\\x"),
        rf"\\u[dD][89abAB]{_HEX}{{2}}\\u{_HEX}{{4}}",
        rf"\\u{_HEX}{{4}}|\\U{_HEX}{{8}}|\\.",
    )
)
_KINDS: tuple[tuple[str, Callable[[str], str]], ...] = (
    (_character_in_utf8("%"), _from_bytes),
    (_character_in_utf8("%") + r"|\+", _from_form),
    (_IN_A_LITERAL, _from_literal),
    (r"&#?\w{2,8};", html.unescape),
    ("'\"'\"'", lambda escape: "'"),
)


def readings(text: str) -> list[Reading]:
    """The text itself, and each other that it may stand for."""
    layer = [Reading(text, range(len(text) + 1))]
    if not _MAY_BE_ESCAPED.search(text):
        return layer
    found = {text: layer[0]}
    for _ in range(_MAX_LAYERS):
        deeper = (each for reading in layer for each in _unescaped(reading))
        layer = [each for each in deeper if found.setdefault(each.text, each) is each]
    return list(found.values())


def _unescaped(reading: Reading) -> Iterator[Reading]:
    """One kind at a time, since a value may itself hold what looks like another."""
    for pattern, decode in _KINDS:
        pieces, places, at = [], list[int](), 0
        for escape in re.finditer(pattern, reading.text):
            start, meant = escape.start(), decode(escape[0])
            pieces += [reading.text[at:start], meant]
            places += [*reading.places[at:start], *[reading.places[start]] * len(meant)]
            at = escape.end()
        if pieces:
            yield Reading("".join([*pieces, reading.text[at:]]), [*places, *reading.places[at:]])
