"""A holder that will not start gives up its ticket, and a run that has ended its permits."""

from collections.abc import Iterable

from melra.core import events as ev
from melra.core.limits import THE_RUN
from melra.core.machines.task import TaskStatus
from melra.core.state import State


def follow_holders(state: State, records: Iterable[ev.Record]) -> list[ev.Event]:
    moved = {each.event.task_id: None for each in records if isinstance(each.event, ev.TaskEvent)}
    events: list[ev.Event] = [
        ev.PermitsReturned(task_id)
        for task_id in moved
        if task_id in state.tickets and state.tasks[task_id].status is not TaskStatus.PLANNED
    ]
    if (run := state.run) is None:
        return events
    if (ticket := state.tickets.get(THE_RUN)) and (
        run.has_ended or (run.ending and not ticket.is_granted)
    ):
        events.append(ev.PermitsReturned(THE_RUN))
    if run.has_permits and run.has_ended:
        events.append(ev.PermitsReturned(THE_RUN, state.permits[THE_RUN][-1].sequence))
    return events
