"""`${{ }}` in a document's strings: finding the expressions, and putting their values in."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from itertools import groupby
from typing import Any, Literal, get_origin
from urllib.parse import quote

from msgspec import json

from melra.spec import paths, shapes, written
from melra.spec.expressions import MAX_EXPRESSION_CHARS, BadExpression, Expression, parse
from melra.spec.source.limits import MAX_DOCUMENT_BYTES
from melra.urls import as_component

OPENING = "${{"
BRACES = "{{"
_IN_BRACES = re.compile(r"\{\{([^{}]++)\}\}")
_MARK = re.compile(r"\$?\$\{\{")
# A quote that is never closed takes the rest, so no character is looked at twice.
_TOKEN = re.compile(r"""(['"`])(?:\\.|(?!\1).)*+\1?|[{}]""", re.DOTALL)
_URL_FIELD = re.compile(r"(^|\.)(operation|predicate|until|\w+\[\d+\])\.url$")
_HOLDERS = (dict, list)
_NOT_CLOSED = (
    f"is not closed by }}}} within {MAX_EXPRESSION_CHARS:,} characters; check its quotes and "
    "braces. For a literal ${{, write $${{"
)

Template = tuple[str | Expression, ...]


@dataclass(frozen=True)
class Site:
    """A string with expressions, and the shape of the field that it stands in."""

    path: str
    shape: Any
    text: str
    use: paths.Use | None = None  # if it may hold a path

    @property
    def template(self) -> Template:
        return scan(self.text)

    @property
    def expressions(self) -> list[Expression]:
        return [piece for piece in self.template if isinstance(piece, Expression)]

    @property
    def lookalikes(self) -> Iterator[Expression]:
        """What would be an expression, had it a `$` before it."""
        for piece in self.template:
            for text in _IN_BRACES.findall(piece) if isinstance(piece, str) else ():
                try:
                    yield parse(text)
                except BadExpression:
                    continue

    @property
    def is_one_expression(self) -> bool:
        return len(self.template) == 1 and isinstance(self.template[0], Expression)

    @property
    def is_url(self) -> bool:
        may_be = self.shape is str and self.path.endswith(".url")
        return may_be and bool(_URL_FIELD.search(self.path))

    @property
    def takes_text(self) -> bool:
        is_word = get_origin(self.shape) is Literal
        return self.shape in (str, datetime) or is_word

    def value(self, context: Mapping[str, Any]) -> Any:
        if self.is_one_expression and not self.takes_text:
            (only,) = self.expressions
            value = _fitted(only, only.require(context), self.shape)
            if self.use:
                joins = only.joins(context)
                for _, item in shapes.children(value):
                    paths.check(self.use, [only], [item], joins)
            return value
        return "".join(self.texts(context))

    def texts(self, context: Mapping[str, Any]) -> list[str]:
        """What each piece of its template comes to."""
        texts: list[str] = []
        size, in_query = 0, False
        for piece in self.template:
            text = piece if isinstance(piece, str) else as_text(piece.require(context))
            if self.is_url and isinstance(piece, Expression):
                text = _in_url(piece, text, in_query=in_query) if texts else _as_origin(text)
            if (size := size + len(text)) > MAX_DOCUMENT_BYTES:
                fault = f"gives over {MAX_DOCUMENT_BYTES:,} characters; pass a file's path instead"
                raise BadExpression(self.text, fault)
            texts.append(text)
            in_query = in_query or "?" in text
        if self.use:
            joins = {k: v for each in self.expressions for k, v in each.joins(context).items()}
            paths.check(self.use, self.template, texts, joins)
        return texts


def transform(
    shape: Any,
    raw: Any,
    path: str,
    change: Callable[[Site], Any],
    mark: str = OPENING,
    use: paths.Use | None = None,
) -> Any:
    """A copy in which `change` has replaced each string that holds `mark`. Keys stay the same."""
    if isinstance(raw, str):
        return change(Site(path, shape, raw, use)) if mark in raw and shape is not None else raw
    if not isinstance(raw, _HOLDERS):
        return raw
    shape, copy = shapes.narrowed(shape, raw), dict(raw) if isinstance(raw, dict) else list(raw)
    for key, item in shapes.children(raw):
        if mark in item if isinstance(item, str) else isinstance(item, _HOLDERS):
            copy[key] = transform(
                Any if shape is Any else shapes.inside(shape, key),
                item,
                shapes.join(path, key),
                change,
                mark,
                paths.use_of(shape, key, raw) if shapes.is_document(shape) else use,
            )
    return copy


def has_opening(raw: Any, mark: str = OPENING) -> bool:
    text = written.in_range_as_json(raw)
    # JSON writes a mark as it is. But it may be in a key, where it does not count.
    return (text is None or mark.encode() in text) and _holds(raw, mark)


def _holds(raw: Any, mark: str) -> bool:
    left = [raw]
    while left:
        if isinstance(each := left.pop(), str):
            if mark in each:
                return True
        elif isinstance(each, _HOLDERS):
            left += each.values() if isinstance(each, dict) else each
    return False


@lru_cache(maxsize=256)
def scan(text: str) -> Template:
    pieces: list[str | Expression] = []
    position = 0
    while mark := _MARK.search(text, position):
        pieces.append(text[position : mark.start()])
        if mark[0] == OPENING:
            end = _closing(text, mark.end())
            pieces.append(parse(text[mark.end() : end]))
            position = end + len("}}")
        else:
            pieces.append(OPENING)
            position = mark.end()
    return tuple(filter(None, (*pieces, text[position:])))


def source(pieces: Iterable[str | Expression]) -> str:
    """The text that `scan` reads as these."""
    written = []
    for is_text, run in groupby(pieces, key=lambda piece: isinstance(piece, str)):
        if is_text:
            written.append("".join(map(str, run)).replace(OPENING, f"${OPENING}"))
            continue
        if written and written[-1].endswith("$"):  # It would escape what follows.
            kept = written[-1].rstrip("$")
            written[-1] = f"{kept}{OPENING} '{written[-1][len(kept) :]}' }}}}"
        written += (f"{OPENING} {each.text} }}}}" for each in run if isinstance(each, Expression))
    return "".join(written)


def as_name(name: str) -> str:
    """As an expression writes it."""
    return name if name.isascii() and name.isidentifier() else json.encode(name).decode()


def sole_expression(text: str) -> Expression:
    """For `when`, `items` and `outputs`, where the braces are optional."""
    if OPENING not in text:
        return parse(text)
    match scan(text.strip()):
        case (Expression() as only,):
            return only
        case _:
            remedy = "put all of it inside one ${{ }}, and build text with join('', [a, b])"
            raise BadExpression(text, f"must be one expression; {remedy}")


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.encode(value).decode()


def _closing(text: str, start: int) -> int:
    """Braces in quotes, and those of an object that the expression builds, do not close it."""
    depth = 0
    for token in _TOKEN.finditer(text, start, start + 2 * MAX_EXPRESSION_CHARS):
        if depth == 0 and text.startswith("}}", token.start()):
            return token.start()
        depth += {"{": 1, "}": -1}.get(token[0], 0)
    raise BadExpression(text[start - len(OPENING) : start + 40], _NOT_CLOSED)


def _as_origin(text: str) -> str:
    """What begins a URL gives its scheme and host. Its braces must not read as a probe's."""
    return text.replace("{", "%7B").replace("}", "%7D")


def _in_url(expression: Expression, text: str, *, in_query: bool) -> str:
    if text.endswith("\n") and (expression.whole_path or ("",))[-1] == "stdout":
        raise paths.Misleading(expression.text, "would put its line end into a URL; use trim()")
    try:
        return quote(text, safe="") if in_query else as_component(text)
    except ValueError as error:
        raise paths.Misleading(expression.text, f"{error}; check where it comes from") from None


def _fitted(expression: Expression, value: Any, shape: Any) -> Any:
    """In a list or an object of strings, such as `args`, each value becomes text."""
    if str not in (shapes.inside(shape, 0), shapes.inside(shape, "")):
        return value
    if any(item is None for _, item in shapes.children(value)):
        raise BadExpression(expression.text, "has a null where text is wanted; filter it out")
    if isinstance(value, dict):
        return {key: as_text(item) for key, item in value.items()}
    return [as_text(item) for item in value] if isinstance(value, list) else value
