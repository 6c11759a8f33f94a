"""What a task's events add up to. It is part of a `State`, and only `evolve` changes it."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from melra.core.events import (
    TaskJudged,
    TaskQuestioned,
    TaskSettled,
)
from melra.core.machines.task import TOOK_EFFECT, UNSUCCESSFUL, TaskStatus
from melra.core.values import (
    COMMAND_CAPABILITY,
    FIRST_HOST,
    STEP_CAPABILITY,
    Approval,
    Assessment,
    Baseline,
    Brief,
    Challenge,
    Effect,
    Evidence,
    Fault,
    Place,
    Ruling,
    Value,
)


class Settlement(Value):
    at: int
    event: TaskSettled


@dataclass(frozen=True, slots=True)
class Unloaded:
    """A result that was left in the log, to be read when it is needed."""

    sequence: int
    load: Callable[[], bytes] = dataclasses.field(compare=False)


class Task(Struct, array_like=True, gc=False):
    id: str
    brief: Brief
    assessment: Assessment
    place: Place | None
    request: bytes | None
    gated: bool
    approval: Approval | None
    created_at: int
    updated_at: int
    first_sequence: int
    last_sequence: int
    status: TaskStatus = TaskStatus.PLANNED
    challenge: Challenge | None = None
    attempts: int = 0
    failures: int = 0
    spent_ms: int = 0
    backoff_ms: int = 0
    started_at: int | None = None
    baseline: Baseline | None = None
    stored_result: Any = None  # bytes, or in a large run an `Unloaded`; see `result`
    partial_result: bytes | None = None
    doubt: Fault | None = None  # why the outcome is unknown, for as long as it is
    proof: tuple[Evidence, ...] | None = None  # what showed a doubted attempt to have landed
    error: Fault | None = None
    settlements: tuple[Settlement, ...] = ()
    conflicts: int = 0
    questioned: TaskQuestioned | None = None
    judged: tuple[TaskJudged, ...] = ()
    host: str = FIRST_HOST  # where it was dispatched
    is_host_retired: bool = False
    is_unproven: bool = False  # a failed attempt may have had an effect

    @property
    def result(self) -> bytes | None:
        stored: bytes | Unloaded | None = self.stored_result
        return stored.load() if isinstance(stored, Unloaded) else stored

    @property
    def is_read(self) -> bool:
        return self.assessment.classification.effect is Effect.READ

    @property
    def is_repeatable(self) -> bool:
        return self.is_read or self.assessment.classification.idempotent

    @property
    def may_have_acted(self) -> bool:
        return self.status in TOOK_EFFECT or (self.is_unproven and self.status in UNSUCCESSFUL)

    @property
    def is_repeatable_request(self) -> bool:
        """A change that its request calls repeatable. An idempotent step has its own rules."""
        return self.assessment.classification.idempotent and not self.is_step

    @property
    def is_command(self) -> bool:
        return self.assessment.classification.capability == COMMAND_CAPABILITY

    @property
    def is_step(self) -> bool:
        return self.assessment.classification.capability == STEP_CAPABILITY

    @property
    def was_resolved_by_hand(self) -> bool:
        return bool(self.settlements) and self.settlements[-1].event.resolved_by is not None

    @property
    def was_given_its_result(self) -> bool:
        return self.status is TaskStatus.VERIFIED_SUCCESS and self.was_resolved_by_hand

    @property
    def needs_approval(self) -> bool:
        return self.gated or self.assessment.decision.ruling is Ruling.CONFIRM

    def revealed(self) -> "Task":
        """A copy for showing, with its exact goal, target and error. It gives no receipts."""
        brief = replace(self.brief, goal=self.brief.exact_goal or self.brief.goal, quoted=())
        error = self.error and self.error.revealed()
        return replace(
            self, brief=brief, assessment=self.assessment.exact or self.assessment, error=error
        )

    def is_approved(self, digest: str, now: int) -> bool:
        approval = self.approval
        return approval is not None and approval.digest == digest and approval.is_live(now)
