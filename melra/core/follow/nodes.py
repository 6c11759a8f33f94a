"""How a node moves when its tasks, its answer or its run have moved."""

from melra.core import events as ev
from melra.core.decide.outcomes import summarise
from melra.core.decide.settling import end_without_effect
from melra.core.machines.node import ACTIVE, NodeStatus
from melra.core.machines.run import RunStatus
from melra.core.machines.task import UNSTARTED, UNSUCCESSFUL, TaskStatus
from melra.core.plan import Delegation, Gate, Loop, Question
from melra.core.state import Node, State
from melra.core.values import Cause, Fault

_RUN_STOPPED = Fault("workflow_stopped", "its run stopped before it could start", Cause.CANCELLED)


def follow_node(state: State, node: Node) -> list[ev.Event]:
    """The node's next consequences, or none if it is at rest."""
    run = state.the_run()
    proceeds = run.lets_proceed(node)
    if not proceeds and (withdrawn := _withdraw_unstarted(state, node)):
        return withdrawn
    # A pending node can fail too: its task may be rejected after its approval node has passed.
    error = _failure(state, node)
    if error and run.ending is None and not run.is_program:
        return [ev.RunFailing(node.id, error)]
    if node.status not in ACTIVE:
        never_runs = run.ending is RunStatus.CANCELLED and not node.is_compensation
        if node.status is NodeStatus.PENDING and never_runs:
            return [ev.NodeChanged(node.id, NodeStatus.CANCELLED)]
        return []
    if proceeds and _repeats(node):
        return [ev.LoopRepeated(node.id)]
    status = _status(state, node, proceeds, failed=error is not None)
    if node.cannot_tell:
        error = Fault("predicate_inconclusive", summarise(list(node.checked or ())))
    return [] if status is node.status else [ev.NodeChanged(node.id, status, error)]


def _withdraw_unstarted(state: State, node: Node) -> list[ev.Event]:
    return [
        event
        for task in state.current_tasks(node)
        if task.status in UNSTARTED
        for event in end_without_effect(state, task, _RUN_STOPPED)
    ]


def _status(state: State, node: Node, proceeds: bool, failed: bool) -> NodeStatus:
    lanes = node.tally
    can_start = proceeds and lanes.get(TaskStatus.PLANNED)
    under_way = node.status in (NodeStatus.RUNNING, NodeStatus.VERIFYING)
    if lanes.get(TaskStatus.RUNNING) or (can_start and under_way):
        return NodeStatus.RUNNING
    if lanes.get(TaskStatus.VERIFYING):
        return NodeStatus.VERIFYING
    if can_start:
        return NodeStatus.READY
    if lanes.get(TaskStatus.RECOVERY_REQUIRED):
        return NodeStatus.RECOVERY_REQUIRED
    if node.cannot_tell:
        return NodeStatus.RECOVERY_REQUIRED if proceeds else NodeStatus.CANCELLED
    if failed:
        return NodeStatus.RECOVERY_REQUIRED if _needs_resolving(state, node) else NodeStatus.FAILED
    if _is_done(state, node):
        return NodeStatus.COMPENSATED if node.is_compensation else NodeStatus.VERIFIED_COMPLETE
    return _wait(state, node) if proceeds else NodeStatus.CANCELLED


def _wait(state: State, node: Node) -> NodeStatus:
    holder = state.nodes[node.plan.target] if isinstance(node.plan, Gate) else node
    if holder.tally.get(TaskStatus.AWAITING_APPROVAL):
        return NodeStatus.AWAITING_APPROVAL
    answered = node.status is NodeStatus.AWAITING_INPUT and node.answer is not None
    if answered or isinstance(node.plan, Loop):
        return NodeStatus.VERIFYING
    return node.status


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
    holder = state.nodes[node.plan.target] if isinstance(node.plan, Gate) else node
    if holder.tally.get(TaskStatus.FAILED):
        lane = next(lane for lane in holder.lanes.values() if lane.status is TaskStatus.FAILED)
        return state.tasks[lane.task_id or ""].error
    if node.checked is None or node.check_passed or node.cannot_tell:
        return None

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
    if not node.is_compensation or state.the_run().abandoned:
        return False
    return any(
        task.status in UNSUCCESSFUL and task.settlements[-1].event.resolved_by is None
        for task in state.current_tasks(node)
    )
