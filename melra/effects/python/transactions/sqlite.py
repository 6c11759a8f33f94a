"""A `sqlite3` or aiosqlite connection."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from melra.effects.python.transactions import table
from melra.effects.python.transactions.link import (
    COMMITTED,
    NOTHING,
    ROLLED_BACK,
    WENT_ON,
    Link,
    library_of,
)
from melra.loops import resolved

_OK, _DENY, _IGNORE = range(3)
_TRANSACTION = 22  # the authorizer's code for BEGIN, COMMIT and ROLLBACK


async def mode_of(db: Any) -> object:
    """Its `autocommit`: with False it is always in a transaction, and True disables `commit()`."""
    if "aiosqlite" in library_of(db):
        return await db._execute(getattr, db._conn, "autocommit", None)  # It has no public way.
    return getattr(db, "autocommit", None)


class SqliteLink(Link):
    sql = table.SQLITE

    def __init__(self, db: Any) -> None:
        self.db = db
        self.is_async = "aiosqlite" in library_of(db)
        self._mode: object = None

    async def is_in_use(self) -> bool:
        self._mode = await mode_of(self.db)
        return self.db.in_transaction and self._mode is not False

    async def begin(self, statement: str = NOTHING) -> int:
        if not self.db.in_transaction:
            await self.execute("BEGIN IMMEDIATE")
        return await self.execute(statement)

    async def execute(self, statement: str) -> int:
        return int((await resolved(self.db.execute(statement))).rowcount)

    async def rows(self, statement: str) -> Sequence[Sequence[Any]]:
        cursor = await resolved(self.db.execute(statement))
        cursor.row_factory = None
        return list(await resolved(cursor.fetchall()))

    async def commit(self) -> None:
        await (self.execute("COMMIT") if self._mode is True else resolved(self.db.commit()))

    async def rollback(self) -> None:
        await resolved(self.db.rollback())
        if self._mode is True and self.db.in_transaction:
            await self.execute("ROLLBACK")

    def has_ended(self) -> bool:
        with suppress(Exception):  # It has been closed.
            return not self.db.in_transaction
        return False

    @asynccontextmanager
    async def guard(self) -> AsyncIterator[None]:
        await resolved(self.db.set_authorizer(self._authorize))
        try:
            # An authorizer is not asked about a cached statement. SQLite expires those when it
            # rolls back by itself, but only if the transaction has changed a schema.
            await self.execute("CREATE TEMP VIEW melra_guard AS SELECT 1")
            await self.execute("DROP VIEW temp.melra_guard")
            yield
        finally:
            with suppress(Exception):
                if self.meddled:
                    # Only a new authorizer expires the cached statements that this one has emptied.
                    await resolved(self.db.set_authorizer(lambda *_: _OK))
                await resolved(self.db.set_authorizer(None))

    def _authorize(self, action: int, what: str | None, *_: object) -> int:
        if not self.db.in_transaction:
            self.refuse(WENT_ON)
            return _DENY
        if action == _TRANSACTION and what == "ROLLBACK":
            # It is put off until the step has ended, so that nothing can land after it.
            self.meddled = self.meddled or ROLLED_BACK
            return _IGNORE
        if action == _TRANSACTION and what == "BEGIN" and self.meddled:
            return _IGNORE  # With `autocommit=False`, one follows each rollback.
        if action == _TRANSACTION and what == "COMMIT":
            self.refuse(f"{COMMITTED}, as `with db:` and `executescript` also do")
            return _DENY
        return _OK
