"""What keeps a run from beginning."""

from enum import StrEnum

from melra.core.limits import THE_RUN
from melra.core.state import Run, State

# Whoever asked for a run's permits is waiting to drive it. A worker steps in if they do not.
_LEFT_TO_ITS_CALLER_MS = 2000
_CLAIMED_BEFORE_MS, _RENEWED_BEFORE_MS = 500, 2500


class Holdup(StrEnum):
    """In the order in which they pass."""

    DELAY = "delay"
    CODE = "code"  # it was enqueued by name, and no worker that has the code has seen it
    TICKET = "ticket"  # it has yet to get in line
    LIMIT = "limit"


def holdup(state: State) -> Holdup | None:
    run = state.run
    if not (run and run.launch) or run.has_permits or run.ending or run.has_ended:
        return None
    if run.not_before is not None:
        return Holdup.DELAY
    if run.is_unbound:
        return Holdup.CODE
    if not run.launch.demands:
        return None
    if (ticket := state.tickets.get(THE_RUN)) is None:
        return Holdup.TICKET
    return None if ticket.is_granted else Holdup.LIMIT


def must_renew(state: State, now: int, *, to_claim: bool = False) -> bool:
    """Whether the run's grant of a rate is about to lapse, or has, and is to be counted again.

    A claim counts nothing, so it keeps clear of that time by more than two clocks can differ.
    """
    ticket, margin_ms = (
        state.tickets.get(THE_RUN),
        _CLAIMED_BEFORE_MS if to_claim else _RENEWED_BEFORE_MS,
    )
    return (
        ticket is not None and ticket.lapses_at is not None and ticket.lapses_at - margin_ms <= now
    )


def is_enqueued(state: State) -> bool:
    """Whether it was handed to the workers, and has yet to begin."""
    run = state.run
    return bool(run and run.launch and run.launch.is_queued and not (state.epoch or run.ending))


def is_in_the_queue(state: State) -> bool:
    """Whether the next free worker may take it."""
    is_next = is_enqueued(state) and holdup(state) in (None, Holdup.CODE)
    return is_next and not state.the_run().halt


def is_launching(state: State, run: Run) -> bool:
    return holdup(state) is not None or not (state.epoch or run.ending)


def next_launch(state: State, run: Run) -> int | None:
    """As `next_drive`, for one that is launching. The queue and the lines have their own tables."""
    match holdup(state):
        case Holdup.DELAY:
            return run.not_before
        case Holdup.TICKET:
            return 0
        case None if not is_enqueued(state):
            ticket = state.tickets.get(THE_RUN)
            return (
                ticket.at + _LEFT_TO_ITS_CALLER_MS if ticket and not run.created.unattended else 0
            )
        case _:
            return None
