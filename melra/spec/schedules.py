"""A schedule as an author writes it, in Python or in a definition, and what is wrong with it."""

import re
from collections.abc import Mapping
from typing import Literal

from melra import clock
from melra.core.schedules import Missed, ScheduleTerms, Timing
from melra.document import BadFields, about, document
from melra.spec.cron import next_time, zone_of

# The input through which a definition is given its occurrence's time.
TIME_INPUT = "at"
MAX_EVERY_SECONDS = 366 * 24 * 3600
# With `@` and a time, it must fit in a run's id.
_MAX_NAME_CHARS = 179
_NAME = re.compile(r"\w[\w.:-]*")
_MAX_CRON_CHARS = 1000
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}
_FIELDS = "minute, hour, day of month, month and day of week, as in '0 2 * * *'"


@document
class Recurrence:
    cron: str | None = about("Five fields, as in `0 2 * * *`.", default=None)
    every: int | None = about("Seconds, in place of `cron`.", default=None)
    zone: str = about("Of `cron`, as in Europe/Paris.", default="UTC")
    missed: Literal["latest", "all", "none"] = about("Fired after downtime.", default="latest")
    overlap: bool = about("Whether a run may begin before the last has ended.", default=False)

    def __post_init__(self) -> None:
        """Python's arguments come here with no validation before."""
        if (self.cron is None) == (self.every is None):
            raise BadFields({"cron": "give either `cron`, as in '0 2 * * *', or `every`"})
        faults = {
            "cron": None if self.cron is None else _fault_of_cron(self.cron),
            "every": None if self.every is None else _fault_of_every(self.every),
            "zone": _fault_of_zone(self.zone),
        }
        if self.every is not None and self.zone != "UTC":
            faults["zone"] = "does nothing for `every`, which follows no wall clock; use `cron`"
        if self.missed not in list(Missed):
            faults["missed"] = f"must be 'latest', 'all' or 'none', not {self.missed!r:.80}"
        if type(self.overlap) is not bool:
            faults["overlap"] = f"must be True or False, not {self.overlap!r:.80}"
        if found := {key: fault for key, fault in faults.items() if fault}:
            raise BadFields(found)

    def terms(self, name: str) -> ScheduleTerms:
        cron, every_ms = self.cron and _tidied(self.cron), self.every and 1000 * self.every
        timing = Timing(cron, every_ms, self.zone)
        return ScheduleTerms(name, timing, Missed(self.missed), self.overlap, clock.now())


def fault_of_name(name: str) -> str | None:
    if _NAME.fullmatch(name) and len(name) <= _MAX_NAME_CHARS:
        return None
    return (
        f"begins the id of each scheduled run, so write it with up to {_MAX_NAME_CHARS} letters, "
        "digits, or any of _.:-"
    )


def faults_of_scheduled(name: str, input_types: Mapping[str, str]) -> dict[str, str]:
    """Of a definition that has a schedule, by key."""
    faults = {"name": fault} if (fault := fault_of_name(name)) else {}
    if input_types.get(TIME_INPUT, "string") != "string":
        faults["inputs"] = f"`{TIME_INPUT}` is given the schedule's time, so make it a string"
    return faults


def _tidied(cron: str) -> str:
    return _NICKNAMES.get(cron.strip().lower()) or " ".join(cron.upper().split())


def _fault_of_cron(cron: object) -> str | None:
    from cronsim import CronSimError

    if not isinstance(cron, str) or len(cron) > _MAX_CRON_CHARS:
        return f"must be a text of {_FIELDS}; not {cron!r:.80}. For an interval, use `every`"
    if len((text := _tidied(cron)).split()) != 5:
        return f"{cron!r:.80} needs five fields: {_FIELDS}. For seconds, use `every`"
    try:
        if next_time(Timing(text, None, "UTC"), clock.now()) is None:
            return f"{cron!r:.80} never comes; check its days and months"
    except CronSimError as error:
        return f"{cron!r:.80} has a {str(error).lower()}. Its fields are {_FIELDS}"
    return None


def _fault_of_every(every: object) -> str | None:
    if type(every) is int and 1 <= every <= MAX_EVERY_SECONDS:
        return None
    return f"must be whole seconds, from 1 second to 366 days; not {every!r:.80}"


def _fault_of_zone(zone: object) -> str | None:
    if not isinstance(zone, str):
        return f"must be a zone's name, as in 'Europe/Paris'; not {zone!r:.80}"
    if zone == "localtime":
        return "must mean the same on every host; name it, as in 'Europe/Paris'"
    try:
        zone_of(zone)
    except (LookupError, OSError, ValueError, TypeError):
        from difflib import get_close_matches
        from zoneinfo import available_timezones

        names = {each.lower(): each for each in available_timezones() - {"localtime"}}
        near = get_close_matches(zone[:80].lower(), names, 1)
        remedy = f"The nearest is {names[near[0]]!r}" if near else "Write it as in 'Europe/Paris'"
        return f"{zone!r:.80} is not a time zone. {remedy}"
    return None
