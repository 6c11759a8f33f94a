"""What a run or a task waits for, when that is not a person: a time, a worker, or a limit."""

from melra.api.exits import secrets_wanted
from melra.core.launching import Holdup, holdup, is_enqueued
from melra.core.limits import THE_RUN, Launch
from melra.core.state import State
from melra.shown import Json, present, timestamp


def launch_view(launch: Launch | None) -> Json:
    if launch is None:
        return {}
    return present(
        labels=dict(launch.labels) or None,
        priority=launch.priority or None,
        timeoutMs=launch.timeout_ms,
    )


def holdup_of_run(state: State, *, reveal: bool = False) -> Json | None:
    """One that is halted waits for a person, whatever else holds it back."""
    run = state.the_run()
    if run.halt or run.has_ended:
        return None
    match holdup(state):
        case Holdup.DELAY:
            return {"kind": "delay", "until": timestamp(run.not_before or 0)}
        case Holdup.CODE:
            return {"kind": "code", "reference": run.launch and run.launch.reference}
        case Holdup.LIMIT:
            return holdup_of_holder(state, THE_RUN, reveal=reveal)
    if is_enqueued(state):
        return present(kind="worker", secrets=secrets_wanted(state) or None)
    return (
        _of_tasks(state, next(iter(state.in_line)), len(state.in_line)) if state.in_line else None
    )


def holdup_of_holder(state: State, holder: str, *, reveal: bool = False) -> Json | None:
    """A key is an argument's value, and so is left out unless it is revealed."""
    if (ticket := state.tickets.get(holder)) is None or ticket.is_granted:
        return None
    demand = ticket.demands[ticket.granted]
    return present(
        kind="limit",
        limit=demand.limit,
        key=demand.key if reveal else None,
        since=timestamp(ticket.at),
    )


def holdups_by_node(state: State) -> dict[str, Json]:
    waiting: dict[str, list[str]] = {}
    for task_id in state.in_line:
        if place := state.tasks[task_id].place:
            waiting.setdefault(place.node, []).append(task_id)
    return {name: _of_tasks(state, its[0], len(its)) for name, its in waiting.items()}


def _of_tasks(state: State, first: str, count: int) -> Json:
    return {**(holdup_of_holder(state, first) or {}), "tasks": count}
