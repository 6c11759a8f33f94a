"""Commands for single tasks: running one, deciding on one, and looking."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from melra.cli.arguments import (
    limit_option,
    load_request,
    page_size,
    request_option,
    status_option,
)
from melra.cli.completion import task_ids
from melra.cli.driving import Driving, drives
from melra.cli.session import Session, app_option, command
from melra.core.machines.task import OPEN, UNSETTLED, UNSTARTED, TaskStatus
from melra.errors import Refused

if TYPE_CHECKING:
    from melra.log.stream import Stream

_EXIT_CODES = {
    TaskStatus.VERIFIED_SUCCESS: 0,
    TaskStatus.AWAITING_APPROVAL: 3,
    TaskStatus.POLICY_BLOCKED: 4,
}

_reason_option = click.option("--reason", metavar="TEXT", help="Why; it is kept in the receipt.")


def _task_argument(*statuses: TaskStatus) -> Callable[[Any], Any]:
    """The shell offers the tasks that have one of `statuses`."""
    return click.argument("task", shell_complete=task_ids(*statuses))


@command()
@request_option
@click.option(
    "--task",
    metavar="TASK",
    shell_complete=task_ids(*UNSTARTED, *OPEN),
    help="Execute a task that was planned earlier.",
)
@drives(whole_run=False)
def run(session: Session, driving: Driving, request: Path | None, task: str | None) -> int:
    """Run one task, outside any workflow.

    Exits 0 if it is verified, 3 if it needs approval, 4 if it is blocked, and otherwise 2.

    \b
    melra run --request refund.yaml
    melra run --task 3f2a9c1e --yes
    """
    from melra.api.tasks import execute
    from melra.api.views.tasks import execution_view
    from melra.engine.planner import plan_task

    if task is not None and request is not None:
        raise click.UsageError("Give --request or --task, not both.", click.get_current_context())
    if task is not None:
        stream, _ = session.open_task(task)
    else:
        with load_request(request) as (raw, source):
            if driving.replies.approvals and not (isinstance(raw, dict) and raw.get("requestKey")):
                raise click.UsageError(
                    "An approval belongs to one task; name it with --task, in place of a request.",
                    click.get_current_context(),
                )
            stream = plan_task(session.runtime, raw, source)

    step = partial(execute, session.runtime, stream)
    driving.run(stream, step, step)
    state, done = stream.state, stream.state.task(stream.id)
    session.show(execution_view(state, done), lambda screen: screen.task(state, done, output=True))
    return driving.exit_code(_EXIT_CODES.get(done.status, 2))


@command()
@_task_argument()
@click.option("--reveal", is_flag=True, help="Show the exact request and result.")
def inspect(session: Session, task: str, reveal: bool) -> None:
    """Show a task, with its receipts and certificate.

    \b
    melra inspect 3f2a9c1e
    melra inspect 3f2a9c1e --reveal
    """
    from melra.api.views.tasks import inspection_view

    stream, task_id = session.open_task(task)
    state, found = stream.state, stream.state.task(task_id)
    view = inspection_view(state, found, reveal=reveal)
    session.show(view, lambda screen: screen.task(state, found, request=reveal, output=reveal))


@command()
@_task_argument(TaskStatus.AWAITING_APPROVAL)
@_reason_option
def approve(session: Session, task: str, reason: str | None) -> None:
    """Approve a task that awaits approval.

    On a terminal it shows the exact operation and asks. The task runs when its run, or the task
    itself, is next driven.

    \b
    melra approve 3f2a9c1e --reason "checked with finance"
    """
    from melra.api import tasks

    stream, task_id = _confirmed(session, task, "Approve")
    tasks.approve(session.runtime, stream, task_id, session.operator, reason)
    _show(session, stream, task_id)


@command()
@_task_argument(TaskStatus.AWAITING_APPROVAL)
@_reason_option
def reject(session: Session, task: str, reason: str | None) -> None:
    """Refuse a task that awaits approval.

    Its node fails.

    \b
    melra reject 3f2a9c1e --reason "wrong account"
    """
    from melra.api import tasks

    stream, task_id = _confirmed(session, task, "Reject")
    tasks.reject(session.runtime, stream, task_id, session.operator, reason)
    _show(session, stream, task_id)


@command()
@_task_argument(*UNSETTLED)
@click.option(
    "--as",
    "verdict",
    required=True,
    type=click.Choice(["applied", "not-applied", "failed"]),
    metavar="VERDICT",
    help="applied: it took effect. not-applied: it did not, and may be tried afresh. "
    "failed: it counts as failed.",
)
@click.option("--result", metavar="JSON", help="With `applied`: the result that was lost.")
@_reason_option
def resolve(
    session: Session, task: str, verdict: str, result: str | None, reason: str | None
) -> None:
    """Settle a task that is in doubt, on your word.

    The receipt names you.

    \b
    melra resolve 3f2a9c1e --as applied --result '{"id": "re_81"}'
    melra resolve 3f2a9c1e --as not-applied --reason "no such refund"
    """
    from melra.api import tasks
    from melra.core.commands import Resolution
    from melra.spec.source import parse

    if result is not None and verdict != "applied":
        raise click.UsageError("--result goes with --as applied.", click.get_current_context())
    stream, task_id = session.open_task(task)
    value = None if result is None else tasks.as_result(stream, task_id, parse(result, "--result"))
    by = session.operator
    tasks.resolve(session.runtime, stream, task_id, Resolution(verdict), by, reason, value)
    _show(session, stream, task_id)


@command()
@_task_argument(TaskStatus.WAITING_USER)
@click.option("--judgement", metavar="ID", help="Which question, if the task has more than one.")
@click.option(
    "--verdict",
    required=True,
    type=click.Choice(["yes", "no", "cannot_tell"]),
    metavar="VERDICT",
    help="yes: it succeeded. no: it is partial. cannot_tell: a change is then in doubt.",
)
@_reason_option
def judge(
    session: Session, task: str, judgement: str | None, verdict: str, reason: str | None
) -> None:
    """Answer a task's semantic question.

    Whoever planned the task cannot.

    \b
    melra judge 3f2a9c1e --verdict yes
    melra judge 3f2a9c1e --judgement 7be0 --verdict no --reason "wrong tone"
    """
    from melra.api import tasks
    from melra.api.views.tasks import judged_view
    from melra.core.commands import Judge, Verdict
    from melra.core.decide.judging import open_judgements

    stream, task_id = session.open_task(task)
    awaited = [each.id for each in open_judgements(stream.state.task(task_id))]
    meant = [each for each in awaited if each.startswith(judgement or "")]
    chosen = meant[0] if len(meant) == 1 else judgement or ""
    tasks.judge(
        session.runtime, stream, Judge(task_id, chosen, Verdict(verdict), session.operator, reason)
    )
    state, judged = stream.state, stream.state.task(task_id)
    session.show(judged_view(state, judged), lambda screen: screen.task(state, judged))


@command(name="tasks")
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


@click.group()
def policy() -> None:
    """See what the policy allows.

    \b
    melra policy test --request refund.yaml
    """


@command(policy)
@request_option
@app_option
def test(session: Session, request: Path | None) -> None:
    """Show what the policy would decide about a request.

    Nothing is stored.

    \b
    melra policy test --request refund.yaml
    """
    from melra.api.views.tasks import assessment_view
    from melra.engine.planner import assess_request

    with load_request(request) as (raw, source):
        assessment = assess_request(session.runtime, raw, source)
    session.show(assessment_view(assessment), lambda screen: screen.assessment(assessment))


COMMANDS = (run, inspect, approve, reject, resolve, judge, list_, status, policy)


def _confirmed(session: Session, prefix: str, verb: str) -> tuple["Stream", str]:
    stream, task_id = session.open_task(prefix)
    task = stream.state.task(task_id)
    if session.can_ask and task.status in UNSTARTED and task.needs_approval:
        from melra.cli.asking import confirm, show_for_decision

        show_for_decision(session, stream, task_id)
        if not confirm(session, f"{verb} it?"):
            raise Refused("not_confirmed", f"nothing was recorded for task {task_id}")
    return stream, task_id


def _show(session: Session, stream: "Stream", task_id: str) -> None:
    from melra.api.views.tasks import task_view

    state, task = stream.state, stream.state.task(task_id)
    session.show(task_view(state, task), lambda screen: screen.task(state, task))
