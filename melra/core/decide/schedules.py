"""Declaring, pausing, settling and removing a schedule. Each event holds the whole of it."""

from msgspec.structs import replace

from melra.core import commands as cmd
from melra.core import events as ev
from melra.core.schedules import Schedule
from melra.core.state import State


def declare(state: State, command: cmd.DeclareSchedule, now: int) -> list[ev.Event]:
    terms, known = command.terms, _schedule_in(state)
    if known is None or (known.removed_at is not None and known.removed_at < terms.declared_at):
        return [ev.ScheduleDeclared(Schedule(terms, now, now))]
    if known.removed_at is not None:
        return []
    # Even the same terms are noted again, so that they win over others that were loaded between.
    if terms == known.terms or terms.declared_at < known.terms.declared_at:
        return []
    if terms.timing != known.terms.timing:
        # Only one former timing is kept, so the time of the one before it is given up.
        settled = _settled(known, known.since)
        known = replace(settled, since=max(now, known.since), former=known.terms.timing)
    return [ev.ScheduleDeclared(replace(known, terms=terms))]


def pause(state: State, command: cmd.PauseSchedule, now: int) -> list[ev.Event]:
    if (known := _schedule_in(state)) is None or known.paused_at is not None:
        return []
    return [ev.SchedulePaused(replace(known, paused_at=now), command.by)]


def resume(state: State, command: cmd.ResumeSchedule, now: int) -> list[ev.Event]:
    if (known := _schedule_in(state)) is None or known.paused_at is None or known.removed_at:
        return []
    pauses = (*known.pauses, (known.paused_at, max(now, known.paused_at)))
    return [ev.ScheduleResumed(replace(known, pauses=pauses, paused_at=None), command.by)]


def remove(state: State, command: cmd.RemoveSchedule, now: int) -> list[ev.Event]:
    if (known := _schedule_in(state)) is None or known.removed_at is not None:
        return []
    removed = replace(known, paused_at=known.paused_at or now, removed_at=now)
    return [ev.ScheduleRemoved(removed, command.by)]


def settle(state: State, command: cmd.SettleSchedule, now: int) -> list[ev.Event]:
    known = _schedule_in(state)
    if known is None or not command.terms.agrees_with(known.terms):
        return []
    settled = _settled(known, command.through)
    return [] if settled == known else [ev.ScheduleSettled(settled)]


def _settled(schedule: Schedule, through: int) -> Schedule:
    through = max(through, schedule.settled_through)
    return replace(
        schedule,
        settled_through=through,
        former=schedule.former if through < schedule.since else None,
        pauses=tuple(each for each in schedule.pauses if each[1] > through),
    )


def _schedule_in(state: State) -> Schedule | None:
    last = state.last_entry
    return last.schedule if isinstance(last, ev.ScheduleEvent) else None
