"""Time and retry budgets. Waiting for a person, or for a new owner, costs nothing."""

from melra.core.machines.task import TaskStatus
from melra.core.state import Node, State, Task

_MAX_DOUBLINGS = 32


def time_left_ms(state: State, task: Task, now: int) -> int:
    """How long the task's next attempt may take."""
    left = task.brief.max_duration_ms - task.spent_ms
    run, node = state.run, state.node_of(task)
    # A run that is out of time must still be able to undo its work.
    if run and run.created.max_duration_ms is not None and node and not node.is_compensation:
        spent = run.spent_ms + (max(0, now - run.clocked_at) if state.running else 0)
        left = min(left, run.created.max_duration_ms - spent)
    return left


def next_backoff_ms(task: Task) -> int:
    doubled = task.brief.first_backoff_ms << min(task.failures, _MAX_DOUBLINGS)
    return min(doubled, task.brief.max_backoff_ms)


def backs_off_until(task: Task, now: int) -> int | None:
    """When a failed read may run again, if that is still to come."""
    until = task.updated_at + task.backoff_ms
    # If the clock has stepped back, going early beats waiting for it to catch up.
    return until if task.updated_at <= now < until else None


def wake_time(state: State, node: Node) -> int | None:
    """When its timer fires, or a read of its may be retried."""
    waiting = (task for task in state.current_tasks(node) if task.status is TaskStatus.PLANNED)
    retries = [task.updated_at + task.backoff_ms for task in waiting if task.backoff_ms]
    return node.wake_at or min(retries, default=None)
