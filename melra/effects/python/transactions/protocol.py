"""An attempt, and the check that settles it. They race to insert one row, and only one can.

The attempt's row goes in before the step runs, so that whatever commits any of its work commits
that row too. The check's row is a fence: with it in, the attempt can neither begin nor commit.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple, TypeVar

from melra.effects.python import findings
from melra.effects.python.retrying import InDoubt
from melra.effects.python.transactions import faults, table
from melra.effects.python.transactions.link import ROLLED_BACK, Link, meddling
from melra.effects.python.transactions.table import Entry
from melra.errors import StepFailed, UsageError
from melra.values import exceptions

T = TypeVar("T")
_TRIES_TO_FENCE = 4
_ENDED = "ended its transaction by itself, so any part of its work may have been committed"


class _Found(NamedTuple):
    result: bytes | None  # of whichever attempt has landed
    is_fenced: bool
    is_unfinished: bool


async def land(link: Link, entry: Entry, step: Callable[[], Awaitable[bytes]]) -> bytes:
    """Gives the sealed result of the one attempt that lands. What it raises has had no effect,
    unless that is `InDoubt`."""
    if not await _with_table(link, lambda: link.begin(link.sql.enter(entry))):
        if (found := await _find(link, entry)).result is not None:
            await link.rollback()
            return found.result
        # An attempt that has left an unfinished row is followed by another only on a person's word.
        await link.execute(link.sql.supersede(entry))
        if found.is_fenced or not await link.execute(link.sql.enter(entry)):
            raise StepFailed("this attempt was given up for dead, and another has taken its place")
    try:
        async with link.guard():
            sealed = await step()
        if link.meddled:
            raise meddling(link.meddled)
        is_whole = not link.has_ended() and await link.execute(link.sql.finish(entry, sealed))
    except Exception as error:
        # SQLite itself rolls back on some of its errors.
        if link.has_ended() and not faults.began_in_sqlite(error):
            raise await _spoil(link, entry) from error
        if await _has_committed_a_part(link, entry):
            raise InDoubt(meddling(_ENDED)) from error
        # After a rollback of its own, the step's exception is the one that matters.
        if link.meddled and link.meddled != ROLLED_BACK:
            raise meddling(link.meddled).with_traceback(error.__traceback__) from None
        raise
    if not is_whole:
        raise await _spoil(link, entry)
    try:
        await link.commit()
    except Exception as error:
        if faults.is_refusal_to_commit(error):
            raise
        raise InDoubt(error) from None
    return sealed


async def settle(link: Link, entry: Entry) -> bytes | findings.NotApplied | findings.Unknown:
    """Gives the sealed result, if an attempt has landed."""
    for tries_left in reversed(range(_TRIES_TO_FENCE)):
        try:
            found = await _with_table(link, lambda: _fence(link, entry))
            break
        except Exception as error:
            if not (tries_left and faults.is_contention(error) and link.sql.evict(entry)):
                raise
        # Its locks would hold up the next attempt, too.
        await link.rollback()
        await link.begin(link.sql.evict(entry) or "")
        await link.rollback()
    if found.result is not None:
        return found.result
    if found.is_fenced:
        return findings.NotApplied(fenced=True)
    return findings.Unknown(f"the step {_ENDED}")


async def _fence(link: Link, entry: Entry) -> _Found:
    if limit := link.sql.limit_waits():
        await link.begin(limit)
    await (link.execute if limit else link.begin)(link.sql.fence(entry))
    found = await _find(link, entry)
    await link.commit()
    return found


async def _find(link: Link, entry: Entry) -> _Found:
    rows = await link.rows(link.sql.find(entry))
    result = next((bytes(result) for _, _, result in rows if result is not None), None)
    own = [bool(is_fence) for is_own, is_fence, result in rows if is_own and result is None]
    return _Found(result, own == [True], own == [False])


async def _has_committed_a_part(link: Link, entry: Entry) -> bool:
    """As COMMIT AND CHAIN would have. A connection that is lost has rolled back."""
    with suppress(Exception):
        await link.rollback()
        await link.begin()
        return (await _find(link, entry)).is_unfinished
    return False


async def _spoil(link: Link, entry: Entry) -> InDoubt:
    """Leaves the unfinished row, so that no check can call this attempt not applied."""
    with suppress(Exception):
        await link.rollback()
        await link.begin(link.sql.enter(entry))
        await link.commit()
    return InDoubt(meddling(_ENDED))


async def _with_table(link: Link, work: Callable[[], Awaitable[T]]) -> T:
    """The table is presumed to be there, so that only its first use pays for making it."""
    try:
        return await work()
    except Exception as error:
        if faults.lacks_permission(error):
            raise _no_table(link, error) from None
        if not faults.lacks_table(error):
            raise
    why_not = None
    try:
        await link.rollback()
        await link.begin(link.sql.create())
        await link.commit()
    except Exception as error:  # as when another process has just made it
        why_not = error
        await link.rollback()
    try:
        return await work()
    except Exception as error:
        if not (why_not and faults.lacks_table(error)):
            raise
        # A busy database is no reason to call for its owner.
        is_passing = faults.is_contention(why_not) or faults.is_refusal_to_commit(why_not)
        raise (why_not if is_passing else _no_table(link, why_not)) from None


def _no_table(link: Link, error: Exception) -> UsageError:
    grant = f"; GRANT SELECT, INSERT, UPDATE, DELETE ON {table.NAME} TO the_role"
    why = exceptions.summary(error).partition("\n")[0][:120]
    return UsageError(
        "transaction_table_missing",
        f"have the database's owner run this, and resume: {link.sql.create()}"
        f"{grant * (link.sql is table.POSTGRESQL)}. A transaction needs that table ({why})",
    )
