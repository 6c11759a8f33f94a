"""A task's own events. They are enough to rebuild it without the rest of its stream."""

from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from melra.core import events as ev
from melra.core.machines.task import TASK, TaskStatus
from melra.core.task import Settlement, Task
from melra.core.values import APPROVAL_REJECTED, UNPROVEN, Assessment, Cause
from melra.errors import IllegalMove

_TARGETS: dict[type[ev.Event], TaskStatus] = {
    ev.TaskAssessed: TaskStatus.PLANNED,
    ev.TaskChallenged: TaskStatus.AWAITING_APPROVAL,
    ev.TaskApproved: TaskStatus.PLANNED,
    ev.TaskDeferred: TaskStatus.PLANNED,
    ev.TaskStarted: TaskStatus.RUNNING,
    ev.TaskAttemptFailed: TaskStatus.PLANNED,
    ev.TaskReturned: TaskStatus.VERIFYING,
    ev.TaskDoubted: TaskStatus.VERIFYING,
    ev.TaskReconciled: TaskStatus.VERIFYING,
    ev.TaskInherited: TaskStatus.VERIFYING,
    ev.TaskReopened: TaskStatus.VERIFYING,
    ev.TaskQuestioned: TaskStatus.WAITING_USER,
    ev.TaskStillInDoubt: TaskStatus.RECOVERY_REQUIRED,
}


def evolve_task(task: Task | None, record: ev.Record) -> Task:
    event = record.event
    if task is None and isinstance(event, ev.TaskPlanned):
        return _plan(event, record)
    if task is None or isinstance(event, ev.TaskPlanned):
        raise IllegalMove(f"{event.type} cannot follow {task.status if task else 'nothing'}")

    target = event.status if isinstance(event, ev.TaskSettled) else _TARGETS.get(type(event))
    if target is not None:
        task.status = TASK.move(task.status, event.type, target)
    _remember(task, event, record.at)
    task.updated_at = record.at
    task.last_sequence = record.sequence
    return task


def _plan(event: ev.TaskPlanned, record: ev.Record) -> Task:
    assessed = event.assessment
    return Task(
        id=event.task_id,
        brief=shared(event.brief),
        assessment=Assessment(
            shared(assessed.classification),
            shared(assessed.decision),
            assessed.digest,
            assessed.exact,
        ),
        place=event.place,
        request=event.request,
        gated=event.gated,
        approval=event.approval,
        created_at=record.at,
        updated_at=record.at,
        first_sequence=record.sequence,
        last_sequence=record.sequence,
    )


def _remember(task: Task, event: ev.Event, at: int) -> None:
    match event:
        case ev.TaskStarted():
            first, task.baseline = task.baseline, event.baseline
            if first and event.baseline and task.is_repeatable_request:
                # What an earlier attempt has done must not pass for what was there before.
                task.baseline = replace(first, notes=event.baseline.notes)
            task.attempts += 1
            task.started_at = at if task.started_at is None else task.started_at
            task.backoff_ms, task.error = 0, None
        case ev.TaskReturned():
            task.stored_result, task.doubt, task.proof, task.error = event.result, None, None, None
        case ev.TaskSettled():
            _settle(task, event, at)
        case ev.TaskAssessed():
            task.assessment = event.assessment
        case ev.TaskChallenged():
            task.challenge, task.approval, task.backoff_ms = event.challenge, None, 0
        case ev.TaskApproved():
            task.approval = event.approval
        case ev.TaskAttemptFailed():
            _fail_attempt(task, event, at)
            task.is_unproven |= event.is_unproven
        case ev.TaskDeferred():
            task.error, task.backoff_ms = event.error, event.backoff_ms
        case ev.TaskDoubted():
            task.doubt = task.error = event.error
            task.partial_result = event.partial_result
        case ev.TaskReconciled():
            task.stored_result, task.proof = event.result, event.evidence
            task.doubt = task.error = None
        case ev.TaskStillInDoubt():
            task.error = event.error
        case ev.TaskConflicted():
            task.conflicts += 1
        case _:
            _remember_judging(task, event)


def _remember_judging(task: Task, event: ev.Event) -> None:
    match event:
        case ev.TaskQuestioned():
            task.questioned, task.judged, task.error = event, (), None
        case ev.TaskJudged():
            task.judged += (event,)
        case ev.TaskReopened():
            task.questioned = None


def _fail_attempt(task: Task, event: ev.TaskAttemptFailed, at: int) -> None:
    if not task.is_repeatable:
        raise IllegalMove(f"{event.type} cannot follow a running change: it would run twice")
    task.error, task.backoff_ms = event.error, event.backoff_ms
    if event.error.cause is not Cause.INTERRUPTED:
        task.failures += 1
        task.spent_ms += max(0, at - task.updated_at) + event.backoff_ms


def _settle(task: Task, event: ev.TaskSettled, at: int) -> None:
    alike = {"evidence": shared(event.evidence), "observation": shared(event.observation)}
    task.settlements += (Settlement(at, replace(event, task_id=task.id, result=None, **alike)),)
    task.error = event.error
    task.is_unproven |= UNPROVEN in event.evidence
    if event.status is not TaskStatus.RECOVERY_REQUIRED:
        task.doubt = None
    if event.error and event.error.code == APPROVAL_REJECTED:
        task.approval = None
    if event.result is not None:
        task.stored_result = event.result
    if event.partial_result is not None:
        task.partial_result = event.partial_result


@lru_cache(maxsize=1024)
def shared(value: Any) -> Any:
    """A long run repeats a few values in every task. Keeping one copy spares much of its memory."""
    return value
