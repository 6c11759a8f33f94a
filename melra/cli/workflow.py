"""`melra workflow`: planning, driving and looking at runs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from melra.cli.arguments import (
    Texts,
    definition_argument,
    limit_option,
    page_size,
    set_option,
    status_option,
)
from melra.cli.completion import run_ids, runs_or_files, task_ids
from melra.cli.driving import Driving, drives
from melra.cli.sections import Sectioned
from melra.cli.session import Session, app_option, command, json_option, verbose_option
from melra.cli.text import stdout_to_stderr
from melra.core.machines.run import ENDED, RunStatus
from melra.core.machines.task import TaskStatus
from melra.errors import InvalidDocument, Problem, Refused

if TYPE_CHECKING:
    from melra.log.stream import Stream

_EXIT_CODES = {
    RunStatus.AWAITING_APPROVAL: 3,
    RunStatus.AWAITING_INPUT: 4,
    RunStatus.FAILED: 2,
    RunStatus.CANCELLED: 2,
    RunStatus.PARTIALLY_COMPLETE: 2,
    RunStatus.RECOVERY_REQUIRED: 2,
}

_UNFINISHED = [status for status in RunStatus if status not in ENDED]

_id_option = click.option(
    "--id", "run_id", metavar="RUN", help="Name the run. The same id and file give the same run."
)


def _run_argument(*statuses: RunStatus) -> Callable[[Any], Any]:
    """The shell offers the runs that have one of `statuses`."""
    return click.argument("run", shell_complete=run_ids(*statuses))


@click.group(
    cls=Sectioned,
    sections={
        "Start": "run plan validate",
        "Continue": "resume advance retry",
        "Stop": "pause suspend cancel abandon",
        "Look": "list inspect events graph",
    },
)
@json_option
@verbose_option
def workflow() -> None:
    """Plan, drive and inspect workflow runs.

    RUN is a run's id; a generated one may be cut to a unique prefix. Commands that drive a run exit
    3 if it awaits approval, 4 if it awaits input, 2 if it failed in whole or in part, was cancelled
    or needs recovery, and otherwise 0.

    \b
    melra workflow run release.yaml --id release-42
    melra workflow inspect release-42
    """


@command(workflow)
@definition_argument
@app_option
def validate(session: Session, definition: Path) -> None:
    """Check a definition. Nothing is stored.

    Its requests are checked against the policy too.

    \b
    melra workflow validate release.yaml
    """
    from melra.engine.definitions import check_definition
    from melra.spec.source import load_file, located

    problems: Sequence[Problem] = ()
    try:
        with located(definition):
            if found := check_definition(session.runtime, load_file(definition))[1]:
                raise InvalidDocument(str(definition), found)
    except InvalidDocument as invalid:
        if invalid.code == "policy_invalid":
            raise
        problems = invalid.problems
    report = {"valid": not problems, "problems": [problem._asdict() for problem in problems]}
    if not (problems and session.for_people):
        session.show(report, lambda screen: screen.say(f"{definition} is valid."))
    if problems:
        raise InvalidDocument(str(definition), problems)


@command(workflow)
@definition_argument
@_id_option
@set_option
@app_option
def plan(session: Session, definition: Path, run_id: str | None, texts: Texts) -> None:
    """Check a definition and record a run of it. Nothing executes.

    \b
    melra workflow plan release.yaml --id release-42 --set version=1.4.0
    """
    _show(session, _plan(session, definition, run_id, texts))


@command(workflow, "run")
@definition_argument
@_id_option
@set_option
@drives(whole_run=True)
def run_(
    session: Session, driving: Driving, definition: Path, run_id: str | None, texts: Texts
) -> int:
    """Plan a run, and drive it until it ends or waits.

    FILE is a definition in YAML or JSON, or pipeline.py:name.

    \b
    melra workflow run release.yaml --set version=1.4.0
    melra workflow run pipeline.py:checkout --id o-42 --set order_id=o-42
    """
    from melra.api import runs

    stream = _plan(session, definition, run_id, texts)
    proceed = partial(runs.proceed, session.runtime, stream)
    try:
        driving.run(stream, proceed, proceed)
    except Refused as refusal:
        # Without its id, the run that was just planned could not be found again.
        named = stream.id in refusal.message
        raise (
            refusal if named else Refused(refusal.code, f"{refusal.message} (run {stream.id})")
        ) from None
    return _finish(session, driving, stream)


@command(workflow)
@_run_argument(*_UNFINISHED)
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
    return driving.exit_code(_by_status(stream))


@command(workflow)
@_run_argument(*_UNFINISHED)
@drives(whole_run=True)
def resume(session: Session, driving: Driving, run: str) -> int:
    """Continue a run after a wait, a pause or a crash.

    It settles what was interrupted, and drives until the run ends or waits.

    \b
    melra workflow resume release-42 --input channel=stable
    melra workflow resume o-42 --app pipeline.py
    """
    from melra.api import runs

    runtime, stream = session.runtime, session.open_run(run)
    driving.run(
        stream, partial(runs.resume, runtime, stream), partial(runs.proceed, runtime, stream)
    )
    return _finish(session, driving, stream)


@command(workflow)
@_run_argument(RunStatus.FAILED)
@click.option(
    "--repeat",
    metavar="TASK",
    multiple=True,
    shell_complete=task_ids(TaskStatus.PARTIAL),
    help="Run this partial change again.",
)
@drives(whole_run=True)
def retry(session: Session, driving: Driving, run: str, repeat: tuple[str, ...]) -> int:
    """Let a failed run go on.

    Only what did not take effect gets a new task.

    \b
    melra workflow retry release-42
    melra workflow retry release-42 --repeat 3f2a9c1e
    """
    from melra.api import runs

    runtime, stream = session.runtime, session.open_run(run)
    first = partial(runs.retry, runtime, stream, repeat=[session.task_id(each) for each in repeat])
    driving.run(stream, first, partial(runs.proceed, runtime, stream))
    return _finish(session, driving, stream)


@command(workflow)
@_run_argument(*_UNFINISHED)
def pause(session: Session, run: str) -> None:
    """Start nothing new until the run is resumed.

    What is running finishes.

    \b
    melra workflow pause release-42
    """
    from melra.api import runs

    runs.halt(session.runtime, stream := session.open_run(run), RunStatus.PAUSED, session.operator)
    _show(session, stream)


@command(workflow)
@_run_argument(*_UNFINISHED)
def suspend(session: Session, run: str) -> None:
    """As pause, under a status that says the run is set aside.

    \b
    melra workflow suspend release-42
    """
    from melra.api import runs

    stream = session.open_run(run)
    runs.halt(session.runtime, stream, RunStatus.SUSPENDED, session.operator)
    _show(session, stream)


@command(workflow)
@_run_argument(*_UNFINISHED)
@click.option("--compensate", is_flag=True, help="Also undo what has completed.")
@drives(whole_run=False)
def cancel(session: Session, driving: Driving, run: str, compensate: bool) -> int:
    """Stop new work, and stop and settle what is running.

    Exits 1 unless the run is now cancelled.

    \b
    melra workflow cancel release-42 --compensate
    """
    from melra.api import runs

    runtime, stream = session.runtime, session.open_run(run)
    first = partial(runs.cancel, runtime, stream, compensate=compensate)
    driving.run(stream, first, partial(runs.proceed, runtime, stream))
    _show(session, stream, driven=True)
    if (status := stream.state.the_run().status) is not RunStatus.CANCELLED:
        raise Refused(
            "workflow_not_cancelled",
            f"the cancel is recorded, but run {stream.id} is {status}. It ends once what it "
            "waits for is settled; its output says how",
        )
    return 0


@command(workflow)
@_run_argument(*_UNFINISHED)
@click.option("--reason", required=True, metavar="TEXT", help="Why; it is kept with the run.")
def abandon(session: Session, run: str, reason: str) -> None:
    """End a run that is in doubt or will not load.

    It claims nothing about the run's tasks.

    \b
    melra workflow abandon release-42 --reason "finished by hand"
    """
    from melra.api import runs

    _show(session, runs.abandon(session.runtime, session.run_id(run), reason, session.operator))


@command(workflow)
@_run_argument(*_UNFINISHED)
def adopt(session: Session, run: str) -> None:
    """Move a run, or a lone task, with local effects to this host.

    It is for work on PostgreSQL whose own host is gone. Bring its workspace here first.

    \b
    melra workflow adopt release-42
    """
    from melra.api import runs
    from melra.api.views.tasks import task_view

    stream = session.runtime.journal.stream(run)
    if run not in stream.state.tasks:
        stream = session.open_run(run)
    runs.adopt(session.runtime, stream, session.operator)
    if task := (state := stream.state).tasks.get(stream.id):
        session.show(task_view(state, task), lambda screen: screen.task(state, task))
    else:
        _show(session, stream)


@command(workflow)
@_run_argument()
@click.option("--reveal", is_flag=True, help="Add each node's exact request and its result.")
def inspect(session: Session, run: str, reveal: bool) -> None:
    """Show a run and its nodes.

    \b
    melra workflow inspect release-42
    melra workflow inspect release-42 --reveal | jq .outputs
    """
    _show(session, session.open_run(run), reveal)


@command(workflow, "list")
@status_option(RunStatus)
@limit_option
def list_(session: Session, status: str | None, limit: int | None) -> None:
    """List runs, newest first.

    \b
    melra workflow list --status failed --limit 5
    """
    from melra.api.listings import list_runs
    from melra.log.store import Window

    listing = list_runs(session.runtime, Window(page_size(session, limit), status))
    session.show(listing, lambda screen: screen.runs(listing))


@command(workflow)
@_run_argument()
@click.option(
    "--after", type=click.IntRange(0), default=0, metavar="N", help="Begin after this sequence."
)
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


@command(workflow)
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


def _plan(session: Session, definition: Path, run_id: str | None, texts: Texts) -> "Stream":
    from melra.api.planning import plan_named

    with stdout_to_stderr():
        return plan_named(session.runtime, definition, texts, run_id)


def _show(
    session: Session, stream: "Stream", reveal: bool = False, *, driven: bool = False
) -> None:
    from melra.api.views.runs import run_view

    view = run_view(stream.state, reveal=reveal, outputs=reveal or driven)
    session.show(view, lambda screen: screen.run(stream.state, view, exact=reveal or driven))


def _finish(session: Session, driving: Driving, stream: "Stream") -> int:
    _show(session, stream, driven=True)
    return driving.exit_code(_by_status(stream))


def _by_status(stream: "Stream") -> int:
    return _EXIT_CODES.get(stream.state.the_run().status, 0)
