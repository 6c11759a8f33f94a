"""What awaits approval in a home, and an operator's decisions on it. It executes nothing."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Literal

from melra.api import tasks
from melra.api.caller_scope import OperatorScope
from melra.api.drivers import driver_view
from melra.api.lookup import open_task
from melra.api.views import approvals as views
from melra.api.views.standing import task_standing
from melra.core.machines.run import ENDED
from melra.core.machines.task import TaskStatus
from melra.core.state import State
from melra.core.task import Task
from melra.core.values import Origin
from melra.engine.runtime import Runtime
from melra.errors import Conflict, LogDamaged, MelraError
from melra.log.store import Reader, StreamKind, TaskRow, TenantFilter, Window
from melra.log.stream import Stream
from melra.shown import Json, present

MAX_LISTED = 500
MAX_AT_ONCE = 100
MAX_REASON_CHARS = 1000

Choice = Literal["approve", "reject"]


class ApprovalQueue:
    """For one thread at a time."""

    def __init__(self, runtime: Runtime, operator: str) -> None:
        self._runtime, self._operator = runtime, operator
        self._listed: dict[TaskRow, Json] = {}  # so that asking again reads only what has changed
        self._gone: dict[str, TaskRow] = {}  # those that were listed, the last to leave at the end
        self._standings: dict[TaskRow, Json] = {}

    def waiting(self, workspace: str | None = None, *, with_arguments: bool = False) -> Json:
        """The newest tasks that await approval, oldest first, and what came of earlier ones."""
        self._runtime.notice_store()
        with self._runtime.journal.read() as reader:
            rows = _awaiting(reader, OperatorScope(self._runtime, workspace).tenant_filter)
        entries = ((row, self._listed.get(row) or self._entry(row)) for row in rows[:MAX_LISTED])
        listed = {row: entry for row, entry in entries if entry}
        self._gone |= {row.id: row for row in self._listed if row not in listed}
        self._listed, hidden = listed, () if with_arguments else ("gist",)
        return {
            "tasks": [
                {key: value for key, value in entry.items() if key not in hidden}
                for entry in reversed(listed.values())
            ],
            "truncated": len(rows) > MAX_LISTED,
            "finished": self._finished(),
        }

    def show_all(self, task_ids: Sequence[str]) -> list[Json]:
        opened, drivers, sheets = self._opener(), dict[str, Json | None](), []
        for task_id in task_ids:
            task = (state := opened(task_id).state).task(task_id)
            if state.id not in drivers:
                drivers[state.id] = driver_view(self._runtime.journal, state, if_needed=False)
            more = {"version": self._version(task), "driver": drivers[state.id]}
            sheets.append(views.sheet(state, task) | more)
        return sheets

    def decide_all(self, versions: Mapping[str, str], verdict: Choice, reason: str) -> Json:
        """Each stands or falls alone, and has an outcome or an error."""
        opened, outcomes = self._opener(), Json()
        for task_id, version in versions.items():
            try:
                outcomes[task_id] = self._decide(opened(task_id), task_id, verdict, version, reason)
            except MelraError as error:
                outcomes[task_id] = {"error": {"code": error.code, "message": error.message}}
        return outcomes

    def _decide(
        self, stream: Stream, task_id: str, verdict: Choice, version: str, reason: str
    ) -> Json:
        """Refused unless the task still waits, and is as it was when `version` was shown."""

        def check(state: State) -> None:
            if not views.is_waiting(state, task := state.task(task_id)):
                message = "this task no longer awaits approval, so nothing was recorded"
                raise Conflict("task_not_awaiting_approval", message)
            if version != self._version(task):
                message = "this task has changed since it was shown, so nothing was recorded"
                raise Conflict("approval_id_mismatch", f"{message}. Look at it again")

        decide = tasks.approve if verdict == "approve" else tasks.reject
        decide(self._runtime, stream, task_id, self._operator, reason.strip() or None, check)
        return views.decided(stream.state, stream.state.task(task_id))

    def _version(self, task: Task) -> str:
        """It follows the digest, the risk and the sandbox alike, and gives away no phrase."""
        return self._runtime.journal.keys.label("shown", task.id, task.assessment).hex()

    def _opener(self) -> Callable[[str], Stream]:
        """It loads each run once, however many of its tasks are asked for."""
        self._runtime.notice_store()
        return partial(open_task, self._runtime, load=cache(self._runtime.journal.stream))

    def _finished(self) -> Json:
        journal, ids = self._runtime.journal, [*self._gone][-MAX_LISTED:]
        standings = {}
        with journal.read() as reader:
            self._gone = {row.id: row for row in map(reader.task, ids) if row}
            for row in self._gone.values():
                with suppress(LogDamaged):
                    standings[row] = self._standings.get(row) or present(
                        status=row.status, standing=task_standing(journal.task_alone(reader, row))
                    )
        self._standings = standings
        return {row.id: standing for row, standing in standings.items()}

    def _entry(self, row: TaskRow) -> Json | None:
        try:
            task, origin, name = self._read(row)
        except Conflict:  # It has been pruned since it was listed.
            return None
        except LogDamaged as damage:  # It must not hide the others.
            return {"id": row.id, "error": damage.message}
        return views.entry(task, origin) | present(
            run=row.stream if task.place else None,
            name=name,
            gist=task.request and views.gist(task.request),
            version=self._version(task),
        )

    def _read(self, row: TaskRow) -> tuple[Task, Origin, str | None]:
        """With its run's name. It loads no run, since one may be large."""
        journal = self._runtime.journal
        with journal.read() as reader:
            if (run := reader.stream(row.stream)) and run.kind == StreamKind.RUN:
                created = journal.run_created(reader, run)[0]
                return journal.task_alone(reader, row), created.origin, created.name
        state = journal.stream(row.stream).state
        state.refuse_if_pruned()
        return state.task(row.id), state.the_origin(), None


def _awaiting(reader: Reader, whose: TenantFilter | None) -> list[TaskRow]:
    """Newest first, and more than MAX_LISTED only if there are more."""

    @cache
    def has_ended(stream_id: str) -> bool:
        return (stream := reader.stream(stream_id)) is not None and stream.status in ENDED

    rows, window = list[TaskRow](), Window(MAX_LISTED, TaskStatus.AWAITING_APPROVAL, whose)
    while len(rows) <= MAX_LISTED and (page := reader.tasks(window)):
        rows += (row for row in page if not has_ended(row.stream))
        window = window._replace(before=page[-1].id)
    return rows
