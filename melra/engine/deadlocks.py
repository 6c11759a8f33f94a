"""Finding that a child waits for a limit which is full of runs that wait for it."""

from collections.abc import Iterator
from contextlib import suppress

from melra.core.launching import holdup
from melra.core.limits import THE_RUN, Demand, Ticket
from melra.core.state import State
from melra.core.talking import awaited_children
from melra.errors import LogDamaged, UsageError
from melra.log.journal import Journal
from melra.log.limits import terms_in_force
from melra.log.projections import allowance_label, limit_label

_MOST_FOLLOWED = 200


def refuse_endless_wait(journal: Journal, run_id: str, label: str) -> None:
    with suppress(LogDamaged):
        if limit := _limit_in_the_way(journal, run_id, {}):
            raise UsageError(
                "limit_deadlock",
                f"{label} would wait for the limit {limit}, which is full of runs that wait for "
                "their children. Give a parent and its children different limits",
            )


def awaited_place(ticket: Ticket | None) -> Demand | None:
    """A wait for a rate ends by itself."""
    wanted = None if ticket is None or ticket.is_granted else ticket.demands[ticket.granted]
    return wanted if wanted and not wanted.per_ms else None


def _limit_in_the_way(journal: Journal, run_id: str, seen: dict[str, str | None]) -> str | None:
    """For ever. A run that is met again while it is being looked into closes a circle."""
    if run_id in seen or len(seen) >= _MOST_FOLLOWED:
        return seen.get(run_id)
    with journal.lock:
        journal.catch_up(stream := journal.shared[run_id])
        state = stream.state
        demands = {each: None for each in _places_to_come(state) if each and not each.per_ms}
        children = [*awaited_children(state)] if state.run else []
    for demand in demands:
        seen[run_id] = demand.limit
        if (holders := _runs_that_fill(journal, demand)) and all(
            _limit_in_the_way(journal, each, seen) for each in holders
        ):
            return demand.limit
    seen[run_id] = None
    seen[run_id] = next(filter(None, (_limit_in_the_way(journal, c, seen) for c in children)), None)
    return seen[run_id]


def _places_to_come(state: State) -> Iterator[Demand | None]:
    """Those of a run that has yet to begin count, even while it is not in line for them."""
    yield from map(awaited_place, state.tickets.values())
    if (run := state.run) and run.launch and holdup(state):
        ticket = state.tickets.get(THE_RUN)
        yield from run.launch.demands[ticket.granted if ticket else 0 :]


def _runs_that_fill(journal: Journal, demand: Demand) -> list[str]:
    """None if it has room, or if a step holds a place, since that comes free."""
    keys = journal.keys
    with journal.read() as reader:
        size = terms_in_force(keys, reader, limit_label(keys, demand.limit)).size(is_rate=False)
        holders = reader.holders(allowance_label(keys, demand), journal.now(), _MOST_FOLLOWED)
    is_full = len(holders) >= size and all(each.holder == THE_RUN for each in holders)
    return [each.stream for each in holders] if is_full else []
