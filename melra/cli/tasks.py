"""Running a task outside any run, and looking at tasks."""

from functools import partial
from pathlib import Path

import click

from melra.cli.arguments import (
    limit_option,
    load_request,
    new_option,
    page_size,
    request_option,
    status_option,
)
from melra.cli.completion import task_ids
from melra.cli.declaring import command
from melra.cli.driving import Driving, drives, offering_to_continue
from melra.cli.session import Session
from melra.core.machines.task import OPEN, UNSTARTED, TaskStatus
from melra.shown import present

_FOR_WORKFLOWS = "For a workflow, use `melra workflow run FILE`."
_EXIT_CODES = {
    TaskStatus.VERIFIED_SUCCESS: 0,
    TaskStatus.AWAITING_APPROVAL: 3,
    TaskStatus.POLICY_BLOCKED: 4,
}


@command(context_settings={"allow_extra_args": True})
@request_option
@click.option(
    "--task",
    metavar="TASK",
    shell_complete=task_ids(*UNSTARTED, *OPEN),
    help="Execute a task that was planned earlier.",
)
@new_option
@drives(whole_run=False)
def run(
    session: Session, driving: Driving, request: Path | None, task: str | None, is_new: bool
) -> int:
    """Run one task, outside any workflow.

    Exits 0 if it is verified, 3 if it needs approval, 4 if it is blocked, and otherwise 2.

    \b
    melra run --request refund.yaml
    melra run --task 3f2a9c1e --yes
    """
    from melra.api.tasks import execute
    from melra.api.views.tasks import execution_view
    from melra.engine.planner import plan_task

    if click.get_current_context().args:
        raise click.UsageError(f"A task's file goes after --request. {_FOR_WORKFLOWS}")
    if task is not None and request is not None:
        raise click.UsageError("Give --request or --task, not both.")
    if task is not None:
        stream, _ = session.open_task(task)
    else:
        with load_request(request) as (raw, source):
            fields = raw if isinstance(raw, dict) else {}
            if "nodes" in fields and "operation" not in fields:
                raise click.UsageError(f"{source} is a definition, not a request. {_FOR_WORKFLOWS}")
            if driving.replies.approvals and not fields.get("requestKey"):
                raise click.UsageError(
                    "An approval belongs to one task; name it with --task, in place of a request."
                )
            with offering_to_continue():
                stream = plan_task(session.runtime, raw, source, unless_unfinished=not is_new)

    drive = partial(execute, session.runtime, stream)
    driving.run(stream, drive, drive)
    state, done = stream.state, stream.state.task(stream.id)
    session.show(execution_view(state, done), lambda screen: screen.task(state, done, output=True))
    return driving.exit_code(_EXIT_CODES.get(done.status, 2))


@command()
@click.argument("task", shell_complete=task_ids())
@click.option("--reveal", is_flag=True, help="Show the exact request and result.")
def inspect(session: Session, task: str, reveal: bool) -> None:
    """Show a task, with its receipts, logs and tracebacks.

    \b
    melra inspect 3f2a9c1e
    melra inspect 3f2a9c1e --reveal
    """
    from melra.api.output.transcripts import attempts_view
    from melra.api.views.tasks import inspection_view

    stream, task_id = session.open_task(task)
    state, found = stream.state, stream.state.task(task_id)
    attempts = attempts_view(session.runtime.journal, state, task_id, reveal=reveal)
    session.show(
        inspection_view(state, found, reveal=reveal) | present(attempts=attempts or None),
        lambda screen: screen.task(state, found, request=reveal, output=reveal, attempts=attempts),
    )


@command("tasks")
@status_option(TaskStatus)
@limit_option
def list_(session: Session, status: str | None, limit: int | None) -> None:
    """List tasks, newest first.

    \b
    melra tasks --status awaiting_approval
    """
    from melra.api.listings import list_tasks
    from melra.log.store import Window

    listing = list_tasks(session.runtime, Window(page_size(session, limit), status))
    if session.for_people:
        from melra.api.overview import for_a_terminal

        listing = for_a_terminal(session.runtime, listing, "tasks")
    session.show(listing, lambda screen: screen.tasks(listing))


@command()
def status(session: Session) -> None:
    """Count runs and tasks, and see what needs you.

    \b
    melra status
    """
    from melra.api.listings import summary

    counts = summary(session.runtime)
    session.show(counts, lambda screen: screen.summary(counts))
