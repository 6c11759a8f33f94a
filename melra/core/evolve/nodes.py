"""Nodes: their statuses, their timers, and what they wait for."""

from melra.core import events as ev
from melra.core.evolve import lanes, lasting, talking
from melra.core.machines.node import ACTIVE, FINISHED, NODE, UNBLOCKED, WAITING, NodeStatus
from melra.core.machines.run import RunStatus
from melra.core.machines.task import TaskStatus
from melra.core.plan import (
    NO_TERMS,
    Condition,
    Join,
    NodePlan,
    Question,
    Receive,
    Sleep,
    Spawn,
    Terms,
)
from melra.core.state import End, Node, Run, State
from melra.core.values import Fault
from melra.errors import IllegalMove

# A node that waits for approval has not started, nor has one that will never run.
_UNSTARTED = (
    NodeStatus.PENDING,
    NodeStatus.READY,
    NodeStatus.AWAITING_APPROVAL,
    NodeStatus.SKIPPED,
    NodeStatus.CANCELLED,
)


def add_node(state: State, plan: NodePlan, terms: Terms) -> None:
    if plan.id in state.nodes:
        raise IllegalMove(f"{ev.NodeAdded.type} cannot add node {plan.id} a second time")
    run = state.the_run()
    node = Node(
        plan.id, plan, NO_TERMS if terms == NO_TERMS else terms, added_sequence=state.sequence
    )
    state.nodes[plan.id], node.unprepared = node, terms.expressions is not None
    run.tally[node.status] = run.tally.get(node.status, 0) + 1
    if not isinstance(plan, Condition):
        for index in range(len(plan.lanes)):
            lanes.open_lane(state, node, index)
    if node.is_compensation:
        return
    if isinstance(plan, Question):
        _take_kept_answer(state, node, plan)
    elif isinstance(plan, Join):
        talking.add_join(run, plan)
    run.incomplete += 1
    for name in (*plan.depends_on, *terms.after):
        if name not in state.nodes or not state.nodes[name].lets_others_follow:
            node.unmet += 1
            run.dependents.setdefault(name, []).append(node.id)
    _unblock(state, node)


def evolve_node(state: State, node: Node, event: ev.NodeEvent, at: int) -> None:
    match event:
        case ev.NodeChanged():
            _change(state, node, event.type, event.status, event.error)
            _follow_change(state, node, at)
        case ev.MessagePutBack():
            _change(state, node, event.type, NodeStatus.CANCELLED)
            talking.put_back(state.the_run(), node)
        case ev.NodePrepared():
            node.plan, node.unprepared = event.plan or node.plan, False
            for each in event.rewinds:
                lane = node.lanes[each.lane]
                lane.step, lane.last_success = each.step, each.last_success
            lanes.queue_lanes(state, node)
            lanes.open_next_items(state, node)
        case ev.NodeUnprepared():
            node.unprepared = True
            lanes.queue_lanes(state, node)
        case ev.RequestSkipped():
            lanes.skip_request(state, node, event.lane)
        case ev.NodeFaulted():
            node.fault = event.error
        case ev.NodeBlocked():
            node.lacks, node.need = event.source_task_id, event.need
            lanes.queue_lanes(state, node)
        case ev.NodeAnswered():
            node.answer = event.value
        case ev.NodeChecked():
            node.checked = event.evidence
            if isinstance(node.plan, Condition) and not node.cannot_tell:
                lanes.open_lane(state, node, 0 if node.check_passed else 1)
        case ev.LoopRepeated():
            node.iteration += 1
            node.checked = None
            node.lanes[0].step = 0
            lanes.set_lane(state, node, 0, TaskStatus.PLANNED)
        case _:
            _evolve_tie(state.the_run(), node, event)
    lanes.queue_own_step(state, node)


def _evolve_tie(run: Run, node: Node, event: ev.NodeEvent) -> None:
    match event, node.plan:
        case ev.MessageTaken(topic=topic), _:
            talking.take(run, node, topic)
        case ev.MessageSent(), _:
            run.is_tied = True
        case ev.ChildSpawned(), Spawn() as plan:
            run.is_tied = True
            talking.add_child(run, plan)
        case ev.NodeInherited() as inherited, _:
            lasting.inherit(run, node, inherited)


def _follow_change(state: State, node: Node, at: int) -> None:
    if isinstance(node.plan, (Sleep, Question, Receive)):
        _set_timer(state, node, at)
    if isinstance(node.plan, Receive):
        state.the_run().receivers.include(node.id, node.status is NodeStatus.AWAITING_INPUT)
    elif isinstance(node.plan, Join):
        talking.follow_join(state.the_run(), node)
    # What it waits for may change from a message to a person, while its status stays the same.
    if (run := state.the_run()).created.parent and run.status is RunStatus.AWAITING_INPUT:
        talking.note_status_for_parent(state, run)


def mark_running(state: State, node: Node) -> None:
    if node.status is not NodeStatus.RUNNING:
        _move(state, node, ev.TaskStarted.type, NodeStatus.RUNNING)
        node.error, state.the_run().body_due = None, True


def test_again(state: State) -> None:
    for node in (each for each in state.nodes.values() if each.cannot_tell):
        _forget_doubt(node)
        lanes.queue_lanes(state, node)
        lanes.queue_own_step(state, node)


def _forget_doubt(node: Node) -> None:
    if node.lacks is None:
        node.checked = None
    node.lacks = None


def _change(
    state: State, node: Node, event: str, status: NodeStatus, error: Fault | None = None
) -> None:
    run = state.the_run()
    if node.status is NodeStatus.FAILED and not (isinstance(node.plan, Condition) and node.lanes):
        # A retry tests again, except that a condition keeps a choice that it has made.
        node.checked = node.answer = node.fault = None
    if node.status not in ACTIVE and node.cannot_tell:
        _forget_doubt(node)
    if node.lets_others_follow:
        _hold_others_back(state, node)
    _move(state, node, event, status)
    node.error = error
    run.body_due |= node.status not in WAITING
    if node.status not in ACTIVE:
        node.finished_sequence = state.sequence
        run.to_undo.include(node.id, False)
    run.ends.pop(node.id, None)
    if node.status in FINISHED and run.is_program:
        run.ends[node.id] = End(state.sequence, state.updated_at)
    if node.status is NodeStatus.FAILED:
        node.tolerated = node.terms.continues and run.ending is None
    if node.lets_others_follow:
        let_others_follow(state, run, node)


def let_others_follow(state: State, run: Run, node: Node) -> None:
    run.incomplete -= 1
    for name in run.dependents.get(node.id, ()):
        state.nodes[name].unmet -= 1
        _unblock(state, state.nodes[name])


def _hold_others_back(state: State, node: Node) -> None:
    """A retry has taken up a node that had ended, and that others had stopped waiting for."""
    run = state.the_run()
    run.incomplete += 1
    node.tolerated = False
    for later in map(state.nodes.__getitem__, run.dependents.get(node.id, ())):
        later.unmet, later.doomed = later.unmet + 1, False


def _set_timer(state: State, node: Node, at: int) -> None:
    run, had_one = state.the_run(), node.wake_at is not None
    match node.plan, node.status:
        case Sleep(duration_ms=wait_ms, until=until), NodeStatus.RUNNING:
            node.wake_at = at + wait_ms if until is None else max(at, until)
        case (
            Question(timeout_ms=int(wait_ms)) | Receive(timeout_ms=int(wait_ms)),
            NodeStatus.AWAITING_INPUT,
        ):
            node.wake_at = at + wait_ms
        case _:
            node.wake_at = None
    run.timers.include(node.id, node.wake_at is not None)
    if isinstance(node.plan, Sleep):
        run.sleepers += (node.wake_at is not None) - had_one


def _take_kept_answer(state: State, node: Node, plan: Question) -> None:
    kept = state.the_run().kept_answers
    answer = kept.pop(node.id, None) or kept.pop(node.id.rpartition("/")[2], None)
    # One that is not among the choices is dropped, and the question waits for another.
    node.answer = answer if answer and plan.accepts(answer.text) else None


def _unblock(state: State, node: Node) -> None:
    if node.unmet or node.status is not NodeStatus.PENDING:
        return
    needed = {state.nodes[name].status for name in node.plan.depends_on}
    node.doomed = not needed <= {NodeStatus.VERIFIED_COMPLETE}
    if not node.doomed and state.the_run().ending is None:
        _move(state, node, UNBLOCKED, NodeStatus.READY)
        lanes.queue_own_step(state, node)


def _move(state: State, node: Node, event: str, target: NodeStatus) -> None:
    run, source = state.the_run(), node.status
    node.status = NODE.move(source, event, target)
    node.ended_at = None if target in ACTIVE or target is NodeStatus.PENDING else state.updated_at
    if node.started_at is None and target not in _UNSTARTED:
        node.started_at = state.updated_at
    run.tally[source] -= 1
    run.tally[target] = run.tally.get(target, 0) + 1
    if gained := (target in ACTIVE) - (source in ACTIVE):
        run.active += gained
        lanes.queue_lanes(state, node)
