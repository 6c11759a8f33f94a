"""The ways in which a task is settled. Each one leaves a receipt."""

from typing import Any

from melra.core import events as ev
from melra.core.machines.task import TaskStatus
from melra.core.state import State, Task
from melra.core.values import Cause, Evidence, Fault

RECEIPT_FORMAT = 1
MAX_FRESH_TASKS = 3

_STATUS_WITHOUT_EFFECT = {
    Cause.ERROR: TaskStatus.FAILED,
    Cause.BUG: TaskStatus.FAILED,
    Cause.DECLINED: TaskStatus.FAILED,
    Cause.INTERRUPTED: TaskStatus.FAILED,
    Cause.BUDGET: TaskStatus.BUDGET_EXHAUSTED,
    Cause.CANCELLED: TaskStatus.CANCELLED,
}


def settle(task: Task, status: TaskStatus, **fields: Any) -> ev.TaskSettled:
    return ev.TaskSettled(task.id, status, RECEIPT_FORMAT, **fields)


def end_without_effect(state: State, task: Task, error: Fault, **fields: Any) -> list[ev.Event]:
    """Ends a task that is known not to have taken effect."""
    settled = settle(task, _STATUS_WITHOUT_EFFECT[error.cause], error=error, **fields)
    lane = state.lane_of(task)
    if lane and error.cause is Cause.INTERRUPTED and lane.fresh_tasks < MAX_FRESH_TASKS:
        return [ev.TaskSuperseded(task.id, same_call=True, automatic=True), settled]
    return [settled]


def park(task: Task, error: Fault, evidence: tuple[Evidence, ...] = ()) -> ev.Event:
    if task.status is TaskStatus.RECOVERY_REQUIRED:
        return ev.TaskStillInDoubt(task.id, error)
    return settle(task, TaskStatus.RECOVERY_REQUIRED, error=error, evidence=evidence)
