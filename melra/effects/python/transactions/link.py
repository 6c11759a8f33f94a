"""What a transaction needs of a connection, whichever library's it is.

All of this package is written once, as coroutines. Over a plain connection none of them ever
suspends, so `at_once` runs them with no event loop.
"""

from abc import ABC, abstractmethod
from collections.abc import Coroutine, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar

from melra.effects.python.transactions.screening import rolls_back
from melra.effects.python.transactions.table import Statements
from melra.errors import UsageError

T = TypeVar("T")
ROLLED_BACK, COMMITTED = "rolled back by itself", "tried to commit"
WENT_ON = "went on after its transaction had ended"
NOTHING = "SELECT 1 WHERE false"


class Link(ABC):
    db: Any  # what the step is given
    sql: Statements
    is_async: bool
    meddled: str | None = None  # what the step has tried to do to its transaction

    @abstractmethod
    async def begin(self, statement: str = NOTHING) -> int:
        """Opens a transaction with it, whatever the connection's mode, and counts its rows."""

    @abstractmethod
    async def execute(self, statement: str) -> int: ...

    @abstractmethod
    async def rows(self, statement: str) -> Sequence[Sequence[Any]]: ...

    @abstractmethod
    async def commit(self) -> None: ...

    @abstractmethod
    async def rollback(self) -> None: ...

    @abstractmethod
    def guard(self) -> AbstractAsyncContextManager[None]:
        """Within it, nothing commits, and nothing runs once the transaction has ended."""

    @abstractmethod
    def has_ended(self) -> bool:
        """Whether the connection is known to be alive, and in no transaction."""

    async def flush(self) -> None:
        """Sends whatever the step has left for its library to write."""

    def screen(self, sql: str) -> None:
        if rolls_back(sql):
            raise self.refuse("sent ROLLBACK as SQL")

    def refuse(self, what: str) -> UsageError:
        if self.meddled is None or self.meddled == ROLLED_BACK:
            self.meddled = what
        return meddling(self.meddled)


def meddling(what: str) -> UsageError:
    return UsageError(
        "transaction_ended",
        f"a transaction step {what}. Leave that to MELRA: return to commit, raise to roll back, "
        "and use a savepoint to undo a part",
    )


def unfit(why: str) -> UsageError:
    return UsageError("connection_unfit", f"the `connect` of a transaction {why}")


def library_of(value: object) -> set[str]:
    """The packages that its class and its bases come from."""
    return {kind.__module__.partition(".")[0] for kind in type(value).__mro__}


def at_once(work: Coroutine[Any, Any, T]) -> T:
    try:
        work.send(None)
    except StopIteration as ended:
        value: T = ended.value
        return value
    raise AssertionError("a plain transaction has waited for a loop")
