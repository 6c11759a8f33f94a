"""A server's addresses, and its clients."""

from typing import Any

from melra.api.lookup import short
from melra.cli.render.screen import Screen, local

_LABELS = {"url": "MCP", "socket": "Socket", "token": "Token", "console": "Console"}
_STYLES = {"approved": "green", "revoked": "red", "registered": "dim"}


def show_serving(screen: Screen, shown: dict[str, str]) -> None:
    screen.say("Serving ", (shown["workspace"], "bold"), ". Ctrl-C stops it.")
    for key, label in _LABELS.items():
        if key in shown:
            screen.say((f"  {label:<9}", "dim"), shown[key])


def show_console(screen: Screen, shown: dict[str, str]) -> None:
    screen.say("The console for ", (shown["home"], "bold"), ". Ctrl-C stops it.")
    show_link(screen, shown["link"])
    screen.say(("  The link works once. Press Enter for another.", "dim"))


def show_link(screen: Screen, link: str) -> None:
    screen.say("  ", (link, "cyan"))


def show_clients(screen: Screen, clients: list[dict[str, Any]]) -> None:
    if not clients:
        screen.say("No app has signed in with OAuth.")
        return
    rows = (
        (
            short(each["id"]),
            (each["status"], _STYLES[each["status"]]),
            local(each.get("revokedAt") or each.get("approvedAt") or each["registeredAt"]),
            f"{each['name']}, in {each['workspace']}",
        )
        for each in clients
    )
    screen.table(("client", "status", "since", "app"), rows)
