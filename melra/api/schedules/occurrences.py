"""Enqueueing occurrences. One whose id is known has fired, whoever made that run, and from what."""

from collections.abc import Iterator, Sequence

from melra.core.limits import Launch, LimitTerms, LimitUse, demands_of
from melra.core.schedules import Schedule, ScheduleTerms, owed
from melra.engine.blocking import run_here
from melra.engine.runtime import Runtime
from melra.engine.schedules import Occurrence, Scheduled
from melra.errors import MelraError, StoreError
from melra.log.journal import Journal
from melra.spec.cron import common_times, moment

LABEL = "schedule"
_IDS_IN_A_READ = 500


def spelled(at: int) -> str:
    return f"{moment(at):%Y-%m-%dT%H:%M:%SZ}"


def run_id_of(name: str, at: int) -> str:
    return f"{name}@{spelled(at)}"


def owed_times(schedule: Schedule, after: int, through: int) -> Iterator[int]:
    """Newest first, whether or not they have fired."""
    for span, timings in owed(schedule, after, through):
        yield from common_times(timings, span)


def unfired(journal: Journal, name: str, times: Sequence[int]) -> list[int]:
    found: list[int] = []
    for start in range(0, len(times), _IDS_IN_A_READ):
        by_id = {run_id_of(name, at): at for at in times[start : start + _IDS_IN_A_READ]}
        with journal.read() as reader:
            rows = reader.last_rows(list(by_id))
        found += (at for run_id, at in by_id.items() if not rows.get(run_id))
    return found


def fire(
    runtime: Runtime, scheduled: Scheduled, terms: ScheduleTerms, times: Sequence[int]
) -> None:
    """In this order. It blocks, and may call the user's code."""
    name, limits = terms.name, []
    if not terms.overlap:
        # No limit of a user's has a space in its name.
        limits.append(LimitTerms(f"schedule {name}", 1, None, 1000, 0))
        run_here(runtime.scheduler, runtime.granter.declare(limits))
    demands = demands_of(map(LimitUse, limits))
    launch = Launch(is_queued=True, labels=((LABEL, name),), demands=demands)
    for start in range(0, len(times), scheduled.at_once):
        some = times[start : start + scheduled.at_once]
        while some:
            try:
                scheduled.enqueue(
                    runtime, [Occurrence(run_id_of(name, t), t) for t in some], launch
                )
                break
            except StoreError:
                raise
            except MelraError:
                # A worker of another release, or in another folder, may have been first.
                if (left := unfired(runtime.journal, name, some)) == list(some):
                    raise
                some = left
