"""A value may not make a path name a parent of, or something outside, what its author wrote."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from itertools import accumulate
from typing import Any

from melra.document import MAX_PATH_CHARS
from melra.effects.browser.model import BrowserOperation
from melra.effects.file.model import READS, FileOperation
from melra.effects.file.table_model import Table
from melra.effects.http.model import HttpOperation
from melra.effects.terminal.model import TerminalOperation
from melra.evidence.predicates import CommandSucceeds, FileAbsent, FileExists, FileHash
from melra.spec.expressions import BadExpression, Expression
from melra.spec.functions import Joins


class Use(Enum):
    CHANGED = auto()
    VISITED = auto()  # read, or worked in, so `.` does no harm
    PASSED = auto()  # to a command, for which it may be any text


class Misleading(BadExpression):
    """Its value would make a path or a URL name something other than was meant."""


_USES: dict[tuple[type, str], Use] = {
    (FileOperation, "path"): Use.CHANGED,
    (FileOperation, "destination"): Use.CHANGED,
    **{(each, "path"): Use.VISITED for each in (FileExists, FileAbsent, FileHash)},
    (BrowserOperation, "filePaths"): Use.VISITED,
    (HttpOperation, "file"): Use.VISITED,
    **{(Table, key): Use.VISITED for key in ("csv", "jsonl", "lines", "glob")},
    **{
        (each, key): use
        for each in (TerminalOperation, CommandSucceeds)
        for key, use in (("cwd", Use.VISITED), ("args", Use.PASSED), ("env", Use.PASSED))
    },
}
_SLASH = re.compile("/")
# A path may be only part of an argument, as in `-Ca`, `--out=a`, `host:a` and `open('a')`.
_SLASH_OR_EDGE = re.compile(r"""[/=:'"]|\A-[A-Za-z]\Z""")
# What follows is a second line, a URL's query, or a sentence that mentions a path.
_NO_LONGER_A_PATH = re.compile(r"\n|\?\w+=|\s\.\./")
_SUBSTITUTION = re.compile(r"[\d,$]*[sy]/.*/.*/[gimpI\d]*")
_NO_NAME = "./*?"
_UPWARDS = "which would lead the path upwards"
_ELSEWHERE = "so the path would name something else, such as the folder that holds it"


def use_of(shape: type, key: Any, document: Any) -> Use | None:
    if (shape, key) == (FileOperation, "path") and document.get("action") in (*READS, "mkdir"):
        return Use.VISITED
    return _USES.get((shape, key))


def check(
    use: Use, template: Sequence[str | Expression], texts: Sequence[str], joins: Joins
) -> None:
    """`texts` has what each piece of the template came to."""
    path = "".join(texts)[:MAX_PATH_CHARS]
    if use is Use.VISITED and path in (".", "./"):
        return
    if use is Use.PASSED:
        written = "".join(piece if isinstance(piece, str) else "x" for piece in template)
        if _SUBSTITUTION.fullmatch(written[:MAX_PATH_CHARS]):
            return
        path = _NO_LONGER_A_PATH.split(path, maxsplit=1)[0]
    placed = zip(template, texts, accumulate(map(len, texts), initial=0), strict=False)
    # A value with `..` of its own comes first, so that its neighbour is not blamed.
    for piece, text, offset in sorted(placed, key=lambda each: ".." not in each[1]):
        if isinstance(piece, str):
            continue
        whole = (0, len(text))
        for span in (whole, *sorted(joins.get(text, ()))):
            start, end = offset + span[0], offset + span[1]
            is_in_path = start < len(path) or end == len(path)
            if is_in_path and (fault := _fault_at(use, path, start, end)):
                part = "" if span == whole else "joins a part that "
                raise Misleading(piece.text, f"{part}{fault}; check where it comes from")


def _fault_at(use: Use, path: str, start: int, end: int) -> str | None:
    """Judges a value by the segments that it is part of."""
    before, value, after = path[:start], path[start:end], path[end:]
    edge = _SLASH_OR_EDGE if use is Use.PASSED else _SLASH
    left, right = edge.split(before)[-1], edge.split(after, maxsplit=1)[0]
    segments = (left + value + right).split("/")
    if ".." in segments:
        how = "has `..`" if ".." in value.split("/") else "makes `..` with what is beside it"
        return f"{how}, {_UPWARDS}"
    if set(value.split("/")) - {"", "."} or "".join(segments).strip(_NO_NAME):
        return None
    has_parent = before.removesuffix(left).endswith("/")
    has_child = after.removeprefix(right).startswith("/")
    is_plain_text = use is Use.PASSED and not (has_parent or has_child or "*" in left + right)
    is_starting_point = segments[0] == "." and not has_parent and after.strip(_NO_NAME)  # ./build
    if is_plain_text or is_starting_point:
        return None
    return f"{'is only `.` or `/`' if value else 'is empty'}, {_ELSEWHERE}"
