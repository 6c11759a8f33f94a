"""A node's lanes, and the agenda of what can proceed."""

from melra.core import events as ev
from melra.core import undoing
from melra.core.machines.node import ACTIVE, NodeStatus
from melra.core.machines.task import UNSUCCESSFUL, TaskStatus
from melra.core.ordered import OrderedSet
from melra.core.plan import (
    Call,
    Compensation,
    Condition,
    Delegation,
    ForEach,
    Gate,
    Loop,
    Operation,
)
from melra.core.state import OWN_STEP, Lane, Node, State
from melra.core.task import Task
from melra.core.values import Cause
from melra.errors import IllegalMove

# An item in doubt keeps its place, so that an outage cannot leave a whole batch in doubt.
_MAX_PARKED_ASIDE = 10
_IN_HAND = (
    TaskStatus.AWAITING_APPROVAL,
    TaskStatus.RUNNING,
    TaskStatus.VERIFYING,
)  # none frees a place


def follow_task(state: State, task: Task, event: ev.TaskEvent) -> None:
    """Keeps the task's lane in step with it."""
    assert task.place is not None
    node, index = state.nodes[task.place.node], task.place.lane
    lane = node.lanes[index]
    if isinstance(event, ev.TaskPlanned):
        if lane.task_id is not None or lane.step != task.place.step:
            raise IllegalMove(f"{event.type} cannot give node {node.id} a second task for a step")
        lane.task_id, lane.kept_approval = task.id, None
        node.task_ids.append(task.id)
        if node.backlog:
            node.backlog.include(index, False)
    if lane.task_id != task.id:
        return
    status = task.status
    if isinstance(event, ev.TaskSuperseded):
        # A retry verifies a partial one again without giving it a place.
        endings = [each.event.status for each in task.settlements]
        stood_aside = _finishes(node) and TaskStatus.RECOVERY_REQUIRED in endings
        if lane.status is TaskStatus.FAILED or TaskStatus.PARTIAL in endings or stood_aside:
            _await_a_place(node, index)
        lane.task_id, status = None, TaskStatus.PLANNED
        # The approval of a task that never started may have been taken back.
        lane.kept_approval = task.approval if event.same_call and task.attempts else None
        lane.fresh_tasks = lane.fresh_tasks + 1 if event.automatic else 0
        lane.repeats += not (event.same_call or event.keeps_key)
        lane.retries = lane.retries + event.is_retry if event.same_call else 0
    elif status is TaskStatus.VERIFIED_SUCCESS:
        lane.task_id, lane.last_success, lane.fresh_tasks, lane.retries = None, task.id, 0, 0
        lane.step += 1
        if lane.step < len(node.plan.lane(index)):
            status = TaskStatus.PLANNED
            if len(task.settlements) > 1:  # It had failed, and a retry has verified it again.
                _await_a_place(node, index)
    elif status in UNSUCCESSFUL:
        stopped_by_run = task.error is not None and task.error.cause is Cause.CANCELLED
        status = TaskStatus.CANCELLED if stopped_by_run else TaskStatus.FAILED
    if status is not lane.status:
        set_lane(state, node, index, status)
    if status not in _IN_HAND or not isinstance(node.plan, ForEach):
        _queue_what_follows(state, node)


def _queue_what_follows(state: State, node: Node) -> None:
    if isinstance(node.plan, Loop):
        queue_own_step(state, node)
    elif isinstance(node.plan, ForEach | Compensation):
        open_next_items(state, node)
    elif node.plan.gated:
        assert isinstance(node.plan, Operation)
        queue_own_step(state, state.nodes[node.plan.gate or ""])


def skip_request(state: State, node: Node, index: int) -> None:
    lane = node.lanes[index]
    lane.step, lane.kept_approval = lane.step + 1, None
    if lane.step == len(node.plan.lane(index)):
        set_lane(state, node, index, TaskStatus.VERIFIED_SUCCESS)
        open_next_items(state, node)


def open_items_to_undo(state: State, node: Node, plan: Compensation) -> None:
    for task in undoing.changes(state, plan):
        if task.place and task.place.lane not in node.lanes:
            _put_in_backlog(node, task.place.lane)
            open_lane(state, node, task.place.lane)
    open_next_items(state, node)


def open_lane(state: State, node: Node, index: int) -> None:
    lane = Lane(TaskStatus.PLANNED if node.plan.lane(index) else TaskStatus.VERIFIED_SUCCESS)
    node.lanes[index] = lane
    node.tally[lane.status] = node.tally.get(lane.status, 0) + 1
    queue_lane(state, node, index)


def open_next_items(state: State, node: Node) -> None:
    if isinstance(node.plan, ForEach):
        concurrency, count = node.plan.concurrency, len(node.plan.items)
    elif isinstance(node.plan, Compensation) and node.backlog:
        target = state.nodes[node.plan.target].plan
        assert isinstance(target, ForEach)
        concurrency, count = target.concurrency, 0
    else:
        return
    for _ in range(concurrency - _places_taken(node)):
        if node.backlog:
            node.backlog.include(index := node.backlog.first(), False)
            queue_lane(state, node, index)
        elif len(node.lanes) < count:
            open_lane(state, node, len(node.lanes))
        else:
            break


def _places_taken(node: Node) -> int:
    """An item whose failure stops the run keeps its place, for a retry."""
    aside = node.tally.get(TaskStatus.VERIFIED_SUCCESS, 0) + len(node.backlog or ())
    if node.terms.continues or node.is_compensation or _finishes(node):
        aside += node.tally.get(TaskStatus.FAILED, 0)
    if _finishes(node):
        aside += min(node.tally.get(TaskStatus.RECOVERY_REQUIRED, 0), _MAX_PARKED_ASIDE)
    return len(node.lanes) - aside


def _finishes(node: Node) -> bool:
    return isinstance(node.plan, ForEach) and node.plan.finishes


def _await_a_place(node: Node, index: int) -> None:
    """An item whose failure was tolerated has given its own to the next."""
    if isinstance(node.plan, ForEach) and (node.terms.continues or node.plan.finishes):
        _put_in_backlog(node, index)


def _put_in_backlog(node: Node, index: int) -> None:
    node.backlog = node.backlog or OrderedSet()
    node.backlog.include(index)


def set_lane(state: State, node: Node, index: int, status: TaskStatus) -> None:
    lane = node.lanes[index]
    node.tally[lane.status] -= 1
    node.tally[status] = node.tally.get(status, 0) + 1
    lane.status = status
    failed = TaskStatus.FAILED
    # A batch names all that have failed. To look for one each time would make its retry quadratic.
    needs_one = node.tally.get(failed) and not _finishes(node)
    if needs_one and node.lanes.get(node.failed_lane, Lane()).status is not failed:
        node.failed_lane = next(at for at, each in node.lanes.items() if each.status is failed)
    queue_lane(state, node, index)


def queue_lanes(state: State, node: Node) -> None:
    for index in node.lanes:
        queue_lane(state, node, index)


def queue_own_step(state: State, node: Node) -> None:
    state.agenda.include((node.id, OWN_STEP), node.status in ACTIVE and _has_own_step(state, node))


def queue_lane(state: State, node: Node, index: int) -> None:
    may_start = node.status in ACTIVE and not node.unprepared and node.lacks is None
    wanted = may_start and node.lanes[index].status is TaskStatus.PLANNED
    wanted &= index not in (node.backlog or ()) and node.lanes[index].task_id not in state.in_line
    state.agenda.include((node.id, index), wanted)


def _has_own_step(state: State, node: Node) -> bool:
    if node.unprepared or node.lacks:
        return node.needs_preparing
    match node.plan:
        case Operation() | Call() | ForEach():
            return False
        case Gate(target=target):
            # A definition may list its approval node first.
            return target not in state.nodes or not state.current_tasks(state.nodes[target])
        case Condition():
            return node.checked is None
        case Loop(predicates=until):
            return until is not None and node.lanes_done and node.checked is None
        case Delegation() if node.status is NodeStatus.VERIFYING:
            return node.checked is None
        case _:
            return node.status is NodeStatus.READY and not node.lanes
