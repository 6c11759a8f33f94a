"""Waiting for permits, and giving them back. Whether there is room is counted by the store."""

from melra.core import commands as cmd
from melra.core import events as ev
from melra.core.decide.settling import end_without_effect
from melra.core.launching import Holdup, holdup, must_renew
from melra.core.limits import THE_RUN
from melra.core.state import State
from melra.core.task import Task
from melra.core.values import Cause, Fault

# A grant lapses, since there may be nobody left to start its holder. Each lapse doubles the next.
_FIRST_GRANT_MS, _LONGEST_GRANT_MS = 500, 32_000
_RUNS_GRANT_MS = 5000


def declare(state: State, command: cmd.DeclareLimit, now: int) -> list[ev.Event]:
    if not isinstance(last := state.last_entry, ev.LimitDeclared):
        return [ev.LimitDeclared(command.terms)]
    terms = last.terms.with_also(command.terms)
    # One that agrees is not recorded, or each start of a process would be.
    return [] if terms.agrees_with(last.terms) else [ev.LimitDeclared(terms)]


def line_up(state: State, command: cmd.LineUp, now: int) -> list[ev.Event]:
    holder, turn = command.holder, command.turn
    is_asking = holder == THE_RUN and holdup(state) in (Holdup.TICKET, Holdup.LIMIT)
    if not (is_asking or holder in state.in_line or (holder == THE_RUN and must_renew(state, now))):
        return []
    events = _move_up(state, holder, turn, now)
    if is_asking and not (state.the_run().unattended or command.stepwise):
        events.append(ev.RunLeftToWorkers())
    return events


def take_or_wait(state: State, task: Task, turn: cmd.Turn, now: int) -> list[ev.Event]:
    """It may start if this ends with its permits' being taken."""
    if fault := _deadlock(state, turn):
        return end_without_effect(state, task, fault)
    if turn.granted < len(turn.demands):
        return _move_up(state, task.id, turn, now)
    return [ev.PermitsTaken(task.id, turn.demands, turn.process)]


def return_permits(state: State, command: cmd.ReturnPermits, now: int) -> list[ev.Event]:
    if command.taken_at is None:
        return [ev.PermitsReturned(command.holder)] if command.holder in state.tickets else []
    held = (each for each in state.permits.get(command.holder, ()) if each.until is None)
    is_held = any(each.sequence == command.taken_at for each in held)
    return [ev.PermitsReturned(command.holder, command.taken_at)] if is_held else []


def _move_up(state: State, holder: str, turn: cmd.Turn, now: int) -> list[ev.Event]:
    ticket = state.tickets.get(holder)
    if turn.granted == len(turn.demands):
        return [ev.PermitsGranted(holder, turn.demands, _lapse_time(state, holder, turn, now))]
    if ticket and (ticket.demands, ticket.granted) == (turn.demands, turn.granted):
        return []
    return [ev.PermitsAwaited(holder, turn.demands, turn.granted, turn.process)]


def _lapse_time(state: State, holder: str, turn: cmd.Turn, now: int) -> int | None:
    lapses = ticket.lapses if (ticket := state.tickets.get(holder)) else 0
    if holder == THE_RUN:
        return now + (_RUNS_GRANT_MS << lapses) if any(d.per_ms for d in turn.demands) else None
    if state.unheeded_at is not None and state.unheeded_at <= now:
        return now  # Otherwise each waiting task of a dead run would hold the line up in turn.
    return now + min(_FIRST_GRANT_MS << lapses, _LONGEST_GRANT_MS)


def _deadlock(state: State, turn: cmd.Turn) -> Fault | None:
    held = {each.demand.allowance for each in state.permits.get(THE_RUN, ()) if each.until is None}
    for demand in turn.demands:
        if demand.allowance in held:
            message = (
                f"it needs a place in the limit {demand.limit}, as its own run does, so once that "
                "is full they would wait for each other for ever. Give one of them another limit"
            )
            return Fault("limit_deadlock", message, Cause.BUG)
    return None
