"""What an author has said about a step or a workflow, checked when they say it."""

import inspect
import math
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any

from melra.errors import UsageError
from melra.pipeline.context import Kind
from melra.pipeline.signature import Signature

Duration = float | timedelta
Function = Callable[..., Any]

MAX_RETRIES = 1000
MAX_SECONDS = 100 * 365 * 24 * 3600
_NAME = re.compile(r"\w[\w.:-]{0,199}")


@dataclass(frozen=True, eq=False)
class Declared:
    function: Function
    name: str

    @cached_property
    def signature(self) -> Signature:
        return Signature(self.function)

    @cached_property
    def is_async(self) -> bool:
        return is_async(self.function)

    @property
    def module(self) -> str:
        return getattr(self.function, "__module__", None) or ""

    @cached_property
    def source(self) -> str:
        """Its file, which stays the same whether it is run as a script or imported."""
        file = getattr(inspect.unwrap(self.function), "__globals__", {}).get("__file__")
        return os.fsencode(os.path.abspath(file) if file else self.module).decode(errors="replace")


@dataclass(frozen=True, eq=False)
class DeclaredStep(Declared):
    kind: Kind
    retries: int = 0
    backoff_ms: int = 0
    timeout_ms: int | None = None
    approval: bool = False
    exposed: bool = False
    check: Function | None = None
    undo: "DeclaredStep | None" = None
    fails_on: tuple[type[Exception], ...] = ()
    undoes: Function | None = None  # for a plain function that is another step's undo

    @cached_property
    def signature(self) -> Signature:
        return Signature(self.function, Signature(self.undoes) if self.undoes else None)

    def describe(self) -> dict[str, str]:
        """For a model that is to call it."""
        return {
            "kind": self.kind.name.lower(),
            "signature": str(inspect.signature(self.function)),
            "description": inspect.getdoc(self.function) or "",
        }


def is_async(function: Function) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
        getattr(function, "__call__", None)  # noqa: B004 (it is the method that is wanted)
    )


def name_for(function: Any, given: str | None) -> str:
    if not callable(function) or isinstance(function, type):
        raise invalid(f"decorate a function, not {function!r:.80}; options go by keyword")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise invalid(f"{function.__name__} is a generator, which cannot be stored; return a list")
    return checked_name(getattr(function, "__name__", None) if given is None else given)


def checked_name(name: object) -> str:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise invalid(f"{name!r:.80} cannot be a name; give name= letters, digits, or any of _.:-")
    return name


def milliseconds(duration: object, what: str) -> int:
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if (
        isinstance(seconds, bool)
        or not isinstance(seconds, int | float)
        or not 0 <= seconds <= MAX_SECONDS
    ):
        raise invalid(
            f"{what} must be seconds or a timedelta, from 0 to 100 years; not {duration!r:.80}"
        )
    return math.ceil(seconds * 1000)


def invalid(message: str) -> UsageError:
    return UsageError("option_invalid", message)
