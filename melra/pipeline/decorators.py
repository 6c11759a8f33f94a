"""The decorators. There is no unlabelled step: its author says whether it may be repeated."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from types import MethodType
from typing import Any, ParamSpec, Protocol, TypeVar, overload

from melra.effects.python.context import Kind
from melra.effects.python.declaration import (
    MAX_RETRIES,
    WRAPPED,
    Declared,
    DeclaredStep,
    Duration,
    invalid,
    milliseconds,
    name_for,
)
from melra.effects.python.functions import REGISTERED, STEPS, WORKFLOWS
from melra.effects.python.limits import Limits, checked_limits
from melra.effects.python.methods import name_with_class, takes_self
from melra.effects.python.signature import ArgumentsMismatch
from melra.functions import Function, is_decorated, layers
from melra.pipeline import namesakes
from melra.pipeline.callables import Durable, Step, Workflow

P = ParamSpec("P")
R = TypeVar("R")

_Exceptions = type[Exception] | tuple[type[Exception], ...]


class _StepDecorator(Protocol):
    def __call__(self, function: Callable[P, R], /) -> Step[P, R]: ...


class _WorkflowDecorator(Protocol):
    def __call__(self, function: Callable[P, R], /) -> Workflow[P, R]: ...


class _Repeatable:
    def __init__(self, kind: Kind, doc: str) -> None:
        self._kind = kind
        self.__doc__ = doc

    @overload
    def __call__(self, function: Callable[P, R], /) -> Step[P, R]: ...
    @overload
    def __call__(
        self,
        *,
        name: str | None = None,
        retries: int = 0,
        backoff: Duration = 0.1,
        retry_on: _Exceptions = (),
        limit: Limits = None,
        timeout: Duration | None = None,
        approval: bool = False,
        expose: bool = False,
    ) -> _StepDecorator: ...
    def __call__(  # type: ignore[misc]  # (it takes other keywords only to refuse them)
        self,
        function: Function | None = None,
        /,
        *,
        name: str | None = None,
        retries: int = 0,
        backoff: Duration = 0.1,
        retry_on: _Exceptions = (),
        limit: Limits = None,
        timeout: Duration | None = None,
        approval: bool = False,
        expose: bool = False,
        **others: Any,
    ) -> Any:
        known = "name, retries, backoff, retry_on, limit, timeout, approval and expose"
        _refuse_options(others, f"@{self._kind.name.lower()}", known)
        retrying = _retrying(retries, backoff, retry_on)

        def decorate(function: Function) -> Step[Any, Any]:
            step = _declare(function, name, self._kind, timeout, approval, expose, limit)
            return _register(replace(step, **retrying))

        return decorate if function is None else decorate(function)


read = _Repeatable(Kind.READ, "A step that changes nothing, and so is repeated freely.")
idempotent = _Repeatable(Kind.IDEMPOTENT, "A change that is harmless to repeat, as after a crash.")


@overload
def mutation(function: Callable[P, R], /) -> Step[P, R]: ...
@overload
def mutation(
    *,
    name: str | None = None,
    check: Function | None = None,
    undo: Callable[..., object] | None = None,
    fails_on: _Exceptions = (),
    retries: int = 0,
    backoff: Duration = 0.1,
    retry_on: _Exceptions = (),
    limit: Limits = None,
    timeout: Duration | None = None,
    approval: bool = False,
    expose: bool = False,
) -> _StepDecorator: ...
def mutation(
    function: Function | None = None,
    /,
    *,
    name: str | None = None,
    check: Function | None = None,
    undo: Callable[..., object] | None = None,
    fails_on: _Exceptions = (),
    retries: int = 0,
    backoff: Duration = 0.1,
    retry_on: _Exceptions = (),
    limit: Limits = None,
    timeout: Duration | None = None,
    approval: bool = False,
    expose: bool = False,
    **others: Any,
) -> Any:
    """A change that is never repeated on a guess.

    `check` takes the same arguments, and is asked whenever the outcome is in doubt. `undo` takes
    the result, and runs if the run fails. `fails_on` lists the exceptions which mean that nothing
    happened, and `retry_on` those which also deserve another attempt. Any other is doubt.
    """
    known = "name, check, undo, fails_on, retries, backoff, retry_on, limit, timeout, approval"
    _refuse_options(others, "@mutation", f"{known} and expose")
    kinds, retrying = _exceptions(fails_on, "fails_on"), _retrying(retries, backoff, retry_on)

    def decorate(function: Function) -> Step[Any, Any]:
        step = _declare(function, name, Kind.MUTATION, timeout, approval, expose, limit)
        if check is not None:
            model = _as_called(step.function, step)
            what = f"the check of {step.name}"
            _require_takes(_as_called(check, step), model, what, "the step's arguments")
        step = replace(step, check=check, undo=_undo(undo, step), fails_on=kinds, **retrying)
        return _register(step)

    return decorate if function is None else decorate(function)


@overload
def workflow(function: Callable[P, R], /) -> Workflow[P, R]: ...
@overload
def workflow(*, name: str | None = None, limit: Limits = None) -> _WorkflowDecorator: ...
def workflow(
    function: Function | None = None, /, *, name: str | None = None, limit: Limits = None
) -> Any:
    """Plain Python that calls steps. On resume it runs again, and recorded calls return at once."""

    def decorate(function: Function) -> Workflow[Any, Any]:
        declared = Declared(function, _name(function, name), limits=checked_limits(limit))
        if declared.needs_self and name is None:
            declared = replace(declared, name=name_with_class(function))
        WORKFLOWS.add(declared.name, declared.source, declared)
        namesakes.note(declared)
        return Workflow(declared)

    return decorate if function is None else decorate(function)


def declaration_of(candidate: object) -> Declared:
    if not isinstance(candidate, Workflow) and is_wrapped_workflow(candidate):
        raise invalid(f"the workflow {getattr(candidate, '__name__', '')} {WRAPPED}")
    if not isinstance(candidate, Workflow):
        raise invalid(
            f"{candidate!r:.80} is not a workflow; decorate a function with @melra.workflow"
        )
    if candidate._declared.needs_self:
        raise candidate._lacks_self()
    return candidate._declared


def is_wrapped_workflow(candidate: object) -> bool:
    inner = layers(candidate)[1:] if inspect.isroutine(candidate) else []
    return any(isinstance(each, Workflow) for each in inner)


def _name(function: Any, given: str | None) -> str:
    if isinstance(function, Durable):
        raise invalid(f"{function!r} is already decorated; use one of MELRA's decorators on it")
    return name_for(function, given)


def _declare(
    function: Function,
    name: str | None,
    kind: Kind,
    timeout: Duration | None,
    approval: bool,
    expose: bool,
    limit: Limits,
) -> DeclaredStep:
    timeout_ms = None if timeout is None else milliseconds(timeout, "timeout")
    if timeout_ms == 0 or type(approval) is not bool or type(expose) is not bool:
        raise invalid("timeout must be more than 0, and approval and expose True or False")
    return DeclaredStep(
        function,
        _name(function, name),
        kind,
        timeout_ms=timeout_ms,
        approval=approval,
        exposed=expose,
        limits=checked_limits(limit),
    )


def _retrying(retries: int, backoff: Duration, retry_on: _Exceptions) -> dict[str, Any]:
    if type(retries) is not int or not 0 <= retries <= MAX_RETRIES:
        raise invalid(f"retries must be a whole number from 0 to {MAX_RETRIES}")
    if (kinds := _exceptions(retry_on, "retry_on")) and not retries:
        raise invalid("retry_on does nothing without retries; say how many, as in retries=5")
    return {"retries": retries, "backoff_ms": milliseconds(backoff, "backoff"), "retry_on": kinds}


def _exceptions(given: _Exceptions, option: str) -> tuple[type[Exception], ...]:
    kinds = tuple(given) if isinstance(given, tuple | list) else (given,)
    if not all(isinstance(kind, type) and issubclass(kind, Exception) for kind in kinds):
        raise invalid(f"{option} must be an exception class, or a tuple of them")
    return kinds


def _register(step: DeclaredStep) -> Step[Any, Any]:
    STEPS.add(step.name, step.source, step)
    if step.needs_self and step.exposed:
        raise invalid(f"{step.name} is a method, and a client has no instance; expose a function")
    # A method must not take the place of a function of that name.
    if not (step.needs_self and REGISTERED.by_file(step.name)):
        REGISTERED.add(step.name, step.source, step)
    return Step(step)


def _undo(undo: Callable[..., object] | None, step: DeclaredStep) -> DeclaredStep | None:
    if undo is None:
        return None
    called = _as_called(undo._declared.function if isinstance(undo, Step) else undo, step)
    _require_takes(called, lambda result, /: None, f"the undo of {step.name}", "the step's result")
    if isinstance(undo, Step):
        return undo._declared
    if isinstance(undo, Durable):
        raise invalid(f"the undo of {step.name} must be a function or a step, not a workflow")
    return DeclaredStep(undo, f"{step.name}.undo", Kind.MUTATION, undoes=step.function)


def _as_called(function: Any, step: DeclaredStep) -> Any:
    """Without `self`, if the step's instance is to supply that."""
    is_bound = step.needs_self and callable(function) and takes_self(function)
    return MethodType(function, step) if is_bound else function


def _require_takes(function: Any, model: Function, what: str, wanted: str) -> None:
    """Found now, since these are first called when something has already gone wrong."""
    if callable(function) and (is_decorated(function) or is_decorated(model)):
        return  # A decorator may supply arguments, so the signatures need not agree.
    parameters = inspect.signature(model).parameters.values()
    args = [None for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    kwargs = {p.name: None for p in parameters if p.kind is p.KEYWORD_ONLY}
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError as error:
        raise invalid(f"{what} must be a function that takes {wanted}: {error}") from None
    except ValueError:
        pass  # a built-in that does not say what it takes


def _refuse_options(others: dict[str, Any], what: str, known: str) -> None:
    if others:
        raise ArgumentsMismatch(
            "option_invalid", f"{what} has no {next(iter(others))}=; it takes {known}"
        )
