"""Bringing a shelf of format 1 up to date.

That format cut each memory's life to the policy's number of days, and kept only the outcome. What
its caller asked for is in the log.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

import apsw
from msgspec import json

from melra import clock
from melra.effects.memory.model import milliseconds
from melra.effects.memory.shelf import EVERYTHING, FORMAT_VERSION, SUPERSEDED_INDEX, Shelf, opened
from melra.errors import LogDamaged, MelraError
from melra.log import carried, shelves
from melra.log.journal import Journal
from melra.policy.grants import DAY_MS

_MOST_DAYS = 36_500
# A caller's own time is almost never a whole number of days, to the millisecond, from its `put`.
_CUT_SHORT = EVERYTHING.also(
    "(expires_at - created_at) % ? = 0 AND expires_at - created_at <= ?",
    DAY_MS,
    _MOST_DAYS * DAY_MS,
)


@contextmanager
def up_to_date(home: Path, journal: Journal, name: str, *, writing: bool) -> Iterator[Shelf]:
    """As `opened`, once the shelf has left its backup and has been migrated."""
    carried.unpack(journal, home, name)
    with opened(home, journal.keys, name, writing=writing) as shelf:
        if shelf.is_current:
            yield shelf
            return
    migrate(home, journal, name)
    with opened(home, journal.keys, name, writing=writing) as shelf:
        yield shelf


def migrate(home: Path, journal: Journal, name: str) -> None:
    with opened(home, journal.keys, name, writing=True) as shelf:
        if shelf.is_current:
            return
        for number in shelf.numbers(_CUT_SHORT):
            # One that is damaged must not keep the others out of reach.
            with suppress(apsw.CorruptError):
                memory, _ = shelf.read(number)
                shelf.set_expiry(number, memory, _expiry_asked_by(memory.task_id, journal))
        shelf.execute("UPDATE memories SET superseded = ? WHERE superseded", clock.now())
        shelf.execute(f"{SUPERSEDED_INDEX}; PRAGMA user_version = {FORMAT_VERSION}")


def migrate_all(home: Path, journal: Journal) -> None:
    """For before the log is pruned. A damaged shelf says so to whoever needs it."""
    for name in {*shelves.names_in(home), *carried.names_of(journal)}:
        try:
            carried.unpack(journal, home, name)
            migrate(home, journal, name)
        except MelraError as error:
            if error.code != "memory_damaged":
                raise


def _expiry_asked_by(task_id: str, journal: Journal) -> int | None:
    """Also None if the log no longer tells, since keeping a memory can be undone."""
    with suppress(LogDamaged), journal.read() as reader:
        if (row := reader.task(task_id)) and (request := journal.task_alone(reader, row).request):
            asked = json.decode(request)["operation"].get("expiresAt")
            return milliseconds(datetime.fromisoformat(asked)) if asked else None
    return None
