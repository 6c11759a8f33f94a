"""Events of a task."""

from melra.core.events.base import Event
from melra.core.machines.task import TaskStatus
from melra.core.values import (
    Approval,
    Assessment,
    Baseline,
    Brief,
    Challenge,
    Evidence,
    Fault,
    Judgement,
    Observation,
    Place,
)


class TaskEvent(Event):
    task_id: str


class TaskPlanned(TaskEvent):
    type = "task.planned"
    brief: Brief
    assessment: Assessment
    place: Place | None = None
    request: bytes | None = None  # absent when the node's plan already holds it
    gated: bool = False
    approval: Approval | None = None  # kept from an attempt that never landed
    node_sequence: int | None = None  # where its node was added; format 1 has none


class TaskAssessed(TaskEvent):
    type = "task.assessed"
    assessment: Assessment


class TaskChallenged(TaskEvent):
    type = "task.challenged"
    challenge: Challenge


class TaskApproved(TaskEvent):
    type = "task.approved"
    approval: Approval


class TaskDeferred(TaskEvent):
    """Something that will pass, such as an open circuit, keeps it from starting."""

    type = "task.deferred"
    error: Fault
    backoff_ms: int


class TaskStarted(TaskEvent):
    """The intent. For a change it is on disk before the effect begins."""

    type = "task.started"
    baseline: Baseline | None = None


class TaskAttemptFailed(TaskEvent):
    type = "task.attempt_failed"
    error: Fault
    backoff_ms: int = 0
    is_unproven: bool = False  # it is a repeatable request, and may have had an effect


class TaskReturned(TaskEvent):
    type = "task.returned"
    result: bytes | None  # None if it could not be stored


class TaskDoubted(TaskEvent):
    type = "task.doubted"
    error: Fault
    partial_result: bytes | None = None


class TaskReconciled(TaskEvent):
    type = "task.reconciled"
    evidence: tuple[Evidence, ...]
    result: bytes | None = None


class TaskStillInDoubt(TaskEvent):
    type = "task.still_in_doubt"
    error: Fault
    asks_again: bool = False


class TaskQuestioned(TaskEvent):
    """The rest of its evidence holds, and is kept here until its questions are judged."""

    type = "task.questioned"
    judgements: tuple[Judgement, ...]
    expires_at: int
    evidence: tuple[Evidence, ...]
    observation: Observation | None = None


class TaskJudged(TaskEvent):
    type = "task.judged"
    judgement_id: str
    verdict: Evidence


class TaskSettled(TaskEvent):
    """The source of one receipt and its certificate. The format says how they are rendered."""

    type = "task.settled"
    status: TaskStatus
    receipt_format: int
    evidence: tuple[Evidence, ...] = ()
    observation: Observation | None = None
    error: Fault | None = None
    reconciled: bool = False
    resolved_by: str | None = None
    result: bytes | None = None  # unless `task.returned` has it: it came at once, or from a person
    partial_result: bytes | None = None
    asks_again: bool = False  # it is parked, and a worker is to keep asking its check or its probe


class TaskReopened(TaskEvent):
    type = "task.reopened"


class TaskSuperseded(TaskEvent):
    """Its node may plan a fresh task for the same request.

    It precedes a settlement made with it, or a for_each would give the item's place to the next.
    """

    type = "task.superseded"
    same_call: bool = False  # it keeps its approval and its step key; a retried one does not
    automatic: bool = False
    is_retry: bool = False  # it counts against the call's retries
    keeps_key: bool = False  # though it is not the same call, since its change may have landed


class TaskConflicted(TaskEvent):
    """An outcome arrived after the task had been settled, or repeated, without it."""

    type = "task.conflicted"
    result: bytes | None = None
    error: Fault | None = None
