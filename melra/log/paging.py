"""Reading a long stream without holding the journal's lock while it is checked and decoded.

Each query has a transaction of its own. Rows never change, so pages that were fetched at different
moments still make one stream, unless it was pruned meanwhile.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

from melra.errors import LogDamaged
from melra.log.store import Reader, StreamRow
from melra.log.stream import Reading, Stream

# Fewer take a few milliseconds, and are not worth more transactions.
_LONG_EVENTS = 200


class _Paged:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading

    def __getattr__(self, query: str) -> Callable[..., Any]:
        def ask(*arguments: Any) -> Any:
            with self._reading() as reader:
                return getattr(reader, query)(*arguments)

        return ask


def paged(reading: Reading) -> Reader:
    return cast("Reader", _Paged(reading))


def is_long(head: StreamRow | None) -> bool:
    return head is not None and isinstance(head.sequence, int) and head.sequence > _LONG_EVENTS


def load_in_pages(stream: Stream, reading: Reading) -> Stream:
    """Brings it up to date. No other thread may be using it."""
    with suppress(LogDamaged):
        stream.catch_up(paged(reading))
        return stream
    # Only what one transaction has seen is called damage.
    with reading() as reader:
        stream.catch_up(reader)
    return stream
