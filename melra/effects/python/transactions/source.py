"""Getting a connection from the user's `connect`, having it alone, and giving it back."""

import inspect
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from types import MethodType
from typing import Any, TypeVar
from weakref import WeakValueDictionary, finalize

from melra.effects.python import methods
from melra.effects.python.transactions.alchemy import AlchemyLink
from melra.effects.python.transactions.link import Link, library_of, unfit
from melra.effects.python.transactions.postgres import PsycopgLink
from melra.effects.python.transactions.sqlite import SqliteLink
from melra.loops import resolved

T = TypeVar("T")
_LINKS: dict[str, type[SqliteLink | PsycopgLink]] = {
    "sqlite3": SqliteLink,
    "aiosqlite": SqliteLink,
    "psycopg": PsycopgLink,
}
_CLEAN_UP_SECONDS = 5
_WANTED = (
    "a function that gives a sqlite3, aiosqlite or psycopg connection, or a context manager for "
    "one; or an SQLAlchemy engine or sessionmaker"
)
# By the id of a connection, for as long as some step has it or waits for it.
_TURNS: WeakValueDictionary[int, Any] = WeakValueDictionary()
_TURNS_LOCK = threading.Lock()


class Source:
    def __init__(self, connect: Any) -> None:
        self._is_function = not _is_from_alchemy(connect)
        if self._is_function and (not callable(connect) or _link_for(connect)):
            raise unfit(f"must be {_WANTED}; not a {type(connect).__name__}")
        self._connect = connect
        self.takes_self = self._is_function and methods.takes_self(connect)
        if self._is_function and not _can_take(connect, int(self.takes_self)):
            raise unfit("must take no arguments; it comes first, as in @melra.transaction(connect)")
        # By the id of the instance that `connect` takes, since each may answer in its own way.
        self._gives_new_ones: dict[int, bool] = {}

    async def use(
        self, work: Callable[[Link], Awaitable[T]], *, is_async: bool, instance: object = None
    ) -> T:
        """Whatever `work` has not committed is rolled back."""
        connect = MethodType(self._connect, instance) if self.takes_self else self._connect
        stack, link = AsyncExitStack(), None
        try:
            link = await self._open(connect, stack, is_async)
            value = await work(link)
        except BaseException as error:
            if link:
                await _quietly(link.rollback, is_async)
            # A context manager that was not told of it might commit.
            ending = partial(stack.__aexit__, type(error), error, error.__traceback__)
            await _quietly(ending, is_async)
            raise
        await _quietly(stack.aclose, is_async)
        return value

    async def _open(self, connect: Any, stack: AsyncExitStack, is_async: bool) -> Link:
        given = await _call(connect, is_async) if self._is_function else connect
        if _is_from_alchemy(given):
            alchemy = AlchemyLink(given)
            _require_same_kind(alchemy.is_async, is_async)
            if shared := alchemy.shared_connection:
                await stack.enter_async_context(_turn_at(shared, is_async))
            await alchemy.open(stack)
            return alchemy
        is_lent = _link_for(given) is None
        db = await _enter(given, stack, is_async) if is_lent else given
        if (kind := _link_for(db)) is None:
            raise unfit(f"has given a {type(db).__name__}; it must be {_WANTED}")
        if not is_lent:
            if getattr(db, "_pool", None):
                await resolved(db._pool.putconn(db))
                raise unfit("cannot give a pool's connection back; use `pool.connection`")
            stack.push_async_callback(self._close_if_new, connect, db, is_async)
        _require_same_kind(kind(db).is_async, is_async)
        await stack.enter_async_context(_turn_at(db, is_async))
        # Made only now, since it notes the connection's mode, which a step before it has changed.
        if await (link := kind(db)).is_in_use():
            raise unfit(
                "has given a connection that is already in a transaction; commit that first, or "
                "give each step a connection of its own"
            )
        return link

    async def _close_if_new(self, connect: Any, db: Any, is_async: bool) -> None:
        """Whose it is shows in whether `connect` gives the same one again, which is asked once."""
        instance = connect.__self__ if self.takes_self else self
        if (is_new := self._gives_new_ones.get(id(instance))) is None:
            # A cache that two steps have raced to fill gave one of them a connection of its own.
            second = await _call(connect, is_async)
            third = second if second is db else await _call(connect, is_async)
            is_new = third is not second
            for extra in (second, third) if is_new else ():
                await resolved(extra.close())
            with suppress(TypeError):  # If its end cannot be noticed, its id may come round again.
                finalize(instance, self._gives_new_ones.pop, id(instance), None)
                self._gives_new_ones[id(instance)] = is_new
        if is_new:
            await resolved(db.close())


def _can_take(function: Any, count: int) -> bool:
    try:
        inspect.signature(function, follow_wrapped=False).bind(*[None] * count)
    except TypeError:
        return False
    except ValueError:
        pass  # a built-in that does not say what it takes
    return True


async def _call(connect: Any, is_async: bool) -> Any:
    given = connect()
    # aiosqlite's connection is what one awaits to open it, and can be awaited only once.
    is_open = "aiosqlite" in library_of(given) and given._connection is not None
    if is_open or not inspect.isawaitable(given) or _is_from_alchemy(given):
        return given
    if not is_async and inspect.iscoroutine(given):
        given.close()
    _require_same_kind(True, is_async)
    return await given


async def _enter(manager: Any, stack: AsyncExitStack, is_async: bool) -> Any:
    if is_async and hasattr(manager, "__aenter__"):
        return await stack.enter_async_context(manager)
    if hasattr(manager, "__enter__"):
        return stack.enter_context(manager)
    if hasattr(manager, "__aenter__"):
        _require_same_kind(True, is_async)
    return manager


@asynccontextmanager
async def _turn_at(connection: object, is_async: bool) -> AsyncIterator[None]:
    """Steps that are given the same connection would otherwise share a transaction."""
    new: Callable[[], Any] = partial(threading.Semaphore, 1)
    if is_async:
        import anyio

        new = partial(anyio.Semaphore, 1, fast_acquire=True)
    with _TURNS_LOCK:
        if (turn := _TURNS.get(id(connection))) is None:
            turn = _TURNS[id(connection)] = _Turn(new())
    await resolved(turn.semaphore.acquire())
    try:
        yield
    finally:
        turn.semaphore.release()


class _Turn:
    def __init__(self, semaphore: Any) -> None:
        self.semaphore = semaphore


async def _quietly(clean_up: Callable[[], Awaitable[object]], is_async: bool) -> None:
    """The outcome is settled by now, and a failure to tidy up must not be taken for it."""
    with suppress(Exception):
        if not is_async:
            await clean_up()
            return
        import anyio

        with anyio.move_on_after(_CLEAN_UP_SECONDS, shield=True):
            await clean_up()


def _require_same_kind(connection_is_async: bool, is_async: bool) -> None:
    if connection_is_async and not is_async:
        raise unfit("is async, and its caller is not; use `async def`, or a plain connection")
    if is_async and not connection_is_async:
        raise unfit("is plain, and would block the loop; use an async connection, or plain `def`")


def _is_from_alchemy(value: object) -> bool:
    return "sqlalchemy" in library_of(value)


def _link_for(value: object) -> type[SqliteLink | PsycopgLink] | None:
    if not hasattr(value, "commit"):
        return None
    return next((_LINKS[name] for name in library_of(value) if name in _LINKS), None)
