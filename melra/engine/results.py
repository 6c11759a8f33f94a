"""A node's result, as expressions and `--reveal` see it."""

from msgspec import json

from melra.core.machines.node import NodeStatus
from melra.core.machines.task import TaskStatus
from melra.core.plan import ForEach, Parallel
from melra.core.state import Lane, Node, State, Task
from melra.shown import Json


def output_of(task: Task) -> Json | None:
    """The result, or whatever an attempt that was cut short had produced."""
    # A step leaves only its exception, in a form for a body to rebuild. Its `error` says the same.
    stored = task.result or (None if task.is_step else task.partial_result)
    return None if stored is None else dict(json.decode(stored))


def result_of(state: State, node: Node) -> Json | None:
    if node.unprepared or node.status in (NodeStatus.PENDING, NodeStatus.SKIPPED):
        return None
    if isinstance(node.plan, Parallel | ForEach):
        lasts = (_last_task(state, lane) for lane in node.lanes.values())
        return {"results": [task and output_of(task) for task in lasts]}
    if node.task_ids:
        return output_of(state.tasks[node.task_ids[-1]])
    answer = state.result_of(node)
    return None if answer is None else dict(json.decode(answer))


def sources_of(state: State, node: Node) -> list[Task]:
    """The tasks that its result comes from."""
    return [task for lane in node.lanes.values() if (task := _last_task(state, lane))]


def is_lost(task: Task) -> bool:
    return task.status is TaskStatus.VERIFIED_SUCCESS and task.result is None


def _last_task(state: State, lane: Lane) -> Task | None:
    task_id = lane.task_id or lane.last_success
    return state.tasks[task_id] if task_id else None
