"""Commands for a task, before its dispatch and after."""

from enum import StrEnum

from melra.core.commands.base import Command
from melra.core.commands.limits import Turn
from melra.core.plan import Call, NodePlan
from melra.core.values import (
    Assessment,
    Baseline,
    Brief,
    Evidence,
    Fault,
    Observation,
    Origin,
    Place,
    Value,
    Via,
)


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
    """Given beforehand, as with `--yes`: approves the task if it turns out to need it."""

    task_id: str
    by: str
    via: Via = Via.YES_FLAG


class FailUnstarted(Command):
    task_id: str
    error: Fault


class Dispatch(Command):
    task_id: str
    baseline: Baseline | None = None
    obstacle: Fault | None = None
    lasts_ms: int = 0  # if the obstacle will pass, a run waits for that
    turn: Turn | None = None  # if it has a limit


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
    is_unproven: bool = False  # it is only over, and may be repeated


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
