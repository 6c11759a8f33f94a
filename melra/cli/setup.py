"""`melra setup`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from melra.agents.apps import APPS, GENERIC
from melra.cli.declaring import command
from melra.cli.session import Session
from melra.errors import ConfigurationError, MelraError

if TYPE_CHECKING:
    from melra.agents.setup import Setup
    from melra.agents.target import Target

workspace_option = click.option(
    "--workspace",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="What the agent works on.  [default: MELRA_WORKSPACE, or this directory]",
)
mode_option = click.option(
    "--mode",
    type=click.Choice(["developer", "enforced"]),
    help="In enforced mode only you can approve a change, not the agent.",
)
broad_option = click.option(
    "--allow-broad-workspace",
    "allows_broad",
    is_flag=True,
    help="Accept your home directory, or one above it, as the workspace.",
)


@command()
@click.option(
    "--client",
    "clients",
    type=click.Choice([*APPS, GENERIC]),
    metavar="NAME",
    multiple=True,
    help=f"Repeatable: {', '.join(APPS)}; or {GENERIC}, which prints the entry.  "
    "[default: those that are installed]",
)
@click.option("--write", is_flag=True, help="Make the changes, without asking.")
@workspace_option
@click.option(
    "--project",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    metavar="DIR",
    help="Where claude-code, continue and vscode keep their file.  [default: the workspace]",
)
@mode_option
@click.option("--exclusive", is_flag=True, help="Switch off openclaw's and hermes's own tools.")
@broad_option
def setup(
    session: Session,
    clients: tuple[str, ...],
    write: bool,
    workspace: Path | None,
    project: Path | None,
    mode: str | None,
    exclusive: bool,
    allows_broad: bool,
) -> None:
    """Register MELRA with your agent apps.

    It also writes a policy, if there is none. On a terminal it asks before it changes anything.
    Elsewhere, without --write, it only shows what it would do.

    \b
    melra setup
    melra setup --client cursor --client codex --write
    melra setup --client openclaw --exclusive --mode enforced --write
    melra setup --client generic
    """
    from melra.agents.host import Host
    from melra.agents.setup import Setup
    from melra.cli import wizard

    asks = session.can_ask and not write
    is_wizard = asks and not clients
    if is_wizard and workspace is None:
        target = wizard.choose_workspace(session, mode, allows_broad)
    else:
        target = accepted_target(session, workspace, mode, allows_broad)
    host = Host(os.environ, project or target.workspace)
    if is_wizard:
        clients = wizard.choose_clients(session, host)
        exclusive = exclusive or wizard.choose_exclusive(session, clients)
        target = wizard.choose_mode(session, target)
    clients = clients or tuple(app.name for app in host.installed()) or (GENERIC,)
    if exclusive and not any(name in APPS and APPS[name].own_tools for name in clients):
        raise click.UsageError("--exclusive goes with --client openclaw or --client hermes.")

    planned = Setup.plan(target, host, clients, exclusive=exclusive)
    if asks and planned.is_needed:
        outcome = wizard.offer(session, planned)
    else:
        outcome = planned.written() if write else planned
        view = outcome.view()
        session.show(view, lambda screen: screen.setup(view))
    _fail_if_incomplete(session, outcome)


def accepted_target(
    session: Session, workspace: Path | None, mode: str | None, allows_broad: bool
) -> "Target":
    from melra.cli import wizard

    target = wizard.target_for(session, workspace, mode)
    if not target.breadth or allows_broad:
        return target
    if session.can_ask and wizard.accepts_breadth(session, target):
        return target
    raise ConfigurationError(
        "workspace_too_broad",
        f"the workspace {target.workspace} {target.breadth}, and an agent could read all of it "
        "without asking. Name a project with --workspace, or add --allow-broad-workspace",
    )


def _fail_if_incomplete(session: Session, outcome: "Setup") -> None:
    if errors := [change.error for change in outcome.changes if change.error]:
        names = ", ".join(change.app.title for change in outcome.changes if change.error)
        # On a terminal the page has just given the reasons.
        reasons = [] if session.for_people else [each.message for each in errors]
        summary = f"MELRA cannot be registered with {names}" + (":" if reasons else "; see above")
        raise MelraError(errors[0].code, "\n  ".join([summary, *reasons]))
