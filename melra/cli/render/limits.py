"""Limits: their terms, who holds them, and who waits."""

from shlex import quote

from melra.api.exits import Exit
from melra.api.lookup import short
from melra.cli.render.holdups import span
from melra.cli.render.screen import Piece, Screen, local, styled
from melra.cli.render.tasks import show_exits
from melra.shown import Json

_MORE = ("There are more; raise --limit.", "dim")


def show_limits(screen: Screen, listing: Json) -> None:
    if not (limits := listing["limits"]):
        screen.say("No limit has been used.")
        return
    rows = [(each["name"], *_counts(each), _terms(each)) for each in limits]
    screen.table(("limit", "held", "started", "waiting", "allows"), rows)
    if listing["truncated"]:
        screen.say(_MORE)
    if limits[0]["waiting"]:
        command = f"melra limits {quote(limits[0]['name'])}"
        show_exits(screen, [Exit(command, "see who holds it, and who waits")])


def show_limit(screen: Screen, view: Json) -> None:
    screen.prose((view["name"], "bold"), f"  allows {_terms(view)}")
    for title, key, total in (
        ("Holders", "holders", view["held"] + view["started"]),
        ("Waiters, in order", "waiters", view["waiting"]),
    ):
        screen.say()
        screen.say((title, "bold"), (f"  {total:,}", "dim"))
        if view[key]:
            screen.table(("run", "status", "task", ""), map(_row, view[key]))
    if view["truncated"]:
        screen.say(_MORE)


def _terms(view: Json) -> str:
    parts = [f"{view['concurrency']:,} at a time"] if "concurrency" in view else []
    parts += [f"{view['rate']:,} in any {span(view['perMs'])}"] if "rate" in view else []
    return ", and ".join(parts)


def _counts(view: Json) -> tuple[Piece, ...]:
    return (
        f"{view['held']:,}" if "concurrency" in view or view["held"] else "",
        f"{view['started']:,}" if "rate" in view else "",
        (f"{view['waiting']:,}", "yellow" if view["waiting"] else ""),
    )


def _row(place: Json) -> tuple[Piece, ...]:
    until = f" until {local(place['until'], '%Y-%m-%d %H:%M:%S')}" if "until" in place else ""
    notes = [f"rate{until}"] if place["of"] == "rate" else [f"kept for it{until}"] * bool(until)
    notes += (f"{key} {place[key]}" for key in ("priority", "key") if key in place)
    run, task = (short(place.get(key, "")) for key in ("workflowId", "taskId"))
    return run, styled(place.get("workflowStatus", "")), task, ", ".join(notes)
