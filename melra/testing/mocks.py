"""What one test engine calls in place of steps, undos and checks, and how each was called."""

import copy
import inspect
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from types import MethodType
from typing import TYPE_CHECKING, Any
from unittest import mock

from melra.api.notices import subscribers
from melra.effects.python.declaration import invalid
from melra.effects.python.functions import STEPS
from melra.errors import UsageError
from melra.functions import Function, is_coroutine, layers
from melra.loops import resolved
from melra.pipeline.callables import Step, Workflow

if TYPE_CHECKING:
    Call = mock._Call
else:
    Call = type(mock.call)

NOTHING: Any = mock.DEFAULT


class _Recorded(Call):
    """It equals any `mock.call` that gives its function the same arguments."""

    function: Function

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Call):
            with suppress(TypeError, ValueError):
                return self._by_name(other) == self._by_name(self)  # Theirs first, for `ANY`.
        return super().__eq__(other)

    def _by_name(self, call: Call) -> dict[str, Any]:
        bound = inspect.signature(self.function).bind(*call.args, **call.kwargs)
        bound.apply_defaults()
        return dict(bound.arguments)


@dataclass(frozen=True)
class _Target:
    function: Function | None  # a method's stands for all instances, unless it is bound
    name: str | None  # of a step, since one function may be declared as several

    def covers(self, function: Function, name: str | None) -> bool:
        functions = (None, function, getattr(function, "__func__", None))
        return self.function in functions and self.name in (None, name)


class Mocks:
    def __init__(self) -> None:
        self._mocked: list[tuple[_Target, Function]] = []
        self._calls: list[tuple[str | None, _Recorded]] = []

    def add(self, given: object, returns: Any, raises: Any, side_effect: Any) -> None:
        target = self._target(given, "mock")
        what = f"the mock of {target.name or getattr(given, '__name__', given)}"
        self._mocked.insert(0, (target, _behaviour(what, returns, raises, side_effect)))

    def calls(self, given: object) -> list[Call]:
        return self._calls_of(self._target(given, "calls"))

    def stand_in(self, function: Function, name: str | None) -> Function:
        """What to call in its place. A check has no name."""
        mocked = next((each for its, each in self._mocked if its.covers(function, name)), None)

        def call(*args: Any, **kwargs: Any) -> Any:
            copies = tuple(map(_kept, args)), {key: _kept(each) for key, each in kwargs.items()}
            recorded = _Recorded(copies, two=True)
            recorded.function = function
            self._calls.append((name, recorded))
            return (mocked or function)(*args, **kwargs)

        async def awaited(*args: Any, **kwargs: Any) -> Any:
            return await resolved(call(*args, **kwargs))

        return awaited if mocked and any(map(is_coroutine, layers(function))) else call

    def _calls_of(self, target: _Target) -> list[Call]:
        return [call for name, call in self._calls if target.covers(call.function, name)]

    def _target(self, given: Any, method: str) -> _Target:
        if isinstance(given, MethodType) and isinstance(given.__func__, Step):
            given = given.__func__  # a class method
        for layer in layers(given) if callable(given) else ():
            if isinstance(layer, Step):
                return _Target(layer._declared.function, layer._declared.name)
        target = _Target(None, given) if isinstance(given, str) else _Target(given, None)
        unbound = _Target(getattr(given, "__func__", given), None) if callable(given) else target
        if given is not None and (self._calls_of(target) or _is_declared(unbound)):
            return target
        name = getattr(given, "__qualname__", None) or f"{given!r:.80}"
        why = "is a workflow" if isinstance(given, Workflow) else "is none of those"
        raise invalid(
            f"engine.{method} takes a step, its undo or its check, a function under @melra.on, or "
            f"a name such as 'charge' or 'charge.undo'; {name} {why}"
        )


def _is_declared(target: _Target) -> bool:
    for step in STEPS.all():
        parts = [(step.function, step.name), (step.check, None)]
        parts += [(step.undo.function, step.undo.name)] if step.undo else []
        if any(function and target.covers(function, name) for function, name in parts):
            return True
    told = (getattr(each, "function", None) for each in subscribers.DECLARED.values())
    return any(function and target.covers(function, None) for function in told)


def _behaviour(what: str, returns: Any, raises: Any, side_effect: Any) -> Function:
    if (returns is not NOTHING) + (raises is not None) + (side_effect is not None) > 1:
        raise invalid(f"give {what} only one of returns=, raises= and side_effect=")
    if raises is not None and not _is_exception(raises):
        raise invalid(f"raises= of {what} must be an exception or its class, not {raises!r:.80}")
    if raises is not None or _is_exception(side_effect):
        return lambda *args, **kwargs: _outcome(side_effect if raises is None else raises)
    if side_effect is None:
        return lambda *args, **kwargs: None if returns is NOTHING else returns
    if callable(side_effect):
        function: Function = side_effect
        return function
    if isinstance(side_effect, str | bytes | dict) or not isinstance(side_effect, Iterable):
        raise invalid(
            f"side_effect= of {what} must be a function, or a list with an outcome for each call; "
            f"for the one value {side_effect!r:.80}, use returns="
        )
    return _in_turn(what, side_effect)


def _in_turn(what: str, outcomes: Iterable[Any]) -> Callable[..., Any]:
    left = iter(outcomes)

    def take(*args: Any, **kwargs: Any) -> Any:
        for each in left:
            return _outcome(each)
        raise UsageError(
            "mock_exhausted", f"{what} has no outcome left; add one to its side_effect"
        )

    return take


def _outcome(given: Any) -> Any:
    if _is_exception(given):
        raise given if isinstance(given, type) else given.with_traceback(None)
    return given


def _is_exception(given: object) -> bool:
    return issubclass(given if isinstance(given, type) else type(given), Exception)


def _kept(argument: Any) -> Any:
    """As it was before the step could change it, if a copy would still compare equal."""
    with suppress(Exception):
        if (kept := copy.deepcopy(argument)) == argument:
            return kept
    return argument
