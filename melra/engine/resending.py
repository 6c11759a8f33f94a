"""From a first reply to an outcome. A request that is told to slow down waits, and goes again."""

from itertools import count

from melra.core.values import Fault
from melra.effects.adapter import NoResult
from melra.effects.attempt import INTERRUPTED
from melra.engine import lazy
from melra.engine.admission import Admission
from melra.engine.owner import Owner
from melra.engine.refusals import dissent, probes_of
from melra.engine.verifying import objection_to
from melra.evidence.lookup import Result


def insist_on_baseline(admission: Admission) -> None:
    """A change is not sent ahead of a probe that was told to wait: no doubt could be settled."""
    prepared = admission.prepared
    if admission.baseline and None in admission.baseline.held:
        waits = map(prepared.checker.unfinished_wait, prepared.request.settling_predicates)
        if fault := next(filter(None, waits), None):
            message = f"it was not begun, since its probe has no answer: {fault.message}"
            raise NoResult(Fault(fault.code, message, fault.cause), no_effect=True, is_final=True)


def outcome_of(owner: Owner, admission: Admission, result: Result) -> Result | NoResult:
    prepared, attempt, baseline = admission.prepared, admission.attempt, admission.baseline
    operation, sends = prepared.request.operation, count(1)
    assert attempt is not None

    def time_left() -> float:
        return attempt.seconds_left

    def reason_to_stop() -> Fault | None:
        # Nothing is under way, so it needs none of the grace that a running change gets.
        return attempt.reason_to_stop() or (
            INTERRUPTED if owner.options.interruption.requested else None
        )

    while objection := objection_to(prepared, result):
        is_probed = objection.no_effect and bool(probes_of(prepared, baseline))
        fault: Fault | None = objection.fault
        if isinstance(operation, lazy.HttpOperation) and lazy.is_throttled(result):
            attempt.mark_refused()
            fault = lazy.wait_out(
                result, next(sends), operation.timeout_ms, time_left, reason_to_stop
            )
            if fault is None:
                is_disputed = dissent(prepared, baseline, result) is not None
                fault = reason_to_stop() or (objection.fault if is_disputed else None)
        elif is_probed:
            attempt.mark_refused()
        else:
            return result if objection.no_effect else objection
        if fault:
            # With probes, it is in doubt until the reconciler has asked them.
            return NoResult(fault, no_effect=not is_probed, partial=result, is_final=True)
        result = prepared.adapter.perform(operation, prepared.workspace, attempt)
    return result
