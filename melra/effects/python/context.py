"""Where the running code is: in a workflow's body, in a step, or in neither."""

import gc
import os
from collections.abc import Callable
from contextvars import Context, ContextVar
from enum import IntEnum
from typing import TYPE_CHECKING, Any

from melra.core.limits import Demand
from melra.core.values import StepKeys, Value
from melra.errors import UsageError

if TYPE_CHECKING:
    from melra.effects.attempt import Attempt
    from melra.log.sealing import Keys


class Kind(IntEnum):
    """In order of strength: a step may freely call another that is no stronger."""

    READ = 0
    IDEMPOTENT = 1
    MUTATION = 2

    def __str__(self) -> str:
        return "idempotent step" if self is Kind.IDEMPOTENT else self.name.lower()


class InBody:
    __slots__ = ()

    def is_on_its_thread(self) -> bool:
        raise NotImplementedError


class InStep(Value):
    kind: Kind
    keys: StepKeys | None
    task_id: str | None = None  # each attempt at a mutation has its own, which its check is told
    run_id: str | None = None
    store_keys: "Keys | None" = None  # for a step that keeps its result outside the log


_HERE: ContextVar[InBody | InStep | None] = ContextVar("melra", default=None)


_RUNS: ContextVar[tuple[str, ...]] = ContextVar("melra runs", default=())
_HELD: ContextVar[tuple[Demand, ...]] = ContextVar("melra permits", default=())
enter_step = _HERE.set  # in a context that ends with the step
# Whose lines are being logged. It stays while a step calls another as a plain function.
ATTEMPT: "ContextVar[Attempt | None]" = ContextVar("melra attempt", default=None)

# Gives what a test engine calls in place of a function, which is that named step's or a check.
StandIn = Callable[[Callable[..., Any], str | None], Callable[..., Any]]
STAND_IN: ContextVar[StandIn | None] = ContextVar("melra stand-in", default=None)
# One for each open test engine. A fixture, its test and the test's threads share no context.
AMBIENT: list[InStep] = []


def _leave_the_body() -> None:
    """A process that a body forks has no place in its order, as a thread has none."""
    if isinstance(_HERE.get(), InBody):
        _HERE.set(None)


os.register_at_fork(after_in_child=_leave_the_body)


def enclosing_runs(context: Context) -> tuple[str, ...]:
    """The trace ids of the runs that are being driven by the calling code's own callers."""
    return context.get(_RUNS, ())


def enter_run(trace_id: str) -> None:
    """For the context in which a run's code is to be called."""
    _RUNS.set((*_RUNS.get(), trace_id))
    _HERE.set(None)


def leave_runs() -> None:
    """For the context of a run that is started from another, which does not wait for it."""
    _RUNS.set(())
    _HELD.set(())


def enclosing_demands(context: Context) -> tuple[Demand, ...]:
    """What the runs and steps hold that are waiting for the calling code."""
    return context.get(_HELD, ())


def hold(demands: tuple[Demand, ...]) -> None:
    _HELD.set((*_HELD.get(), *demands))


def here() -> InBody | InStep | None:
    place = _HERE.get()
    # A thread that the body started may have a copy of its context, but has no place in its order.
    return None if isinstance(place, InBody) and not place.is_on_its_thread() else place


def ambient() -> InStep | None:
    """For a bare function that a test calls, outside any run."""
    return None if _RUNS.get() else next(reversed(AMBIENT), None)


def contexts_within(step: InStep) -> list[Context]:
    """The copies of its context that a step has made, for tasks and threads. It is slow."""
    return [each for each in gc.get_objects() if type(each) is Context and each.get(_HERE) is step]


def is_entered(context: Context) -> bool:
    """Whether some thread is running in it."""
    try:
        return context.run(bool)
    except RuntimeError:
        return True


def outside_workflow(what: str) -> UsageError:
    where = "inside a step" if here() else "outside a run, or from a thread that a body started"
    remedy = "call it from a workflow's body, and give that workflow to Engine.run"
    return UsageError("outside_workflow", f"{what} was called {where}; {remedy}")


class call_context:
    # Not a @contextmanager, which assigns to a passing exception and so breaks a frozen one.
    __slots__ = ("_place", "_token")

    def __init__(self, place: InBody | InStep | None) -> None:
        self._place = place

    def __enter__(self) -> None:
        self._token = _HERE.set(self._place)

    def __exit__(self, *error: object) -> None:
        _HERE.reset(self._token)


def step_key(*, original: bool = False, attempt: bool = False) -> str:
    """A UUID for this call of this run, the same for every attempt and in its `check`.

    Give it to a provider as a reference, and a check can ask for it. In an undo, `original`
    gives the key of the call that is being undone. In a mutation or its check, `attempt` gives one
    for this attempt alone, which a check can void without voiding the next.
    """
    place = here()
    if not (isinstance(place, InBody) or (place and place.keys)):
        place = ambient()
    if not isinstance(place, InStep) or place.keys is None:
        raise UsageError("outside_step", "step_key() works only in a run's step, or in its check")
    if attempt:
        if original or place.task_id is None or place.kind is Kind.IDEMPOTENT:
            message = "step_key(attempt=True) is for a mutation and its check, without original="
            raise UsageError("outside_step", message)
        return place.task_id
    if original and place.keys.undone is None:
        raise UsageError("outside_undo", "step_key(original=True) works only in an undo")
    return (original and place.keys.undone) or place.keys.own
