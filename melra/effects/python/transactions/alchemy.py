"""An SQLAlchemy engine or sessionmaker, plain or async."""

import sys
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import lru_cache, partial
from typing import Any

from melra.effects.python.transactions import postgres, sqlite, table
from melra.effects.python.transactions.link import (
    COMMITTED,
    NOTHING,
    ROLLED_BACK,
    WENT_ON,
    Link,
    library_of,
    unfit,
)
from melra.loops import resolved

_DIALECTS = {"sqlite": table.SQLITE, "postgresql": table.POSTGRESQL}
_GUARDED: dict[object, "AlchemyLink"] = {}


def engine_of(source: Any) -> Any:
    """Refuses what cannot give one transaction in one database."""
    options = getattr(source, "kw", None)
    engine = source if options is None else options.get("bind")
    if not hasattr(engine, "dispose") or (options and options.get("binds")):
        raise unfit(
            f"has given a {type(source).__name__}; give it an engine, or a sessionmaker that is "
            "bound to one engine"
        )
    if engine.dialect.name not in _DIALECTS:
        raise unfit(f"leads to {engine.dialect.name}; use SQLite or PostgreSQL, or @melra.mutation")
    return engine


class AlchemyLink(Link):
    def __init__(self, source: Any) -> None:
        self._engine = engine_of(source)
        self._maker = None if source is self._engine else source
        self.is_async = hasattr(self._engine, "sync_engine")
        self.sql = _DIALECTS[self._engine.dialect.name]
        self._was_rolled_back = False

    @property
    def shared_connection(self) -> object | None:
        """A pool may lend one connection to all comers at once."""
        is_single = type(self._engine.pool).__name__ == "StaticPool"
        return self._engine.pool if is_single else None

    async def open(self, stack: AsyncExitStack) -> None:
        self.db = self._connection = await resolved(_watched(self._engine).connect())
        stack.push_async_callback(_close, self._connection)
        self._plain: Any = self.db.sync_connection if self.is_async else self.db
        self._driver: Any = self._plain.connection.driver_connection
        self._library = library_of(self._driver)
        if self._maker:
            # Left to itself, a session would take another connection after a rollback.
            self.db = self._maker(bind=self._connection, join_transaction_mode="control_fully")
            stack.push_async_callback(_close, self.db)

    async def begin(self, statement: str = NOTHING) -> int:
        self._was_rolled_back = False
        await resolved(self._connection.begin())
        if self._maker:
            used = await resolved(self.db.connection())
            if getattr(used, "sync_connection", used) is not self._plain:
                raise unfit("gives sessions that choose their own engine; give it that engine")
        if self.sql is table.SQLITE:
            if self.has_ended():
                await self.execute("BEGIN IMMEDIATE")
        elif getattr(self._plain.connection.dbapi_connection, "autocommit", False):
            if "psycopg" not in self._library:
                raise unfit("is in AUTOCOMMIT mode; give it another `isolation_level`")
            await self.execute(postgres.opening(self._driver))
        return await self.execute(statement)

    async def execute(self, statement: str) -> int:
        return int((await self._run(statement)).rowcount)

    async def rows(self, statement: str) -> Sequence[Sequence[Any]]:
        return list((await self._run(statement)).all())

    async def flush(self) -> None:
        if self._maker and not self.meddled:
            await resolved(self.db.flush())

    async def commit(self) -> None:
        await resolved(self.db.commit())
        await self._end_by_hand("COMMIT")

    async def rollback(self) -> None:
        await resolved(self.db.rollback())
        await resolved(self._connection.rollback())
        if not self._plain.invalidated:
            # After a commit that has failed, SQLAlchemy takes the transaction for ended.
            await self._in_driver(lambda own: own.rollback())
            await self._end_by_hand("ROLLBACK")

    def has_ended(self) -> bool:
        # What SQLAlchemy has rolled back cannot be followed by anything, under the guard.
        if self._was_rolled_back or self._plain.invalidated or self._plain.closed:
            return False
        with suppress(Exception):
            if self.sql is table.SQLITE:
                return not self._driver.in_transaction
            if "asyncpg" in self._library:
                return not self._driver.is_closed() and not self._driver.is_in_transaction()
            return bool(self._driver.info.transaction_status == postgres.IDLE)
        return False

    @asynccontextmanager
    async def guard(self) -> AsyncIterator[None]:
        _GUARDED[self._plain] = self
        try:
            yield
        finally:
            del _GUARDED[self._plain]

    def on_commit(self) -> None:
        raise self.refuse(COMMITTED)

    def on_rollback(self) -> None:
        if not self.has_ended():
            self.meddled, self._was_rolled_back = self.meddled or ROLLED_BACK, True

    def on_statement(self, cursor: object, sql: str, *_: object) -> None:
        if self.meddled or self.has_ended():
            raise self.refuse(WENT_ON)
        self.screen(sql)

    async def _end_by_hand(self, statement: str) -> None:
        """With sqlite3's `autocommit=True`, its own `commit` and `rollback` do nothing."""
        is_open = self.sql is table.SQLITE and self._driver.in_transaction
        if is_open and await sqlite.mode_of(self._driver) is True:
            await self._in_driver(lambda own: own.cursor().execute(statement))

    async def _in_driver(self, work: Callable[[Any], object]) -> None:
        if self.is_async:
            await self._connection.run_sync(lambda plain: work(plain.connection))
        else:
            work(self._plain.connection)

    async def _run(self, statement: str) -> Any:
        options = {"no_parameters": True}
        return await resolved(self._connection.exec_driver_sql(statement, None, options))


async def _close(opened: Any) -> None:
    await resolved(opened.close())


@lru_cache(maxsize=32)
def _watched(engine: Any) -> Any:
    """A view of it with the same pool, so that the user's own work meets no listener of ours."""

    def tell(method: Callable[..., None], connection: object, *details: object) -> None:
        if link := _GUARDED.get(connection):
            method(link, *details)

    # It is the user's library and no dependency of ours, and their engine has loaded it.
    view, event = engine.execution_options(), sys.modules["sqlalchemy.event"]
    for name, method in (
        ("commit", AlchemyLink.on_commit),
        ("rollback", AlchemyLink.on_rollback),
        ("before_cursor_execute", AlchemyLink.on_statement),
    ):
        event.listen(getattr(view, "sync_engine", view), name, partial(tell, method))
    return view
