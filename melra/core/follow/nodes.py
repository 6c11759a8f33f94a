"""How a node moves when its tasks, its answer or its run have moved."""

from melra.core import batches
from melra.core import events as ev
from melra.core.decide.outcomes import summarise
from melra.core.decide.settling import end_without_effect
from melra.core.decide.talking import receive
from melra.core.follow.children import follow_join
from melra.core.machines.node import ACTIVE, NodeStatus
from melra.core.machines.run import RunStatus
from melra.core.machines.task import UNSTARTED, UNSUCCESSFUL, TaskStatus
from melra.core.plan import Delegation, ForEach, Gate, Join, Loop, Operation, Question
from melra.core.state import Node, State
from melra.core.talking import letter_for
from melra.core.values import Cause, Fault

_RUN_STOPPED = Fault("workflow_stopped", "its run stopped before it could start", Cause.CANCELLED)
_SKIPPED = Fault("node_skipped", "its node was skipped", Cause.CANCELLED)
_NODE_FAILED = Fault("node_failed", "its node failed before it could start", Cause.CANCELLED)


def follow_node(state: State, node: Node) -> list[ev.Event]:
    """The node's next consequences, or none if it is at rest."""
    run = state.the_run()
    proceeds = run.lets_proceed(node)
    if node.status is NodeStatus.SKIPPED:
        return _withdraw(state, node, _SKIPPED)
    if node.tolerated:
        return _withdraw(state, node, _NODE_FAILED)
    if not proceeds and (withdrawn := _withdraw(state, node, _RUN_STOPPED)):
        return withdrawn
    if node.status not in ACTIVE:
        return _follow_pending(state, node) if node.status is NodeStatus.PENDING else []
    if proceeds and isinstance(node.plan, Join):
        return follow_join(run, node, node.plan)
    if proceeds and node.id in run.receivers and not run.is_program and letter_for(run, node):
        return receive(run, node)
    error = _failure(state, node)
    if error and _fails_the_run(state, node):
        if error.cause is Cause.BUG:
            return _suspend_for_bug(state, node, error)
        return [ev.RunFailing(node.id, error)]
    if proceeds and _repeats(node):
        return [ev.LoopRepeated(node.id)]
    status = _status(state, node, proceeds, failed=error is not None)
    if status is node.status:
        return []
    return [ev.NodeChanged(node.id, status, _doubt(state, node) if node.cannot_tell else error)]


def _follow_pending(state: State, node: Node) -> list[ev.Event]:
    run = state.the_run()
    if run.ending is RunStatus.CANCELLED and not node.is_compensation:
        return [ev.NodeChanged(node.id, NodeStatus.CANCELLED)]
    # Its task may be rejected after its approval node has passed. Before that, it is the gate's.
    gate = node.plan.gate if isinstance(node.plan, Operation) else None
    has_passed = gate is not None and state.nodes[gate].status is NodeStatus.VERIFIED_COMPLETE
    if has_passed and (error := _failure(state, node)) and _fails_the_run(state, node):
        return [ev.RunFailing(node.id, error)]
    return [ev.NodeChanged(node.id, NodeStatus.SKIPPED)] if node.doomed and not run.ending else []


def _fails_the_run(state: State, node: Node) -> bool:
    run = state.the_run()
    return run.ending is None and not run.is_program and not node.terms.continues


def _suspend_for_bug(state: State, node: Node, error: Fault) -> list[ev.Event]:
    """A typo in a step must not undo the run. The step goes again once its code is mended."""
    task_id = state.holder_of(node).lanes[node.failed_lane].task_id
    assert task_id is not None
    again = ev.TaskSuperseded(task_id, same_call=True)
    bug = error.reworded(
        lambda said: f"node {node.id}: {said}", code="workflow_bug", cause=Cause.ERROR
    )
    return [again] if state.the_run().halt else [again, ev.RunSuspended("melra", bug)]


def _withdraw(state: State, node: Node, why: Fault) -> list[ev.Event]:
    """Ends the tasks that have had no effect, and would otherwise go on waiting."""
    return [
        event
        for task in state.current_tasks(node)
        if task.status in UNSTARTED or (task.is_read and task.status is TaskStatus.WAITING_USER)
        for event in end_without_effect(state, task, why)
    ]


def _status(state: State, node: Node, proceeds: bool, failed: bool) -> NodeStatus:
    lanes = node.tally
    has_work = node.needs_preparing if node.unprepared else node.lanes_ready
    can_start = proceeds and has_work and node.lacks is None
    under_way = node.status in (NodeStatus.RUNNING, NodeStatus.VERIFYING)
    if lanes.get(TaskStatus.RUNNING) or (can_start and under_way):
        return NodeStatus.RUNNING
    if lanes.get(TaskStatus.VERIFYING):
        return NodeStatus.VERIFYING
    if can_start:
        return NodeStatus.READY
    if lanes.get(TaskStatus.RECOVERY_REQUIRED) or (proceeds and node.cannot_tell):
        return NodeStatus.RECOVERY_REQUIRED
    holder = state.holder_of(node)
    if holder.tally.get(TaskStatus.AWAITING_APPROVAL) and proceeds and node.fault is None:
        return NodeStatus.AWAITING_APPROVAL
    if lanes.get(TaskStatus.WAITING_USER):
        return NodeStatus.AWAITING_INPUT
    if failed:
        return NodeStatus.RECOVERY_REQUIRED if _needs_resolving(state, node) else NodeStatus.FAILED
    if not node.unprepared and _is_done(state, node):
        return NodeStatus.COMPENSATED if node.is_compensation else NodeStatus.VERIFIED_COMPLETE
    return _status_between_steps(node) if proceeds else NodeStatus.CANCELLED


def _status_between_steps(node: Node) -> NodeStatus:
    answered = node.status is NodeStatus.AWAITING_INPUT and node.answer is not None
    if answered or isinstance(node.plan, Loop):
        return NodeStatus.VERIFYING
    return NodeStatus.READY if node.status is NodeStatus.RECOVERY_REQUIRED else node.status


def _doubt(state: State, node: Node) -> Fault:
    if node.lacks is None:
        return Fault("predicate_inconclusive", summarise(list(node.checked or ())))
    task = state.tasks[node.lacks]
    source = state.node_of(task) or node
    if task.stored_result is not None:
        return Fault("result_lost", f"the result supplied for {source.id} will not do: {node.need}")
    lost = f"it needs the result of {source.id}, which took effect but was lost"
    return Fault("result_lost", f"{lost}; it reads {node.need}" if node.need else lost)


def _is_done(state: State, node: Node) -> bool:
    match node.plan:
        case Gate(target=target):
            tasks = state.current_tasks(state.nodes[target])
            return any(task.status is TaskStatus.PLANNED and task.approval for task in tasks)
        case Question() | Delegation(predicates=None):
            return node.status is NodeStatus.AWAITING_INPUT and node.answer is not None
        case Loop(predicates=None, max_iterations=last):
            return node.lanes_done and node.iteration == last
        case Loop() | Delegation():
            return node.check_passed
        case ForEach():
            return node.lanes_done
        case _:
            return bool(node.lanes) and node.lanes_done


def _repeats(node: Node) -> bool:
    plan = node.plan
    if not isinstance(plan, Loop) or not node.lanes_done or node.iteration >= plan.max_iterations:
        return False
    return plan.predicates is None or (
        node.checked is not None and not (node.check_passed or node.cannot_tell)
    )


def _failure(state: State, node: Node) -> Fault | None:
    holder = state.holder_of(node)
    if batches.is_under_way(node):
        return node.fault
    if holder.tally.get(TaskStatus.FAILED):
        if isinstance(node.plan, ForEach) and node.plan.finishes:
            return batches.summary(state, node, node.plan)
        error = state.tasks[holder.lanes[holder.failed_lane].task_id or ""].error
        if error and isinstance(node.plan, ForEach):
            return error.reworded(lambda said: f"item {node.failed_lane}: {said}")
        return error
    if node.checked is None or node.check_passed or node.cannot_tell:
        return node.fault

    unmet = [item for item in node.checked if not item.passed]
    match node.plan:
        case Delegation():
            return Fault("evidence_not_met", summarise(unmet))
        case Loop(max_iterations=last) if node.iteration >= last:
            message = f"`until` did not hold after {last} iterations: {summarise(unmet)}"
            return Fault("loop_exhausted", message)
        case _:
            return None


def _needs_resolving(state: State, node: Node) -> bool:
    """A compensation that failed waits until a person gives it up."""
    if not node.is_compensation or node.terms.continues or state.the_run().abandoned:
        return False
    return any(
        task.status in UNSUCCESSFUL and not task.was_resolved_by_hand
        for task in state.current_tasks(node)
    )
