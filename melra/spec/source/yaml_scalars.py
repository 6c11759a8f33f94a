"""What a scalar means under the core schema of YAML 1.2."""

import re
from typing import Any

from melra.spec import written

TAGS: dict[str, type] = {f"!!{kind.__name__}": kind for kind in (str, int, float, bool)}
TAGS |= {"!!null": type(None), "!!seq": list, "!!map": dict}
_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(
    r"""(?P<decimal> [-+]?[0-9]++ ) | (?P<prefixed> 0o[0-7]++ | 0x[0-9a-fA-F]++ )
      | (?P<real> [-+]? (?: \.[0-9]++ | [0-9]++ (?: \.[0-9]*+ )? ) (?: [eE][-+]?[0-9]++ )? )
      | [-+]? \.(?: inf|Inf|INF ) | \.(?: nan|NaN|NAN )""",
    re.VERBOSE,
)


def plain(text: str) -> Any:
    """The value of a scalar with no quotes and no tag."""
    if text >= "A" or not (number := _NUMBER.fullmatch(text)):  # no number begins with a letter
        return _WORDS.get(text, text)
    if number["decimal"] or number["prefixed"]:
        return written.integer(text, base=10 if number["decimal"] else 0)
    return written.real(text, float(number["real"] or text.replace(".", "")))


def tagged(tag: str, raw: Any) -> Any:
    """`raw` is text, a list or an object. Raises ValueError if it is not of the tag's type."""
    kind = TAGS[tag]
    value = plain(raw) if isinstance(raw, str) and kind is not str else raw
    if kind is float and isinstance(value, int):
        return written.real(raw)
    if not isinstance(value, kind) or (kind is int and isinstance(value, bool)):
        raise ValueError(raw)
    return value
