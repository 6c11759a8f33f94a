"""Reading JSON so that a number keeps every digit."""

import json
import re
from typing import Any

_FRACTION = re.compile(rb"[:,[]\s*+-?[0-9]++[.eE]")


class Written(float):
    """A number in JSON. It prints as it was written, which is what a `Decimal` is made from."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __str__(self) -> str:
        return self._text


def may_have_fractions(document: bytes) -> bool:
    """If not, any reader of this object or list keeps every digit."""
    return _FRACTION.search(document) is not None


def read_keeping_digits(text: str | bytes) -> Any:
    return json.loads(text, parse_float=Written)
