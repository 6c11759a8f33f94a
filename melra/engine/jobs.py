"""A *job* is a generator that does no waiting of its own. It yields what it needs:

    Commit    once that is in the log, it goes on with the new records
    Call      once a thread has run some blocking code, with its value
    Wait      once a signal is set, or some time has passed

So a job that waits holds no thread, and the same job can be run by the `scheduler`, by a thread
that would otherwise only wait for it (`blocking`), or by a simulation.
"""

from collections.abc import Callable, Generator
from enum import Enum, auto
from typing import Any, TypeVar

from msgspec import Struct

from melra.engine.proposals import Proposal
from melra.errors import is_shortage

T = TypeVar("T")
SHORTAGE_WAIT_SECONDS = 0.05


class Signal:
    """It stays set until its one waiter has woken. `set` is safe anywhere, even in a handler."""

    __slots__ = ("is_set", "wake")

    def __init__(self) -> None:
        self.is_set = False
        self.wake: Callable[[], object] | None = None

    def set(self, *ignored: object) -> None:
        self.is_set = True
        if wake := self.wake:
            wake()


class Commit(Struct, frozen=True):
    """Raises the error of the first proposal that fails. They share a transaction."""

    proposals: tuple[Proposal, ...]


class Kind(Enum):
    """Of a blocking call. A job keeps the thread of a `STEP` or `BODY` until it waits."""

    STEP = auto()
    BODY = auto()  # It may wait for steps, so it never gets the last thread.
    BRIEF = auto()  # It seldom blocks, so it shares a thread with others.
    DETACHED = auto()  # The job goes on at once, with a `Promise`, and gives up its thread to it.


class Call(Struct, frozen=True):
    function: Callable[[], Any] | None
    kind: Kind = Kind.STEP


class Wait(Struct, frozen=True):
    signal: Signal | None
    seconds: float | None = None


Request = Commit | Call | Wait
Job = Generator[Request, Any, T]
RESERVE_THREAD = Call(None)  # so that the job's next call need not wait for one
# Before starting what would outlive the job, since a signal's exception can end a caller's thread.
MOVE_TO_SCHEDULER = Wait(None, 0)


def despite_shortage(action: Callable[[], T], *, blocks: bool = False) -> Job[T]:
    while True:
        try:
            value: T = (yield Call(action)) if blocks else action()
            return value
        except Exception as error:
            if not is_shortage(error):
                raise
        yield Wait(None, SHORTAGE_WAIT_SECONDS)
