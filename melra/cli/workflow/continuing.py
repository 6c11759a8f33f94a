"""Driving a run that exists."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from melra.cli.completion import task_ids
from melra.cli.declaring import command
from melra.cli.driving import Driving, drives
from melra.cli.session import Session
from melra.cli.workflow.choosing import Many, run_or_filters
from melra.cli.workflow.common import UNFINISHED, exit_code_of, finish, run_argument, show_run
from melra.core.machines.run import RunStatus
from melra.core.machines.task import TaskStatus
from melra.errors import NotFound


@command()
@drives(whole_run=True)
@run_or_filters(*UNFINISHED)
def resume(session: Session, driving: Driving, run: str | Many) -> int:
    """Continue a run after a wait, a pause or a crash.

    It settles what was interrupted, and drives until the run ends or waits. With filters in place
    of RUN, it takes all that match, and leaves the queue to the workers.

    \b
    melra workflow resume release-42 --input channel=stable
    melra workflow resume o-42 --app pipeline.py
    melra workflow resume --status suspended --name checkout --app pipeline.py
    """
    from melra.api import runs

    if isinstance(run, Many):
        from melra.cli.workflow.many import act_on_many

        return act_on_many(session, driving, "resume", run)

    runtime, stream = session.runtime, session.open_run(run)
    driving.run(
        stream, partial(runs.resume, runtime, stream), partial(runs.proceed, runtime, stream)
    )
    return finish(session, driving, stream)


@command()
@run_argument(*UNFINISHED)
@drives(whole_run=True)
def advance(session: Session, driving: Driving, run: str) -> int:
    """Drive one wave.

    That is the nodes that are ready now, each until it ends or waits.

    \b
    melra workflow advance release-42
    """
    from melra.api import runs
    from melra.api.views.runs import wave_view

    stream = session.open_run(run)
    before = stream.state.sequence
    proceed = partial(runs.proceed, session.runtime, stream)
    replace(driving, options=runs.next_wave(stream, driving.options)).run(stream, proceed, proceed)
    view = wave_view(session.runtime.journal, stream, before)
    session.show(view, lambda screen: screen.run(stream.state, view["run"], exact=True))
    return driving.exit_code(exit_code_of(session, stream))


@command()
@click.option(
    "--repeat",
    metavar="TASK",
    multiple=True,
    shell_complete=task_ids(TaskStatus.PARTIAL),
    help="Run this partial change again, or all those of this node. Repeatable.",
)
@drives(whole_run=True)
@run_or_filters(RunStatus.FAILED, RunStatus.PARTIALLY_COMPLETE)
def retry(session: Session, driving: Driving, run: str | Many, repeat: tuple[str, ...]) -> int:
    """Let a failed run go on, or take up a for_each's failed items.

    Only what did not take effect gets a new task. With filters in place of RUN, it takes all that
    match and can be retried.

    \b
    melra workflow retry release-42
    melra workflow retry release-42 --repeat 3f2a9c1e
    melra workflow retry --name release --since 2h
    """
    from melra.api import runs

    if isinstance(run, Many):
        from melra.cli.workflow.many import act_on_many

        return act_on_many(session, driving, "retry", run)

    runtime, stream = session.runtime, session.open_run(run)
    named = [each if each in stream.state.nodes else session.task_id(each) for each in repeat]
    first = partial(runs.retry, runtime, stream, repeat=named)
    driving.run(stream, first, partial(runs.proceed, runtime, stream))
    return finish(session, driving, stream)


@command()
@run_argument(*UNFINISHED)
def rehost(session: Session, run: str) -> None:
    """Move a run, or a lone task, with local effects to this host.

    It is for work on PostgreSQL whose own host is gone. Bring its workspace here first.

    \b
    melra workflow rehost release-42
    """
    from melra.api import runs
    from melra.api.views.tasks import task_view

    try:
        stream = session.open_run(run)
    except NotFound:
        stream = session.runtime.journal.stream(session.task_id(run))
        if stream.id not in stream.state.tasks:
            raise
    runs.rehost(session.runtime, stream, session.operator)
    if task := (state := stream.state).tasks.get(stream.id):
        session.show(task_view(state, task), lambda screen: screen.task(state, task))
    else:
        show_run(session, stream)


@command()
@click.argument("old", type=click.Path(path_type=Path))
@click.argument("new", type=click.Path(path_type=Path))
@click.option(
    "--name", metavar="NAME", help="Only the workflow, step or verifier of this name has moved."
)
def move(session: Session, old: Path, new: Path, name: str | None) -> None:
    """Say that a project's folder or file has moved.

    Runs that were begun with code or a workspace at OLD then go on with that at NEW, and the
    workspace's memories follow. None of the project's files is touched.

    \b
    melra workflow move /srv/shop/releases/41 /srv/shop/releases/42
    melra workflow move billing.py invoices.py --name bill
    """
    from melra.api import moves
    from melra.server.clients import Clients

    moved = moves.move(session.runtime, old, new, name, session.operator)
    clients = [each.principal for each in Clients(session.runtime).current().values()]
    memories = 0 if name else moves.move_memories(session.runtime, old, new, clients)
    counts = f"Moved to {new}. Runs and tasks: {len(moved)}. Memories: {memories}."
    said = counts if moved or memories else f"Nothing is from {old}."
    session.show({"moved": moved, "memories": memories}, lambda screen: screen.say(said))
