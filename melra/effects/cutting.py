"""Bounding what goes into a result, so that the result can say what was lost."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from melra.evidence.inexact import INEXACT
from melra.evidence.lookup import Result

T = TypeVar("T")


class CutText(str):
    why: str

    def __new__(cls, text: str, why: str) -> "CutText":
        cut = super().__new__(cls, text)
        cut.why = why
        return cut


class CutList(list[T]):
    def __init__(self, items: Iterable[T], why: str) -> None:
        super().__init__(items)
        self.why = why


def clip(text: str, limit: int, remedy: str = "read another field") -> str:
    """A stranger's text may also hold half a surrogate pair, which could not be stored."""
    kept = text[:limit].encode(errors="replace").decode()
    if len(text) > limit:
        return CutText(kept, f"was cut at {limit:,} characters; {remedy}")
    return text if kept == text else CutText(kept, "is not valid Unicode; read another field")


def first(items: Sequence[T], limit: int, remedy: str = "read another field") -> list[T]:
    if len(items) > limit:
        return CutList(items[:limit], f"was cut at {limit:,} items; {remedy}")
    return list(items)


def marked(result: Result) -> Result:
    """As plain JSON, with all that was cut named under `inexact`."""
    marks: dict[str, str] = {}

    def plain(value: Any, name: str) -> Any:
        if isinstance(value, CutText | CutList):
            marks.setdefault(name, value.why)
        if isinstance(value, dict):
            return {key: plain(item, f"{name}.{key}".lstrip(".")) for key, item in value.items()}
        if isinstance(value, list):
            # Only an object's field can be withheld, so a list answers for the texts in it.
            return [
                plain(item, f"{name}.{index}" if isinstance(item, dict) else name)
                for index, item in enumerate(value)
            ]
        return str(value) if isinstance(value, CutText) else value

    copy: Result = plain(result, "")
    return copy | {INEXACT: marks} if marks else copy
