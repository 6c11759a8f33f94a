"""`melra launch`."""

import shlex
from pathlib import Path

import click

from melra.cli.declaring import command
from melra.cli.session import Session
from melra.cli.setup import accepted_target, broad_option, mode_option, workspace_option
from melra.cli.text import remark


@command()
@click.argument("agent", type=click.Choice(["claude-code"]), required=False, metavar="claude-code")
@click.argument("arguments", nargs=-1, metavar="[-- ARGUMENT...]")
@workspace_option
@mode_option
@broad_option
@click.option("--dry-run", is_flag=True, help="Show the command, and start nothing.")
def launch(
    session: Session,
    agent: str | None,
    arguments: tuple[str, ...],
    workspace: Path | None,
    mode: str | None,
    allows_broad: bool,
    dry_run: bool,
) -> None:
    """Start an agent app whose every effect goes through MELRA.

    Claude Code keeps only its tools for reading, and MELRA is its only server. Interpreters and
    package runners are not allowed, unless your policy lists them. What follows -- goes to the app.

    \b
    melra launch claude-code
    melra launch claude-code --mode enforced -- "tidy up the changelog"
    """
    from melra.agents.claude_code import Launch

    if agent is None:
        raise click.UsageError("Name the app: claude-code.")
    target = accepted_target(session, workspace, mode, allows_broad)
    planned = Launch.plan(target, arguments)
    for warning in target.warnings():
        remark(f"warning: {warning}")
    if not dry_run:
        planned.become()
    view = planned.view()
    session.show(view, lambda screen: screen.say(shlex.join(view["command"])))
