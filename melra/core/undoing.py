"""What a compensation has to undo."""

from melra.core.machines.node import NodeStatus
from melra.core.machines.task import TaskStatus
from melra.core.plan import Call, Compensation, Operation
from melra.core.state import Node, State, Task


def has_work(state: State, plan: Compensation) -> bool:
    target = state.nodes[plan.target]
    is_complete = target.status is NodeStatus.VERIFIED_COMPLETE and not target.inherited_from
    return (is_complete and plan.step is None) or bool(changes(state, plan))


def changes(state: State, plan: Compensation) -> list[Task]:
    """Those of its target's that call for it, the latest first."""
    target = state.nodes[plan.target]
    return [
        task
        for task in map(state.task, reversed(target.task_ids))
        if not task.is_read and (task.attempts or not target.inherited_from)
        if task.place and plan.step in (None, task.place.step)
        if task.status is TaskStatus.VERIFIED_SUCCESS or _counts_in_part(plan, target, task)
    ]


def _counts_in_part(plan: Compensation, target: Node, task: Task) -> bool:
    # One with several requests may have stopped halfway through them, even in its first.
    is_lone = isinstance(target.plan, Operation | Call) or plan.step is not None
    if is_lone and not plan.include_partial:
        return False
    # It failed over something that was there before it, such as a tag, which is not ours to remove.
    if plan.spares_existing and task.baseline and task.baseline.held and all(task.baseline.held):
        return False
    return task.may_have_acted
