"""What a fork will do, and what a replay against new code has found."""

from collections.abc import Sequence

from melra.api.exits import Exit
from melra.api.lookup import short
from melra.cli.render.screen import Piece, Screen, count, styled
from melra.cli.render.tasks import show_exits
from melra.shown import Json

_MAX_NAMES = 20
_MAX_RUNS_OF_A_REASON = 5
_FATES = {
    "inherited": ("Inherited", "green"),
    "runsAgain": ("Will run again", "cyan"),
    "inheritedIfSame": ("Took effect, and will be inherited if asked for as before", "green"),
    "repeated": ("Took effect, and will be done a second time", "yellow"),
    "needsRepeat": ("Took effect in part, and will suspend it without --repeat", "red"),
}
_COUNTS = {
    "passed": ("can go on", "green"),
    "failed": ("would not", "red"),
    "unchecked": ("not fully checked", "yellow"),
    "skipped": ("skipped", "dim"),
}


def show_fork(screen: Screen, view: Json, exits: Sequence[Exit]) -> None:
    source = view["forkedFrom"]
    screen.say()
    screen.prose((view["name"], "bold"), "  ", styled(view["status"]))
    screen.say(("run ", "dim"), view["id"])
    screen.prose((f"forked from {source['id']} at {source['at']}", "dim"))
    screen.say()
    for key, (words, style) in _FATES.items():
        if (names := view["fork"][key]) or key in ("inherited", "runsAgain"):
            screen.prose((f"{words}: ", style), _some(names, _MAX_NAMES) or "nothing")
    show_exits(screen, exits)


def show_rehearsal(screen: Screen, report: Json) -> None:
    """One mistake tends to break many runs in the same way, so those are shown together."""
    alike: dict[tuple[str, str, str], list[str]] = {}
    for run in report["workflows"]:
        note = " (suspended already)" * (run["status"] == "suspended")
        kind = run["outcome"], run.get("name", "?"), run["reason"]
        alike.setdefault(kind, []).append(short(run["id"]) + note)
    for (outcome, name, reason), ids in list(alike.items())[:_MAX_NAMES]:
        screen.prose((f"{name}  ", "bold"), _some(ids, _MAX_RUNS_OF_A_REASON))
        screen.prose("  ", (reason, _COUNTS[outcome][1]))
        screen.say()
    if len(alike) > _MAX_NAMES:
        screen.say(("There are more; --json shows them all.", "dim"))
    for other in report["otherApps"][:_MAX_NAMES]:
        runs = count(other["runs"], "run")
        screen.prose((f"Skipped as another app's: {runs} of {other['source']}", "dim"))
    pieces: list[Piece] = []
    for key, (words, style) in _COUNTS.items():
        if report[key]:
            pieces += [", " if pieces else "", (f"{report[key]:,} {words}", style)]
    if total := sum(report[key] for key in _COUNTS):
        screen.prose((f"{count(total, 'run')}: ", "bold"), *pieces, ".")
    else:
        screen.say("There is no unfinished Python run to check.")
    show_exits(screen, [Exit(each["command"], each["why"]) for each in report["next"]])


def _some(names: Sequence[str], most: int) -> str:
    more = len(names) - most
    return ", ".join(names[:most]) + (f", and {more:,} more" if more > 0 else "")
