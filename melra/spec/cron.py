"""The times that a cron text or an interval has, in milliseconds since the epoch.

cronsim is asked only about the wall clock. Given a zone, its answers near a clock change depend
on where it starts, and all workers must agree. The rules for changes are Debian's, like its own.
"""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache

from melra.core.schedules import Span, Timing

DAY_MS = 24 * 3600 * 1000
_EPOCH = datetime.fromtimestamp(0, UTC).replace(tzinfo=None)
_MS, _MINUTE = timedelta(milliseconds=1), timedelta(minutes=1)
# Two dense timings may have no time in common, however far back one looks.
_MOST_MISMATCHES = 20_000


def zone_of(name: str) -> tzinfo:
    """UTC needs no database of zones."""
    from zoneinfo import ZoneInfo

    return UTC if name == "UTC" else ZoneInfo(name)


def times(timing: Timing, span: Span, *, newest_first: bool = False) -> Iterator[int]:
    after, through = span
    if every := timing.every_ms:
        multiples = range((after // every + 1) * every, through + 1, every)
        yield from reversed(multiples) if newest_first else multiples
        return
    days = range(after // DAY_MS, through // DAY_MS + 1)
    day: int | None = (through if newest_first else after) // DAY_MS
    while day is not None and day in days:
        found = [at for at in _times_on(timing, day) if after < at <= through]
        yield from reversed(found) if newest_first else found
        day = _next_day(timing, day, backwards=newest_first)


def common_times(timings: Sequence[Timing], span: Span) -> Iterator[int]:
    """Newest first."""
    if len(timings) == 1:
        yield from times(timings[0], span, newest_first=True)
        return
    (after, through), mismatches = span, 0
    while mismatches < _MOST_MISMATCHES:
        lasts = {next(times(each, (after, through), newest_first=True), after) for each in timings}
        if (through := min(lasts)) == after:
            return
        if len(lasts) == 1:
            yield through
            through -= 1
        else:
            mismatches += 1


def next_time(timing: Timing, after: int) -> int | None:
    return next(times(timing, (after, after + 101 * 365 * DAY_MS)), None)


def moment(at: int) -> datetime:
    return (_EPOCH + at * _MS).replace(tzinfo=UTC)


def time_of(aware: datetime) -> int:
    return (aware - moment(0)) // _MS


def _walls(timing: Timing, start: datetime, *, backwards: bool = False) -> Iterator[datetime]:
    from cronsim import CronSim

    return CronSim(timing.cron or "", start, reverse=backwards)


def _next_day(timing: Timing, day: int, *, backwards: bool) -> int | None:
    """It skips only days that cannot have any. No wall clock is over a day from UTC."""
    step = -1 if backwards else 1
    wall = next(
        _walls(timing, _EPOCH + timedelta(day + backwards - step), backwards=backwards), None
    )
    if wall is None:
        return None
    near = (wall - _EPOCH).days - step
    return min(near, day - 1) if backwards else max(near, day + 1)


@lru_cache(maxsize=256)
def _times_on(timing: Timing, day: int) -> tuple[int, ...]:
    """Of one day in UTC, in order."""
    zone, start, end = zone_of(timing.zone), day * DAY_MS, (day + 1) * DAY_MS
    offsets = [moment(at).astimezone(zone).utcoffset() or timedelta() for at in (start - 1, end)]
    first, last = _EPOCH + start * _MS + min(offsets), _EPOCH + end * _MS + max(offsets)
    is_fixed = not any(field.startswith("*") for field in (timing.cron or "").split()[:2])
    found: set[int] = set()
    for wall in _walls(timing, first - _MINUTE):
        if wall > last:
            break
        readings = _readings(wall, zone)
        while is_fixed and not readings:  # The clock skipped it, so it is due once that is over.
            readings = _readings(wall := wall + _MINUTE, zone)
        found.update(readings[:1] if is_fixed else readings)
    return tuple(sorted(at for at in found if start <= at < end))


def _readings(wall: datetime, zone: tzinfo) -> list[int]:
    """When the clock shows this: once, twice or never."""
    first, second = (time_of(wall.replace(tzinfo=zone, fold=fold)) for fold in (0, 1))
    return [first] if first == second else [first, second] if first < second else []
