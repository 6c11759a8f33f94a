"""Finding where a text quotes values that are hidden. `docs/evidence.md` states the rule.

A search costs as much as the text is long, however many values there are.
"""

import posixpath
import re
from collections.abc import Iterable
from itertools import takewhile
from operator import eq
from urllib.parse import unquote

from melra.evidence.escapes import readings
from melra.evidence.redaction import HIDDEN, MIN_SECRET_CHARS

Span = tuple[int, int]

CUT = "..."
_KEY_CHARS = 12
_WORD = re.compile(rf"[\w-]{{{_KEY_CHARS},}}", re.ASCII)
_DIGIT_BY_A_LETTER = re.compile(r"\d[A-Za-z]|[A-Za-z]\d")
_URL = re.compile(r"[A-Za-z][\w+.-]{0,30}://(?:([^/?#\s]*)@)?[^/?#\s]*+(?!\s)(([^?#]*).*)", re.S)
# So much of a value's beginning is a quotation, whatever follows it.
_LONG_QUOTE_CHARS = 64
_MAX_ALIKE = 64
_PLACED = "\0placed\0"


def placed(before: str, value: str) -> str:
    """For `Values`: one too short to be known by itself, so known by what precedes it."""
    return f"{_PLACED}{before[-MIN_SECRET_CHARS:]}\0{value}"


class Values:
    def __init__(self, values: Iterable[str], workspace: str = "") -> None:
        self._workspace = workspace
        self._whole: set[str] = set()
        self._lengths: set[int] = set()
        self._by_beginning: dict[str, list[str]] = {}
        self._keys: set[str] = set()
        self._unread: list[str] = []  # their keys are picked out once some text has one
        self.placed: list[str] = []
        self.is_empty = True
        self.add(values)

    def add(self, values: Iterable[str]) -> None:
        for value in values:
            if len(value) < MIN_SECRET_CHARS:
                continue
            self.is_empty = False
            if value.startswith(_PLACED):
                self.placed.append(value)
                continue
            self._unread.append(value)
            for part in _parts(value, self._workspace):
                if len(part) >= MIN_SECRET_CHARS and part not in self._whole:
                    self._whole.add(part)
                    self._lengths.add(len(part))
                    alike = self._by_beginning.setdefault(part[:MIN_SECRET_CHARS], [])
                    if len(alike) < _MAX_ALIKE:
                        alike.append(part)

    def quoted_in(self, text: str, written: str = "") -> list[Span]:
        """`written` is what an author chose to show. Of that, only a key counts."""
        spans = []
        if len(text) >= MIN_SECRET_CHARS and not self.is_empty:
            for meant, places in readings(text):
                found = self._values_in(meant, written) + self._keys_in(meant)
                for start, end in found + self._placed_in(meant):
                    spans.append((places[start], places[end]))
        return spans

    def _placed_in(self, text: str) -> list[Span]:
        spans = []
        for each in self.placed:
            before, _, value = each.removeprefix(_PLACED).partition("\0")
            found = re.finditer(re.escape(before + value), text) if before + value in text else ()
            spans += [(at.end() - len(value), at.end()) for at in found]
        return spans

    def _values_in(self, text: str, written: str) -> list[Span]:
        spans, reached, known = [], 0, self._by_beginning
        for start in [n for n in range(len(text)) if text[n : n + MIN_SECRET_CHARS] in known]:
            # Values may overlap, and the end of the later one must not be left showing.
            if start + _LONG_QUOTE_CHARS >= reached:
                end = start + self._length_at(text, start)
                if text[start:end] not in written:
                    spans.append((start, end))
                    reached = max(reached, end)
        return spans

    def _length_at(self, text: str, start: int) -> int:
        """Of the longest value that is there, whole or cut short."""
        room = len(text) - start
        lengths = [n for n in self._lengths if n <= room and text[start : start + n] in self._whole]
        beginning = text[start : start + _LONG_QUOTE_CHARS]
        kept = beginning.partition(CUT)[0].partition(HIDDEN)[0]
        may_be_cut = kept != beginning or len(kept) == _LONG_QUOTE_CHARS
        alike = self._by_beginning.get(kept[:MIN_SECRET_CHARS], ()) if may_be_cut else ()
        for value in alike:
            if value.startswith(kept):
                same = map(eq, value, text[start : start + len(value)])
                lengths.append(sum(takewhile(bool, same)))
        return max(lengths, default=0)

    def _keys_in(self, text: str) -> list[Span]:
        """A key is known by its beginning, and in any case of letters, as a host's name may be."""
        spans = []
        for word in _WORD.finditer(text):
            if _DIGIT_BY_A_LETTER.search(word[0]):
                self._read_keys()
                starts = range(word.start(), word.end() - _KEY_CHARS + 1)
                known = [at for at in starts if text[at : at + _KEY_CHARS].lower() in self._keys]
                spans += [(at, word.end()) for at in known[:1]]
        return spans

    def _read_keys(self) -> None:
        while self._unread:
            words = filter(_DIGIT_BY_A_LETTER.search, _WORD.findall(self._unread.pop()))
            self._keys.update([word[:_KEY_CHARS].lower() for word in words])


def _parts(value: str, workspace: str) -> list[str]:
    """A URL keeps its scheme and host, which say where a request went."""
    if url := _URL.match(value):
        login, rest, path = url.groups("")
        parts = (login, login.partition(":")[2], rest.removeprefix("/"), path.strip("/"))
        return [*parts, *map(unquote, parts)]
    if "/" not in value and value == value.strip().strip(".-"):
        return [value]
    paths = (value.strip(), posixpath.normpath(value.strip()))
    as_a_target = (path.removeprefix(workspace).strip("./") for path in paths)
    return [value, *as_a_target, value.partition("=")[2] if value.startswith("-") else ""]


def masked(text: str, spans: Iterable[Span]) -> str:
    pieces: list[str] = []
    at = 0
    for start, end in sorted(spans):
        if start > at or not pieces:
            pieces += [text[at:start], HIDDEN]
        at = max(at, end)
    return "".join([*pieces, text[at:]])
