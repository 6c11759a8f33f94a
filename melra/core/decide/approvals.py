"""Approvals. Each covers one task's exact operation, and a task takes effect once."""

from hmac import compare_digest

from melra.core import commands as cmd
from melra.core import events as ev
from melra.core.decide.settling import settle
from melra.core.machines.task import UNSTARTED, TaskStatus
from melra.core.state import State
from melra.core.task import Task
from melra.core.values import APPROVAL_REJECTED, Approval, Fault, Mode, Via
from melra.errors import Refused


def approve(state: State, command: cmd.Approve, now: int) -> list[ev.Event]:
    task = _undecided(state, command.task_id)
    if command.digest != task.assessment.digest:
        raise Refused(
            "approval_id_mismatch",
            f"task {task.id} has changed since it was shown; look at it again before approving",
        )
    if task.approval and task.approval.via is Via.OPERATOR:
        return []
    approval = Approval(command.digest, command.by, Via.OPERATOR, reason=command.reason)
    return [ev.TaskApproved(task.id, approval)]


def reject(state: State, command: cmd.Reject, now: int) -> list[ev.Event]:
    task = _undecided(state, command.task_id)
    message = f"rejected by {command.by}" + (f": {command.reason}" if command.reason else "")
    return [settle(task, TaskStatus.CANCELLED, error=Fault(APPROVAL_REJECTED, message))]


def redeem(state: State, command: cmd.Redeem, now: int) -> list[ev.Event]:
    if state.the_origin().mode is Mode.ENFORCED:
        raise in_band_refusal()
    for task in state.tasks.values():
        if (challenge := task.challenge) and challenge.id == command.approval_id:
            break
    else:
        raise Refused(
            "approval_id_mismatch",
            f"{state.id} has no approval {command.approval_id!r}; it may have expired and been "
            "replaced. Run the command without --approval to see the current one",
        )
    if challenge.for_operator:
        raise in_band_refusal()
    if not compare_digest(command.phrase.encode(errors="replace"), challenge.phrase.encode()):
        raise Refused(
            "approval_phrase_mismatch",
            f"that is not the phrase of approval {challenge.id}; copy it from the challenge",
        )
    if task.status is not TaskStatus.AWAITING_APPROVAL:
        return []
    if now >= challenge.expires_at:
        raise Refused(
            "approval_expired",
            f"approval {challenge.id} has expired. Run the command without --approval for a new "
            f"one, or use: melra approve {task.id}",
        )
    approval = Approval(challenge.digest, command.by, Via.PHRASE, challenge.expires_at)
    return [ev.TaskApproved(task.id, approval)]


def consent(state: State, command: cmd.Consent, now: int) -> list[ev.Event]:
    task = state.tasks.get(command.task_id)
    if task is None or task.status is not TaskStatus.AWAITING_APPROVAL or task.challenge is None:
        return []
    is_operators = command.via is Via.OPERATOR
    if task.challenge.for_operator and not is_operators:
        raise in_band_refusal()
    expires_at = None if is_operators else task.challenge.expires_at
    approval = Approval(task.challenge.digest, command.by, command.via, expires_at)
    return [ev.TaskApproved(task.id, approval)]


def in_band_refusal() -> Refused:
    return Refused(
        "approval_in_band_refused",
        "in enforced mode no phrase and no --yes approves anything. An operator decides, with "
        "`melra approve TASK` or in `melra console`",
    )


def _undecided(state: State, task_id: str) -> Task:
    task = state.task(task_id)
    if task.status not in UNSTARTED or not task.needs_approval:
        raise Refused(
            "task_not_awaiting_approval",
            f"task {task.id} is {task.status}, so there is nothing to decide. To see what waits: "
            "melra tasks --status awaiting_approval",
        )
    return task
