"""Copying every row of one store into another. It needs no key, and keeps damage as it is."""

from melra.log.store import Reader, Writer

_PAGE_ROWS = 500


def transfer(source: Reader, target: Writer) -> None:
    """It replaces all that the target holds. Snapshots are only a cache, and are left behind."""
    target.set_retired(False)
    target.erase_all_events()
    target.reset_derived_tables()
    position = 0
    while page := source.events_after(position, _PAGE_ROWS):
        # Baselines and tombstones name positions, so each row keeps its own.
        target.place(page)
        position = page[-1][0]
    for stream_id in source.all_streams():
        if projection := source.stored_projection(stream_id):
            target.project(projection)
