"""What a scalar means under the core schema of YAML 1.2."""

import math
import re
from typing import Any

from melra.spec import written

CORE = "tag:yaml.org,2002:"

_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(
    r"""(?P<decimal> [-+]?[0-9]++ )
      | (?P<prefixed> 0o[0-7]++ | 0x[0-9a-fA-F]++ )
      | (?P<real> [-+]? (?: \.[0-9]++ | [0-9]++ (?: \.[0-9]*+ )? ) (?: [eE][-+]?[0-9]++ )? )
      | (?P<infinite> [-+]? \.(?: inf|Inf|INF ) )
      | (?P<nan> \.(?: nan|NaN|NAN ) )""",
    re.VERBOSE,
)


def plain(text: str) -> Any:
    """The value of a scalar with no quotes and no tag."""
    if not (number := _NUMBER.fullmatch(text)):
        return _WORDS.get(text, text)
    match number.lastgroup:
        case "decimal":
            return written.integer(text)
        case "prefixed":
            return written.integer(text, base=0)
        case "real":
            return written.real(text)
        case "infinite":
            return written.real(text, -math.inf if text[0] == "-" else math.inf)
    return written.real(text, math.nan)


def tagged(tag: str, text: str) -> Any:
    """Raises ValueError if the text is not of the tag's type."""
    if tag == f"{CORE}str":
        return text
    match tag.removeprefix(CORE), plain(text):
        case ("null", None as value) | ("bool", bool(value)) | ("float", float(value)):
            return value
        case "int", int(value) if not isinstance(value, bool):
            return value
        case "float", int(value) if not isinstance(value, bool):
            return written.real(text)
    raise ValueError(text)
