"""Reading what a limit has left. To act on it, read it with the limits held."""

from msgspec.structs import replace

from melra.core.commands import Turn
from melra.core.events import LimitDeclared
from melra.core.limits import Demand, LimitTerms
from melra.core.state import State
from melra.errors import LogDamaged
from melra.log import codec
from melra.log.journal import Journal
from melra.log.lines import FOREVER
from melra.log.projections import allowance_label, limit_label, own_stream
from melra.log.sealing import Keys
from melra.log.store import Reader

_KIND = "limit"
_MOST_FOLLOWED = 1000


def stream_of_limit(limit_id: int) -> str:
    return own_stream(_KIND, str(limit_id))


def declared_limits(keys: Keys, reader: Reader) -> list[LimitTerms]:
    streams = reader.own_streams(own_stream(_KIND))
    return [terms for each in streams if (terms := _terms_in(keys, reader, each))]


def terms_in_force(keys: Keys, reader: Reader, limit_id: int) -> LimitTerms:
    if (terms := _terms_in(keys, reader, stream_of_limit(limit_id))) is None:
        raise LogDamaged("the declaration of a limit is missing or damaged; restore a backup")
    return terms


def turn_of(
    journal: Journal, reader: Reader, state: State, holder: str, demands: tuple[Demand, ...]
) -> Turn:
    """What it has been granted before is counted again, so no lapse can let one too many in."""
    keys, now = journal.keys, journal.now()
    ticket, launch = state.tickets.get(holder), state.run and state.run.launch
    if ticket and [d.allowance for d in ticket.demands] != [d.allowance for d in demands]:
        ticket = None  # Its code has changed.
    in_force, rank = list(demands), -launch.priority if launch else 0
    for number, demand in enumerate(demands):
        terms = terms_in_force(keys, reader, limit_label(keys, demand.limit))
        allowance = allowance_label(keys, demand)
        room = terms.size(is_rate=bool(demand.per_ms)) - reader.permits_taken(allowance, now)[0]
        if (
            ticket
            and number < ticket.granted
            and (ticket.kept_until(holder, demand) or FOREVER) > now
        ):
            room += 1  # One of those is its own.
        elif room > 0:
            own = (state.id, holder) if ticket and number <= ticket.granted else None
            room -= reader.waiters_ahead(allowance, rank, own, room)
        if room <= 0:
            return Turn(tuple(in_force), number)
        if demand.per_ms:
            in_force[number] = replace(demand, per_ms=terms.per_ms)
    return Turn(tuple(in_force), len(demands))


def is_deadlocked(keys: Keys, reader: Reader, demand: Demand, now: int) -> bool:
    """Whether its allowance is full of runs that each wait for one that is, and so on."""
    left, seen = [(allowance_label(keys, demand), limit_label(keys, demand.limit))], set[int]()
    while left and len(seen) < _MOST_FOLLOWED:
        allowance, limit_id = left.pop()
        if allowance in seen:
            continue
        seen.add(allowance)
        # Nearly always a step holds one, and the first shows that.
        if any(each.holder for each in reader.holders(allowance, now, 1)):
            return False
        holders = reader.holders(allowance, now, _MOST_FOLLOWED)
        if len(holders) < terms_in_force(keys, reader, limit_id).size(is_rate=False):
            return False
        for holder in holders:
            waits = [each for each in reader.waits_of(holder.stream, 1) if not each.is_rate]
            if holder.holder or not waits:
                return False
            left.append((waits[0].allowance, waits[0].limit_id))
    return not left


def _terms_in(keys: Keys, reader: Reader, stream_id: str) -> LimitTerms | None:
    records = codec.decode_stored(keys, row) if (row := reader.last_event(stream_id)) else None
    event = records[-1].event if records else None
    return event.terms if isinstance(event, LimitDeclared) else None
