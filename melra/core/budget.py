"""Time and retry budgets. Waiting for a person, or for a new owner, costs nothing."""

from melra.core.machines.node import WAITING
from melra.core.machines.task import TaskStatus
from melra.core.state import Node, State
from melra.core.talking import awaits_a_run, letter_for
from melra.core.task import Task

_MAX_DOUBLINGS = 32
_FIRST_ASKED_AGAIN_MS, _LONGEST_UNASKED_MS = 1000, 600_000


def time_left_ms(state: State, task: Task, now: int) -> int:
    """How long the task's next attempt may take."""
    left = task.brief.max_duration_ms - task.spent_ms
    run, node = state.run, state.node_of(task)
    # A run that is out of time must still be able to undo its work.
    if run and run.created.max_duration_ms is not None and node and not node.is_compensation:
        spent = run.spent_ms + (max(0, now - run.clocked_at) if state.running else 0)
        left = min(left, run.created.max_duration_ms - spent)
    return left


def next_backoff_ms(task: Task, failures: int) -> int:
    doubled = task.brief.first_backoff_ms << min(failures, _MAX_DOUBLINGS)
    return min(doubled, task.brief.max_backoff_ms)


def ask_again_at(task: Task, now: int) -> int:
    """A parked task waits for as long as it has been parked, so each wait is twice the last."""
    parked_ms = now - task.settlements[-1].at
    return now + min(max(parked_ms, _FIRST_ASKED_AGAIN_MS), _LONGEST_UNASKED_MS)


def backs_off_until(task: Task, now: int) -> int | None:
    """When a failed read, or a deferred task, may run, if that is still to come."""
    until = task.updated_at + task.backoff_ms
    # If the clock has stepped back, going early beats waiting for it to catch up.
    return until if task.updated_at <= now < until else None


def still_waits(state: State, node: Node) -> bool:
    """For a call that its body has left waiting."""
    if awaits_a_run(node):
        return letter_for(state.the_run(), node) is None
    return node.status in WAITING or bool(wake_time(state, node)) or state.is_in_line(node)


def wake_time(state: State, node: Node) -> int | None:
    """When its timer fires, a read of its may be retried, or a judgement lapses."""
    if node.wake_at or not (node.tally.get(TaskStatus.PLANNED) or state.to_judge):
        return node.wake_at
    return min(filter(None, map(task_wake_time, state.current_tasks(node))), default=None)


def task_wake_time(task: Task) -> int | None:
    if task.status is TaskStatus.WAITING_USER and task.questioned:
        return task.questioned.expires_at
    backs_off = task.status is TaskStatus.PLANNED and task.backoff_ms
    return task.updated_at + task.backoff_ms if backs_off else None
