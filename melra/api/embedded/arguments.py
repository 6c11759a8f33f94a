"""Checking what the engine's methods are given."""

from datetime import datetime, timedelta

from melra.core.values import is_text
from melra.effects.python.declaration import invalid, milliseconds
from melra.engine.options import MAX_RUNS_AT_ONCE


def checked_runs_at_once(concurrency: int) -> int:
    if type(concurrency) is not int or not 1 <= concurrency <= MAX_RUNS_AT_ONCE:
        raise invalid(
            f"concurrency must be from 1 to {MAX_RUNS_AT_ONCE:,}, not {concurrency!r:.80}"
        )
    return concurrency


def moment_of(since: datetime | timedelta, now: int) -> int:
    if isinstance(since, timedelta):
        return now - milliseconds(since, "since")
    if not isinstance(since, datetime) or since.utcoffset() is None:
        raise invalid(f"since must be a datetime with a zone, or a timedelta; not {since!r:.80}")
    return round(since.timestamp() * 1000)


def require_text(**arguments: str | None) -> None:
    for name, value in arguments.items():
        if value is not None and not is_text(value):
            raise invalid(f"{name}= must be Unicode text, not {value!a:.80}")
