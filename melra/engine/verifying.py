"""Weighing a result against its evidence. The core decides what the findings mean."""

from msgspec import json

from melra.core import commands as cmd
from melra.core.compounds import HIDDEN_VALUE, RETURNED
from melra.core.decide.outcomes import summarise
from melra.core.values import Baseline, Evidence, Fault, Observation, Strength
from melra.effects.adapter import NoResult, Notes
from melra.engine import lazy
from melra.engine.prepared import PreparedRequest
from melra.engine.refusals import dissent
from melra.errors import MelraError, is_shortage
from melra.evidence.lookup import Result
from melra.evidence.redaction import redact, scrub

_COMPLETED = Evidence("operation_completed", True, "the read returned", Strength.EXECUTION)


def objection_to(prepared: PreparedRequest, result: Result) -> NoResult | None:
    """A result such as a 502 says nothing, unless the request expects that very result."""
    objection = prepared.adapter.objection(prepared.request.operation, result)
    if objection is None and prepared.adapter.spawns and prepared.is_repeatable:
        objection = _failure_of_a_command(prepared, result)
    return None if objection is None or _is_expected(prepared, result) else objection


def _failure_of_a_command(prepared: PreparedRequest, result: Result) -> NoResult | None:
    """One that can be repeated has failed, and may go again. Any other would be `partial`."""
    own = prepared.adapter.own_evidence(
        prepared.request.operation, prepared.workspace, {}, result, ()
    )
    if not (unmet := [item for item in own if not item.passed]):
        return None
    fault = Fault("evidence_not_met", summarise(unmet))
    return NoResult(fault, no_effect=False, partial=result)


def _is_expected(prepared: PreparedRequest, result: Result) -> bool:
    declared = prepared.request.required_evidence
    tests = [each for each in declared if isinstance(each, lazy.ResultPredicate | lazy.Custom)]
    return bool(tests) and all(prepared.checker.verify(test, result).passed for test in tests)


def verify_result(
    prepared: PreparedRequest, task_id: str, result: Result | None, baseline: Baseline | None
) -> cmd.ReportEvidence:
    if prepared.called:
        # A body declares no evidence, so that its step has returned is all that there is to say.
        is_hidden = result and result["value"] and result["value"] is not True
        return cmd.ReportEvidence(
            task_id, (RETURNED,), HIDDEN_VALUE if is_hidden else _observation(result)
        )
    request, adapter = prepared.request, prepared.adapter
    declared = [
        predicate
        for predicate in request.required_evidence
        # With the result lost, reconciliation has stood in for the predicates that need it.
        if not isinstance(predicate, lazy.Semantic)
        and (result is not None or not lazy.needs_result(predicate))
    ]
    evidence = [prepared.checker.verify(predicate, result) for predicate in declared]
    notes: Notes = json.decode(baseline.notes) if baseline else {}
    try:
        evidence += adapter.own_evidence(
            request.operation, prepared.workspace, notes, result, declared
        )
    except (MelraError, OSError) as error:
        if is_shortage(error):
            raise
        summary = scrub(f"its end state could not be examined: {error}")
        evidence.append(Evidence("end_state", False, summary, Strength.STATE, inconclusive=True))
    if baseline is None and not evidence:
        evidence.append(_COMPLETED)
    objection = None if result is None else adapter.objection(request.operation, result)
    refusal = objection.fault if objection and objection.no_effect else None
    looks_fine = refusal and all(item.passed for item in evidence)
    if refusal and result and not (looks_fine and _is_expected(prepared, result)):
        if looks_fine:
            evidence.append(Evidence(refusal.code, False, refusal.message, Strength.EXECUTION))
        if dissent(prepared, baseline, result):
            refusal = None
    return cmd.ReportEvidence(
        task_id,
        tuple(evidence),
        _observation(result),
        refusal,
        tuple(map(scrub, request.questions)),
        prepared.policy.approval_ttl_ms,
        doubt=objection.fault if objection and not refusal else None,
    )


def _observation(result: Result | None) -> Observation:
    shown, hidden = redact(result or {})
    return Observation(json.encode(shown), tuple(hidden))
