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
    from melra.api.children import look_at_children
    from melra.api.views.runs import run_view

    state = stream.state
    children = look_at_children(session.runtime.journal, state)
    view = run_view(state, outputs=driven, exact=driven, children=children)
    session.show(
        view, lambda screen: screen.run(state, view, exact=driven, children=children.states)
    )


def finish(session: Session, driving: Driving, stream: "Stream") -> int:
    show_run(session, stream, driven=True)
    return driving.exit_code(exit_code_of(session, stream))


def exit_code_of(session: Session, stream: "Stream") -> int:
    """A run that waits for children has the lowest code of theirs, and of its own waits."""
    from melra.api.children import look_at_children, statuses_awaited

    statuses = statuses_awaited(
        stream.state, look_at_children(session.runtime.journal, stream.state)
    )
    return min((EXIT_CODES[each] for each in statuses if each in EXIT_CODES), default=0)
