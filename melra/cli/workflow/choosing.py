"""Choosing what a command acts on: one run by its id, or many by filters."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from melra.cli.completion import run_ids
from melra.cli.driving import Driving
from melra.cli.session import Session
from melra.cli.workflow.launching import label_option, since_option
from melra.core.machines.run import RunStatus

if TYPE_CHECKING:
    from melra.api.finding import RunFilter

_FILTERS = "--status, --name, --label or --since"
_Command = Callable[..., int]


@dataclass(frozen=True)
class Many:
    wanted: "RunFilter"
    is_dry_run: bool


def run_or_filters(*statuses: RunStatus) -> Callable[[_Command], _Command]:
    """Passes `run` as an id, or as a `Many`. It goes below `drives`."""
    names = [status.value for status in statuses]
    parameters = (
        click.option("--dry-run", is_flag=True, help="List what the filters take, and do nothing."),
        since_option,
        label_option("All that have this label. Repeatable."),
        click.option("--name", metavar="NAME", help="All of this workflow or definition."),
        click.option(
            "--status",
            type=click.Choice(names),
            metavar="STATUS",
            help=f"All that have this status: {', '.join(names)}.",
        ),
        click.argument("run", required=False, shell_complete=run_ids(*statuses)),
    )

    def decorate(function: _Command) -> _Command:
        @functools.wraps(function)
        def invoke(
            session: Session,
            driving: Driving,
            run: str | None,
            status: str | None,
            name: str | None,
            labels: tuple[tuple[str, str], ...],
            since: int | None,
            dry_run: bool,
            **arguments: Any,
        ) -> int:
            from melra.api.finding import RunFilter

            wanted = RunFilter(status, name, labels, since)
            if run is None:
                _check_filters(wanted, driving, arguments.get("repeat"))
                return function(session, driving, run=Many(wanted, dry_run), **arguments)
            if wanted != RunFilter():
                raise click.UsageError(f"Give RUN or filters ({_FILTERS}), and not both.")
            if dry_run:
                raise click.UsageError("--dry-run is for filters; leave it out with RUN.")
            return function(session, driving, run=run, **arguments)

        for parameter in parameters:
            invoke = parameter(invoke)
        return invoke

    return decorate


def _check_filters(wanted: "RunFilter", driving: Driving, repeat: object) -> None:
    from melra.api.finding import RunFilter

    if wanted == RunFilter():
        raise click.UsageError(f"Name a RUN, or choose many with {_FILTERS}.")
    if wanted.name == "":
        # As from a script's unset variable. To match nothing would look like success.
        raise click.BadParameter("it is empty; give a workflow's name.", param_hint="'--name'")
    replies = driving.replies
    given = {"--approval": replies.approvals, "--input": replies.answers, "--repeat": repeat}
    for flag, value in given.items():
        if value:
            raise click.UsageError(f"{flag} is for one run; give its id in place of the filters.")
