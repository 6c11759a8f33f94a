"""What must hold of any state and any log, whatever happened in the world."""

from crash_tests.tally import Breach
from melra.api import exits
from melra.core import events as ev
from melra.core.due import due, next_wake
from melra.core.machines.node import ACTIVE
from melra.core.machines.run import RunStatus
from melra.core.machines.task import UNSETTLED

_RULE = Breach.BROKEN_RULE


class Broken(Exception):
    def __init__(self, breach, message):
        super().__init__(message)
        self.breach = breach


def demand(holds, breach, message):
    if not holds:
        raise Broken(breach, message)


def check_state(state, now):
    run, statuses = state.run, [node.status for node in state.nodes.values()]
    tallied = all(statuses.count(status) == count for status, count in run.tally.items())
    demand(tallied and sum(run.tally.values()) == len(statuses), _RULE, "the run's tally is wrong")

    unsettled = [task for task in state.tasks.values() if task.status in UNSETTLED]
    open_changes = [task for task in unsettled if not task.is_read]
    if run.has_ended and not run.abandoned:
        demand(not open_changes, _RULE, "the run ended with a change unsettled")
        demand(not run.count(ACTIVE), _RULE, "the run ended with a node active")
    if run.compensating:
        undoes = all(state.node_of(task).is_compensation for task in open_changes)
        demand(undoes, _RULE, "the run is compensating with a change unsettled")
        demand(len(open_changes) <= 1, _RULE, "two compensations are open at once")
    if not run.has_ended:
        demand(exits.exits_of_run(state), Breach.NO_EXIT, f"a {run.status} run prints no exit")
    if run.status is RunStatus.RUNNING:
        demand(_has_work(state, now), Breach.NO_EXIT, "the run is running, with nothing to do")


def _has_work(state, now):
    body_due = state.run.follows_body and state.run.body_due
    return state.running or body_due or any(due(state, now)) or next_wake(state)


def check_log(state, records):
    """A mutation's request starts again only after an event that permits it."""
    started = set()
    for record in records:
        match event := record.event:
            case ev.TaskStarted() if not (task := state.tasks[event.task_id]).is_repeatable:
                demand(task.place not in started, Breach.DUPLICATE, f"{task.id} is a second start")
                started.add(task.place)
            case ev.TaskSuperseded():
                started.discard(state.tasks[event.task_id].place)
            case ev.LoopRepeated():
                started = {place for place in started if place.node != event.node_id}
