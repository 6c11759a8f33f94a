"""How a process that was not killed has left a trial's runs."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import json

from melra.core.machines import node
from melra.core.machines.run import WAITING, RunStatus
from melra.core.machines.task import TaskStatus
from melra.core.plan import Join
from melra.core.state import State
from melra.core.task import Task
from melra.engine.results import outputs_of
from melra.log.histories import history_with
from melra.log.journal import Journal
from melra.testing.orders import CONTINUED, Interrupted, Outcome, Recovery
from melra.testing.roster import Roster
from melra.testing.turns import MAX_HISTORIES

Places = dict[tuple[str, str], str]  # of tasks, by run and id


def status_of(states: Sequence[State]) -> str:
    """That of the first, unless it waits for a child, or any of them has parked."""
    statuses, own = {each.the_run().status for each in states}, outcome_of(states[0]).status
    if RunStatus.RECOVERY_REQUIRED in statuses:
        return RunStatus.RECOVERY_REQUIRED
    return next((each for each in WAITING if each in statuses and own == RunStatus.RUNNING), own)


def outcome_of(state: State) -> Outcome:
    run = state.the_run()
    if run.history >= MAX_HISTORIES and run.program and run.follows_body and not state.nodes:
        return Outcome(CONTINUED, json.decode(run.program.arguments))
    return Outcome(run.status, _result(state))


def waits_of(roster: Roster, states: Sequence[State]) -> Iterator[str]:
    for state in states:
        for each in state.nodes.values():
            if each.status in node.WAITING and not isinstance(each.plan, Join):
                yield roster.place(state.id, each.id)


def running_in(roster: Roster, states: Sequence[State]) -> Places:
    return _places(roster, ((each, each.task(t)) for each in states for t in each.running))


def interruptions(
    journal: Journal, roster: Roster, states: Sequence[State], were_running: Places
) -> Iterator[Interrupted]:
    tasks, by_id = ((s, t) for s in states for t in s.tasks.values()), {s.id: s for s in states}
    parked = _places(roster, ((s, t) for s, t in tasks if t.status is TaskStatus.RECOVERY_REQUIRED))
    for (run_id, task_id), place in (were_running | parked).items():
        with journal.read() as reader:
            task = history_with(journal.keys, reader, by_id[run_id], task_id).task(task_id)
        why = task.error.message if task.error else None
        yield Interrupted(place, _recovery_of(task), task.is_step, task.is_read, why)


def _places(roster: Roster, tasks: Iterator[tuple[State, Task]]) -> Places:
    return {(s.id, t.id): roster.place(s.id, t.place.node) for s, t in tasks if t.place}


def _result(state: State) -> Any:
    run = state.the_run()
    if run.is_program:
        return run.result and json.decode(run.result)
    return {
        "nodes": {each.id: each.status for each in state.nodes.values()},
        "outputs": outputs_of(state)[0],
    }


def _recovery_of(task: Task) -> Recovery:
    if task.is_repeatable:
        return Recovery.REPEATED
    if task.status is TaskStatus.RECOVERY_REQUIRED:
        return Recovery.PARKED
    return Recovery.FOUND_NOT_APPLIED if task.proof is None else Recovery.FOUND_APPLIED
