"""Numbers and booleans that remember how they were written, in case text is what was meant.

`args: [-n, 007]` means the text `007`, but only the shape says so, and the loader knows no shapes.
"""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import MISSING, fields
from functools import cache
from typing import Annotated, Any, get_args, get_origin

from melra.spec import shapes

_MAX_INTEGER = 2**63
# Far beyond any number that is accepted, and short enough for Python to convert and print.
_MAX_DIGITS = 400


class _Integer(int):
    spelling: str


class _Real(float):
    spelling: str


# `bool` cannot be subclassed, so the spelling of `True` or `FALSE` is kept by what holds it.
class _Object(dict[str, Any]):
    spellings: Mapping[Any, str]


class _List(list[Any]):
    spellings: Mapping[Any, str]


def integer(text: str, base: int = 10) -> int | float:
    if len(text) > _MAX_DIGITS:
        return _spelled(_Real(math.inf), text)
    value = int(text, base)
    plain = str(value) == text and abs(value) < _MAX_INTEGER
    return value if plain else _spelled(_Integer(value), text)


def real(text: str, value: float | None = None) -> int | float:
    value = float(text) if value is None else value
    return value if repr(value) == text else _spelled(_Real(value), text)


def _spelled(number: _Integer | _Real, text: str) -> int | float:
    number.spelling = text
    return number


def with_spellings(holder: dict[str, Any] | list[Any], spellings: Mapping[Any, str]) -> Any:
    """`spellings` has the text of booleans in `holder`, by key or position."""
    if not spellings:
        return holder
    noted = _Object(holder) if isinstance(holder, dict) else _List(holder)
    noted.spellings = spellings
    return noted


def spellings_in(holder: Any) -> Mapping[Any, str]:
    return holder.spellings if isinstance(holder, _Object | _List) else {}


def out_of_range(value: Any) -> str | None:
    """Why a number cannot be stored as one."""
    if isinstance(value, float) and not math.isfinite(value):
        return "is NaN or an infinite number, which JSON does not have; write it as a string"
    if isinstance(value, int) and abs(value) >= _MAX_INTEGER:
        return "is an integer of over 63 bits; write it as a string"
    return None


def as_text_where_wanted(shape: Any, raw: Any) -> Any:
    """A copy in which each number or boolean that stands for a string is its text as written."""
    if not isinstance(raw, dict | list):
        return _as_text_if_wanted(shape, raw, None)
    if shape is None or shape is Any:
        return raw
    if isinstance(raw, dict) and (union := shapes.tagged(shape)):
        shape = union.members.get(str(raw.get(union.key, _default_tag(shape))))
    copy = {key: as_text_where_wanted(inner, item) for key, inner, item in parts(shape, raw)}
    return with_spellings(copy if isinstance(raw, dict) else [*copy.values()], spellings_in(raw))


def parts(shape: Any, holder: Any) -> Iterator[tuple[Any, Any, Any]]:
    """The key, shape and value of each thing in `holder`, as text where text is wanted."""
    spellings = spellings_in(holder)
    for key, item in shapes.children(holder):
        inner = shapes.inside(shape, key)
        yield key, inner, _as_text_if_wanted(inner, item, spellings.get(key))


def _as_text_if_wanted(shape: Any, raw: Any, spelling: str | None) -> Any:
    if not isinstance(raw, int | float):
        return raw
    if (get_args(shape)[0] if get_origin(shape) is Annotated else shape) is not str:
        return raw
    return raw.spelling if isinstance(raw, _Integer | _Real) else spelling or json.dumps(raw)


@cache
def _default_tag(shape: Any) -> Any:
    key, members = shapes.tagged(shape) or ("", {})
    defaults = (f.default for member in members.values() for f in fields(member) if f.name == key)
    return next((default for default in defaults if default is not MISSING), None)
