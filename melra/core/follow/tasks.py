"""What follows for a task that stands alone. One in a run follows its node."""

from melra.core import events as ev
from melra.core.decide.settling import settle
from melra.core.machines.task import UNSTARTED, TaskStatus
from melra.core.state import State
from melra.core.values import Cause, Fault


def follow_solo_task(state: State) -> list[ev.Event]:
    """A cancel ends it as soon as it is known to have had no effect."""
    if state.cancelled_by is None:
        return []
    task = state.task(state.id)
    if task.status in UNSTARTED or (task.status is TaskStatus.WAITING_USER and task.is_read):
        error = Fault("task_cancelled", f"cancelled by {state.cancelled_by}", Cause.CANCELLED)
        return [settle(task, TaskStatus.CANCELLED, error=error)]
    return []
