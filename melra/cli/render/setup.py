"""What `melra setup` would do, and what it did."""

import json
from collections.abc import Iterator

from melra.cli.render.screen import Piece, Screen
from melra.shown import Json

_PLANNED = {"add": "to add", "update": "to update", "none": "up to date", "skip": "left alone"}
_DONE = _PLANNED | {"add": "added", "update": "updated"}
_STYLES = {"add": "green", "update": "green", "none": "dim", "skip": "red"}
_FIRST_POLICY = "Changes need approval, and localhost is closed. The command line uses it too."


def show_setup(screen: Screen, view: Json) -> None:
    show_plan(screen, view)
    _show_next(screen, view)


def show_plan(screen: Screen, view: Json) -> None:
    screen.say("Workspace ", (view["workspace"], "bold"), f", in {view['mode']} mode")
    screen.say()
    _show_files(screen, view, with_notes=True)
    for warning in view["warnings"]:
        screen.say()
        screen.prose((warning, "yellow"))


def show_outcome(screen: Screen, view: Json) -> None:
    """After the plan has been shown."""
    if view["written"]:
        screen.say()
        _show_files(screen, view, with_notes=False)
    _show_next(screen, view)


def _show_files(screen: Screen, view: Json, *, with_notes: bool) -> None:
    """Paths are not wrapped, so that they can be copied."""
    words = _DONE if view["written"] else _PLANNED
    policy = {"title": "Policy", **view["policy"]}
    if policy["action"] == "add":
        policy["notes"] = [_FIRST_POLICY]
    items = [policy, *view["clients"]]
    width = max(len(item["title"]) for item in items)
    for item in items:
        action = item["action"]
        word = "kept" if item is policy and action == "none" else words[action]
        screen.say(f"{item['title']:<{width}}  ", (f"{word:<10}  ", _STYLES[action]), item["file"])
        if details := list(_details(item, with_notes)):
            screen.table(("", ""), [(" " * width, each) for each in details])


def _details(item: Json, with_notes: bool) -> Iterator[Piece]:
    if error := item.get("error"):
        yield error["message"].removeprefix(item["file"]).lstrip(",: "), "red"
    if backup := item.get("backup"):
        yield f"The old file is beside it, as {backup.rpartition('/')[2]}", "dim"
    if with_notes:
        if tools := item.get("switchedOff"):
            yield f"Switches off {', '.join(tools)}."
        yield from item.get("notes", ())


def _show_next(screen: Screen, view: Json) -> None:
    if "mcpServers" in view:
        screen.say()
        screen.say("For any other app:")
        # With all that is not ASCII escaped, what is shown is what should be pasted.
        screen.say(json.dumps({"mcpServers": view["mcpServers"]}, indent=2), multiline=True)
    changed = [each["title"] for each in view["clients"] if each["action"] in ("add", "update")]
    if "next" in view:
        screen.say()
        screen.say("Nothing was changed. To make these changes:")
        screen.say("  ", (view["next"][0]["command"], "bold"))
    elif changed:
        screen.say()
        screen.prose(f"Restart {', '.join(changed)}, then look for the tools of `melra`.")
