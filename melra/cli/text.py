"""Writing safely: users' text is never taken for controls, and a lost reader is no failure."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TextIO

import click


def remark(text: str) -> None:
    to_stderr(f"melra: {printable(text)}")


def to_stderr(line: str) -> None:
    try:
        click.echo(line, err=True)
    except OSError:
        silence(sys.stderr)


def stderr_is_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


def silence(stream: TextIO) -> None:
    """For a stream that could not be written: Python would fail on it again as it exits."""
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


@contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Users' code may print, or start a program that does. Only our own output may reach stdout."""
    sys.stdout.flush()
    try:
        kept = os.dup(1)
        os.dup2(2, 1)
    except OSError:
        kept = None
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        if kept is not None:
            os.dup2(kept, 1)
            os.close(kept)


def printable(text: str, *, multiline: bool = False) -> str:
    """Spells out escapes, direction overrides and anything else that cannot be seen."""
    if text.isprintable():
        return text
    kept = "\n\t" if multiline else ""
    return "".join(c if c.isprintable() or c in kept else repr(c)[1:-1] for c in text)
