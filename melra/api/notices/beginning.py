"""Where a new subscriber begins: with the recent past, and with all that still waits."""

from bisect import bisect_left
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import takewhile

from melra.core.machines.run import HALTED, WAITING, RunStatus
from melra.core.occasions import TASK_WAITS, News, needs_a_person
from melra.core.subscriptions import Occasion
from melra.engine.interruption import Interruption
from melra.errors import Conflict, LogDamaged
from melra.log.journal import Journal
from melra.log.paging import paged
from melra.log.store import EVERY_ROW, Reader, Window
from melra.log.subscriptions import occasions_in, rows_after

_RECENT_MS, _RECENT_ROWS = 24 * 3_600_000, 100_000
# Rows are only roughly in the order of their times.
_OVERLAP_MS = 60_000


def beginning(
    journal: Journal, statuses: Collection[RunStatus], stop: Interruption
) -> tuple[int, list[Occasion]] | None:
    """A position, and what is owed from before it. None if it was stopped. It blocks."""
    with journal.read() as reader:
        position = _before_the_recent(reader, journal.now() - _RECENT_MS)
        until = _time_at(reader, position) + _OVERLAP_MS
        streams = _streams_that_may_wait(reader, statuses) if position else []
    owed: list[Occasion] = []
    for stream_id in streams:
        if stop.requested:
            return None
        with suppress(LogDamaged, Conflict):
            owed += (o for o in _standing(journal, stream_id) if o.status in statuses)
    return position, sorted((each for each in owed if each.at <= until), key=lambda each: each.at)


def missed(
    journal: Journal, statuses: Collection[RunStatus], through: int, stop: Interruption
) -> list[Occasion] | None:
    """For statuses that a subscriber has added: what a new one would be told, up to a position."""
    if (begun := beginning(journal, statuses, stop)) is None:
        return None
    rows = takewhile(lambda each: each[0] <= through, rows_after(journal, begun[0]))
    return begun[1] + [occasion for _, occasion in occasions_in(journal.keys, rows, statuses)]


def _before_the_recent(reader: Reader, since: int) -> int:
    positions = range(reader.position(_RECENT_ROWS), reader.position() + 1)
    old = bisect_left(positions, since, key=lambda position: _time_at(reader, position))
    return positions[max(0, old - 1)]


def _time_at(reader: Reader, position: int) -> int:
    """Of the first row at that position or beyond."""
    times = (row.at for _, row in reader.events_after(position - 1, 1))
    return next((at for at in times if isinstance(at, int)), 0)


def _streams_that_may_wait(reader: Reader, statuses: Collection[RunStatus]) -> list[str]:
    of_runs = [each for each in (*WAITING, *HALTED) if each in statuses]
    if RunStatus.AWAITING_INPUT in statuses:  # Unlike other waits, a question has no task.
        of_runs = [RunStatus.RUNNING, *WAITING, *HALTED]
    of_tasks = (status for status, wait in TASK_WAITS.items() if wait in statuses)
    runs = (row.id for status in of_runs for row in reader.runs(Window(EVERY_ROW, status)))
    tasks = (row.stream for status in of_tasks for row in reader.tasks(Window(EVERY_ROW, status)))
    return list(dict.fromkeys((*runs, *tasks)))


def _standing(journal: Journal, stream_id: str) -> Iterator[Occasion]:
    """The last occasion of each thing that it waits for now."""
    stream = journal.stream(stream_id)
    run, waits = stream.state.run, needs_a_person(stream.state)
    kinds = dict.fromkeys(waits, True)
    if run and run.status in (*WAITING, *HALTED):
        kinds[run.status] = False
    if kinds:
        news = News(stream_id).among(stream.records(paged(journal.read)))
        yield from {o.status: o for o in news if kinds.get(o.status) is o.is_wait}.values()
