"""Schedules, and the occurrences that a command has enqueued."""

from collections.abc import Sequence
from shlex import quote

from melra.api.exits import Exit
from melra.cli.render.screen import Piece, Screen, count, local, styled
from melra.cli.render.tasks import show_exits
from melra.shown import Json

_UNITS = (("d", 86_400), ("h", 3600), ("min", 60), ("s", 1))
# With the reader's zone, since the schedule's own is shown beside it.
_TO_THE_SECOND = "%Y-%m-%d %H:%M:%S %Z"


def show_schedules(screen: Screen, schedules: Sequence[Json]) -> None:
    if not schedules:
        screen.prose("No schedules. A worker declares those of its --app and --schedule files.")
    for number, each in enumerate(schedules):
        if number:
            screen.say()
        status = (each["status"], "green") if "nextAt" in each else styled(each["status"])
        screen.say((each["name"], "bold"), "  ", status)
        _field(screen, "when", _when(each))
        if "pausedAt" in each:
            _field(screen, "paused", local(each["pausedAt"], _TO_THE_SECOND))
        if last := each.get("last"):
            outcome = styled(last["status"]) if "status" in last else ("not fired", "yellow")
            _field(screen, "last", local(last["at"], _TO_THE_SECOND), "  ", outcome)
        if "nextAt" in each:
            _field(screen, "next", local(each["nextAt"], _TO_THE_SECOND))
    paused = (each["name"] for each in schedules if each["status"] == "paused")
    show_exits(screen, [Exit(f"melra schedule resume {quote(n)}", "fire again") for n in paused])


def show_occurrences(screen: Screen, fired: Json) -> None:
    new, known = fired["enqueued"], fired["known"]
    if len(new) > 1:
        screen.prose(f"Enqueued {count(len(new), 'run')}, from {new[0]} to {new[-1]}.")
    elif new:
        screen.prose(f"Enqueued {new[0]}.")
    elif not known:
        screen.prose(f"{fired['schedule']} has no occurrence in that time.")
    if known:
        screen.prose(f"{count(len(known), 'occurrence')} had fired already.")
    if early := fired["early"]:
        what = f"{count(early, 'occurrence')} of the future will run now, and not again when due."
        screen.prose((what, "yellow"))
    if new:
        command = f"melra workflow inspect {quote(new[-1])}"
        show_exits(screen, [Exit(command, "see how it goes, once a worker has taken it")])


def _field(screen: Screen, name: str, *value: Piece) -> None:
    screen.prose((f"  {name:<8}", "dim"), *value)


def _when(schedule: Json) -> str:
    if seconds := schedule.get("every"):
        timing = next(f"every {seconds // n} {unit}" for unit, n in _UNITS if not seconds % n)
    else:
        timing = f"{schedule['cron']} in {schedule['zone']}"
    overlap = "may overlap" if schedule["overlap"] else "one at a time"
    return f"{timing}, {overlap}, missed: {schedule['missed']}"
