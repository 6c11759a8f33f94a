"""The ways in which a task is settled. Each one leaves a receipt."""

from typing import Any

from melra.core import events as ev
from melra.core.budget import next_backoff_ms
from melra.core.machines.task import TaskStatus
from melra.core.state import State
from melra.core.task import Task
from melra.core.values import Cause, Evidence, Fault, derive_id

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
    status = _STATUS_WITHOUT_EFFECT[error.cause]
    if error.cause is Cause.INTERRUPTED and has_fresh_tasks(state, task):
        again = ev.TaskSuperseded(task.id, same_call=True, automatic=True)
        return [again, settle(task, status, error=error, **fields)]
    if error.cause is Cause.INTERRUPTED and state.lane_of(task):
        why = f"it has been interrupted {MAX_FRESH_TASKS + 1} times in a row, and may be the cause"
        error = error.reworded(lambda said: f"{said}; {why}")
    return [settle(task, status, error=error, **fields)]


def has_fresh_tasks(state: State, task: Task) -> bool:
    """A change that keeps killing its process must not do so for ever."""
    return (lane := state.lane_of(task)) is not None and lane.fresh_tasks < MAX_FRESH_TASKS


def retry_or_end(
    state: State, task: Task, error: Fault, after_ms: int | None = None, **fields: Any
) -> list[ev.Event]:
    """For a change that has had no effect. No task is dispatched twice, so a retry is a new one."""
    node, lane = state.node_of(task), state.lane_of(task)
    may_retry = node and lane and state.the_run().lets_proceed(node)
    if not (may_retry and node and lane and lane.retries < task.brief.max_retries):
        return end_without_effect(state, task, error, **fields)
    again = derive_id(task.id, "retry")
    call = (task.brief, task.assessment, task.place, task.request, task.gated, task.approval)
    backoff_ms = next_backoff_ms(task, lane.retries) if after_ms is None else after_ms
    return [
        ev.TaskSuperseded(task.id, same_call=True, is_retry=True),
        settle(task, TaskStatus.FAILED, error=error, **fields),
        ev.TaskPlanned(again, *call, node.added_sequence),
        ev.TaskDeferred(again, error, backoff_ms),
    ]


def park(
    task: Task, error: Fault, evidence: tuple[Evidence, ...] = (), *, asks_again: bool = False
) -> ev.Event:
    if task.status is TaskStatus.RECOVERY_REQUIRED:
        return ev.TaskStillInDoubt(task.id, error, asks_again)
    status = TaskStatus.RECOVERY_REQUIRED
    return settle(task, status, error=error, evidence=evidence, asks_again=asks_again)
