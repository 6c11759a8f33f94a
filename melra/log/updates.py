"""Reading a run's updates. They have a stream of their own, so the run never loads them."""

from melra.core.events import Emitted
from melra.errors import LogDamaged
from melra.log import codec
from melra.log.projections import updates_of
from melra.log.sealing import Keys
from melra.log.store import Reader

_PAGE_ROWS = 16


def updates_after(keys: Keys, reader: Reader, run_id: str, after: int) -> list[tuple[int, Emitted]]:
    """A page, each with its offset."""
    stream_id, found = updates_of(run_id), list[tuple[int, Emitted]]()
    rows = reader.events(stream_id, after, _PAGE_ROWS)
    if after and not (rows and rows[0].sequence == after + 1):
        rows[:0] = filter(None, [reader.row_at(stream_id, after)])  # It may be partly read.
    for row in rows:
        wanted = found[-1][0] + 1 if found else after + 1
        if row.sequence > wanted or (records := codec.decode_stored(keys, row)) is None:
            raise LogDamaged(f"update {wanted} of {run_id} is damaged; follow it from a later one")
        found += (
            (each.sequence, each.event)
            for each in records
            if each.sequence > after and isinstance(each.event, Emitted)
        )
    return found
