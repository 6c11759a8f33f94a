"""Nodes and their lanes, and the agenda of those that can proceed."""

from melra.core import events as ev
from melra.core.machines.node import ACTIVE, NODE, UNBLOCKED, WAITING, NodeStatus
from melra.core.machines.task import UNSUCCESSFUL, TaskStatus
from melra.core.plan import (
    Call,
    Condition,
    Delegation,
    Gate,
    Loop,
    NodePlan,
    Operation,
    Question,
    Sleep,
)
from melra.core.state import OWN_STEP, Lane, Node, State, Task
from melra.core.values import Cause
from melra.errors import IllegalMove


def add_node(state: State, plan: NodePlan) -> None:
    if plan.id in state.nodes:
        raise IllegalMove(f"{ev.NodeAdded.type} cannot add node {plan.id} a second time")
    run = state.the_run()
    node = state.nodes[plan.id] = Node(plan, added_sequence=state.sequence)
    run.tally[node.status] = run.tally.get(node.status, 0) + 1
    if not isinstance(plan, Condition):
        for index in range(len(plan.lanes)):
            _open_lane(state, node, index)
    if node.is_compensation:
        return
    if isinstance(plan, Question):
        _take_kept_answer(state, node, plan)
    run.incomplete += 1
    for name in plan.depends_on:
        known = state.nodes.get(name)
        if known is None or known.status is not NodeStatus.VERIFIED_COMPLETE:
            node.unmet += 1
            run.dependents.setdefault(name, []).append(node.id)
    _unblock(state, node)


def evolve_node(state: State, node: Node, event: ev.NodeEvent, at: int) -> None:
    match event:
        case ev.NodeChanged():
            _change(state, node, event)
            _set_timer(state, node, at)
        case ev.NodeAnswered():
            node.answer = event.value
        case ev.NodeChecked():
            node.checked = event.evidence
            if isinstance(node.plan, Condition) and not node.cannot_tell:
                _open_lane(state, node, 0 if node.check_passed else 1)
        case ev.LoopRepeated():
            node.iteration += 1
            node.checked = None
            node.lanes[0].step = 0
            _set_lane(state, node, 0, TaskStatus.PLANNED)
    _queue_own_step(state, node)


def test_again(state: State, node: Node) -> None:
    node.checked = None
    _queue_own_step(state, node)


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
    if lane.task_id != task.id:
        return

    status = task.status
    if isinstance(event, ev.TaskSuperseded):
        lane.task_id, status = None, TaskStatus.PLANNED
        # The approval of a task that never started may have been taken back.
        lane.kept_approval = task.approval if event.same_call and task.attempts else None
        lane.fresh_tasks = lane.fresh_tasks + 1 if event.automatic else 0
        lane.repeats += not event.same_call
    elif status is TaskStatus.VERIFIED_SUCCESS:
        lane.task_id, lane.last_success, lane.fresh_tasks = None, task.id, 0
        lane.step += 1
        if lane.step < len(node.plan.lanes[index]):
            status = TaskStatus.PLANNED
    elif status in UNSUCCESSFUL:
        stopped_by_run = task.error is not None and task.error.cause is Cause.CANCELLED
        status = TaskStatus.CANCELLED if stopped_by_run else TaskStatus.FAILED
    _set_lane(state, node, index, status)
    _queue_own_step(state, node)
    if isinstance(node.plan, Operation) and node.plan.gate:
        _queue_own_step(state, state.nodes[node.plan.gate])


def _change(state: State, node: Node, event: ev.NodeChanged) -> None:
    run = state.the_run()
    if node.status is NodeStatus.FAILED and not (isinstance(node.plan, Condition) and node.lanes):
        # A retry tests again, except that a condition keeps a choice that it has made.
        node.checked = node.answer = None
    if node.status is NodeStatus.CANCELLED and node.cannot_tell:
        node.checked = None
    _move(state, node, event.type, event.status)
    node.error = event.error
    run.body_due |= node.status not in WAITING
    if node.status not in ACTIVE:
        node.finished_sequence = state.sequence
        run.to_undo.include(node.id, False)
    if node.status is NodeStatus.VERIFIED_COMPLETE:
        run.incomplete -= 1
        for name in run.dependents.get(node.id, ()):
            state.nodes[name].unmet -= 1
            _unblock(state, state.nodes[name])


def _set_timer(state: State, node: Node, at: int) -> None:
    match node.plan, node.status:
        case Sleep(duration_ms=wait_ms), NodeStatus.RUNNING:
            node.wake_at = at + wait_ms
        case Question(timeout_ms=int(wait_ms)), NodeStatus.AWAITING_INPUT:
            node.wake_at = at + wait_ms
        case _:
            node.wake_at = None
    state.the_run().timers.include(node.id, node.wake_at is not None)


def _take_kept_answer(state: State, node: Node, plan: Question) -> None:
    kept = state.the_run().kept_answers
    answer = kept.pop(node.id, None) or kept.pop(node.id.rpartition("/")[2], None)
    # One that is not among the choices is dropped, and the question waits for another.
    node.answer = answer if answer and plan.accepts(answer.text) else None


def _unblock(state: State, node: Node) -> None:
    if node.unmet == 0 and state.the_run().ending is None:
        _move(state, node, UNBLOCKED, NodeStatus.READY)
        _queue_own_step(state, node)


def _move(state: State, node: Node, event: str, target: NodeStatus) -> None:
    tally, source = state.the_run().tally, node.status
    node.status = NODE.move(source, event, target)
    tally[source] -= 1
    tally[target] = tally.get(target, 0) + 1
    if (source in ACTIVE) != (target in ACTIVE):
        for index in node.lanes:
            _queue_lane(state, node, index)


def _open_lane(state: State, node: Node, index: int) -> None:
    lane = Lane(TaskStatus.PLANNED if node.plan.lanes[index] else TaskStatus.VERIFIED_SUCCESS)
    node.lanes[index] = lane
    node.tally[lane.status] = node.tally.get(lane.status, 0) + 1
    _queue_lane(state, node, index)


def _set_lane(state: State, node: Node, index: int, status: TaskStatus) -> None:
    lane = node.lanes[index]
    node.tally[lane.status] -= 1
    node.tally[status] = node.tally.get(status, 0) + 1
    lane.status = status
    _queue_lane(state, node, index)


def _queue_lane(state: State, node: Node, index: int) -> None:
    wanted = node.status in ACTIVE and node.lanes[index].status is TaskStatus.PLANNED
    state.agenda.include((node.id, index), wanted)


def _queue_own_step(state: State, node: Node) -> None:
    state.agenda.include((node.id, OWN_STEP), node.status in ACTIVE and _has_own_step(state, node))


def _has_own_step(state: State, node: Node) -> bool:
    match node.plan:
        case Operation() | Call():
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
