"""What a person decides about a task: approving, rejecting, judging and resolving."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from melra.cli.arguments import reason_option
from melra.cli.completion import task_ids
from melra.cli.declaring import command
from melra.cli.session import Session
from melra.core.machines.task import UNSETTLED, UNSTARTED, TaskStatus
from melra.errors import Refused

if TYPE_CHECKING:
    from melra.log.stream import Stream

_reason_option = reason_option("Why; it is kept in the receipt.")


def _task_argument(*statuses: TaskStatus) -> Callable[[Any], Any]:
    """The shell offers the tasks that have one of `statuses`."""
    return click.argument("task", shell_complete=task_ids(*statuses))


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
    "resolution",
    required=True,
    type=click.Choice(["applied", "not-applied", "failed"]),
    metavar="RESOLUTION",
    help="applied: it took effect. not-applied: it did not, and may be tried afresh. "
    "failed: it counts as failed.",
)
@click.option("--result", metavar="JSON", help="With --as applied: the result that was lost.")
@_reason_option
def resolve(
    session: Session, task: str, resolution: str, result: str | None, reason: str | None
) -> None:
    """Settle a task that is in doubt, on your word.

    The receipt names you. --result is the task's whole result, such as {"content": "..."} for an
    HTTP request or {"stdout": "..."} for a command. For a Python step it is what that returned.

    \b
    melra resolve 3f2a9c1e --as applied --result '{"stdout": "v1.4.0"}'
    melra resolve 3f2a9c1e --as not-applied --reason "no such refund"
    """
    from melra.api import tasks
    from melra.core.commands import Resolution

    if result is not None and resolution != "applied":
        raise click.UsageError("--result goes with --as applied.")
    stream, task_id = session.open_task(task)
    value = None if result is None else tasks.typed_result(stream, task_id, result, "--result")
    by = session.operator
    tasks.resolve(session.runtime, stream, task_id, Resolution(resolution), by, reason, value)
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


def _confirmed(session: Session, prefix: str, verb: str) -> tuple["Stream", str]:
    stream, task_id = session.open_task(prefix)
    task = stream.state.task(task_id)
    if session.can_ask and task.status in UNSTARTED and task.needs_approval:
        from melra.cli.asking import show_for_decision
        from melra.cli.prompts import confirm

        show_for_decision(session, stream, task_id)
        if not confirm(session, f"{verb} it?"):
            raise Refused("not_confirmed", f"nothing was recorded for task {task_id}")
    return stream, task_id


def _show(session: Session, stream: "Stream", task_id: str) -> None:
    from melra.api.views.tasks import task_view

    state, task = stream.state, stream.state.task(task_id)
    session.show(task_view(state, task), lambda screen: screen.task(state, task))
