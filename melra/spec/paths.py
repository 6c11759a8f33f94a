"""Values in paths. One may name something further down, but never its own folder or one above."""

import re
from collections.abc import Sequence

from melra.effects.browser.model import BrowserOperation
from melra.effects.file.model import FileOperation
from melra.effects.terminal.model import TerminalOperation
from melra.evidence.predicates import FileAbsent, FileExists, FileHash
from melra.spec.expressions import BadExpression, Expression

Field = tuple[type, str]  # a document, and one of its keys

PATHS: frozenset[Field] = frozenset(
    {(each, "path") for each in (FileOperation, FileExists, FileAbsent, FileHash)}
    | {(FileOperation, "destination"), (TerminalOperation, "cwd"), (BrowserOperation, "filePaths")}
)
_ARGUMENTS = (TerminalOperation, "args")
# A sentence or a script has spaces or quotes, and a query has a question mark.
_LIKE_A_PATH = re.compile(r"[\w.~@+=:*/-]*")
_REMEDY = "check where it comes from"


class Misleading(BadExpression):
    """Its value would make a path or a URL name something other than was meant."""


def is_path(field: Field | None, template: Sequence[str | Expression]) -> bool:
    """A command's argument is one if its written text has a slash, and nothing unlike a path."""
    if field != _ARGUMENTS:
        return field in PATHS
    written = "".join(piece for piece in template if isinstance(piece, str))
    return "/" in written and _LIKE_A_PATH.fullmatch(written) is not None


def check(template: Sequence[str | Expression], texts: Sequence[str]) -> None:
    """`texts` has what each piece of the template came to."""
    values = [
        (piece, text)
        for piece, text in zip(template, texts, strict=True)
        if isinstance(piece, Expression)
    ]
    for expression, text in values:
        if fault := _fault_in(text):
            raise Misleading(expression.text, f"{fault}; {_REMEDY}")
    written = "".join(piece if isinstance(piece, str) else "x" for piece in template)
    if _climbs("".join(texts)) > _climbs(written):
        at_an_edge = next(each for each, text in values if text.strip("./") != text)
        fault = "makes `..` with what is beside it, which would lead the path upwards"
        raise Misleading(at_an_edge.text, f"{fault}; {_REMEDY}")


def _fault_in(value: str) -> str | None:
    if _climbs(value):
        return "has `..`, which would lead the path upwards"
    if set(value.split("/")) <= {"", "."}:
        what = "is only `.` or `/`" if value else "is empty"
        return f"{what}, so the path would name something else, such as the folder that holds it"
    return None


def _climbs(path: str) -> int:
    return path.split("/").count("..")
