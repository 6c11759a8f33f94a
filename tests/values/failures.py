"""Exceptions whose type, message, args and attributes must all survive."""

import json
import sqlite3
import ssl
import subprocess
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from urllib.error import URLError

import melra
from melra.errors import InvalidDocument, Problem, WaitTimedOut

Reason = Enum("Reason", "FUNDS")


class Declined(Exception):
    def __init__(self, card, *, reason: Reason):
        super().__init__(f"{card} was declined")
        self.card, self.reason = card, reason


class Picky(Exception):
    def __new__(cls, first, second):
        return super().__new__(cls)

    def __init__(self, first, second):
        super().__init__(first + second)


@dataclass(slots=True)
class Limited(Exception):
    reason: Reason
    wait: float | None = None


def raised_by(action, *args, **kwargs):
    try:
        action(*args, **kwargs)
    except Exception as error:
        return error
    raise AssertionError("it did not fail")


def noted(error):
    error.add_note("a note")
    return error


FAILURES = [
    ValueError(),
    noted(ValueError("\ud800", (1, b"2"))),
    KeyError("missing"),
    StopIteration(5),
    OSError("only text"),
    FileNotFoundError(2, "No such file", Path("a"), None, "b"),
    TimeoutError(),
    ssl.SSLError(1, "bad handshake"),
    ImportError("no", name="module", path="somewhere"),
    raised_by(b"\xff".decode),
    raised_by("é".encode, "ascii"),
    raised_by(json.loads, "{"),
    raised_by(compile, "1 +", "file.py", "exec"),
    raised_by(sqlite3.connect, "/"),
    subprocess.CalledProcessError(3, ["ls"], b"out", b"err"),
    subprocess.TimeoutExpired(["ls"], 1.5),
    URLError(ConnectionRefusedError(111, "Connection refused")),
    ExceptionGroup("several", [KeyError("a"), ExceptionGroup("inner", (Picky(1, 2),))]),
    Declined("visa", reason=Reason.FUNDS),
    Picky(1, 2),
    Limited(Reason.FUNDS),
    melra.Fail("stop"),
    melra.Conflict("a_code", "a message"),
    WaitTimedOut("a message", code="a_code"),
    InvalidDocument("a.yaml", [Problem("a_code", "nodes", "is wrong")]),
]


def portrait(error):
    names = (name for name in dir(error) if not name.startswith("_") or name == "__notes__")
    values = {name: getattr(error, name, None) for name in names}
    return type(error), str(error), {k: repr(v) for k, v in values.items() if not callable(v)}
