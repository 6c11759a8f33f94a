"""Reading what a subscriber has yet to be told: what is owed, and all beyond its place."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from melra.core.events import SubscriptionKept
from melra.core.machines.run import RunStatus
from melra.core.occasions import occasions_among
from melra.core.subscriptions import Occasion
from melra.errors import LogDamaged
from melra.log import codec
from melra.log.journal import Journal
from melra.log.projections import OWN_PREFIX, subscription_of
from melra.log.sealing import Keys
from melra.log.store import EventRow, Reader
from melra.log.stream import Stream

_PAGE_ROWS = 500


class Subscription(NamedTuple):
    last: SubscriptionKept
    owed: dict[Occasion, None]  # oldest first


def subscription_in(keys: Keys, reader: Reader, stream_id: str) -> Subscription | None:
    if (row := reader.last_event(stream_id)) is None:
        return None
    records = codec.decode_stored(keys, row)
    if not (records and isinstance(last := records[-1].event, SubscriptionKept)):
        raise LogDamaged("the record of what it has been told is damaged; give it another name=")
    owed: dict[Occasion, None] = {}
    for record in Stream(keys, stream_id).records(reader, last.whole_at - 1):
        kept = record.event
        assert isinstance(kept, SubscriptionKept)
        owed |= dict.fromkeys(kept.added)
        for occasion in kept.removed:
            del owed[occasion]
    return Subscription(last, owed)


def occasions_in(
    keys: Keys, rows: Iterable[tuple[int, EventRow]], statuses: Collection[RunStatus]
) -> Iterator[tuple[int, Occasion]]:
    """Each with its row's position. A damaged row has none."""
    for position, row in rows:
        if not row.stream.startswith(OWN_PREFIX):
            found = occasions_among(row.stream, codec.decode_stored(keys, row) or ())
            yield from ((position, each) for each in found if each.status in statuses)


def untold(journal: Journal) -> dict[str, set[str]]:
    """By each subscriber's name, the runs with a change of status that it has yet to hear of."""
    with journal.read() as reader:
        streams = reader.own_streams(subscription_of(""))
    found: dict[str, set[str]] = {}
    for stream_id in streams:
        with suppress(LogDamaged):  # Its worker says so.
            with journal.read() as reader:
                subscription = subscription_in(journal.keys, reader, stream_id)
            if subscription:
                last, owed = subscription
                beyond = occasions_in(
                    journal.keys, rows_after(journal, last.position), last.terms.statuses
                )
                occasions = (*owed, *(occasion for _, occasion in beyond))
                runs = found.setdefault(last.terms.name, set())
                runs.update(each.stream for each in occasions if not each.is_wait)
    return found


def rows_after(journal: Journal, position: int) -> Iterator[tuple[int, EventRow]]:
    while True:
        with journal.read() as reader:
            page = reader.events_after(position, _PAGE_ROWS)
        if not page:
            return
        yield from page
        position = page[-1][0]
