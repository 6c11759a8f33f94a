"""A psycopg connection, plain or async."""

import inspect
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
    at_once,
)
from melra.loops import resolved

IDLE = 0  # libpq's status of a connection that is in no transaction


def opening(db: Any) -> str:
    """The BEGIN that psycopg would send for this connection's settings."""
    words = ["BEGIN"]
    if db.isolation_level is not None:
        words.append("ISOLATION LEVEL " + db.isolation_level.name.replace("_", " "))
    if db.read_only is not None:
        words.append("READ ONLY" if db.read_only else "READ WRITE")
    return " ".join(words)


class PsycopgLink(Link):
    sql = table.POSTGRESQL

    def __init__(self, db: Any) -> None:
        self.db = db
        self.is_async = inspect.iscoroutinefunction(db.commit)
        self._was_autocommit = db.autocommit

    async def is_in_use(self) -> bool:
        return not self.db.closed and not self.has_ended()

    async def begin(self, statement: str = NOTHING) -> int:
        # Or psycopg would spend a round trip on a BEGIN of its own.
        await resolved(self.db.set_autocommit(True))
        cursor = await self._run(f"{opening(self.db)}; {statement}")
        cursor.nextset()
        return int(cursor.rowcount)

    async def execute(self, statement: str) -> int:
        return int((await self._run(statement)).rowcount)

    async def rows(self, statement: str) -> Sequence[Sequence[Any]]:
        return list(await resolved((await self._run(statement)).fetchall()))

    async def commit(self) -> None:
        await resolved(self.db.commit())
        await self._restore()

    async def rollback(self) -> None:
        await resolved(self.db.rollback())
        await self._restore()

    def has_ended(self) -> bool:
        return bool(self.db.pgconn.transaction_status == IDLE)

    @asynccontextmanager
    async def guard(self) -> AsyncIterator[None]:
        own_wait, attributes = self.db.wait, vars(self.db)

        def commit() -> None:
            raise self.refuse(f"{COMMITTED}, as `with db:` also does")

        async def note_rollback() -> None:
            # It is put off until the step has ended, so that nothing can land after it.
            self.meddled = self.meddled or ROLLED_BACK

        def wait(work: Any, *args: Any, **kwargs: Any) -> Any:
            """Whatever is sent goes through this."""
            if self.has_ended():
                raise self.refuse(WENT_ON)
            self.screen(self._sql_of(work))
            return own_wait(work, *args, **kwargs)

        rollback = note_rollback if self.is_async else lambda: at_once(note_rollback())
        ours = {"commit": commit, "rollback": rollback, "wait": wait}
        theirs = {name: attributes[name] for name in ours if name in attributes}
        attributes.update(ours)
        try:
            yield
        finally:
            for name in ours:
                del attributes[name]
            attributes.update(theirs)

    def _sql_of(self, work: Any) -> str:
        """Cursors of every kind hand `wait` a generator that has their query as an argument."""
        given = inspect.getgeneratorlocals(work) if inspect.isgenerator(work) else {}
        query = given.get("query", "")
        if hasattr(query, "as_string"):
            query = query.as_string(self.db)
        return query.decode(errors="replace") if isinstance(query, bytes) else str(query)

    async def _restore(self) -> None:
        with suppress(Exception):  # A connection that is lost has no mode.
            await resolved(self.db.set_autocommit(self._was_autocommit))

    async def _run(self, statement: str) -> Any:
        cursor = self.db.cursor(row_factory=lambda cursor: tuple)
        return await resolved(cursor.execute(statement, prepare=False))
