"""Reading JSON so that a number keeps every digit."""

import json
from typing import Any


class Written(float):
    """A number in JSON. It prints as it was written, which is what a `Decimal` is made from."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __str__(self) -> str:
        return self._text


def read_keeping_digits(text: str | bytes) -> Any:
    return json.loads(text, parse_float=Written)
