"""Whoever is to be told, and those that this process has declared."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from difflib import get_close_matches
from typing import TYPE_CHECKING, Protocol

from melra.core.machines.run import RunStatus
from melra.effects.python.declaration import invalid
from melra.engine.listeners import Listeners

if TYPE_CHECKING:
    from melra.core.state import State
    from melra.engine.runtime import Runtime

# A run begins as `planned`, so there is no such change to tell of.
STATUSES = tuple(each for each in RunStatus if each is not RunStatus.PLANNED)


@dataclass(frozen=True)
class Notice:
    """One change. It has the same `id` each time that it is told, to anybody."""

    id: str
    status: RunStatus
    at: datetime
    run_id: str | None
    task_id: str | None  # of a task that has no run
    is_over: bool  # by the time that it is told


class Subscriber(Protocol):
    name: str  # for people
    statuses: tuple[RunStatus, ...]
    timeout_seconds: float

    def identity(self, runtime: "Runtime") -> object:
        """The same in every worker that has it. Only a keyed digest of it is stored."""

    def tell(self, runtime: "Runtime", state: "State", notice: Notice) -> object:
        """It may block, or give something to await. Unless that raises, it has been told."""


# A later declaration replaces one of the same name from the same file, as in a notebook.
DECLARED: dict[str, Subscriber] = {}
ON_DECLARED = Listeners()


def declare(subscriber: Subscriber) -> None:
    DECLARED[subscriber.name] = subscriber
    ON_DECLARED.notify()


def statuses_named(names: Collection[object], where: str) -> tuple[RunStatus, ...]:
    for name in names:
        if name not in STATUSES:
            close = get_close_matches(name, STATUSES, 1) if isinstance(name, str) else []
            guess = f" Did you mean {close[0]}?" if close else ""
            raise invalid(
                f"in {where}, {name!r:.80} is not a status that a run can change to.{guess} "
                f"Choose from: {', '.join(STATUSES)}"
            )
    return tuple(each for each in STATUSES if each in names)
