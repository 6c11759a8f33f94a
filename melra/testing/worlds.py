"""What a trial left behind, and how that differs from the undisturbed run.

A world is a set of named things, each a bag of lines, since concurrent steps write in any order.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

import apsw

from melra.effects.python.transactions import table
from melra.evidence.redaction import scrub
from melra.testing.copies import Folder, entries

World = dict[str, Counter[str]]
STATUS, RESULT, OBSERVED = "the run's status", "the result", "what `observe` saw"
_SQLITE = b"SQLite format 3\0"
# These follow from what is compared, in bytes that never repeat.
_DERIVED = re.compile(r"(^|/)\.git/(objects/|index$)|-(wal|shm|journal)$")
# No two runs share these, step keys among them.
_NEVER_ALIKE = re.compile(
    r"(?P<uuid>\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b)"
    r"|(?P<time>\b\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d([.,]\d+)?)?"
    r"|\b(1[7-9]|2[01])\d{8}(\.\d+|\d{3}|\d{9})?\b)"  # since the epoch
)
_NUMBERS = re.compile(r"<time>|[0-9a-fA-F]{6,}|\d+(\.\d+)?(e-\d+)?")
_MAX_QUOTED_CHARS = 80
_MAX_DIFFERENCES_SHOWN = 3


def survey(folder: Folder, facts: dict[str, Any]) -> World:
    """The files of a trial, with `facts` such as its result."""

    def mask(text: str) -> str:
        text = text.replace(str(folder.root), "<trial>")
        return _NEVER_ALIKE.sub(lambda found: f"<{found.lastgroup}>", text)

    world: World = {name: Counter([mask(_text(value))]) for name, value in facts.items()}
    for entry in entries(folder.work, set()):
        name = entry.relative_to(folder.work).as_posix()
        if not _DERIVED.search(name):
            # Files whose names differ only by an id pool their lines, and are counted.
            lines = world.setdefault(f"./{mask(name)}", Counter())
            lines.update(map(mask, ("<exists>", *_lines(entry))))
    return world


class Expectation:
    """What every trial should leave. `control` is a second run in which nothing was interrupted.

    A thing that differs between those two is compared without its numbers, or if need be only
    by how many lines it has.
    """

    def __init__(self, undisturbed: World, control: World) -> None:
        self._expected = undisturbed
        self._loose = {_blur(name) for name in _differing(undisturbed, control)}
        one, other = self._view(undisturbed), self._view(control)
        self._ignored = _differing(one, other)
        self._line_counts = {
            name: one[name].total()
            for name in self._ignored
            if name in one and name in other and one[name].total() == other[name].total()
        }

    @property
    def not_compared(self) -> list[str]:
        partly = sorted(self._loose.difference(self._ignored))
        return [*self._ignored, *(f"the numbers in {name}" for name in partly)]

    def differences(self, world: World) -> str | None:
        expected, found = self._view(self._expected), self._view(world)
        names = [name for name in _differing(expected, found) if name not in self._ignored]
        shown = [
            _describe(n, expected.get(n), found.get(n)) for n in names[:_MAX_DIFFERENCES_SHOWN]
        ]
        shown += (
            f"{name} has {abs(gain)} {'more' if gain > 0 else 'fewer'} of its lines"
            for name, count in self._line_counts.items()
            if (gain := found.get(name, Counter()).total() - count)
        )
        more = [f"and {len(names) - len(shown)} more"] * (len(names) > len(shown))
        return "; ".join(shown + more) or None

    def _view(self, world: World) -> World:
        view: World = {}
        for name, lines in world.items():
            if _blur(name) in self._loose:
                view.setdefault(_blur(name), Counter()).update(map(_blur, lines.elements()))
            else:
                view[name] = lines
        return view


def _differing(one: World, other: World) -> list[str]:
    return [name for name in {**one, **other} if one.get(name) != other.get(name)]


def _blur(text: str) -> str:
    return _NUMBERS.sub("<n>", text)


def _describe(name: str, expected: Counter[str] | None, found: Counter[str] | None) -> str:
    if expected is None or found is None:
        return f"{name} {'is missing' if found is None else 'should not exist'}"
    extra, missing = next(iter(found - expected), None), next(iter(expected - found), None)
    if extra is not None and missing is not None:
        return f"{name} has {_quoted(extra)} in place of {_quoted(missing)}"
    line = (missing if extra is None else extra) or ""
    return f"{name} has {_quoted(line)} {_times(found[line])}, not {_times(expected[line])}"


def _times(number: int) -> str:
    return {0: "nowhere", 1: "once", 2: "twice"}.get(number, f"{number} times")


def _quoted(line: str) -> str:
    line = scrub(line)
    return f"`{line[:_MAX_QUOTED_CHARS]}{'...' * (len(line) > _MAX_QUOTED_CHARS)}`"


def _text(value: Any) -> str:
    with suppress(TypeError, ValueError):
        return json.dumps(value, sort_keys=True, ensure_ascii=False)
    return repr(value)


def _lines(entry: Path) -> Iterator[str]:
    if entry.is_symlink():
        yield f"<link to {entry.readlink()}>"
    elif entry.is_file():
        data = entry.read_bytes()
        try:
            yield from _rows(entry) if data.startswith(_SQLITE) else data.decode().split("\n")
        except (UnicodeDecodeError, apsw.Error):
            yield f"<{len(data)} bytes, sha256 {sha256(data).hexdigest()[:16]}>"


def _rows(database: Path) -> list[str]:
    """A repeated upsert changes a database's bytes, and none of its rows."""
    with closing(apsw.Connection(str(database))) as connection:
        tables = connection.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")
        names = [str(name).replace('"', '""') for (name,) in tables.fetchall()]
        return [
            f"{name}: {row}"
            for name in names
            # Which attempts a transaction took is no part of its effect.
            if not name.startswith("sqlite_") and name != table.NAME
            for row in connection.execute(f'SELECT * FROM "{name}"')
        ]
