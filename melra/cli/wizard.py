"""The questions of `melra setup`. Enter takes the suggestion, and only the last one writes."""

import os
from dataclasses import replace
from pathlib import Path

from melra.agents.apps import APPS, GENERIC
from melra.agents.host import Host
from melra.agents.setup import Setup
from melra.agents.target import Target
from melra.cli.prompts import confirm, read_line
from melra.cli.session import Session
from melra.cli.stopping import Interrupted
from melra.core.values import Mode
from melra.errors import ConfigurationError


def target_for(session: Session, workspace: Path | None, mode: str | None) -> Target:
    return Target.of(session.settings, os.environ, workspace, Mode(mode) if mode else None)


def choose_workspace(session: Session, mode: str | None, allows_broad: bool) -> Target:
    session.screen.prose("An agent gets one folder. It reads there freely, and asks to change it.")
    suggestion = session.settings.workspace or os.path.realpath(os.curdir)
    while True:
        reply = _ask(session, f"Workspace [{suggestion}]: ")
        try:
            target = target_for(session, Path(reply or suggestion), mode)
        except ConfigurationError as error:
            if error.code not in ("workspace_invalid", "path_invalid"):
                raise
            session.screen.prose((error.message, "red"))
            continue
        if not target.breadth or allows_broad or accepts_breadth(session, target):
            return target


def accepts_breadth(session: Session, target: Target) -> bool:
    warning = f"{target.workspace} {target.breadth}. An agent could read all of it without asking."
    session.screen.prose((warning, "yellow"))
    return _agrees(session, "Use it anyway?")


def choose_clients(session: Session, host: Host) -> tuple[str, ...]:
    installed = [app.name for app in host.installed()]
    others = [name for name in APPS if name not in installed]
    rows = [("Installed", ", ".join(installed) or "none found")]
    rows += [("Others", ", ".join([*others, f"or {GENERIC} to print the entry"]))]
    session.screen.say()
    session.screen.table(("", ""), [((label, "dim"), names) for label, names in rows])
    while True:
        reply = _ask(session, f"Apps [{'all installed' if installed else GENERIC}]: ")
        names = reply.lower().replace(",", " ").split() or installed or [GENERIC]
        unknown = [name for name in names if name not in (*APPS, GENERIC)]
        if not unknown:
            return tuple(names)
        session.screen.prose((f"{unknown[0]} is not one of the names above.", "red"))


def choose_exclusive(session: Session, clients: tuple[str, ...]) -> bool:
    titles = [app.title for app in APPS.values() if app.name in clients and app.own_tools]
    if not titles:
        return False
    session.screen.say()
    session.screen.prose(
        f"{' and '.join(titles)} can also run commands, change files and browse without MELRA."
    )
    return _agrees(session, "Switch those tools off?")


def choose_mode(session: Session, target: Target) -> Target:
    if target.states_mode:
        return target
    session.screen.say()
    session.screen.prose(
        "Usually the agent is trusted to ask you before it approves a change. In enforced mode "
        "only you can approve, with `melra approve` or `melra console`."
    )
    if not _agrees(session, "Use enforced mode?"):
        return target
    return replace(target, settings=replace(target.settings, mode=Mode.ENFORCED), states_mode=True)


def offer(session: Session, planned: Setup) -> Setup:
    """Shows the changes, and makes them if the person agrees."""
    from melra.cli.render.setup import show_outcome, show_plan

    session.screen.say()
    show_plan(session.screen, planned.view())
    session.screen.say()
    outcome = planned.written() if _agrees(session, "Make these changes?") else planned
    show_outcome(session.screen, outcome.view())
    return outcome


def _agrees(session: Session, question: str) -> bool:
    return confirm(session, question, _ask)


def _ask(session: Session, prompt: str) -> str:
    """The end of input is not Enter here, or it would take every suggestion."""
    try:
        reply = read_line(session, prompt)
    except KeyboardInterrupt:
        session.screen.say()
        reply = None
    if reply is None:
        raise Interrupted("nothing was changed")
    return reply.replace("\0", "").strip()
