"""What an author has said about a step or a workflow, checked when they say it."""

import inspect
import math
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from types import MethodType
from typing import TYPE_CHECKING, Any

from melra import functions
from melra.core.values import CallShape
from melra.effects.python import methods
from melra.effects.python.context import Kind
from melra.effects.python.signature import Signature, shape_of
from melra.errors import UsageError
from melra.functions import Function

if TYPE_CHECKING:
    from melra.effects.python.limits import Limit

Duration = float | timedelta

MAX_RETRIES = 1000
MAX_SECONDS = 100 * 365 * 24 * 3600
WRAPPED = (
    "has another decorator above MELRA's, which would be skipped when MELRA calls it. Put MELRA's "
    "decorator outermost"
)
_NAME = re.compile(r"\w[\w.:-]{0,199}")


@dataclass(frozen=True, eq=False)
class Declared:
    function: Function
    name: str
    # For a method that is bound to an instance, what its class declares.
    unbound: "Declared | None" = field(default=None, kw_only=True)
    limits: "tuple[Limit, ...]" = field(default=(), kw_only=True)

    @cached_property
    def signature(self) -> Signature:
        """A method's is without `self`, which is not recorded."""
        if self.unbound or self.needs_self:
            return (self.unbound or self)._signature_as_method
        return self._signature_of(self.function)

    @cached_property
    def needs_self(self) -> bool:
        return methods.class_of(self.function) is not None and methods.takes_self(self.function)

    @cached_property
    def is_async(self) -> bool:
        """Even behind a plain decorator, which may or may not hand the coroutine on."""
        return any(map(functions.is_coroutine, functions.layers(self.function)))

    @cached_property
    def is_coroutine(self) -> bool:
        """Whether a call is sure to give a coroutine, and so cannot block."""
        return functions.is_coroutine(self.function)

    @property
    def module(self) -> str:
        return getattr(self.function, "__module__", None) or ""

    @cached_property
    def source(self) -> str:
        return functions.file_of(self.function)

    def refuse_unless_callable_by_name(self) -> None:
        """For a call that no code of the user's makes, as by a worker or a definition."""
        if self.needs_self:
            why = "is a method, so only a program that has its instance can call it"
        elif self._is_wrapped_in_its_module():
            why = WRAPPED
        else:
            return
        raise UsageError("code_not_loaded", f"{self.name} of {self.source} {why}")

    def _is_wrapped_in_its_module(self) -> bool:
        name = getattr(self.function, "__name__", "")
        outermost = getattr(sys.modules.get(self.module), name, None)
        # With nothing above it, MELRA's own decorator is the first layer, and this the second.
        if not callable(outermost) or functions.wrapped_by(outermost) is self.function:
            return False
        return any(each is self.function for each in functions.layers(outermost)[2:])

    @cached_property
    def _signature_as_method(self) -> Signature:
        return self._signature_of(MethodType(self.function, self))

    def _signature_of(self, function: Function) -> Signature:
        return Signature(function)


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
    retry_on: tuple[type[Exception], ...] = ()
    undoes: Function | None = None  # for a plain function that is another step's undo

    def shape_of(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> CallShape | None:
        """None unless a decorator, the step's or its check's, could tell it from another."""
        return shape_of(args, kwargs) if self._has_decorators else None

    @cached_property
    def _has_decorators(self) -> bool:
        check = self.check
        return self.signature.is_decorated or bool(check and functions.is_decorated(check))

    def describe(self) -> dict[str, str]:
        """For a model that is to call it."""
        return {
            "kind": self.kind.name.lower(),
            "signature": str(inspect.signature(self.function)),
            "description": inspect.getdoc(self.function) or "",
        }

    def _signature_of(self, function: Function) -> Signature:
        return Signature(function, Signature(self.undoes) if self.undoes else None)


def name_for(function: Any, given: str | None) -> str:
    if isinstance(function, classmethod):
        raise invalid(f"put @classmethod above MELRA's decorator on {function.__name__}")
    if not callable(function) or isinstance(function, type):
        raise invalid(f"decorate a function, not {function!r:.80}; options go by keyword")
    if functions.is_generator(function):
        raise a_generator(getattr(function, "__name__", "it"))
    return checked_name(getattr(function, "__name__", None) if given is None else given)


def a_generator(name: str) -> UsageError:
    return invalid(f"{name} is a generator, which cannot be stored; return a list")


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
