"""Fields of a result that were cut or altered, and keeping them from being read as if whole.

An adapter names them under `inexact`, each with a phrase that says why and gives the remedy. A
field further in has a dotted name, such as `elements.3.value`.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn

import msgspec

from melra.errors import UsageError
from melra.evidence.redaction import HIDDEN

INEXACT = "inexact"
MASKED = "held a credential, which was masked; read another field, or a JSON value that holds none"
_CUT_UNNAMED = "was cut, as `truncated` says; raise the operation's limit, and run it again"

OnRefusal = Callable[[str], object]


class InexactField(UsageError):
    def __init__(self, message: str) -> None:
        super().__init__("result_inexact", message)


class Guarded(Mapping[str, Any]):
    """An object with fields that refuse to be read. Unlike a dict, nothing can reach around it."""

    def __init__(
        self, fields: Mapping[str, Any], withheld: Mapping[str, str], on_refusal: OnRefusal
    ) -> None:
        self._fields = {key: None if key in withheld else item for key, item in fields.items()}
        self._masked = {key: fields[key] for key in withheld if withheld[key].endswith(MASKED)}
        self._withheld = withheld
        self._on_refusal = on_refusal

    def __getitem__(self, key: str) -> Any:
        return self.refuse(key) if key in self._withheld else self._fields[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __contains__(self, key: object) -> bool:
        return key in self._fields

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mapping) and self.keys() == other.keys() and self.refuse()

    def __repr__(self) -> str:
        return f"<a result with inexact fields: {', '.join(self._withheld)}>"

    def masked_text(self, key: str) -> str | None:
        """The text of a field whose only flaw is a mask, to be parsed for `guarded_json`."""
        return text if isinstance(text := self._masked.get(key), str) else None

    def refuse(self, key: str | None = None) -> NoReturn:
        """With no `key`, for a use of the whole."""
        message = self._withheld[key or next(iter(self._withheld))]
        self._on_refusal(message)
        raise InexactField(message)


def guarded(result: Mapping[str, Any], on_refusal: OnRefusal = lambda message: None) -> Any:
    """The result itself if it is exact. Else a copy that raises `InexactField` where it is not."""
    marks = _marks_of(result)
    reasons = {name: f"`{name}` {why}" for name, why in marks.items()}
    return _guard(result, reasons, on_refusal) if reasons else result


def guarded_json(value: Any, name: str = "json") -> Any:
    """What was parsed from masked text, with only the values that hold a mask withheld.

    A list cannot withhold an item, so one that holds such a text is withheld whole.
    """
    if isinstance(value, str) and HIDDEN in value:
        raise InexactField(f"`{name}` {MASKED}")
    if isinstance(value, list):
        return [guarded_json(item, f"{name}.{n}") for n, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    fields, withheld = dict.fromkeys(value), {}
    for key, item in value.items():
        try:
            fields[key] = guarded_json(key if HIDDEN in key else item, f"{name}.{key}")
        except InexactField as inexact:
            withheld[key] = inexact.message
    return Guarded(fields, withheld, lambda message: None) if withheld else fields


def whole(value: Any) -> Any:
    """The value, unless an inexact field is anywhere in it."""
    if isinstance(value, dict | list | Guarded):
        msgspec.to_builtins(value, enc_hook=lambda odd: isinstance(odd, Guarded) and odd.refuse())
    return value


def _marks_of(result: Mapping[str, Any]) -> Mapping[str, Any]:
    if isinstance(marks := result.get(INEXACT), dict):
        return marks
    # Format 1 says only that something was cut. Of a command's streams, that is the longer.
    names = ["elements"] if result.get("elementsTruncated") else []
    if result.get("truncated") is True:
        sizes = {key: len(str(result[key])) for key in ("stdout", "stderr") if key in result}
        names += (key for key, size in sizes.items() if size == max(sizes.values()))
        names += ("content", "entries", "text")
        names += () if "elementsTruncated" in result else ("elements",)
    return {name: _CUT_UNNAMED for name in names if name in result}


def _guard(value: Any, reasons: Mapping[str, str], on_refusal: OnRefusal) -> Any:
    if not isinstance(value, Mapping | list):
        return value
    is_list = isinstance(value, list)
    parts = {str(n): item for n, item in enumerate(value)} if is_list else dict(value)
    further_in: dict[str, dict[str, str]] = {}
    for name, reason in reasons.items():
        if name not in parts:
            key, _, rest = name.partition(".")
            further_in.setdefault(key, {})[rest] = reason
    for key in further_in.keys() & parts.keys():
        parts[key] = _guard(parts[key], further_in[key], on_refusal)
    if is_list:
        return list(parts.values())
    withheld = {name: reason for name, reason in reasons.items() if name in parts}
    return Guarded(parts, withheld, on_refusal) if withheld else parts
