"""The SQL. Every query is read to its end, so no open cursor ever holds up a writer."""

from collections.abc import Iterable, Sequence
from heapq import nlargest
from pathlib import Path
from typing import Any

import apsw

from melra.core.machines.run import RunStatus
from melra.core.machines.task import UNSETTLED
from melra.log.sqlite import schema
from melra.log.sqlite.errors import translate
from melra.log.store import (
    EventRow,
    Projection,
    PrunedUseRow,
    SnapshotRow,
    StreamKind,
    StreamRow,
    TaskRow,
    TouchRow,
)
from melra.policy.breaker import Trial

# Text comes back as bytes: one flipped bit in it must damage its stream, not fail the query.
_EVENT = "sequence, CAST(type AS BLOB), CAST(task AS BLOB), at, payload, hash"
_STREAM = ", ".join(StreamRow._fields)
_TASK = ", ".join(TaskRow._fields)
_POSITION_OF = "(SELECT position FROM events WHERE stream = {} AND sequence = {})"

_APPEND = f"INSERT INTO events ({', '.join(EventRow._fields)}) VALUES (?, ?, ?, ?, ?, ?, ?)"
_PROJECT_STREAM = f"""
    INSERT INTO streams ({_STREAM}, born)
    VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, {_POSITION_OF.format("?1", 1)})
    ON CONFLICT (id) DO UPDATE
    SET kind = ?2, status = ?3, sequence = ?4, updated_at = ?5, due_at = ?6, pruned_through = ?7
"""
_PROJECT_TASK = f"""
    INSERT OR REPLACE INTO tasks ({_TASK}, born, position)
    VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12,
            {_POSITION_OF.format("?2", "?5")}, {_POSITION_OF.format("?2", "?6")})
"""
_USES = """(SELECT id, spend, spent_at FROM tasks WHERE grant_used = ?1
            UNION ALL SELECT task, spend, spent_at FROM pruned_uses WHERE grant_used = ?1)"""
_ITS_TASKS = "(SELECT task FROM events WHERE stream = ?1)"
_MISPLACED = f"""
    SELECT id FROM streams WHERE born IS NOT {_POSITION_OF.format("streams.id", 1)}
    UNION SELECT stream FROM tasks
    WHERE born IS NOT {_POSITION_OF.format("tasks.stream", "first_sequence")}
       OR position IS NOT {_POSITION_OF.format("tasks.stream", "last_sequence")}
       OR id IS NOT (SELECT task FROM events WHERE events.position = born)
"""


def _text(stored: bytes) -> str:
    return stored.decode(errors="replace")


def _event_row(stream: str, sequence: int, kind: bytes, task: bytes | None, *rest: Any) -> EventRow:
    return EventRow(stream, sequence, _text(kind), None if task is None else _text(task), *rest)


def _marks(values: Sequence[object]) -> str:
    return ", ".join("?" * len(values))


class Queries:
    def __init__(self, connection: apsw.Connection, path: Path) -> None:
        self._connection = connection
        self._path = path

    def run(self, sql: str, *values: Any) -> list[Any]:
        try:
            return self._connection.execute(sql, values).fetchall()
        except (apsw.Error, UnicodeDecodeError) as error:
            raise translate(error, self._path) from error

    def _run_many(self, sql: str, rows: Iterable[Any]) -> None:
        try:
            self._connection.executemany(sql, rows)
        except apsw.Error as error:
            raise translate(error, self._path) from error

    def _events(self, stream: str, rest: str, *values: Any) -> list[EventRow]:
        rows = self.run(f"SELECT {_EVENT} FROM events WHERE stream = ? {rest}", stream, *values)
        return [_event_row(stream, *row) for row in rows]

    def events(self, stream: str, after: int, limit: int) -> list[EventRow]:
        return self._events(stream, "AND sequence > ? ORDER BY sequence LIMIT ?", after, limit)

    def last_event(self, stream: str) -> EventRow | None:
        newest = "AND typeof(sequence) = 'integer' ORDER BY sequence DESC LIMIT 1"
        return next(iter(self._events(stream, newest)), None)

    def task_events(self, task: TaskRow) -> list[EventRow]:
        its_own = "AND sequence BETWEEN ? AND ? AND task = ? ORDER BY sequence"
        return self._events(task.stream, its_own, task.first_sequence, task.last_sequence, task.id)

    def stream(self, stream: str) -> StreamRow | None:
        rows = self.run(f"SELECT {_STREAM} FROM streams WHERE id = ?", stream)
        return StreamRow(*rows[0]) if rows else None

    def task(self, task_id: str) -> TaskRow | None:
        rows = self.run(f"SELECT {_TASK} FROM tasks WHERE id = ?", task_id)
        return TaskRow(*rows[0]) if rows else None

    def runs(self, status: str | None, limit: int) -> list[StreamRow]:
        # A short query for each status spares every append a second index.
        sql = f"""SELECT coalesce(born, 0), {_STREAM} FROM streams
                  WHERE kind = 'run' AND status = ? ORDER BY born DESC LIMIT ?"""
        statuses = [status] if status else [each.value for each in RunStatus]
        rows = [row for each in statuses for row in self.run(sql, each, limit)]
        return [StreamRow(*row[1:]) for row in nlargest(limit, rows)]

    def tasks(self, status: str | None, limit: int) -> list[TaskRow]:
        where, values = ("WHERE status = ?", [status]) if status else ("", [])
        sql = f"SELECT {_TASK} FROM tasks {where} ORDER BY born DESC LIMIT ?"
        return [TaskRow(*row) for row in self.run(sql, *values, limit)]

    def ids_starting(self, kind: StreamKind, prefix: str, limit: int) -> list[str]:
        source = "streams WHERE kind = 'run' AND" if kind is StreamKind.RUN else "tasks WHERE"
        sql = f"SELECT id FROM {source} id >= ?1 AND id < ?1 || char(0x10FFFF) ORDER BY id LIMIT ?2"
        return [row[0] for row in self.run(sql, prefix, limit)]

    def count_by_status(self, kind: StreamKind) -> dict[str, int]:
        source = "streams WHERE kind = 'run'" if kind is StreamKind.RUN else "tasks"
        return dict(self.run(f"SELECT status, count(*) FROM {source} GROUP BY status"))

    def position(self) -> int:
        return int(self.run("SELECT coalesce(max(position), 0) FROM events")[0][0])

    def streams_changed(self, after: int) -> list[str]:
        sql = "SELECT DISTINCT CAST(stream AS BLOB) FROM events NOT INDEXED WHERE position > ?"
        return [_text(row[0]) for row in self.run(sql, after)]

    def grant_uses(self, grant: bytes) -> int:
        return int(self.run(f"SELECT count(*) FROM {_USES}", grant)[0][0])

    def grant_spends(self, grant: bytes, since: int) -> list[tuple[str, bytes]]:
        return self.run(f"SELECT id, spend FROM {_USES} WHERE spent_at > ?2", grant, since)

    def events_after(self, position: int, limit: int) -> list[tuple[int, EventRow]]:
        sql = f"""SELECT position, CAST(stream AS BLOB), {_EVENT} FROM events
                  WHERE position > ? ORDER BY position LIMIT ?"""
        rows = self.run(sql, position, limit)
        return [(at, _event_row(_text(stream), *rest)) for at, stream, *rest in rows]

    def streams_due(self, now: int) -> list[StreamRow]:
        sql = f"SELECT {_STREAM} FROM streams WHERE due_at <= ? ORDER BY max(due_at, updated_at)"
        return [StreamRow(*row) for row in self.run(sql, now)]

    def next_due(self, now: int) -> int | None:
        ((at,),) = self.run("SELECT min(due_at) FROM streams WHERE due_at > ?", now)
        return None if at is None else int(at)

    def streams_unchanged_since(self, at: int) -> list[StreamRow]:
        sql = f"SELECT {_STREAM} FROM streams WHERE kind IN ('run', 'task') AND updated_at <= ?"
        return [StreamRow(*row) for row in self.run(sql, at)]

    def last_position(self, stream: str) -> int:
        sql = "SELECT position FROM events WHERE stream = ? ORDER BY sequence DESC LIMIT 1"
        return int(self.run(sql, stream)[0][0])

    def trials(self, target: bytes, limit: int) -> list[Trial]:
        sql = "SELECT failed, updated_at FROM tasks WHERE target = ? ORDER BY position DESC LIMIT ?"
        return [Trial(bool(failed), at) for failed, at in self.run(sql, target, limit)]

    def rival(self, task_id: str, resources: Sequence[bytes], after: int) -> str | None:
        sql = f"""SELECT id FROM touches JOIN tasks ON id = task
                  WHERE id != ? AND resource IN ({_marks(resources)})
                    AND (status IN ({_marks(UNSETTLED)}) OR position > ?)
                  LIMIT 1"""
        rows = self.run(sql, task_id, *resources, *UNSETTLED, after)
        rows = rows or self.run("SELECT id FROM streams WHERE pruned_through > ? LIMIT 1", after)
        return str(rows[0][0]) if rows else None

    def snapshot(self, stream: str) -> SnapshotRow | None:
        rows = self.run("SELECT stream, sequence, payload FROM snapshots WHERE stream = ?", stream)
        return SnapshotRow(*rows[0]) if rows else None

    def projection(self, stream: str) -> Projection | None:
        if (head := self.stream(stream)) is None:
            return None
        tasks = self.run(f"SELECT {_TASK} FROM tasks WHERE id IN {_ITS_TASKS}", stream)
        touches = self.run(f"SELECT resource, task FROM touches WHERE task IN {_ITS_TASKS}", stream)
        uses = self.run("SELECT * FROM pruned_uses WHERE stream = ?", stream)
        return Projection(
            head,
            [TaskRow(*row) for row in tasks],
            [TouchRow(*row) for row in touches],
            [PrunedUseRow(*row) for row in uses],
        )

    def all_streams(self) -> list[str]:
        sql = "SELECT CAST(stream AS BLOB) FROM events UNION SELECT CAST(id AS BLOB) FROM streams"
        return [_text(row[0]) for row in self.run(sql)]

    def misplaced_streams(self) -> list[str]:
        return [row[0] for row in self.run(_MISPLACED)]

    def physical_faults(self) -> list[str]:
        return [row[0] for row in self.run("PRAGMA integrity_check(10)") if row[0] != "ok"]

    def append(self, rows: Iterable[EventRow]) -> None:
        self._run_many(_APPEND, rows)

    def project(self, projection: Projection) -> None:
        self.run(_PROJECT_STREAM, *projection.stream)
        if projection.tasks:
            self._run_many(_PROJECT_TASK, projection.tasks)
        if projection.touches:
            sql = "INSERT OR IGNORE INTO touches (resource, task) VALUES (?, ?)"
            self._run_many(sql, projection.touches)
        if projection.pruned_uses:
            sql = "INSERT OR REPLACE INTO pruned_uses VALUES (?, ?, ?, ?, ?)"
            self._run_many(sql, projection.pruned_uses)

    def erase(self, stream: str, through: int) -> None:
        self.run(f"DELETE FROM touches WHERE task IN {_ITS_TASKS}", stream)
        self.run(f"DELETE FROM tasks WHERE id IN {_ITS_TASKS}", stream)
        self.run("DELETE FROM snapshots WHERE stream = ?", stream)
        self.run("DELETE FROM streams WHERE id = ?", stream)
        self.run("DELETE FROM events WHERE stream = ? AND sequence <= ?", stream, through)

    def save_snapshot(self, snapshot: SnapshotRow) -> None:
        self.run("INSERT OR REPLACE INTO snapshots VALUES (?, ?, ?)", *snapshot)

    def reset_derived_tables(self) -> None:
        self.run(schema.DERIVED)
