"""What the shell and people ask of a stream. Commands are never stored."""

from enum import StrEnum
from typing import Literal

from melra.core.events import RunBound, RunCreated
from melra.core.limits import Demand, LimitTerms
from melra.core.machines.run import RunStatus
from melra.core.plan import Call, NodePlan, Terms
from melra.core.schedules import ScheduleTerms
from melra.core.values import (
    FIRST_HOST,
    Assessment,
    Baseline,
    Brief,
    Deadlines,
    Evidence,
    Fault,
    Observation,
    Origin,
    Place,
    Reply,
    Source,
    Value,
)


class Command(Value):
    pass


class Claim(Command):
    """The sender has seen that the owner of `after_epoch` has let go, or is gone."""

    stepwise: bool = False
    host: str = FIRST_HOST
    anywhere: bool = False  # it will not drive the stream, so any host will do
    owner: str | None = None
    after_epoch: int | None = None


class Release(Command):
    owner: str


# Runs


class CreateRun(Command):
    run: RunCreated


class Bind(Command):
    bound: RunBound


class EndDelay(Command):
    """If its time has come."""


class Expire(Command):
    """Fails the run, if it is past its timeout."""


class Pin(Command):
    """With no `host`, to the one that it already belongs to."""

    host: str | None = None
    by: str | None = None


class RetireHost(Command):
    """A person's word that it is gone for good."""

    host: str
    by: str


class NoteWorker(Command):
    host: str
    process: str
    gone: frozenset[str]  # of those that were noted before


class Move(Command):
    workspace: str
    sources: tuple[Source, ...]
    by: str


class AddNodes(Command):
    plans: tuple[NodePlan, ...]
    terms: dict[str, Terms] | None = None  # for those that have any


class CloseGraph(Command):
    result: bytes | None = None


class ReportWaiting(Command):
    """A program's body can go no further until one of these nodes moves, or a timer fires."""

    node_ids: tuple[str, ...]
    deadlines: Deadlines = ()


class FireTimer(Command):
    call_id: str


class Withdraw(Command):
    """A body no longer wants this call. One that is running or in doubt stays as it is."""

    node_id: str


class EndMap(Command):
    call_id: str


class ReportBug(Command):
    error: Fault
    unusable: str | None = None  # the node whose answer or result the body could not take
    to_repeat: tuple[str, ...] = ()  # the calls that failed by a bug in their steps
    timer: str | None = None  # the one whose timeout it did not catch


class FailRun(Command):
    """A failure has left a program's body."""

    error: Fault
    culprits: tuple[str, ...]
    exception: bytes
    acted_on: bool = False


class Halt(Command):
    status: Literal[RunStatus.PAUSED, RunStatus.SUSPENDED]
    by: str
    warning: Fault | None = None
    by_client: bool = False  # it came through a server


class Resume(Command):
    by: str
    only_after_bug: bool = False
    spares_operators_halt: bool = False


class Cancel(Command):
    by: str
    compensate: bool = False
    spares_operators_halt: bool = False


class Abandon(Command):
    by: str
    reason: str


class Retry(Command):
    by: str
    repeat: frozenset[str] = frozenset()
    stale: Fault | None = None


# Schedules


class DeclareSchedule(Command):
    terms: ScheduleTerms


class PauseSchedule(Command):
    by: str


class ResumeSchedule(Command):
    by: str


class RemoveSchedule(Command):
    by: str


class SettleSchedule(Command):
    """Under these terms, each occurrence until then has been fired or passed over."""

    terms: ScheduleTerms
    through: int


# Limits


class DeclareLimit(Command):
    terms: LimitTerms


class Turn(Value):
    """What the permits of all streams leave for one holder, as seen in the same transaction."""

    demands: tuple[Demand, ...]
    granted: int
    process: str | None = None  # that asks for a task


class LineUp(Command):
    """Puts a run in line, or moves on a holder that is in one."""

    holder: str
    turn: Turn
    stepwise: bool = False


class ReturnPermits(Command):
    holder: str
    taken_at: int | None = None


# Nodes


class BeginNode(Command):
    node_id: str


class PrepareNode(Command):
    node_id: str
    plan: NodePlan | None = None


class SkipNode(Command):
    node_id: str


class FailNode(Command):
    """Its expressions could not be evaluated."""

    node_id: str
    error: Fault


class BlockNode(Command):
    node_id: str
    source_task_id: str
    need: str = ""  # what it reads of that task's result
    supplied: bytes | None = None  # a person's result, in which that could not be read


class Elapse(Command):
    """Ends a sleep, or times a question out, if its time has come."""

    node_id: str


class Answer(Command):
    node_id: str
    value: Reply
    by: str
    reason: str | None = None


class ReportCheck(Command):
    node_id: str
    evidence: tuple[Evidence, ...]


# Tasks, before dispatch


class CreateSoloTask(Command):
    origin: Origin


class CancelSoloTask(Command):
    by: str


class PlanTask(Command):
    task_id: str
    brief: Brief
    assessment: Assessment
    place: Place | None = None
    request: bytes | None = None
    gated: bool = False  # its author asks for approval, and no later edit takes that back


class StartCall(Command):
    """Adds a body's call, plans its task and dispatches it, for one that the policy allows."""

    task_id: str
    plan: Call
    brief: Brief
    assessment: Assessment
    baseline: Baseline | None = None
    others: tuple[NodePlan, ...] = ()  # its undo, which is added with it or not at all


class Review(Command):
    """Applies today's policy to a task that has not started."""

    task_id: str
    assessment: Assessment
    approval_ttl_ms: int
    for_operator: bool = False  # this process is in enforced mode


class Approve(Command):
    """An operator's decision. `digest` is that of the operation that they were shown."""

    task_id: str
    digest: str
    by: str
    reason: str | None = None


class Reject(Command):
    task_id: str
    by: str
    reason: str | None = None


class Redeem(Command):
    """Answers a challenge with its phrase."""

    approval_id: str
    phrase: str
    by: str


class Consent(Command):
    """`--yes`: approves the task if it turns out to need it."""

    task_id: str
    by: str


class FailUnstarted(Command):
    task_id: str
    error: Fault


class Dispatch(Command):
    task_id: str
    baseline: Baseline | None = None
    obstacle: Fault | None = None
    lasts_ms: int = 0  # if the obstacle will pass, a run waits for that
    turn: Turn | None = None  # if it has a limit


# Tasks, after dispatch


class ReportFailure(Command):
    """An attempt ended with no result. Without `no_effect`, a change is then in doubt."""

    task_id: str
    error: Fault
    no_effect: bool
    partial_result: bytes | None = None
    is_final: bool = False  # it is not retried, whatever its budget
    is_transient: bool = False  # with `no_effect`, even a change is worth another attempt
    retry_after_ms: int | None = None  # in place of its backoff


class ReportEvidence(Command):
    task_id: str
    evidence: tuple[Evidence, ...]
    observation: Observation | None = None
    refusal: Fault | None = None  # unless the evidence holds, its result says that it had no effect
    questions: tuple[str, ...] = ()
    judgement_ttl_ms: int = 0
    doubt: Fault | None = None  # unless the evidence holds, its result says nothing either way


class ReportResult(Command):
    task_id: str
    result: bytes | None
    weighed: ReportEvidence | None = None  # if weighing it took no look at the world


class ReportRepeatable(Command):
    """Of an idempotent change. It settles nothing for a later owner, who repeats the change."""

    report: ReportResult | ReportFailure
    epoch: int


class Verdict(StrEnum):
    YES = "yes"
    NO = "no"
    CANNOT_TELL = "cannot_tell"


class Judge(Command):
    task_id: str
    judgement_id: str
    verdict: Verdict
    by: str
    rationale: str | None = None


class Lapse(Command):
    """Settles a task whose questions nobody has judged, if its time has come."""

    task_id: str


class Applied(Value):
    evidence: tuple[Evidence, ...]
    result: bytes | None = None


class NotApplied(Value):
    proof: str
    is_fenced: bool = False  # nor can it be, even if the attempt is still on its way
    is_transient: bool = False  # its author has called what the attempt raised worth a retry


class Unknown(Value):
    why: str
    evidence: tuple[Evidence, ...] = ()


Finding = Applied | NotApplied | Unknown


class ReportFinding(Command):
    task_id: str
    finding: Finding
    can_ask_again: bool = False  # it has a check or a probe, which may know better later


class Resolution(StrEnum):
    APPLIED = "applied"
    NOT_APPLIED = "not-applied"
    FAILED = "failed"


class Resolve(Command):
    task_id: str
    resolution: Resolution
    by: str
    reason: str | None = None
    result: bytes | None = None
