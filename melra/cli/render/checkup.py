"""What `doctor` and `probe` have found."""

from typing import Any

from melra.cli.render.screen import Piece, Screen, count

_STYLES = {"ok": "green", "warn": "yellow", "fail": "bold red"}
_STYLES |= {"closed": "green", "untested": "yellow", "open": "bold red"}
_HOLDS = {True: ("yes", "green"), False: ("no", "yellow"), None: ("-", "dim")}
_PROTECTIONS = {
    "noCapabilities": "no capabilities",
    "noNewPrivileges": "no_new_privs",
    "seccomp": "seccomp",
    "readOnlyRoot": "read-only root",
    "homeHidden": "home hidden",
}


def show_diagnosis(screen: Screen, view: dict[str, Any]) -> None:
    _show_checks(screen, view["checks"])
    own, commands = view["protections"]["process"], view["protections"].get("commands", {})
    rows: list[tuple[Piece, ...]] = [
        (title, _HOLDS[own.get(key)], _HOLDS[commands.get(key)])
        for key, title in _PROTECTIONS.items()
    ]
    screen.say()
    screen.table(("protection", "this process", "its commands"), rows)
    if fixes := [each for each in view["checks"] if "fix" in each]:
        screen.say()
        screen.say(("To mend", "bold"))
    for each in fixes:
        screen.say((f"  # {each['name']}", "dim"))
        screen.say((f"  {each['fix']}", "cyan"))
    screen.say()
    statuses = [each["status"] for each in view["checks"]]
    if view["ready"]:
        screen.say(("Ready", "bold green"), f", with {count(statuses.count('warn'), 'warning')}.")
    else:
        screen.say(("Not ready", "bold red"), f": {count(statuses.count('fail'), 'check')} failed.")


def show_probing(screen: Screen, view: dict[str, Any]) -> None:
    _show_checks(screen, view["checks"])
    screen.say()
    if view["open"]:
        screen.prose(("An agent here can act without MELRA.", "bold red"))
    else:
        screen.prose(
            ("Nothing that was tried worked.", "bold green"),
            " Run the same command outside the box too: a mistyped path or target is also closed.",
        )


def _show_checks(screen: Screen, checks: list[dict[str, str]]) -> None:
    rows = [((e["status"], _STYLES[e["status"]]), e["name"], e["detail"]) for e in checks]
    screen.table(("", "", ""), rows)
