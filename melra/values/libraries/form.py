"""How the values of one family of a library's classes are stored and shown."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Form(NamedTuple):
    tag: str
    module: str  # where each class of the family is found by its name
    bases: tuple[str, ...]  # the names of the family's base classes
    encode: Callable[[Any], Any]  # gives any storable value, or raises with a remedy
    decode: Callable[[Any, Any], Any]  # takes the class, and that value
    show: Callable[[Any], Any] = lambda plain: plain  # takes that value as plain JSON
    takes_subclasses: bool = False  # the user's own, if an annotation leads to them


def construct(kind: Any, content: Any) -> Any:
    return kind(content)
