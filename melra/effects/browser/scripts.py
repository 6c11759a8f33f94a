"""Calling the functions of `page.js`. A page can tamper with them, so answers are checked."""

from functools import cache
from importlib.resources import files
from typing import Any, TypeVar

import msgspec

from melra.errors import MelraError

T = TypeVar("T")


@cache
def script(name: str) -> str:
    """Users' text goes in as an argument, and is never part of this."""
    library = files(__package__).joinpath("page.js").read_text(encoding="utf-8")
    return f"(...args) => ({library})().{name}(...args)"


def checked(answer: Any, shape: type[T]) -> T:
    try:
        return msgspec.convert(answer, shape)
    except msgspec.ValidationError:
        message = "the page's own scripts have interfered with reading it"
        raise MelraError("browser_page_unreadable", message) from None
