"""The derived rows. Each is a function of a stream's state, so replaying it gives them back."""

from collections.abc import Iterable

from melra.core.machines.task import TOOK_EFFECT, UNSETTLED, TaskStatus
from melra.core.state import State, Task
from melra.core.values import Cause
from melra.log.sealing import Keys
from melra.log.store import Projection, StreamKind, StreamRow, TaskRow, TouchRow

# The stream that holds facts about the store itself. No run or task can have this id.
STORE_STREAM = ""


def project(keys: Keys, state: State, tasks: Iterable[Task]) -> Projection:
    task_rows: list[TaskRow] = []
    touch_rows: list[TouchRow] = []
    for task in tasks:
        task_rows.append(_task_row(keys, state, task))
        if task.baseline:
            touch_rows += (
                TouchRow(resource_label(keys, r), task.id) for r in task.baseline.touches
            )
    return Projection(_stream_row(state), task_rows, touch_rows)


def target_label(keys: Keys, workspace: str, target: str) -> bytes:
    return keys.label("target", workspace, target)


def grant_label(keys: Keys, grant_id: str) -> bytes:
    return keys.label("grant", grant_id)


def resource_label(keys: Keys, resource: str) -> bytes:
    return keys.label("resource", resource)


def _stream_row(state: State) -> StreamRow:
    if state.run:
        kind, status = StreamKind.RUN, state.run.status.value
    else:
        kind, status = StreamKind.STORE if state.id == STORE_STREAM else StreamKind.TASK, ""
    return StreamRow(state.id, kind.value, status, state.sequence, state.updated_at)


def _task_row(keys: Keys, state: State, task: Task) -> TaskRow:
    node, grant = state.node_of(task), task.assessment.decision.grant
    uses_grant = task.status in UNSETTLED or task.status in TOOK_EFFECT
    target = task.assessment.classification.target
    is_trial = _is_trial(task)
    return TaskRow(
        id=task.id,
        stream=state.id,
        status=task.status.value,
        node_sequence=node.added_sequence if node else None,
        first_sequence=task.first_sequence,
        last_sequence=task.last_sequence,
        updated_at=task.updated_at,
        target=target_label(keys, state.the_origin().workspace, target) if is_trial else None,
        failed=is_trial and task.status is not TaskStatus.VERIFIED_SUCCESS,
        grant_used=grant_label(keys, grant) if grant and uses_grant else None,
    )


def _is_trial(task: Task) -> bool:
    """Whether the task says anything about its target's health.

    Our own crashes and cancels do not, and nor does a task that a person has looked into.
    """
    if not task.attempts or not task.settlements or task.settlements[-1].event.resolved_by:
        return False
    return task.error is None or task.error.cause in (Cause.ERROR, Cause.BUDGET)
