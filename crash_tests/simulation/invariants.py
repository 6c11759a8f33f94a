"""What must hold of any state and any log, whatever happened in the world."""

import traceback
from math import inf

from crash_tests.tally import Breach
from melra.api import exits
from melra.core import events as ev
from melra.core.due import Fire, Wake, due, next_drive
from melra.core.launching import holdup
from melra.core.machines.node import ACTIVE, NodeStatus
from melra.core.machines.run import RunStatus
from melra.core.machines.task import OPEN, UNSTARTED, TaskStatus
from melra.core.plan import Join

_RULE = Breach.BROKEN_RULE
_WAITS_GRAVEST_FIRST = ("recovery_required", "awaiting_approval", "awaiting_input")


class Broken(Exception):
    def __init__(self, breach, message):
        super().__init__(message)
        self.breach = breach


def demand(holds, breach, message):
    if not holds:
        raise Broken(breach, message)


def unmeant(error):
    place = traceback.extract_tb(error.__traceback__)[-1]
    broken = Broken(_RULE, f"{error!r} in {place.name}, line {place.lineno}")
    broken.__cause__ = error
    return broken


def check_state(state, now):
    run, statuses = state.run, [node.status for node in state.nodes.values()]
    tallied = all(statuses.count(status) == count for status, count in run.tally.items())
    demand(tallied and sum(run.tally.values()) == len(statuses), _RULE, "the run's tally is wrong")

    unsettled = [task for task in state.tasks.values() if task.status in OPEN]
    open_changes = [task for task in unsettled if not task.is_read]
    if run.has_ended and not run.abandoned:
        demand(not open_changes, _RULE, "the run ended with a change unsettled")
        demand(not run.count(ACTIVE), _RULE, "the run ended with a node active")
        waits = any(task.status in (*UNSTARTED, *OPEN) for task in state.tasks.values())
        demand(not waits, _RULE, "the run ended with a task waiting")
    if run.compensating:
        undoes = all(state.node_of(task).is_compensation for task in open_changes)
        demand(undoes, _RULE, "the run is compensating with a change unsettled")
        demand(
            len({task.place.node for task in open_changes}) <= 1,
            _RULE,
            "two compensations are open at once",
        )
    if not run.has_ended:
        demand(exits.exits_of_run(state), Breach.NO_EXIT, f"a {run.status} run prints no exit")
    if run.has_ended or run.halt:
        demand(next_drive(state) is None, _RULE, f"a {run.status} run is due")
        demand(run.has_ended or run.status is run.halt, _RULE, f"a halted run is {run.status}")
    elif state.epoch and not holdup(state):
        pending = [work for work in due(state, now) if not _is_timer(work)]
        # A body that has asked for a new history gets it once its last calls have ended.
        pending += (
            [run.successor] if run.successor and not (run.count(ACTIVE) or run.ending) else []
        )
        _check_status(state, pending)
        _check_next_drive(state, pending)


def _is_timer(work):
    return isinstance(work, Fire) or (isinstance(work, Wake) and work.is_sleep)


def _check_status(state, pending):
    run, shown = state.run, {node.status for node in state.nodes.values()}
    # Asking again about a parked task is work, but it is not progress.
    parked = [t for t in state.to_examine if state.tasks[t].status is TaskStatus.RECOVERY_REQUIRED]
    proceeds = run.body_due if run.follows_body else state.running or len(pending) > len(parked)
    waits = (RunStatus(wait) for wait in _WAITS_GRAVEST_FIRST if NodeStatus(wait) in shown)
    fitting = RunStatus.RUNNING if proceeds else next(waits, RunStatus.RUNNING)
    demand(run.status is fitting, _RULE, f"the run is {run.status}, and should be {fitting}")


def _check_next_drive(state, pending):
    run, due_at = state.run, next_drive(state)
    busy = state.running or pending or (run.follows_body and run.body_due)
    needed_at = 0 if busy else min((*_deadlines(state), *state.to_ask_again.values()), default=inf)
    due_at = inf if due_at is None else due_at
    demand(due_at <= needed_at, Breach.NO_EXIT, "a worker would miss work")
    # A program's time is the one that its body last reported, which may have ceased to matter.
    demand(due_at == needed_at or run.follows_body, _RULE, "a worker would come for nothing")
    # A retry that is due at once has no time of its own, and keeps the one that has passed.
    is_kept = due_at < inf and any(
        task.status is TaskStatus.PLANNED for task in state.tasks.values()
    )
    # A child's end is news, and `family` sees to it that the child is still under way.
    joins = any(
        type(n.plan) is Join and n.status is NodeStatus.RUNNING for n in state.nodes.values()
    )
    waits = state.in_line or is_kept or joins
    stuck = run.status is RunStatus.RUNNING and needed_at == inf and not waits
    demand(not stuck, Breach.NO_EXIT, "the run is running, with nothing to do")


def _deadlines(state):
    if state.run.deadline and not (state.run.ending or state.run.graph_closed):
        yield state.run.deadline
    yield from (node.wake_at for node in state.nodes.values() if node.wake_at)
    for task in state.tasks.values():
        if task.status is TaskStatus.WAITING_USER:
            yield task.questioned.expires_at
        elif (
            task.status is TaskStatus.PLANNED and task.backoff_ms and not state.node_of(task).lacks
        ):
            yield task.updated_at + task.backoff_ms


def check_log(state, records):
    """A mutation's request starts again only after an event that permits it."""
    started = set()
    continued = (each.sequence for each in records if type(each.event) is ev.RunContinued)
    for record in records[max(continued, default=0) :]:
        match event := record.event:
            case ev.TaskStarted() if not (task := state.tasks[event.task_id]).is_repeatable:
                demand(task.place not in started, Breach.DUPLICATE, f"{task.id} is a second start")
                started.add(task.place)
            case ev.TaskSuperseded():
                started.discard(state.tasks[event.task_id].place)
            case ev.LoopRepeated():
                started = {place for place in started if place.node != event.node_id}
