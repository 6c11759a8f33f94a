"""What a person can ask of schedules: to list, pause, resume, trigger, backfill or remove them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time
from itertools import islice

from msgspec.structs import replace

from melra.api.schedules.occurrences import fire, owed_times, run_id_of, unfired
from melra.core import commands as cmd
from melra.core.schedules import MAX_OCCURRENCES, Schedule, ScheduleTerms
from melra.core.values import is_text
from melra.engine.runtime import Runtime
from melra.engine.schedules import Scheduled, recorded, recorded_names, stream_of_schedule
from melra.errors import NotFound, UsageError
from melra.log.journal import Journal
from melra.shown import Json, present, timestamp
from melra.spec import cron

Loaded = Mapping[str, Scheduled]
_YEARS = range(1970, 9000)
_MAX_NAMES_SHOWN = 10
_LOAD_IT = "--app FILE for a Python workflow, or --schedule FILE for a definition"


def listing(journal: Journal, loaded: Loaded) -> Json:
    """With those that are loaded here, and that no worker has declared."""
    names = sorted({*_names(journal), *loaded})
    return {"schedules": [_view(journal, name, loaded) for name in names]}


def set_paused(runtime: Runtime, loaded: Loaded, name: str, by: str, *, paused: bool) -> Json:
    commands: list[cmd.Command] = [cmd.PauseSchedule(by) if paused else cmd.ResumeSchedule(by)]
    if not _in_force(runtime.journal, name):
        if name not in loaded:
            remedy = f"To pause one before any has, give {_LOAD_IT}"
            raise _undeclared(runtime.journal, name, remedy)
        if not paused:
            return _view(runtime.journal, name, loaded)
        runtime.ensure_store()
        commands.insert(0, cmd.DeclareSchedule(loaded[name].terms))
    runtime.committer.append(runtime.journal.stream(stream_of_schedule(name)), *commands)
    return _view(runtime.journal, name, loaded)


def remove(runtime: Runtime, name: str, by: str) -> Json:
    """It is safe to repeat."""
    if not (is_text(name) and recorded(runtime.journal, name)):
        raise _undeclared(runtime.journal, name, "Nothing was removed")
    stream = runtime.journal.stream(stream_of_schedule(name))
    runtime.committer.append(stream, cmd.RemoveSchedule(by))
    return {"name": name, "status": "removed"}


def trigger(runtime: Runtime, loaded: Loaded, name: str) -> Json:
    """An occurrence for this second, whatever the timing, and even in a pause."""
    return _enqueue(runtime, _find(loaded, name), [runtime.journal.now() // 1000 * 1000])


def backfill(runtime: Runtime, loaded: Loaded, name: str, first: str, last: str) -> Json:
    scheduled, now = _find(loaded, name), runtime.journal.now()
    timing = scheduled.terms.timing
    start, _ = _stretch(first, "--from", timing.zone)
    last_begins, end = _stretch(last, "--to", timing.zone)
    if last_begins <= now < end:
        end = now  # The rest of today is left to come by itself.
    if end < start:
        raise UsageError("option_invalid", f"--from {first} is after --to {last}; swap them")
    times = list(islice(cron.times(timing, (start - 1, end)), MAX_OCCURRENCES + 1))
    if len(times) > MAX_OCCURRENCES:
        raise UsageError(
            "option_invalid",
            f"a backfill takes up to {MAX_OCCURRENCES:,} occurrences, and {name} has more in that "
            f"time. Go in parts, the first with --to {timestamp(times[-2])}",
        )
    return _enqueue(runtime, scheduled, times)


def _enqueue(runtime: Runtime, scheduled: Scheduled, times: Sequence[int]) -> Json:
    name = scheduled.terms.name
    if new := unfired(runtime.journal, name, times):
        runtime.policies.root_for_new_work()
        runtime.ensure_store()
        fire(runtime, scheduled, scheduled.terms, new)
    now = runtime.journal.now()
    return {
        "schedule": name,
        "enqueued": [run_id_of(name, at) for at in new],
        "known": [run_id_of(name, at) for at in sorted({*times} - {*new})],
        "early": sum(at > now for at in new),
    }


def _in_force(journal: Journal, name: str) -> Schedule | None:
    schedule = recorded(journal, name) if is_text(name) else None
    return schedule if schedule and schedule.removed_at is None else None


def _names(journal: Journal) -> list[str]:
    return [name for name in recorded_names(journal) if _in_force(journal, name)]


def _undeclared(journal: Journal, name: str, remedy: str) -> NotFound:
    message = f"no worker has declared a schedule named {name!r:.200}{_among(_names(journal))}"
    return NotFound("schedule_not_found", f"{message}. {remedy}")


def _find(loaded: Loaded, name: str) -> Scheduled:
    if name not in loaded:
        message = f"no schedule named {name!r:.200} is loaded{_among(sorted(loaded))}"
        raise NotFound("schedule_not_found", f"{message}. Give {_LOAD_IT}")
    return loaded[name]


def _among(names: Sequence[str]) -> str:
    more = ", ..." * (len(names) > _MAX_NAMES_SHOWN)
    return f", only {', '.join(names[:_MAX_NAMES_SHOWN])}{more}" if names else ""


def _stretch(text: str, option: str, zone: str) -> tuple[int, int]:
    """Its first and last time, which differ for a bare date."""
    with suppress(ValueError):
        first = last = datetime.fromisoformat(text)
        with suppress(ValueError):
            last = datetime.combine(date.fromisoformat(text), time.max).replace(fold=1)
        if first.year in _YEARS:
            its_zone = first.tzinfo or cron.zone_of(zone)
            start, end = (cron.time_of(each.replace(tzinfo=its_zone)) for each in (first, last))
            return start, end
    raise UsageError(
        "option_invalid",
        f"{option} must be a date or a time from 1970 on, as in 2027-03-28 or "
        f"2027-03-28T01:00:00Z; not {text!r:.80}",
    )


def _view(journal: Journal, name: str, loaded: Loaded) -> Json:
    if (schedule := _in_force(journal, name)) is None:
        return _terms_view(loaded[name].terms, "undeclared")
    now, paused_at = journal.now(), schedule.paused_at
    next_at = cron.next_time(schedule.terms.timing, now) if paused_at is None else None
    return _terms_view(schedule.terms, "active" if paused_at is None else "paused") | present(
        since=timestamp(schedule.since),
        pausedAt=paused_at and timestamp(paused_at),
        nextAt=next_at and timestamp(next_at),
        last=_last_view(journal, schedule, now),
    )


def _terms_view(terms: ScheduleTerms, status: str) -> Json:
    timing = terms.timing
    return present(
        name=terms.name,
        status=status,
        cron=timing.cron,
        zone=timing.cron and timing.zone,
        every=timing.every_ms and timing.every_ms // 1000,
        missed=terms.missed.value,
        overlap=terms.overlap,
    )


def _last_view(journal: Journal, schedule: Schedule, now: int) -> Json | None:
    """Of the last time that came. With no `workflowId`, nobody has fired it."""
    whole = replace(schedule, settled_through=min(schedule.since, schedule.settled_through))
    if (at := next(owed_times(whole, 0, now), None)) is None:
        return None
    with journal.read() as reader:
        row = reader.stream(run_id_of(schedule.terms.name, at))
    if row is None and at <= schedule.settled_through:
        return None  # It may have fallen in a pause that is forgotten.
    return present(at=timestamp(at), workflowId=row and row.id, status=row and row.status)
