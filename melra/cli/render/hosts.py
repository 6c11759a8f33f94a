"""A store's hosts, and retiring one."""

from melra.api.exits import MAX_WAITS_SHOWN, Exit
from melra.cli.render.screen import Piece, Screen, count, local
from melra.cli.render.tasks import show_exits
from melra.shown import Json


def show_hosts(screen: Screen, listing: Json) -> None:
    rows: list[tuple[Piece, ...]] = [
        (
            host["name"] + " (this one)" * host["isThisHost"],
            ("alive", "green") if host["alive"] else ("none", "dim"),
            local(host["lastSeenAt"]) if "lastSeenAt" in host else "",
            _work_of(host),
        )
        for host in listing["hosts"]
    ]
    if rows:
        screen.table(("host", "process", "last seen", "work"), rows)
    else:
        screen.say("No worker has started on this store, and no host has left anything.")
    if listing["truncated"]:
        more = f"There are {listing['total']:,}; `melra hosts list --limit N` shows more."
        screen.say((more, "dim"))
    _show_next(screen, listing)


def show_host_at_stake(screen: Screen, host: Json, danger: str) -> None:
    seen = f"  last seen {local(host['lastSeenAt'])}" if "lastSeenAt" in host else ""
    screen.say((host["name"], "bold"), (seen, "dim"))
    screen.prose(f"It has left {_work_of(host)}.")
    screen.prose((danger, "yellow"))


def show_retirement(screen: Screen, view: Json) -> None:
    if changed := len(view["retiredIn"]):
        where = "1 run or lone task" if changed == 1 else f"{changed:,} runs and lone tasks"
        screen.prose("Retired ", (view["host"], "bold"), f" in {where}.")
        screen.prose("A worker or a resume now settles each task that a check or a probe can.")
    else:
        screen.prose((view["host"], "bold"), " has left nothing that is still to be retired.")
    _show_next(screen, view)


def _work_of(host: Json) -> str:
    parts = (
        host["running"] and f"{count(host['running'], 'task')} running",
        host["inDoubt"] and f"{count(host['inDoubt'], 'task')} in doubt",
        host["permits"] and count(host["permits"], "permit"),
        host["pinned"] and f"{count(host['pinned'], 'run')} pinned to it",
    )
    return ", ".join(filter(None, parts)) + " (retired)" * bool(host["retired"])


def _show_next(screen: Screen, view: Json) -> None:
    show_exits(
        screen, [Exit(each["command"], each["why"]) for each in view["next"][:MAX_WAITS_SHOWN]]
    )
    if (more := len(view["next"]) - MAX_WAITS_SHOWN) > 0:
        screen.say((f"  and {more:,} more; --json shows them all.", "dim"))
