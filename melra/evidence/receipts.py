"""Receipts and certificates, rendered from a task's settling events.

A stored event names the format that it was settled under, and must render the same for ever.
To change anything here, add a format and keep this one.
"""

import json
from hashlib import sha256

from melra.core.machines.task import TaskStatus
from melra.core.task import Settlement, Task
from melra.core.values import Assessment, Evidence, Observation, derive_id
from melra.shown import Json, present, timestamp

SHARED_ID_CHARS = 24

_SCHEMA_VERSIONS = {1: "1.0.0"}


def digest_of(document: Json) -> str:
    canonical = json.dumps(document, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return sha256(canonical.encode()).hexdigest()


def receipts(task: Task, mode: str) -> list[Json]:
    return [
        _receipt(task, *each, mode)
        for each in zip(task.settlements, receipt_ids(task), strict=True)
    ]


def receipt_ids(task: Task) -> list[str]:
    """Each begins as its task's id does, so a receipt is found with no index of its own."""
    derived = (derive_id(task.id, f"receipt {n + 1}") for n in range(len(task.settlements)))
    return [task.id[:SHARED_ID_CHARS] + each[SHARED_ID_CHARS:] for each in derived]


def certificate_id(task: Task) -> str | None:
    return derive_id(task.id, f"certificate {len(task.settlements)}") if task.settlements else None


def certificate(task: Task, covered: list[Json]) -> Json | None:
    """The certificate of the latest settlement. It covers all of the task's `receipts`."""
    if not task.settlements:
        return None
    at, event = task.settlements[-1].at, task.settlements[-1].event
    body = {
        "schemaVersion": _SCHEMA_VERSIONS[event.receipt_format],
        "certificateId": certificate_id(task),
        "taskId": task.id,
        "goal": task.brief.goal,
        "result": event.status.upper(),
        "policyVersion": task.assessment.decision.policy_version,
        "receiptIds": [receipt["receiptId"] for receipt in covered],
        "receiptDigests": [digest_of(receipt) for receipt in covered],
        "evidence": [evidence_item(item) for item in event.evidence],
        "executedBy": task.brief.principal,
        "createdAt": timestamp(at),
    }
    return {**body, "digest": digest_of(body)}


def policy_decision(assessment: Assessment) -> Json:
    classification, decision = assessment.classification, assessment.decision
    return present(
        outcome=decision.ruling.value,
        effect=classification.effect.value,
        risk=classification.risk.value,
        reason=decision.reason,
        policyVersion=decision.policy_version,
        traits=list(classification.traits),
        detail=decision.detail,
        grant=decision.grant,
    )


def evidence_item(item: Evidence) -> Json:
    return present(
        type=item.type,
        passed=item.passed,
        summary=item.summary,
        strength=item.strength.value,
        source=item.source,
        digest=item.digest,
        inconclusive=item.inconclusive or None,
    )


def _receipt(task: Task, settlement: Settlement, receipt_id: str, mode: str) -> Json:
    event, classification = settlement.event, task.assessment.classification
    observation = event.observation or Observation()
    approval = task.approval if task.needs_approval and task.attempts else None
    return present(
        schemaVersion=_SCHEMA_VERSIONS[event.receipt_format],
        receiptId=receipt_id,
        taskId=task.id,
        capability=classification.capability,
        principal=task.brief.principal,
        effect=classification.effect.value,
        policyDecision=policy_decision(task.assessment),
        target=classification.target,
        # Hashed once more, since the action digest itself would give away the phrase.
        inputDigest=sha256(task.assessment.digest.encode()).hexdigest(),
        startedAt=timestamp(settlement.at if task.started_at is None else task.started_at),
        endedAt=timestamp(settlement.at),
        success=event.status is TaskStatus.VERIFIED_SUCCESS,
        status=event.status.value,
        observedEffect=json.loads(observation.shown),
        evidence=[evidence_item(item) for item in event.evidence],
        redactions=list(observation.hidden),
        mode=str(mode),
        sandbox=(classification.sandbox if task.attempts else None) or "none",
        approval=approval
        and present(by=approval.by, via=approval.via.value, reason=approval.reason),
        reconciled=event.reconciled or None,
        resolvedBy=event.resolved_by,
        error=event.error and str(event.error),
    )
