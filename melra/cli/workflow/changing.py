"""For code that changes: checking it against the runs under way, and forking one that has ended."""

import sys
from functools import partial

import click

from melra.cli.allowing import allow_needs_option, require_leave
from melra.cli.arguments import apps_option, load_apps
from melra.cli.completion import run_ids
from melra.cli.declaring import command
from melra.cli.session import Session
from melra.cli.text import stdout_to_stderr
from melra.cli.workflow.common import UNFINISHED, run_argument
from melra.core.machines.run import ENDED


@command()
@run_argument(*ENDED)
@click.option("--at", required=True, metavar="NODE", help="The first node to run again.")
@click.option("--id", "new_id", metavar="RUN", help="The fork's id. A known one shows that fork.")
@click.option(
    "--repeat", metavar="NODE", multiple=True, help="Make this change a second time. Repeatable."
)
@allow_needs_option
def fork(
    session: Session,
    run: str,
    at: str,
    new_id: str | None,
    repeat: tuple[str, ...],
    allow_needs: bool,
) -> None:
    """Plan a new run that goes on from a node of one that has ended.

    Nothing executes. It inherits every result from before NODE. From there reads run again, and a
    change that took effect is inherited if it is asked for in the same way.

    \b
    melra workflow fork o-42 --at 'quote#1' --id o-42b
    melra workflow fork o-42 --at 'quote#1' --repeat 'charge#1'
    """
    from melra.api import forking
    from melra.api.exits import exits_of_run
    from melra.api.views.forks import fork_view
    from melra.api.views.runs import run_view

    source = session.open_run(run).state
    leave = partial(require_leave, session, allow_needs)
    state = forking.fork(session.runtime, source.id, at, new_id, repeat, leave).state
    view = run_view(state) | {"fork": fork_view(source, state)}
    session.show(view, lambda screen: screen.fork(view, exits_of_run(state)))


@command()
@click.argument("runs", metavar="[RUN]...", nargs=-1, shell_complete=run_ids(*UNFINISHED))
@apps_option
@click.option("--name", metavar="NAME", help="Only the runs of this workflow.")
def replay(session: Session, runs: tuple[str, ...], apps: tuple[str, ...], name: str | None) -> int:
    """Check new code against the runs that have not ended.

    It replays each one's body with the code of --app. No step executes, and nothing is written.
    Exits 2 if any would diverge, hit a bug, or find its workflow gone.

    \b
    melra workflow replay --app pipeline.py
    melra workflow replay o-42 o-43 --app /srv/shop/releases/42/pipeline.py
    """
    from melra.api.rehearsing import rehearse_runs

    if not any(apps):
        raise click.UsageError("Name the code to check, with --app FILE.")
    run_ids = [session.run_id(each) for each in runs]
    was, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        modules = load_apps(apps)
        with stdout_to_stderr():
            report = rehearse_runs(session.runtime, modules, run_ids, name)
    finally:
        sys.dont_write_bytecode = was
    session.show(report, lambda screen: screen.rehearsal(report))
    return 2 if report["failed"] else 0
