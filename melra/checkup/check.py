"""One thing that the doctor has looked at."""

import sys
from enum import StrEnum
from pathlib import Path
from shlex import quote
from typing import NamedTuple


class Status(StrEnum):
    OK = "ok"
    WARN = "warn"  # the engine works, and something optional does not, or is unwise
    FAIL = "fail"


class Check(NamedTuple):
    name: str
    status: Status
    detail: str
    fix: str | None = None  # a command


def installing(package: str, on_macos: str | None = None) -> str:
    if sys.platform == "darwin":
        return f"brew install {on_macos or package}"
    return f"sudo apt-get install {package}"


def editing(path: Path) -> str:
    return f"${{EDITOR:-vi}} {quote(str(path))}"
