"""What the commands for runs share: naming one, showing it, and its exit code."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from melra.cli.completion import run_ids
from melra.cli.driving import Driving
from melra.cli.session import Session
from melra.core.machines.run import ENDED, RunStatus

if TYPE_CHECKING:
    from melra.log.stream import Stream

EXIT_CODES = {
    RunStatus.AWAITING_APPROVAL: 3,
    RunStatus.AWAITING_INPUT: 4,
    RunStatus.PAUSED: 5,
    RunStatus.SUSPENDED: 5,
    RunStatus.FAILED: 2,
    RunStatus.CANCELLED: 2,
    RunStatus.PARTIALLY_COMPLETE: 2,
    RunStatus.RECOVERY_REQUIRED: 2,
}

UNFINISHED = [status for status in RunStatus if status not in ENDED]


def run_argument(*statuses: RunStatus) -> Callable[[Any], Any]:
    """The shell offers the runs that have one of `statuses`."""
    return click.argument("run", shell_complete=run_ids(*statuses))


def show_run(session: Session, stream: "Stream", *, driven: bool = False) -> None:
    from melra.api.views.runs import run_view

    view = run_view(stream.state, outputs=driven, exact=driven)
    session.show(view, lambda screen: screen.run(stream.state, view, exact=driven))


def finish(session: Session, driving: Driving, stream: "Stream") -> int:
    show_run(session, stream, driven=True)
    return driving.exit_code(exit_code_of(stream))


def exit_code_of(stream: "Stream") -> int:
    return EXIT_CODES.get(stream.state.the_run().status, 0)
