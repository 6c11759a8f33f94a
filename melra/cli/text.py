"""Writing safely: users' text is never taken for controls, and a lost reader is no failure."""

import os
from typing import TextIO


def silence(stream: TextIO) -> None:
    """For a stream that could not be written: Python would fail on it again as it exits."""
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def printable(text: str, *, multiline: bool = False) -> str:
    """Spells out escapes, direction overrides and anything else that cannot be seen."""
    if text.isprintable():
        return text
    kept = "\n\t" if multiline else ""
    return "".join(c if c.isprintable() or c in kept else repr(c)[1:-1] for c in text)
