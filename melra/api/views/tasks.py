from typing import Any

from msgspec import json

from melra.api.exits import Exit, exits_of_task
from melra.api.views.holdups import holdup_of_holder
from melra.core.decide.judging import open_judgements
from melra.core.machines.task import TaskStatus
from melra.core.state import State
from melra.core.task import Task
from melra.core.values import Assessment
from melra.engine.results import output_of
from melra.engine.secrets import ARGUMENTS
from melra.evidence import receipts
from melra.evidence.quotations import Values, masked
from melra.evidence.redaction import redact
from melra.pipeline.records import AS_GIVEN, is_a_bodys_call, plain_result
from melra.shown import Json, present, timestamp
from melra.spec.stored import as_written
from melra.values.plain import as_plain


def task_view(state: State, task: Task, *, reveal: bool = False, phrases: bool = True) -> Json:
    return {
        **listed_task(task, state.id, state.request_of(task), reveal=reveal),
        **present(approval=approval_view(task, phrases=phrases), stepKey=state.step_key_of(task)),
        **present(waitsFor=holdup_of_holder(state, task.id, reveal=reveal)),
        "next": [exit_view(each, phrases=phrases) for each in exits_of_task(state, task)],
    }


def listed_task(task: Task, stream_id: str, request: bytes, *, reveal: bool = False) -> Json:
    """As lists show a task: with neither the phrase nor the digest of its approval."""
    exact, result = request_view(request), result_view(request, output_of(task))
    # Its brief was redacted by a process that knew the policy's credentials, as this one may not.
    shown = (
        with_kept_arguments(exact, task)
        if reveal
        else _redacted(task, exact | {"goal": task.brief.goal})
    )
    task = task.revealed() if reveal else task
    return present(
        id=task.id,
        workflowId=stream_id if task.place else None,
        nodeId=task.place.node if task.place else None,
        request=shown,
        status=task.status.value,
        principal=task.brief.principal,
        policyDecision=receipts.policy_decision(task.assessment),
        contract=_contract(task, shown),
        approval=approval_view(task, phrases=False),
        judgements=judgement_views(task) or None,
        result=result if reveal or result is None else _redacted_result(task, result),
        error=task.error and str(task.error),
        attempts=task.attempts,
        conflicts=task.conflicts or None,
        receiptIds=receipts.receipt_ids(task),
        certificateId=receipts.certificate_id(task),
        createdAt=timestamp(task.created_at),
        updatedAt=timestamp(task.updated_at),
    )


def _redacted(task: Task, document: Json) -> Json:
    quoted = Values(task.brief.quoted)
    return redact(document, lambda text: masked(text, quoted.quoted_in(text)))[0]


def _redacted_result(task: Task, result: Json) -> Json:
    """Its receipt was masked with the whole run at hand, as a list is not."""
    observation = task.settlements[-1].event.observation if task.settlements else None
    observed, shown = json.decode(observation.shown) if observation else {}, _redacted(task, result)
    texts = (key for key in shown if isinstance(shown[key], str) and key in observed)
    return shown | {key: observed[key] for key in texts}


def callers_task_view(state: State, task: Task) -> Json:
    """Whoever asked for it is told exactly why it was denied, or failed."""
    exact = task.revealed()
    return task_view(state, task) | present(
        policyDecision=receipts.policy_decision(exact.assessment),
        error=exact.error and str(exact.error),
    )


def execution_view(state: State, task: Task, *, is_own: bool = True) -> Json:
    """For the caller who executed the task, and so gets its real output if it `is_own`."""
    covered = receipts.receipts(task, state.the_origin().mode)
    return present(
        task=callers_task_view(state, task) if is_own else task_view(state, task),
        output=output_of(task) if is_own else None,
        receipt=next(reversed(covered), None),
        certificate=receipts.certificate(task, covered),
    )


def inspection_view(state: State, task: Task, *, reveal: bool) -> Json:
    return {"task": task_view(state, task, reveal=reveal), **receipts_view(state, task)}


def receipts_view(state: State, task: Task) -> Json:
    covered = receipts.receipts(task, state.the_origin().mode)
    return present(receipts=covered, certificate=receipts.certificate(task, covered))


def judged_view(state: State, task: Task) -> Json:
    certificate = receipts_view(state, task).get("certificate")
    return present(task=task_view(state, task), certificate=certificate)


def assessment_view(assessment: Assessment) -> Json:
    operation = assessment.classification
    return {
        "decision": receipts.policy_decision(assessment),
        "classified": {"capability": operation.capability, "target": operation.target},
    }


def approval_view(task: Task, *, phrases: bool = True) -> Json | None:
    if task.status is not TaskStatus.AWAITING_APPROVAL or (challenge := task.challenge) is None:
        return None
    return present(
        approvalId=challenge.id,
        taskId=task.id,
        actionDigest=challenge.digest if phrases else None,
        phrase=challenge.phrase if phrases and not challenge.for_operator else None,
        expiresAt=timestamp(challenge.expires_at),
    )


def exit_view(way_out: Exit, *, phrases: bool) -> Json:
    way_out = way_out if phrases else way_out.for_onlookers()
    return present(
        command=way_out.command,
        why=way_out.why,
        workflowId=way_out.run_id,
        nodeId=way_out.node_id,
        taskId=way_out.task_id,
    )


def judgement_views(task: Task) -> list[Json]:
    expires_at = timestamp(task.questioned.expires_at) if task.questioned else None
    return [
        {
            "judgementId": each.id,
            "taskId": task.id,
            "question": each.question,
            "expiresAt": expires_at,
        }
        for each in open_judgements(task)
    ]


def request_view(stored: bytes) -> Json:
    request: Json = {"requiredEvidence": [], "budget": {}} | as_written(stored)
    for key in ("operation", "budget"):
        request[key] = present(**request[key])
    if is_a_bodys_call(stored):
        request.pop(AS_GIVEN, None)
        request["operation"]["kwargs"] = as_plain(request["operation"]["kwargs"])
    return present(**{"goal": None, "operation": None} | request)


def with_kept_arguments(request: Json, task: Task) -> Json:
    """A read's large arguments are recorded by digest. One that has failed keeps them whole."""
    is_kept = task.is_step and task.is_read and task.partial_result
    if kept := is_kept and json.decode(task.partial_result or b"").get(ARGUMENTS):
        request["operation"]["kwargs"] |= {name: as_plain(tree) for name, tree in kept.items()}
    return request


def result_view(request: bytes, result: Json | None) -> Json | None:
    return plain_result(result) if result and is_a_bodys_call(request) else result


def _contract(task: Task, request: Json) -> dict[str, Any]:
    operation, brief = task.assessment.classification, task.brief
    default_identity = {"principal": {"kind": "agent", "id": "local"}, "onBehalfOf": []}
    return {
        "taskId": task.id,
        "identity": request.get("identity", default_identity),
        "capability": operation.capability,
        "operation": request["operation"],
        "effect": operation.effect.value,
        "risk": operation.risk.value,
        "target": operation.target,
        "traits": list(operation.traits),
        "postconditions": request["requiredEvidence"],
        "budget": {**request["budget"], "maxDurationMs": brief.max_duration_ms},
        "executionGuarantee": _guarantee(task, request),
    }


def _guarantee(task: Task, request: Json) -> str:
    if task.is_read:
        return "read-only"
    return "provider-idempotent" if "idempotencyKey" in request["operation"] else "at-most-once"
