from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal

from melra.core.commands import Finding, Unknown
from melra.core.compounds import RETURNED
from melra.core.values import (
    STEP_CAPABILITY,
    Classification,
    Effect,
    Evidence,
    Fault,
    Risk,
)
from melra.document import about, document
from melra.effects.adapter import Adapter, Classified, Notes
from melra.effects.attempt import Attempt
from melra.effects.python.context import Kind
from melra.effects.python.functions import REGISTERED, exposed_steps
from melra.errors import UsageError
from melra.evidence.lookup import Result
from melra.workspace import Workspace

if TYPE_CHECKING:
    from melra.effects.python.callee import Callee
    from melra.evidence.predicates import Predicate
    from melra.log.sealing import Keys


@document
class PythonOperation:
    kind: Literal["python"]
    action: Literal["call"]
    function: str = about("The name of a registered step.", min_length=1, max_length=200)
    args: tuple[Any, ...] = about("Converted by the step's annotations.", default=())
    kwargs: dict[str, Any] | None = about("Likewise, by name.", default=None)


class PythonAdapter(Adapter[PythonOperation]):
    """With no `callee`, it finds the step that its one operation names."""

    # A step dies with its process, and its author's `check` says whether it landed.
    leaves_trace = False
    is_local = False
    long_lived = True

    def __init__(
        self, callee: "Callee | UsageError | None" = None, keys: "Callable[[], Keys] | None" = None
    ) -> None:
        self._callee, self._keys = callee, keys

    def for_one_operation(self) -> "PythonAdapter":
        return PythonAdapter(keys=self._keys)

    def callee(self, operation: PythonOperation) -> "Callee":
        if self._callee is None:
            from melra.effects.python.callee import Callee  # It loads the value codec.

            step = REGISTERED.find(operation.function)
            self._callee = Callee.from_json(step, operation.args, operation.kwargs or {})
            self._callee.keys = self._keys() if self._keys else None
        if isinstance(self._callee, UsageError):
            raise self._callee
        return self._callee

    def refusal(self, operation: PythonOperation) -> Fault | None:
        try:
            self.callee(operation)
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
        callee = self.callee(operation)
        return classified(operation.function, callee.step.kind, callee.approval)

    def perform(self, operation: PythonOperation, workspace: Workspace, attempt: Attempt) -> Result:
        raise NotImplementedError("a step may be async, so the engine calls its `callee`")

    def own_evidence(
        self,
        operation: PythonOperation,
        workspace: Workspace,
        notes: Notes,
        result: Result | None,
        declared: "Sequence[Predicate]",
    ) -> list[Evidence]:
        return [RETURNED]

    def reconcile(
        self, operation: PythonOperation, workspace: Workspace, notes: Notes, attempt: Attempt
    ) -> Finding | None:
        try:
            return self.callee(operation).check(attempt)
        except UsageError as error:
            return Unknown(f"its check could not be asked: {error.message}")


@lru_cache(maxsize=1024)
def classified(name: str, kind: Kind, approval: bool | None) -> Classified:
    is_read, idempotent = kind is Kind.READ, kind is Kind.IDEMPOTENT
    effect, risk = (Effect.READ, Risk.LOW) if is_read else (Effect.MUTATE, Risk.MEDIUM)
    step = Classification(
        STEP_CAPABILITY, name, effect, risk, idempotent=idempotent, trips_breaker=False
    )
    return Classified(step, is_own_evidence=True, approval=approval)
