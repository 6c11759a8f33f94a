"""The facts that a stream is made of. `type` is the stored name and never changes."""

from typing import ClassVar

from melra.core.limits import Demand, Launch, LimitTerms
from melra.core.machines.node import NodeStatus
from melra.core.machines.run import RunStatus
from melra.core.machines.task import TaskStatus
from melra.core.plan import NO_TERMS, NodePlan, Terms
from melra.core.schedules import Schedule
from melra.core.values import (
    FIRST_HOST,
    Approval,
    Assessment,
    Baseline,
    Brief,
    Challenge,
    Deadlines,
    Evidence,
    Fault,
    GrantUse,
    Judgement,
    Observation,
    Origin,
    Place,
    Program,
    Reply,
    Source,
    Value,
)

BY_TYPE: dict[str, type["Event"]] = {}


class Event(Value):
    type: ClassVar[str]
    size: ClassVar[int] = 1  # how many sequences it takes

    def __init_subclass__(cls) -> None:
        if "type" in vars(cls):
            BY_TYPE[cls.type] = cls


class Record(Value):
    """An event at its place in a stream. Times are milliseconds since the Unix epoch."""

    sequence: int
    at: int
    event: Event


class StoreEvent(Event):
    """In one of the store's own streams. All that those keep is their last event."""


class StoreCreated(StoreEvent):
    type = "store.created"


class StoreLeft(StoreEvent):
    """It has been copied, and nothing more may happen in this copy."""

    type = "store.left"
    destination: str  # with no password


class StoreDelivered(StoreEvent):
    """In a copy that was left: the other is in use, so this one must never be copied again."""

    type = "store.delivered"


class StoreAwaited(StoreEvent):
    """Another is being copied into this one, which would otherwise pass for a new, empty store."""

    type = "store.awaited"
    source: str  # with no password


class StoreArrived(StoreEvent):
    """This copy takes over. In it, the home that has `fingerprint` is the host `host`."""

    type = "store.arrived"
    fingerprint: str
    host: str


class LimitDeclared(StoreEvent):
    type = "limit.declared"
    terms: LimitTerms


class ScheduleEvent(StoreEvent):
    schedule: Schedule  # as it stands after this


class ScheduleDeclared(ScheduleEvent):
    type = "schedule.declared"


class SchedulePaused(ScheduleEvent):
    type = "schedule.paused"
    by: str


class ScheduleResumed(ScheduleEvent):
    type = "schedule.resumed"
    by: str


class ScheduleRemoved(ScheduleEvent):
    type = "schedule.removed"
    by: str


class ScheduleSettled(ScheduleEvent):
    type = "schedule.settled"


class HostSeen(StoreEvent):
    """A worker has started there."""

    type = "host.seen"
    host: str
    processes: tuple[str, ...]  # the locks that show its workers to be alive


class StreamPruned(Event):
    """All that is left of a stream: its id stays taken, and what it used stays used."""

    type = "stream.pruned"
    status: str
    last_position: int
    uses: tuple[GrantUse, ...] = ()


class OwnerChanged(Event):
    type = "owner.changed"
    epoch: int
    stepwise: bool = False  # it does not mean to take the run to its end
    host: str = FIRST_HOST
    owner: str | None = None  # the lock that shows its process to be alive; format 1 has none


class OwnerReleased(Event):
    """None of the owner's calls is running. A run that ends is released without this."""

    type = "owner.released"


class SoloTaskCreated(Event):
    type = "task.created"
    origin: Origin


class SoloTaskCancelled(Event):
    """Whoever is running it is to stop it. Its settlement says what came of that."""

    type = "task.cancel_requested"
    by: str


# Runs


class RunCreated(Event):
    type = "workflow.created"
    origin: Origin
    name: str
    definition_id: str
    definition_version: int
    max_duration_ms: int | None = None
    program: Program | None = None
    inputs: bytes | None = None
    outputs: bytes | None = None  # their expressions
    unattended: bool = False  # it is meant to go on even if its creator dies before driving it
    is_local: bool = False  # a node of its definition is
    launch: Launch | None = None


class RunBound(Event):
    """A run that was enqueued by name has met its code."""

    type = "workflow.bound"
    name: str
    source: Source
    program: Program
    demands: tuple[Demand, ...] = ()


class DelayEnded(Event):
    type = "workflow.delay_ended"


class RunPinned(Event):
    """From now on, only this host drives the run, or the task that stands alone."""

    type = "workflow.pinned"
    host: str
    by: str | None = None


class HostRetired(Event):
    """Nothing that this host has dispatched so far can still take effect."""

    type = "workflow.host_retired"
    host: str
    by: str


class RunMoved(Event):
    """The workspace and the code of the run, or of the task that stands alone, are now here."""

    type = "workflow.moved"
    workspace: str
    sources: tuple[Source, ...]
    by: str


class GraphClosed(Event):
    """No more nodes will be added, so the run may complete."""

    type = "workflow.graph_closed"
    result: bytes | None = None  # what a program's body returned


class BodyWaiting(Event):
    """A program's body can go no further until one of its nodes moves."""

    type = "workflow.body_waiting"
    wake_at: int | None = None
    deadlines: Deadlines = ()


class MapEnded(Event):
    """Its place tells a replay when an async body heard of it."""

    type = "workflow.map_ended"
    call_id: str


class TimerFired(Event):
    """One of an async body's own, as from `asyncio.sleep`. Its place is when the body heard."""

    type = "workflow.timer_fired"
    call_id: str


class AnswerKept(Event):
    """An answer came before a program asked its question."""

    type = "workflow.answer_kept"
    name: str
    value: Reply
    by: str
    reason: str | None = None


class RunStatusChanged(Event):
    type = "workflow.status_changed"
    status: RunStatus


class RunPaused(Event):
    type = "workflow.paused"
    by: str
    warning: Fault | None = None  # what to know before resuming it
    by_client: bool = False


class RunSuspended(Event):
    type = "workflow.suspended"
    by: str
    error: Fault | None = None  # set when a bug in a body or a step is the reason
    by_client: bool = False
    unusable: str | None = None  # the node whose answer or result the body could not take
    timer: str | None = None  # one whose timeout the body did not catch, and that is set anew


class RunResumed(Event):
    type = "workflow.resumed"
    by: str


class RunRecovered(Event):
    """A new owner found attempts that the last one left running."""

    type = "workflow.recovered"
    attempts: int


class RunParked(Event):
    type = "workflow.recovery_required"


class RunFailing(Event):
    type = "workflow.failing"
    node_id: str | None
    error: Fault
    culprits: tuple[str, ...] = ()  # the nodes whose failures left a program's body
    exception: bytes | None = None
    acted_on: bool = False  # the body made further calls before it let the failure go


class RunCancelled(Event):
    type = "workflow.cancelled"
    by: str
    compensate: bool = False


class RunAbandoned(Event):
    type = "workflow.abandoned"
    by: str
    reason: str


class RunRetried(Event):
    type = "workflow.retried"
    by: str
    stale: Fault | None = None  # the nodes that have used a result which is now to change


class CompensationBegan(Event):
    type = "workflow.compensation_began"


# Limits


class PermitEvent(Event):
    holder: str  # a task, or else the run


class PermitsAwaited(PermitEvent):
    """It has the first `granted` of its demands, and stands in line for the next."""

    type = "limit.awaited"
    demands: tuple[Demand, ...]
    granted: int = 0
    process: str | None = None  # that has asked for a task, and so has its run in memory


class PermitsGranted(PermitEvent):
    """They are kept for it until it starts, or for a task until they lapse."""

    type = "limit.granted"
    demands: tuple[Demand, ...]
    lapses_at: int | None = None


class PermitsTaken(PermitEvent):
    """It starts, in the same commit."""

    type = "limit.taken"
    demands: tuple[Demand, ...]
    process: str | None = None


class PermitsReturned(PermitEvent):
    """Those that it took at that sequence, but for a rate's. With none, it gives up its ticket."""

    type = "limit.returned"
    taken_at: int | None = None


class RunLeftToWorkers(Event):
    """It waits for a limit, whose permits it would otherwise keep if its creator died."""

    type = "workflow.left_to_workers"


# Nodes


class NodeAdded(Event):
    type = "workflow.node_added"
    plan: NodePlan
    terms: Terms = NO_TERMS


class NodeEvent(Event):
    node_id: str


class NodeChanged(NodeEvent):
    type = "workflow.node_changed"
    status: NodeStatus
    error: Fault | None = None


class NodePrepared(NodeEvent):
    """Its expressions were evaluated, and it is to run."""

    type = "workflow.node_prepared"
    plan: NodePlan | None = None  # with their values in place, if they had any to give


class NodeFaulted(NodeEvent):
    """It has failed with no task to blame, as on a timeout."""

    type = "workflow.node_faulted"
    error: Fault


class NodeBlocked(NodeEvent):
    """One of its expressions needs a result that was lost."""

    type = "workflow.node_blocked"
    source_task_id: str
    need: str = ""


class NodeAnswered(NodeEvent):
    type = "workflow.node_answered"
    value: Reply
    by: str
    reason: str | None = None


class NodeChecked(NodeEvent):
    """A condition's predicate, a loop's `until` or a delegation's evidence was tested."""

    type = "workflow.node_checked"
    evidence: tuple[Evidence, ...]


class LoopRepeated(NodeEvent):
    type = "workflow.loop_repeated"


class CheckpointSaved(NodeEvent):
    type = "workflow.checkpoint_saved"


# Tasks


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


class TaskConflicted(TaskEvent):
    """An outcome arrived after the task had been settled, or repeated, without it."""

    type = "task.conflicted"
    result: bytes | None = None
    error: Fault | None = None
