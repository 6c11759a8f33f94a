"""Lists and summaries. They read the derived tables, and load no stream."""

from melra.api.views.runs import run_head
from melra.api.views.tasks import listed_task
from melra.engine.runtime import Runtime
from melra.engine.settings import MODE
from melra.errors import LogDamaged
from melra.evidence.receipts import Json, timestamp
from melra.log.journal import Journal
from melra.log.store import Reader, StreamKind, StreamRow, TaskRow


def list_runs(runtime: Runtime, status: str | None, limit: int) -> Json:
    with runtime.journal.read() as reader:
        rows = reader.runs(status, limit + 1)
        runs = [_listed_run(runtime.journal, reader, row) for row in rows[:limit]]
    return {"workflows": runs, "truncated": len(rows) > limit}


def list_tasks(runtime: Runtime, status: str | None, limit: int) -> Json:
    with runtime.journal.read() as reader:
        rows = reader.tasks(status, limit + 1)
        tasks = [_listed_task(runtime.journal, reader, row) for row in rows[:limit]]
    return {"tasks": tasks, "truncated": len(rows) > limit}


def summary(runtime: Runtime) -> Json:
    with runtime.journal.read() as reader:
        return {
            "home": str(runtime.settings.home),
            "mode": MODE,
            "events": reader.position() if runtime.journal.is_stored else 0,
            "workflows": reader.count_by_status(StreamKind.RUN),
            "tasks": reader.count_by_status(StreamKind.TASK),
        }


def _listed_run(journal: Journal, reader: Reader, row: StreamRow) -> Json:
    try:
        created, at = journal.run_created(reader, row)
    except LogDamaged as damage:
        return _unreadable(row, damage)
    return run_head(row.id, created, row.status, row.sequence, at, row.updated_at)


def _listed_task(journal: Journal, reader: Reader, row: TaskRow) -> Json:
    try:
        task = journal.task_alone(reader, row)
    except LogDamaged as damage:
        return _unreadable(row, damage)
    assert task.request is not None
    return listed_task(task, row.stream, task.request)


def _unreadable(row: StreamRow | TaskRow, damage: LogDamaged) -> Json:
    # One damaged stream must not hide the others.
    updated = timestamp(row.updated_at)
    return {"id": row.id, "status": row.status, "error": str(damage), "updatedAt": updated}
