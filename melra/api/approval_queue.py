"""What awaits approval in a home, and an operator's decisions on it. It executes nothing."""

from collections.abc import Iterator
from functools import cache
from typing import Literal

from melra.api.lookup import open_task
from melra.api.views import approvals as views
from melra.core import commands as cmd
from melra.core.machines.run import ENDED
from melra.core.machines.task import TaskStatus
from melra.core.task import Task
from melra.core.values import Origin
from melra.engine.proposals import OpenReader, Proposal
from melra.engine.runtime import Runtime
from melra.errors import Conflict, LogDamaged
from melra.evidence.redaction import scrub
from melra.log.store import Reader, StreamKind, TaskRow, Window
from melra.log.stream import Stream
from melra.shown import Json

MAX_LISTED = 500

Choice = Literal["approve", "reject"]


class ApprovalQueue:
    """For one thread at a time."""

    def __init__(self, runtime: Runtime, operator: str) -> None:
        self._runtime, self._operator = runtime, operator
        self._listed: dict[TaskRow, Json] = {}  # so that asking again reads only what has changed

    def waiting(self) -> Json:
        """The newest tasks that await approval, oldest first."""
        self._runtime.notice_store()
        with self._runtime.journal.read() as reader:
            rows = _awaiting(reader)
        entries = ((row, self._listed.get(row) or self._entry(row)) for row in rows[:MAX_LISTED])
        self._listed = {row: entry for row, entry in entries if entry}
        return {
            "home": str(self._runtime.settings.home),
            "operator": self._operator,
            "tasks": list(reversed(self._listed.values())),
            "truncated": len(rows) > MAX_LISTED,
        }

    def show(self, task_id: str) -> Json:
        state = self._open(task_id).state
        task = state.task(task_id)
        return views.sheet(state, task) | {"version": self._version(task)}

    def decide(self, task_id: str, verdict: Choice, version: str, reason: str) -> Json:
        """Refused unless the task still waits, and is as it was when `version` was shown."""
        stream, why = self._open(task_id), scrub(reason.strip()) or None

        def commands(_: OpenReader) -> Iterator[cmd.Command]:
            # This runs inside the transaction, so nothing can come between the check and the event.
            task = stream.state.task(task_id)
            if not views.is_waiting(stream.state, task):
                message = "this task no longer awaits approval, so nothing was recorded"
                raise Conflict("task_not_awaiting_approval", message)
            if version != self._version(task):
                message = "this task has changed since it was shown, so nothing was recorded"
                raise Conflict("approval_id_mismatch", f"{message}. Look at it again")
            if verdict == "approve":
                yield cmd.Approve(task_id, task.assessment.digest, self._operator, why)
            else:
                yield cmd.Reject(task_id, self._operator, why)

        self._runtime.committer.commit(Proposal(stream, commands, synced=True))
        return views.decided(stream.state, stream.state.task(task_id))

    def _version(self, task: Task) -> str:
        """It follows the digest, the risk and the sandbox alike, and gives away no phrase."""
        return self._runtime.journal.keys.label("shown", task.id, task.assessment).hex()

    def _open(self, task_id: str) -> Stream:
        self._runtime.notice_store()
        return open_task(self._runtime, task_id)

    def _entry(self, row: TaskRow) -> Json | None:
        try:
            task, origin = self._read(row)
        except Conflict:  # It has been pruned since it was listed.
            return None
        except LogDamaged as damage:  # It must not hide the others.
            return {"id": row.id, "error": damage.message}
        return views.entry(task, origin) | {"version": self._version(task)}

    def _read(self, row: TaskRow) -> tuple[Task, Origin]:
        """It loads no run, since one may be large."""
        journal = self._runtime.journal
        with journal.read() as reader:
            if (run := reader.stream(row.stream)) and run.kind == StreamKind.RUN:
                return journal.task_alone(reader, row), journal.run_created(reader, run)[0].origin
        state = journal.stream(row.stream).state
        state.refuse_if_pruned()
        return state.task(row.id), state.the_origin()


def _awaiting(reader: Reader) -> list[TaskRow]:
    """Newest first, and more than MAX_LISTED only if there are more."""

    @cache
    def has_ended(stream_id: str) -> bool:
        return (stream := reader.stream(stream_id)) is not None and stream.status in ENDED

    rows, window = list[TaskRow](), Window(MAX_LISTED, TaskStatus.AWAITING_APPROVAL)
    while len(rows) <= MAX_LISTED and (page := reader.tasks(window)):
        rows += (row for row in page if not has_ended(row.stream))
        window = window._replace(before=page[-1].id)
    return rows
