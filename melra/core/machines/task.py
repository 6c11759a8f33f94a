"""The life of a task.

At most once is visible in the table: `running` is entered only from `planned`, and the only way
back is `task.attempt_failed`, which `evolve` accepts only for reads and for steps declared
idempotent. So any other change is dispatched once, whatever follows.

`verifying` means that the attempt is over and the engine is looking at what it did. It either
has the result and checks the evidence, or is in doubt and reconciles. A result that can be judged
with no look at the world is logged with its settlement, and skips that state.

A task that has ended moves again in three cases: `workflow retry` checks a `partial` change once
more; a person settles a compensation that failed; or a person supplies a result that was lost.
"""

from enum import StrEnum

from melra.core.machines.table import Machine, Move


class TaskStatus(StrEnum):
    PLANNED = "planned"
    AWAITING_APPROVAL = "awaiting_approval"
    RUNNING = "running"
    VERIFYING = "verifying"
    WAITING_USER = "waiting_user"
    VERIFIED_SUCCESS = "verified_success"
    PARTIAL = "partial"
    FAILED = "failed"
    CANCELLED = "cancelled"
    BUDGET_EXHAUSTED = "budget_exhausted"
    POLICY_BLOCKED = "policy_blocked"
    RECOVERY_REQUIRED = "recovery_required"


_S = TaskStatus
UNSTARTED = (_S.PLANNED, _S.AWAITING_APPROVAL)
UNDER_REVIEW = (_S.VERIFYING, _S.RECOVERY_REQUIRED)
UNSETTLED = (_S.RUNNING, *UNDER_REVIEW)
OPEN = (*UNSETTLED, _S.WAITING_USER)
TOOK_EFFECT = (_S.VERIFIED_SUCCESS, _S.PARTIAL)
UNSUCCESSFUL = (_S.PARTIAL, _S.FAILED, _S.CANCELLED, _S.BUDGET_EXHAUSTED, _S.POLICY_BLOCKED)

# fmt: off
TASK = Machine("task", _S.PLANNED, [
    Move("task.assessed",       UNSTARTED,               _S.PLANNED,           "policy changed"),
    Move("task.challenged",     UNSTARTED,               _S.AWAITING_APPROVAL, "approval asked"),
    Move("task.approved",       UNSTARTED,               _S.PLANNED,           "approved"),
    Move("task.deferred",       [_S.PLANNED],            _S.PLANNED,           "circuit open"),
    Move("task.started",        [_S.PLANNED],            _S.RUNNING,           "intent logged"),
    Move("task.attempt_failed", [_S.RUNNING],            _S.PLANNED,           "read repeats"),
    Move("task.returned",       UNSETTLED,               _S.VERIFYING,         "result logged"),
    Move("task.doubted",        [_S.RUNNING],            _S.VERIFYING,         "outcome unknown"),
    Move("task.doubted",        [_S.VERIFYING],          _S.VERIFYING,         "seen to stop"),
    Move("task.reconciled",     UNDER_REVIEW,            _S.VERIFYING,         "shown applied"),
    Move("task.inherited",      [_S.PLANNED],            _S.VERIFYING,         "done before fork"),
    Move("task.reopened",       [_S.PARTIAL],            _S.VERIFYING,         "run retried"),
    Move("task.still_in_doubt", [_S.RECOVERY_REQUIRED],  _S.RECOVERY_REQUIRED, "asked again"),

    Move("task.questioned",     UNDER_REVIEW,            _S.WAITING_USER,      "needs a judge"),
    Move("task.settled",        [_S.PLANNED],            _S.POLICY_BLOCKED,    "denied"),
    Move("task.settled",        UNSTARTED,               _S.CANCELLED,         "never started"),
    Move("task.settled",        [_S.PLANNED],            _S.FAILED,            "cannot start"),
    Move("task.settled",        [_S.PLANNED],            _S.BUDGET_EXHAUSTED,  "no budget left"),
    Move("task.settled",        UNSETTLED,               _S.FAILED,            "not applied"),
    Move("task.settled",        UNSETTLED,               _S.CANCELLED,         "not applied"),
    Move("task.settled",        UNSETTLED,               _S.BUDGET_EXHAUSTED,  "not applied"),
    Move("task.settled",        UNSETTLED,               _S.VERIFIED_SUCCESS,  "evidence holds"),
    Move("task.settled",        UNSETTLED,               _S.PARTIAL,           "evidence fails"),
    Move("task.settled",        [_S.VERIFYING],          _S.RECOVERY_REQUIRED, "parked"),
    Move("task.settled",        [_S.WAITING_USER],       _S.VERIFIED_SUCCESS,  "judged yes"),
    Move("task.settled",        [_S.WAITING_USER],       _S.PARTIAL,           "judged no"),
    Move("task.settled",        [_S.WAITING_USER],       _S.RECOVERY_REQUIRED, "not judged"),
    Move("task.settled",        [_S.WAITING_USER],       _S.CANCELLED,         "read dropped"),
    Move("task.settled",        UNSUCCESSFUL,            _S.VERIFIED_SUCCESS,  "undo resolved"),
    Move("task.settled",        UNSUCCESSFUL,            _S.FAILED,            "undo resolved"),
    Move("task.settled",        [_S.VERIFIED_SUCCESS],   _S.VERIFIED_SUCCESS,  "result given"),
])
# fmt: on
