"""Deleting the rows that transactions have left in the user's database, once nothing needs them."""

from collections.abc import Coroutine, Sequence
from datetime import timedelta
from functools import partial
from typing import Any, overload

from melra.api.embedded.async_engine import AsyncEngine
from melra.api.embedded.engine import Engine
from melra.core.machines.run import ENDED
from melra.core.machines.task import OPEN
from melra.effects.python.declaration import Duration, invalid, milliseconds
from melra.effects.python.transactions import faults
from melra.effects.python.transactions.link import Link, at_once
from melra.effects.python.transactions.source import Source
from melra.log.journal import Journal
from melra.log.store import Reader, StreamKind
from melra.loops import off_loop

_PAGE = 1000
_A_MONTH = timedelta(days=30)


@overload
def prune_transactions(engine: Engine, connect: object, *, older_than: Duration = ...) -> int: ...
@overload
def prune_transactions(
    engine: AsyncEngine, connect: object, *, older_than: Duration = ...
) -> Coroutine[Any, Any, int]: ...
def prune_transactions(
    engine: Engine | AsyncEngine, connect: object, *, older_than: Duration = _A_MONTH
) -> Any:
    """Deletes the old rows of this engine's runs that have ended, and counts them.

    With an `AsyncEngine`, give it an async `connect`, and await it.
    """
    if not isinstance(engine, Engine | AsyncEngine):
        raise invalid(f"prune_transactions takes an Engine first, not a {type(engine).__name__}")
    if (source := Source(connect)).takes_self:
        raise invalid("prune_transactions has no self for `connect`; give it a bound method")
    plain = engine._engine if isinstance(engine, AsyncEngine) else engine
    seconds = milliseconds(older_than, "older_than") // 1000
    work = partial(_prune, plain._embedding.runtime.journal, seconds)
    pruning = source.use(work, is_async=plain is not engine)
    return at_once(pruning) if plain is engine else pruning


async def _prune(journal: Journal, seconds: int, link: Link) -> int:
    deleted, after = 0, ""
    while rows := await _page(link, seconds, after):
        judge = partial(_unneeded, journal, rows)
        if attempts := await off_loop(judge) if link.is_async else judge():
            deleted += await link.begin(link.sql.delete(attempts))
            await link.commit()
        after = rows[-1][0]
    return deleted


async def _page(link: Link, seconds: int, after: str) -> list[tuple[str, str, bytes]]:
    rows: Sequence[Sequence[Any]] = ()
    try:
        await link.begin()
        rows = await link.rows(link.sql.landed(seconds, after, _PAGE))
    except Exception as error:
        if not faults.lacks_table(error):
            raise
    await link.rollback()
    return [(_text(attempt), bytes(run).decode(), bytes(sealed)) for attempt, run, sealed in rows]


def _text(value: str | bytes) -> str:
    """A connection may have a `text_factory`."""
    return value if isinstance(value, str) else value.decode()


def _unneeded(journal: Journal, rows: list[tuple[str, str, bytes]]) -> list[str]:
    with journal.read() as reader:
        found = [
            attempt
            for attempt, stream, sealed in rows
            if journal.keys.has_sealed(sealed) and _is_over(reader, attempt, stream)
        ]
    # Or a power cut could take their outcomes from the log, with no row left to tell them.
    journal.sync()
    return found


def _is_over(reader: Reader, attempt: str, stream_id: str) -> bool:
    if (stream := reader.stream(stream_id)) is None:
        return False  # It is another store's.
    if stream.pruned_through is not None:
        return True
    task = reader.task(attempt)
    has_ended = stream.kind != StreamKind.RUN or stream.status in ENDED
    return has_ended and task is not None and task.status not in OPEN
