"""Looking at runs, which changes nothing."""

import click

from melra.cli.arguments import WholeNumber, limit_option, page_size, status_option
from melra.cli.completion import runs_or_files
from melra.cli.declaring import command
from melra.cli.session import Session
from melra.cli.workflow.common import run_argument
from melra.cli.workflow.launching import label_option, since_option
from melra.core.machines.run import RunStatus


@command("list")
@status_option(RunStatus)
@click.option("--name", metavar="NAME", help="Only those of this workflow or definition.")
@label_option("Only those with this label. Repeatable.")
@since_option
@limit_option
def list_(
    session: Session,
    status: str | None,
    name: str | None,
    labels: tuple[tuple[str, str], ...],
    since: int | None,
    limit: int | None,
) -> None:
    """List runs, newest first.

    \b
    melra workflow list --status failed --limit 5
    melra workflow list --name checkout --label shop=paris --since 12h
    """
    from melra.api.finding import RunFilter
    from melra.api.listings import list_runs
    from melra.core.values import is_text

    if name is not None and not is_text(name):
        raise click.BadParameter("it is not valid text.", param_hint="'--name'")
    runtime, wanted = session.runtime, RunFilter(status, name, labels, since)
    window = wanted.window(runtime.journal.keys, page_size(session, limit))
    listing = list_runs(runtime, window, name=name)
    if session.for_people:
        from melra.api.overview import for_a_terminal

        listing = for_a_terminal(runtime, listing, "workflows")
    session.show(listing, lambda screen: screen.runs(listing))


@command()
@run_argument()
@click.option(
    "--reveal", is_flag=True, help="Show each node's exact request and result, and the outputs."
)
def inspect(session: Session, run: str, reveal: bool) -> None:
    """Show a run and its nodes.

    \b
    melra workflow inspect release-42
    melra workflow inspect release-42 --reveal | jq .outputs
    """
    from melra.api.children import look_at_children
    from melra.api.output.transcripts import add_tracebacks
    from melra.api.views.runs import run_view

    state, journal = session.open_run(run).state, session.runtime.journal
    children = look_at_children(journal, state)
    view = run_view(state, reveal=reveal, outputs=reveal, children=children)
    add_tracebacks(journal, state, view, reveal=reveal)
    session.show(
        view,
        lambda screen: screen.run(
            state, view, exact=reveal, task_ids=True, children=children.states
        ),
    )


@command()
@run_argument()
@click.option("--after", type=WholeNumber(0), default=0, help="Begin after this sequence.")
def events(session: Session, run: str, after: int) -> None:
    """Show a run's events, in order.

    \b
    melra workflow events release-42 --after 20
    """
    from melra.api.views.events import event_view

    stream = session.open_run(run)
    after = min(after, stream.state.sequence)
    with session.runtime.journal.read() as reader:
        shown = [event_view(stream.state, record) for record in stream.records(reader, after)]
    session.show({"events": shown}, lambda screen: screen.events(shown, stream.state))


@command()
@click.argument("subject", metavar="FILE|RUN", shell_complete=runs_or_files)
def graph(session: Session, subject: str) -> None:
    """Draw a definition or a run, in Mermaid.

    A run's nodes show their statuses. It prints Mermaid when piped too; --json wraps it.

    \b
    melra workflow graph release.yaml
    melra workflow graph release-42 > release.mmd
    """
    from melra.api.graphs import graph_of

    session.show_source("mermaid", graph_of(subject, lambda: session.runtime))
