"""A holder's ticket and its permits. Nothing but these events changes them."""

from melra.core import events as ev
from melra.core.evolve.lanes import queue_lane
from melra.core.limits import THE_RUN, Permit, Ticket
from melra.core.state import State

_MOST_LAPSES = 16


def evolve_holder(state: State, event: ev.PermitEvent, at: int) -> None:
    holder, old = event.holder, state.tickets.get(event.holder)
    waited_ms = old.waited_by(at) if old else 0
    match event:
        case ev.PermitsAwaited():
            state.tickets[holder] = _in_line(state, old, event, at, waited_ms)
        case ev.PermitsGranted():
            sequence, lapses = (old.sequence, old.lapses) if old else (state.sequence, 0)
            granted = (event.demands, len(event.demands), sequence, at)
            state.tickets[holder] = Ticket(*granted, None, event.lapses_at, lapses, waited_ms)
        case ev.PermitsTaken():
            _take(state, event, at, waited_ms)
        case ev.PermitsReturned(taken_at=None):
            del state.tickets[holder]
        case ev.PermitsReturned():
            _give_back(state, event)
    if holder in state.tasks:  # One of an earlier history may still give its permits back.
        _follow_ticket(state, holder, event)
    elif holder == THE_RUN and isinstance(event, ev.PermitsTaken | ev.PermitsReturned):
        state.the_run().has_permits = isinstance(event, ev.PermitsTaken)


def _in_line(
    state: State, old: Ticket | None, event: ev.PermitsAwaited, at: int, waited_ms: int
) -> Ticket:
    if old and old.is_granted:  # Its grant has lapsed, and it keeps its place in the line.
        sequence, lapses = old.sequence, min(old.lapses + 1, _MOST_LAPSES)
    else:
        sequence, lapses = state.sequence, old.lapses if old else 0
    process = event.process or (old.process if old else None)
    return Ticket(event.demands, event.granted, sequence, at, process, None, lapses, waited_ms)


def _take(state: State, event: ev.PermitsTaken, at: int, waited_ms: int) -> None:
    state.tickets.pop(event.holder, None)
    earlier = state.permits.get(event.holder, ())
    permits = [each for each in earlier if each.until is None or each.until > at]
    for demand in event.demands:
        until, process = (at + demand.per_ms, None) if demand.per_ms else (None, event.process)
        permits.append(Permit(demand, state.sequence, until, process, state.owner_host, waited_ms))
    state.permits[event.holder] = tuple(permits)


def _give_back(state: State, event: ev.PermitsReturned) -> None:
    permits = state.permits.pop(event.holder, ())
    if left := [each for each in permits if each.until or each.sequence != event.taken_at]:
        state.permits[event.holder] = tuple(left)


def _follow_ticket(state: State, task_id: str, event: ev.PermitEvent) -> None:
    task, ticket = state.tasks[task_id], state.tickets.get(task_id)
    if ticket and not ticket.is_granted:
        state.in_line[task_id], task.backoff_ms = None, 0
    else:
        state.in_line.pop(task_id, None)
    if isinstance(event, ev.PermitsGranted):
        state.unheeded_at = state.unheeded_at or event.lapses_at
    is_by_its_owner = isinstance(event, ev.PermitsAwaited | ev.PermitsTaken) and event.process
    if is_by_its_owner:
        state.unheeded_at = None
    if task.place and state.run:
        state.run.body_due |= isinstance(event, ev.PermitsGranted)
        queue_lane(state, state.nodes[task.place.node], task.place.lane)
