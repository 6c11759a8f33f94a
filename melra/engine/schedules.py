"""The schedules that this process has the code for, and what the store knows of any."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from melra.core.events import ScheduleEvent
from melra.core.limits import Launch
from melra.core.schedules import Schedule, ScheduleTerms
from melra.engine.listeners import Listeners
from melra.engine.runtime import Runtime
from melra.errors import LogDamaged
from melra.log import codec
from melra.log.journal import Journal
from melra.log.projections import own_stream

_KIND = "schedule"


class Occurrence(NamedTuple):
    run_id: str
    at: int


class Enqueuer(Protocol):
    def __call__(self, runtime: Runtime, some: Sequence[Occurrence], launch: Launch) -> None:
        """It blocks, and may call the user's code."""


class Scheduled(NamedTuple):
    terms: ScheduleTerms
    source: str  # the file that declares it
    enqueue: Enqueuer
    at_once: int  # how many it can enqueue in about the time of one commit
    is_current: Callable[[], bool] = lambda: True  # a notebook may have replaced its workflow


_DECLARED: dict[str, Scheduled] = {}
ON_DECLARED = Listeners()


def add(scheduled: Scheduled) -> None:
    _DECLARED[scheduled.terms.name] = scheduled
    ON_DECLARED.notify()


def loaded() -> dict[str, Scheduled]:
    return {name: each for name, each in _DECLARED.copy().items() if each.is_current()}


def stream_of_schedule(name: str) -> str:
    return own_stream(_KIND, name)


def recorded_names(journal: Journal) -> list[str]:
    with journal.read() as reader:
        streams = reader.own_streams(prefix := own_stream(_KIND))
    return [each.removeprefix(prefix) for each in streams]


def recorded(journal: Journal, name: str) -> Schedule | None:
    with journal.read() as reader:
        row = reader.last_event(stream_of_schedule(name))
    if row is None:
        return None
    records = codec.decode_stored(journal.keys, row)
    if not (records and isinstance(event := records[-1].event, ScheduleEvent)):
        raise LogDamaged(f"the record of the schedule {name} is damaged; restore a backup")
    return event.schedule
