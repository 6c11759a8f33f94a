from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Literal, Protocol

from melra.core.commands import Finding, Unknown
from melra.core.values import (
    STEP_CAPABILITY,
    Classification,
    Effect,
    Evidence,
    Fault,
    Risk,
    Strength,
)
from melra.document import about, document
from melra.effects.adapter import Adapter, Classified, Notes
from melra.effects.attempt import Attempt
from melra.effects.python.functions import exposed_steps
from melra.errors import UsageError
from melra.evidence.lookup import Result
from melra.evidence.predicates import Predicate
from melra.workspace import Workspace

_RETURNED = Evidence("step_returned", True, "it returned", Strength.EXECUTION)


@document
class PythonOperation:
    kind: Literal["python"]
    action: Literal["call"]
    function: str = about("The name of a registered step.", min_length=1, max_length=200)
    args: tuple[Any, ...] = about("Converted by the step's annotations.", default=())
    kwargs: dict[str, Any] | None = about("Likewise, by name.", default=None)


class Callee(Protocol):
    """A step with its arguments."""

    @property
    def is_read(self) -> bool: ...

    @property
    def is_mutation(self) -> bool: ...

    @property
    def approval(self) -> bool | None: ...

    def perform(self, attempt: Attempt) -> Result: ...

    def check(self, attempt: Attempt) -> Finding | None: ...


class PythonAdapter(Adapter[PythonOperation]):
    # A step dies with its process, and its author's `check` says whether it landed.
    leaves_trace = False
    is_local = False

    def __init__(self, find: Callable[[PythonOperation], Callee]) -> None:
        super().__init__(long_lived=True)
        self._find = find

    def for_one_operation(self) -> "PythonAdapter":
        found: list[Callee] = []

        def find_once(operation: PythonOperation) -> Callee:
            if not found:
                found.append(self._find(operation))
            return found[0]

        return PythonAdapter(find_once)

    def refusal(self, operation: PythonOperation) -> Fault | None:
        try:
            self._find(operation)
        except UsageError as error:
            return Fault.of(error)
        return None

    def withheld(self, operation: PythonOperation) -> Fault | None:
        if operation.function in exposed_steps():
            return None
        # The same words whether or not such a step exists.
        message = (
            f"no step named {operation.function!r} is exposed. Its host must declare it with "
            "expose=True, and load it with --app"
        )
        return Fault("step_not_exposed", message)

    def classify(self, operation: PythonOperation, workspace: Workspace) -> Classified:
        callee = self._find(operation)
        return _classified(operation.function, callee.is_read, callee.is_mutation, callee.approval)

    def perform(self, operation: PythonOperation, workspace: Workspace, attempt: Attempt) -> Result:
        return self._find(operation).perform(attempt)

    def own_evidence(
        self,
        operation: PythonOperation,
        workspace: Workspace,
        notes: Notes,
        result: Result | None,
        declared: Sequence[Predicate],
    ) -> list[Evidence]:
        return [_RETURNED]

    def reconcile(
        self, operation: PythonOperation, workspace: Workspace, notes: Notes, attempt: Attempt
    ) -> Finding | None:
        try:
            return self._find(operation).check(attempt)
        except UsageError as error:
            return Unknown(f"its check could not be asked: {error.message}")


@lru_cache(maxsize=1024)
def _classified(name: str, is_read: bool, is_mutation: bool, approval: bool | None) -> Classified:
    effect, risk = (Effect.READ, Risk.LOW) if is_read else (Effect.MUTATE, Risk.MEDIUM)
    idempotent = not is_read and not is_mutation
    step = Classification(
        STEP_CAPABILITY, name, effect, risk, idempotent=idempotent, trips_breaker=False
    )
    return Classified(step, is_own_evidence=True, approval=approval)
