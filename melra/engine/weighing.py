"""Weighing a result against its evidence. The core decides what the findings mean."""

from msgspec import json

from melra.core import commands as cmd
from melra.core.values import Baseline, Evidence, Observation, Strength
from melra.effects.adapter import NoResult, Notes
from melra.engine.subject import Subject
from melra.errors import MelraError
from melra.evidence.lookup import Result
from melra.evidence.predicates import Custom, ResultPredicate, Semantic
from melra.evidence.redaction import redact, scrub
from melra.evidence.verifiers import needs_result

_COMPLETED = Evidence("operation_completed", True, "the read returned", Strength.EXECUTION)


def unless_objected(subject: Subject, result: Result) -> Result | NoResult:
    """A result such as a 502 says nothing, unless the request expects that very result."""
    objection = subject.adapter.objection(subject.request.operation, result)
    if objection is None or objection.no_effect:
        return result
    tests = [
        p for p in subject.request.required_evidence if isinstance(p, ResultPredicate | Custom)
    ]
    is_expected = tests and all(subject.witness.verify(test, result).passed for test in tests)
    return result if is_expected else objection


def weigh(
    subject: Subject, task_id: str, result: Result | None, baseline: Baseline | None
) -> cmd.ReportEvidence:
    request, adapter = subject.request, subject.adapter
    declared = [
        predicate
        for predicate in request.required_evidence
        # With the result lost, reconciliation has stood in for the predicates that need it.
        if not isinstance(predicate, Semantic)
        and (result is not None or not needs_result(predicate))
    ]
    evidence = [subject.witness.verify(predicate, result) for predicate in declared]
    notes: Notes = json.decode(baseline.notes) if baseline else {}
    try:
        evidence += adapter.own_evidence(
            request.operation, subject.workspace, notes, result, declared
        )
    except (MelraError, OSError) as error:
        summary = scrub(f"its end state could not be examined: {error}")
        evidence.append(Evidence("end_state", False, summary, Strength.STATE, inconclusive=True))
    if baseline is None and not evidence:
        evidence.append(_COMPLETED)
    objection = None if result is None else adapter.objection(request.operation, result)
    shown, hidden = redact(result or {})
    return cmd.ReportEvidence(
        task_id,
        tuple(evidence),
        Observation(json.encode(shown), tuple(hidden)),
        objection.fault if objection and objection.no_effect else None,
        tuple(map(scrub, request.questions)),
        subject.policy.approval_ttl_ms,
    )
