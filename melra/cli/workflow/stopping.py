"""Halting a run, and ending it early."""

from functools import partial

import click

from melra.cli.arguments import reason_option
from melra.cli.declaring import command
from melra.cli.driving import Driving, drives
from melra.cli.session import Session
from melra.cli.workflow.choosing import Many, run_or_filters
from melra.cli.workflow.common import UNFINISHED, run_argument, show_run
from melra.core.machines.run import RunStatus
from melra.errors import Refused


@command()
@run_argument(*UNFINISHED)
def pause(session: Session, run: str) -> None:
    """Start nothing new until the run is resumed.

    What is running finishes.

    \b
    melra workflow pause release-42
    """
    from melra.api import runs

    stream = session.open_run(run)
    runs.halt(session.runtime, stream, RunStatus.PAUSED, session.operator)
    show_run(session, stream)


@command()
@run_argument(*UNFINISHED)
def suspend(session: Session, run: str) -> None:
    """As pause, under a status that says the run is set aside.

    \b
    melra workflow suspend release-42
    """
    from melra.api import runs

    stream = session.open_run(run)
    runs.halt(session.runtime, stream, RunStatus.SUSPENDED, session.operator)
    show_run(session, stream)


@command()
@click.option(
    "--compensate", is_flag=True, help="Also undo what has completed. It cannot be done later."
)
@drives(whole_run=False)
@run_or_filters(*UNFINISHED)
def cancel(session: Session, driving: Driving, run: str | Many, compensate: bool) -> int:
    """Stop new work, and stop and settle what is running.

    Exits 1 unless the run is now cancelled. With filters in place of RUN, it takes all that match
    and have not ended.

    \b
    melra workflow cancel release-42 --compensate
    melra workflow cancel --name release --label build=417
    """
    from melra.api import runs

    if isinstance(run, Many):
        from melra.cli.workflow.many import act_on_many

        return act_on_many(session, driving, "cancel", run, compensate=compensate)

    runtime, stream = session.runtime, session.open_run(run)
    if session.can_ask and not compensate:
        from melra.cli.asking import wants_undoing

        compensate = wants_undoing(session, stream)
    first = partial(runs.cancel, runtime, stream, compensate=compensate)
    driving.run(stream, first, partial(runs.proceed, runtime, stream))
    show_run(session, stream, driven=True)
    if (status := stream.state.the_run().status) is not RunStatus.CANCELLED:
        raise Refused(
            "workflow_not_cancelled",
            f"the cancel is recorded, but run {stream.id} is {status}. It ends once what it "
            "waits for is settled; its output says how",
        )
    return 0


@command()
@run_argument(*UNFINISHED)
@reason_option("Why; it is kept with the run.", required=True)
def abandon(session: Session, run: str, reason: str) -> None:
    """End a run that is in doubt or will not load.

    It claims nothing about the run's tasks.

    \b
    melra workflow abandon release-42 --reason "finished by hand"
    """
    from melra.api import runs

    show_run(session, runs.abandon(session.runtime, session.run_id(run), reason, session.operator))
