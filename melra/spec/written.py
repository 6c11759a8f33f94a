"""Numbers and booleans that remember how they were written, in case text is what was meant.

`args: [-n, 007]` means the text `007`, but only the shape says so, and the loader knows no shapes.
"""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import MISSING, fields
from typing import Any

import msgspec

from melra.spec import shapes

_MAX_INTEGER = 2**63
_MAX_EXACT_REAL = 2**53
# Far beyond any number that is accepted, and short enough for Python to convert and print.
_MAX_DIGITS = 400
_HOLDERS = (dict, list)
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_LONG_NUMBER = b"0" * len(str(_MAX_INTEGER))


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


def without_schema(raw: Any) -> Any:
    """Editors read `$schema`, and keys that begin `x-` hold anchors. They mean nothing to us."""
    if not isinstance(raw, dict):
        return raw
    kept = {k: v for k, v in raw.items() if k != "$schema" and not k.startswith("x-")}
    return with_spellings(kept, spellings_in(raw))


def as_whole(raw: Any) -> Any:
    """`5000.0` as `5000`, unless it is so large that it may have lost digits."""
    is_whole = isinstance(raw, float) and raw.is_integer() and abs(raw) < _MAX_EXACT_REAL
    return int(raw) if is_whole else raw


def out_of_range(value: Any) -> str | None:
    """Why a number cannot be stored as one."""
    if isinstance(value, float) and not math.isfinite(value):
        return "is NaN or an infinite number, which JSON does not have; write it as a string"
    if isinstance(value, int) and abs(value) >= _MAX_INTEGER:
        return "is an integer of over 63 bits; write it as a string"
    return None


def in_range_as_json(raw: Any) -> bytes | None:
    """Its JSON, or None if it is not all Unicode text, or may be `out_of_range` anywhere."""
    try:
        text = _ENCODER.encode(raw)
        if b"null" in text:  # msgspec writes that for a number that is not finite.
            json.dumps(raw, allow_nan=False)
    except (TypeError, ValueError, OverflowError, RecursionError):
        return None
    return None if _LONG_NUMBER in text.translate(_DIGITS_AS_ZEROS) else text


def _without_spelling(number: Any) -> int | float:
    if not isinstance(number, _Integer | _Real):
        raise TypeError
    return int(number) if isinstance(number, int) else float(number)


_ENCODER = msgspec.json.Encoder(enc_hook=_without_spelling)


def as_text_where_wanted(shape: Any, raw: Any) -> Any:
    """With each number or boolean that stands for a string as its text, as it was written.

    Only what holds such a value is copied.
    """
    if not isinstance(raw, _HOLDERS):
        return _as_text_if_wanted(shape, raw, None)
    if shape is None or shape is Any:
        return raw
    outline = shapes.outline(shape)
    items: Iterable[tuple[Any, Any]]
    if isinstance(raw, list):
        items, of_others = enumerate(raw), outline.of_items
    else:
        if union := outline.union:
            tag = raw[union.key] if union.key in raw else _default_tag(shape)
            outline = shapes.outline(union.members.get(str(tag)))
        items, of_others = raw.items(), outline.of_values
    changed = raw
    key: Any
    for key, item in items:
        if type(item) is str or (inner := outline.fields.get(key, of_others)) is Any:
            continue
        if isinstance(item, _HOLDERS):
            text = item and as_text_where_wanted(inner, item)
        else:
            text = _as_text_if_wanted(inner, item, spellings_in(raw).get(key))
        if text is not item:
            if changed is raw:
                changed = with_spellings(raw.copy(), spellings_in(raw))
            changed[key] = text
    return changed


def parts(shape: Any, holder: Any) -> Iterator[tuple[Any, Any, Any]]:
    """The key, shape and value of each thing in `holder`, as text where text is wanted."""
    spellings = spellings_in(holder)
    for key, item in shapes.children(holder):
        inner = shapes.inside(shape, key)
        yield key, inner, _as_text_if_wanted(inner, item, spellings.get(key))


def _as_text_if_wanted(shape: Any, raw: Any, spelling: str | None) -> Any:
    if not (isinstance(raw, int | float) and shapes.outline(shape).is_text):
        return raw
    return raw.spelling if isinstance(raw, _Integer | _Real) else spelling or json.dumps(raw)


def _find_default_tag(shape: Any) -> Any:
    key, members = shapes.tagged(shape) or ("", {})
    defaults = (f.default for member in members.values() for f in fields(member) if f.name == key)
    return next((default for default in defaults if default is not MISSING), None)


_default_tag = shapes.ByShape(_find_default_tag).of
