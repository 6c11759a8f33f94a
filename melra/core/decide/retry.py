"""Letting a failed run go on, with new tasks only for what did not take effect."""

from melra.core import commands as cmd
from melra.core import events as ev
from melra.core.machines.node import NodeStatus
from melra.core.machines.run import RunStatus
from melra.core.machines.task import TOOK_EFFECT, UNSUCCESSFUL, TaskStatus
from melra.core.state import Node, State, Task
from melra.errors import Refused


def retry(state: State, command: cmd.Retry, now: int) -> list[ev.Event]:
    run = state.the_run()
    if run.status is not RunStatus.FAILED:
        raise Refused(
            "workflow_not_retryable",
            f"run {state.id} is {run.status}, and only a failed run can be retried"
            + ("" if run.has_ended else "; use `melra workflow resume` to continue it"),
        )
    if obstacle := obstacle_to_retry(state):
        message = f"run {state.id} {obstacle}, so it cannot go on; start a new run"
        raise Refused("workflow_not_retryable", message)
    repeatable = {task.id for task in partial_changes(state)}
    if strays := sorted(command.repeat - repeatable):
        raise Refused(
            "task_not_repeatable",
            f"--repeat takes a partial change of this run, and {strays[0]} is not one. "
            f"Those are: {', '.join(sorted(repeatable)) or 'none'}",
        )

    events: list[ev.Event] = [ev.RunRetried(command.by)]
    culprits = set(run.failure.culprits if run.failure else ())
    for node in state.nodes.values():
        caught = run.is_program and node.status is NodeStatus.FAILED and not node.is_compensation
        if node.lets_others_follow or (caught and node.id not in culprits):
            # The run, or the body, has acted on that ending, so it stands.
            continue
        for task in state.current_tasks(node):
            if _is_tolerated(state, task):
                continue
            if task.id in repeatable - command.repeat:
                events.append(ev.TaskReopened(task.id))
            elif task.status in UNSUCCESSFUL:
                events.append(ev.TaskSuperseded(task.id))
        if status := _status_on_retry(node):
            events.append(ev.NodeChanged(node.id, status))
    return events


def obstacle_to_retry(state: State) -> str | None:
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


def _is_tolerated(state: State, task: Task) -> bool:
    node, lane = state.node_of(task), state.lane_of(task)
    if node is None or lane is None or node.is_compensation:
        return False
    return node.terms.continues and lane.status is TaskStatus.FAILED


def _status_on_retry(node: Node) -> NodeStatus | None:
    if node.is_compensation:
        return NodeStatus.PENDING
    if node.status in (NodeStatus.FAILED, NodeStatus.CANCELLED):
        return NodeStatus.READY
    # Its last dependency completed after the failure had stopped new work.
    is_unblocked = node.status is NodeStatus.PENDING and not node.unmet and not node.doomed
    return NodeStatus.READY if is_unblocked else None
