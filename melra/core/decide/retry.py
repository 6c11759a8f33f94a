"""Letting a run that failed, in whole or in part, go on, with new tasks only for what did not
take effect."""

from melra.core import commands as cmd
from melra.core import events as ev
from melra.core.machines.node import NodeStatus
from melra.core.machines.run import RunStatus
from melra.core.machines.task import TOOK_EFFECT, UNSUCCESSFUL, TaskStatus
from melra.core.plan import ForEach
from melra.core.state import Node, State
from melra.core.task import Task
from melra.errors import Refused

_MAX_NAMES_SHOWN = 20


def retry(state: State, command: cmd.Retry, now: int) -> list[ev.Event]:
    _refuse_unless_retryable(state, command.repeat)
    run = state.the_run()
    events: list[ev.Event] = [ev.RunRetried(command.by, command.stale)]
    if run.status is RunStatus.PARTIALLY_COMPLETE:
        events.append(ev.RunStatusChanged(RunStatus.RUNNING))
    to_verify = {t.id for t in partial_changes(state) if command.repeat.isdisjoint(_names_of(t))}
    culprits = set(run.failure.culprits if run.failure else ())
    behind_items = _behind_failed_items(state)
    for node in state.nodes.values():
        caught = run.is_program and node.status is NodeStatus.FAILED and not node.is_compensation
        waits_again = node.id in behind_items
        if (_stands(node) and not waits_again) or (caught and node.id not in culprits):
            # The run, or the body, has acted on that ending.
            continue
        if isinstance(node.plan, ForEach) and node.plan.has_table and has_failed_items(node):
            events.append(ev.NodeUnprepared(node.id))
        for task in state.current_tasks(node):
            if task.id in to_verify:
                events.append(ev.TaskReopened(task.id))
                waits_again = False  # A change that is being verified keeps its node active.
            elif task.status in UNSUCCESSFUL and not _is_tolerated(state, task):
                events.append(ev.TaskSuperseded(task.id, keeps_key=_may_have_landed(task)))
        status = NodeStatus.PENDING if waits_again else _status_on_retry(node)
        if status is not node.status:
            events.append(ev.NodeChanged(node.id, status))
    return events


def _names_of(task: Task) -> tuple[str, ...]:
    return (task.id, task.place.node) if task.place else (task.id,)


def _may_have_landed(task: Task) -> bool:
    """An idempotent step's failure proves nothing, and only its key makes it safe to repeat."""
    is_unproven = task.attempts > 0 and task.status not in TOOK_EFFECT
    return is_unproven and task.is_step and task.is_repeatable and not task.is_read


def can_be_retried(state: State) -> bool:
    return _has_failures_to_retry(state) and not obstacle_to_retry(state)


def _has_failures_to_retry(state: State) -> bool:
    status = state.the_run().status
    if status is RunStatus.PARTIALLY_COMPLETE:
        return any(map(has_failed_items, state.nodes.values()))
    return status is RunStatus.FAILED


def _refuse_unless_retryable(state: State, repeat: frozenset[str]) -> None:
    run = state.the_run()
    if not _has_failures_to_retry(state):
        raise Refused(
            "workflow_not_retryable",
            f"run {state.id} is {run.status}, and only a failed run, or the failed items of a "
            "for_each, can be retried"
            + ("" if run.has_ended else "; use `melra workflow resume` to continue it"),
        )
    if obstacle := obstacle_to_retry(state):
        message = f"run {state.id} {obstacle}, so it cannot go on; start a new run"
        raise Refused("workflow_not_retryable", message)
    partial = partial_changes(state)
    repeatable = sorted(task.id for task in partial[:_MAX_NAMES_SHOWN])
    if strays := sorted(repeat.difference(*map(_names_of, partial))):
        raise Refused(
            "task_not_repeatable",
            f"--repeat takes a partial change of this run, and {strays[0]} is not one. "
            f"Those are: {', '.join(repeatable) or 'none'}",
        )


def has_failed_items(node: Node) -> bool:
    """Also if the retry that took them up could not read its table."""
    has_some = node.tally.get(TaskStatus.FAILED) or (node.fault and node.lanes)
    return isinstance(node.plan, ForEach) and bool(has_some)


def _stands(node: Node) -> bool:
    return node.lets_others_follow and not has_failed_items(node)


def _behind_failed_items(state: State) -> set[str]:
    """The nodes that have yet to run, and come after a for_each which ended with failed items.

    Whether each runs or is skipped is decided again, once those items have been.
    """
    run, behind = state.the_run(), set[str]()
    ahead = [node.id for node in state.nodes.values() if node.tolerated and has_failed_items(node)]
    while ahead:
        for node in map(state.nodes.__getitem__, run.dependents.get(ahead.pop(), ())):
            if node.id not in behind and (node.status is NodeStatus.SKIPPED or not _stands(node)):
                behind.add(node.id)
                ahead.append(node.id)
    return behind


def obstacle_to_retry(state: State) -> str | None:
    if forks := state.the_run().forks:
        # Whatever the fork has done, or will do, a retry would do again.
        return f"has been forked as {forks[-1]}"
    if (failure := state.the_run().failure) and failure.acted_on:
        # Its handler may have released a lock, and its calls would pass for the next ones.
        return "called further steps after the failure that ended it"
    return "has undone some of its work" if _was_compensated(state) else None


def _was_compensated(state: State) -> bool:
    return any(
        settlement.event.status in TOOK_EFFECT
        for node in state.nodes.values()
        if node.is_compensation
        for task_id in node.task_ids
        for settlement in state.tasks[task_id].settlements
    )


def partial_changes(state: State) -> list[Task]:
    """The changes that ran, did not meet their evidence, and still hold up their node."""
    return [
        task
        for task in state.tasks.values()
        if task.status is TaskStatus.PARTIAL and not task.is_read and state.lane_of(task)
        if not _is_tolerated(state, task)
    ]


def unproven_changes(state: State) -> list[Task]:
    """Those that were in doubt until somebody counted them as failed. A retry makes them again."""
    return [
        task
        for task in state.tasks.values()
        if task.status is TaskStatus.FAILED and task.was_resolved_by_hand and state.lane_of(task)
        if task.error and task.error.code == "resolved_failed" and not _is_tolerated(state, task)
    ]


def _is_tolerated(state: State, task: Task) -> bool:
    node, lane = state.node_of(task), state.lane_of(task)
    if node is None or lane is None or node.is_compensation:
        return False
    is_item = isinstance(node.plan, ForEach)
    return node.terms.continues and lane.status is TaskStatus.FAILED and not is_item


def _status_on_retry(node: Node) -> NodeStatus:
    if node.is_compensation:
        return NodeStatus.PENDING
    if node.status in (NodeStatus.FAILED, NodeStatus.CANCELLED):
        return NodeStatus.READY
    # Its last dependency completed after the failure had stopped new work.
    is_unblocked = node.status is NodeStatus.PENDING and not node.unmet and not node.doomed
    return NodeStatus.READY if is_unblocked else node.status
