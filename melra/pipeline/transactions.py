"""`@transaction`: a mutation whose check is ours."""

from collections.abc import Callable
from types import MethodType
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from melra.effects.python.context import InStep
from melra.effects.python.declaration import Declared, Duration, invalid
from melra.effects.python.limits import Limits
from melra.effects.python.transactions.source import Source
from melra.effects.python.transactions.wrapping import Transactional
from melra.errors import UsageError
from melra.functions import Function
from melra.pipeline.callables import Step
from melra.pipeline.decorators import _Exceptions, _exceptions, _name, mutation

P = ParamSpec("P")
R = TypeVar("R")


class _TransactionDecorator(Protocol):
    # Of a method this drops `self`, and binding it then drops the connection.
    def __call__(self, function: Callable[Concatenate[Any, P], R], /) -> Step[P, R]: ...


class _Transaction(Step[P, R]):
    """Its `fn` is the function as it was written, which takes the connection."""

    def __init__(self, declared: Declared, *others: Any) -> None:
        super().__init__(declared, *others)
        written = declared.function.__wrapped__  # type: ignore[attr-defined]
        step = declared.function
        self.fn = MethodType(written, step.__self__) if isinstance(step, MethodType) else written

    def _call_plainly(self, place: InStep | None, args: Any, kwargs: Any) -> Any:
        self._within(place)
        name = self._declared.name
        # It would be recorded under its caller's key.
        raise UsageError(
            "step_inside_step",
            f"{name} is a transaction, so it cannot run inside another step. Call it from the "
            f"body, or give it as undo={name}; to share its code, call {name}.fn(db, ...)",
        )


def transaction(
    connect: object,
    /,
    *,
    name: str | None = None,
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
) -> _TransactionDecorator:
    """A change to your own database, which lands exactly once and needs no `check`.

    The function takes a connection from `connect`, and then the step's arguments. To return is to
    commit, and an exception rolls back. The options are those of `mutation`.
    """
    if "check" in others:
        raise invalid("a transaction has a check of its own; remove check=, or use @melra.mutation")
    source = Source(connect)
    options: dict[str, Any] = {
        "name": name,
        "undo": undo,
        "retries": retries,
        "backoff": backoff,
        "retry_on": retry_on,
        "limit": limit,
        "timeout": timeout,
        "approval": approval,
        "expose": expose,
        **others,
        # Every exception has rolled back. Those that are listed still help to rebuild theirs.
        "fails_on": (*_exceptions(fails_on, "fails_on"), Exception),
    }
    mutation(**options)  # Refuses a bad option now, and not at the function.

    def decorate(function: Function) -> Step[Any, Any]:
        wrapped = Transactional(function, _name(function, name), source)
        return _Transaction(mutation(check=wrapped.check(), **options)(wrapped.step())._declared)

    return decorate
