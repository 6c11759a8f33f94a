"""On a run's page: its parent, children, forks and messages."""

from melra.api.lookup import short
from melra.cli.render.holdups import waiting
from melra.cli.render.screen import Piece, Screen, count, styled
from melra.cli.render.values import show_value
from melra.shown import Json

_MAX_CHILDREN = 10


def show_lineage(screen: Screen, view: Json) -> None:
    facts = [f"child of {view['parentId']}"] if "parentId" in view else []
    if source := view.get("forkedFrom"):
        facts.append(f"forked from {source['id']} at {source['at']}")
    if forks := view.get("forkedAs"):
        facts.append(f"forked as {', '.join(map(short, forks))}")
    if history := view.get("history"):
        facts.append(f"continued as new {count(history, 'time')}; this is its latest history")
    for fact in facts:
        screen.prose((fact, "dim"))


def show_children(screen: Screen, view: Json) -> None:
    rows: list[list[Piece]] = [
        [short(each["id"]), styled(each["status"]), _about(each)]
        for each in view.get("children", ())[:_MAX_CHILDREN]
    ]
    if rows:
        screen.say()
        screen.table(("child", "status", "name"), rows)
    if more := view.get("childCount", 0) - len(rows):
        screen.say((f"and {more:,} more", "dim"))


def show_inbox(screen: Screen, view: Json) -> None:
    if inbox := view.get("inbox"):
        topics = ", ".join(f"{number:,} on {topic}" for topic, number in inbox["topics"].items())
        screen.say()
        screen.prose((f"{count(inbox['unreceived'], 'message')} not received: ", "yellow"), topics)
        for message in inbox.get("messages", ()):
            show_value(screen, message["topic"], message["value"])


def tie_of_node(view: Json) -> str:
    match view:
        case {"waitsFor": {"kind": "message" | "child"} as awaited}:
            return waiting(awaited)
        case {"childId": child_id}:
            return f"child {short(child_id)}"
        case {"to": to, "topic": topic}:
            return f"to {short(to)} on {topic}"
        case {"topic": topic}:
            return f"on {topic}"
        case {"topics": topics}:
            return f"on {' or '.join(topics)}"
    return ""


def _about(child: Json) -> str:
    notes = [f"({key})" for key in ("detached", "inherited") if key in child]
    return " ".join([child["name"], *notes])
