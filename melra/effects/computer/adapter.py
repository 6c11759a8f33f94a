from collections.abc import Sequence

from melra.core.values import Classification, Effect, Evidence, Fault, Risk, Strength
from melra.effects.adapter import Adapter, Classified, NoResult, Notes
from melra.effects.attempt import Attempt
from melra.effects.computer import gestures, readiness, reads
from melra.effects.computer.link import Driver, Stopped
from melra.effects.computer.model import ComputerOperation
from melra.effects.patience import within_timeout
from melra.evidence.lookup import Result
from melra.evidence.predicates import Predicate
from melra.workspace import Workspace


class ComputerAdapter(Adapter[ComputerOperation]):
    spawns = True

    """An attempt begins just before its first input event, so its trace proves "never sent"."""

    def classify(self, operation: ComputerOperation, workspace: Workspace) -> Classified:
        effect, risk = (Effect.READ, Risk.LOW) if operation.is_read else (Effect.MUTATE, Risk.HIGH)
        capability = f"computer.{operation.action}"
        # A missing button says nothing about the health of the desktop.
        classified = Classification(
            capability, _target_of(operation), effect, risk, trips_breaker=False
        )
        return Classified(classified, is_own_evidence=True)

    def refusal(self, operation: ComputerOperation) -> Fault | None:
        return None if operation.action == "capabilities" else readiness.lack_of_extra()

    def obstacle(self, operation: ComputerOperation) -> Fault | None:
        # Not a refusal, so that a definition can be checked and planned where there is no screen.
        return None if operation.action == "capabilities" else readiness.lack_of_display()

    def perform(
        self, operation: ComputerOperation, workspace: Workspace, attempt: Attempt
    ) -> Result:
        try:
            return _perform(operation, workspace, attempt)
        except Stopped as stopped:
            no_effect = operation.is_read or attempt.provably_unbegun
            raise NoResult(stopped.fault, no_effect=no_effect, partial=stopped.partial) from None

    def own_evidence(
        self,
        operation: ComputerOperation,
        workspace: Workspace,
        notes: Notes,
        result: Result | None,
        declared: Sequence[Predicate],
    ) -> list[Evidence]:
        if result is None or declared or operation.is_read:
            return []
        summary = "the desktop took all of the input"
        return [Evidence("input_sent", result.get("success") is True, summary, Strength.EXECUTION)]


def _perform(operation: ComputerOperation, workspace: Workspace, attempt: Attempt) -> Result:
    if operation.action == "capabilities":
        seconds = operation.timeout_ms / 1000
        report = readiness.report(seconds, attempt.reason_to_stop, workspace.root)
        if fault := attempt.reason_to_stop():
            raise Stopped(fault)
        return report

    patience = within_timeout(
        operation.timeout_ms, attempt.reason_to_stop, extra_ms=operation.wait_ms
    )
    if not operation.is_read:
        return gestures.perform(operation, workspace, attempt, patience)
    with Driver(patience, workspace.root) as driver:
        if operation.action == "inspect":
            return reads.inspect(operation, driver)
        return reads.screenshot(operation, driver, workspace, attempt.task_id)


def _target_of(operation: ComputerOperation) -> str:
    """From the request alone, so that a policy can allow one button or one key."""
    if target := operation.target:
        return f"element:{target.role or ''}:{target.name or ''}"
    # With a point it clicks first, which a rule for the key alone must not allow.
    return f"key:{operation.key}" if operation.key and operation.x is None else "screen"
