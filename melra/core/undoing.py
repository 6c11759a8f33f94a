"""What a compensation has to undo."""

from melra.core.machines.node import NodeStatus
from melra.core.machines.task import TaskStatus
from melra.core.plan import Call, Compensation, Operation
from melra.core.state import State
from melra.core.task import Task
from melra.core.values import Place


def has_work(state: State, plan: Compensation) -> bool:
    target = state.nodes[plan.target]
    is_complete = target.status is NodeStatus.VERIFIED_COMPLETE and not target.inherited_from
    if not is_complete or plan.step is not None:
        return bool(changes(state, plan))
    tasks = [*map(state.task, target.task_ids)]
    return not (tasks and all(_is_spared(plan, task) for task in tasks))


def changes(state: State, plan: Compensation) -> list[Task]:
    """Those of its target's that call for it, the latest first."""
    target = state.nodes[plan.target]
    # One with several requests may have stopped halfway through them, even in its first.
    is_lone = isinstance(target.plan, Operation | Call) or plan.step is not None
    in_part = plan.include_partial or not is_lone
    return [
        task
        for task in map(state.task, reversed(target.task_ids))
        if task.place and plan.step in (None, task.place.step)
        if not task.is_read and (task.attempts or not target.inherited_from)
        if task.status is TaskStatus.VERIFIED_SUCCESS or (in_part and task.may_have_acted)
        if not _is_spared(plan, task)
    ]


def undoes_a_failure(state: State, place: Place) -> bool:
    """Whether it is an undo that spares what exists, of a request that did not succeed."""
    plan = state.nodes[place.node].plan
    if not (isinstance(plan, Compensation) and plan.spares_existing):
        return False
    lane = state.nodes[plan.target].lanes.get(place.lane)
    return lane is not None and lane.step <= (plan.step or 0)


def _is_spared(plan: Compensation, task: Task) -> bool:
    """What was there before it, such as a published tag, is not this run's to remove."""
    held = task.baseline.held if task.baseline else ()
    return plan.spares_existing and bool(held) and all(held)
