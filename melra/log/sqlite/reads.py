"""The SQL that reads. Every query is read to its end, so no open cursor holds up a writer."""

from collections.abc import Sequence
from heapq import nlargest
from pathlib import Path
from typing import Any

import apsw

from melra.core.machines.run import RunStatus
from melra.core.machines.task import UNSETTLED, TaskStatus
from melra.log.sqlite.errors import translate
from melra.log.sqlite.ids import packed, packed_range, selected, unpacked
from melra.log.sqlite.schema import NOT_SUCCEEDED
from melra.log.store import (
    EventRow,
    Projection,
    PrunedUseRow,
    SnapshotRow,
    StreamKind,
    StreamRow,
    TaskRow,
    TenantFilter,
    TouchRow,
    Window,
)
from melra.policy.breaker import TaskEnding

POSITION_OF = "(SELECT position FROM events WHERE stream = {} AND sequence = {})"
ITS_TASKS = "(SELECT task FROM events WHERE stream = ?1)"

_ID, _STREAM_ID, _TASK_ID = map(selected, ("id", "stream", "task"))
_EVENT = f"sequence, CAST(type AS BLOB), {_TASK_ID}, at, payload, hash"
_EVENTS = f"SELECT {_EVENT} FROM events WHERE stream = ?"
_EVENTS_AFTER = f"{_EVENTS} AND sequence > ? ORDER BY sequence LIMIT ?"
_STREAM = ", ".join((_ID, *StreamRow._fields[1:]))
_TASK = ", ".join((_ID, _STREAM_ID, *TaskRow._fields[2:]))
_USES = """(SELECT id, spend, spent_at FROM tasks WHERE grant_used = ?1
            UNION ALL SELECT task, spend, spent_at FROM pruned_uses WHERE grant_used = ?1)"""
_MISPLACED = f"""
    SELECT {_ID} FROM streams WHERE born IS NOT {POSITION_OF.format("streams.id", 1)}
    UNION SELECT {_STREAM_ID} FROM tasks
    WHERE born IS NOT {POSITION_OF.format("tasks.stream", "first_sequence")}
       OR position IS NOT {POSITION_OF.format("tasks.stream", "last_sequence")}
       OR id IS NOT (SELECT task FROM events WHERE events.position = born)
"""


class Reads:
    def __init__(self, connection: apsw.Connection, path: Path) -> None:
        self._connection = connection
        self._path = path

    def run(self, sql: str, *values: Any) -> list[Any]:
        try:
            return self._connection.execute(sql, values).fetchall()
        except (apsw.Error, UnicodeDecodeError) as error:
            raise translate(error, self._path) from error

    def events(self, stream: str, after: int, limit: int) -> list[EventRow]:
        rows = self.run(_EVENTS_AFTER, packed(stream), after, limit)
        return rows and [_event_row(stream, *row) for row in rows]

    def has_event_after(self, stream: str, sequence: int) -> bool:
        sql = "SELECT 1 FROM events WHERE stream = ? AND sequence > ? LIMIT 1"
        return bool(self.run(sql, packed(stream), sequence))

    def last_event(self, stream: str) -> EventRow | None:
        sql = f"{_EVENTS} AND typeof(sequence) = 'integer' ORDER BY sequence DESC LIMIT 1"
        return next((_event_row(stream, *row) for row in self.run(sql, packed(stream))), None)

    def last_event_of(self, stream: str, types: tuple[str, str], after: int) -> EventRow | None:
        sql = f"{_EVENTS} AND sequence > ? AND type IN (?, ?) ORDER BY sequence DESC LIMIT 1"
        rows = self.run(sql, packed(stream), after, *types)
        return next((_event_row(stream, *row) for row in rows), None)

    def task_events(self, task: TaskRow) -> list[EventRow]:
        sql = f"{_EVENTS} AND sequence BETWEEN ? AND ? AND task = ? ORDER BY sequence"
        span = (task.first_sequence, task.last_sequence)
        rows = self.run(sql, packed(task.stream), *span, packed(task.id))
        return [_event_row(task.stream, *row) for row in rows]

    def events_after(self, position: int, limit: int) -> list[tuple[int, EventRow]]:
        sql = f"""SELECT position, {_STREAM_ID}, {_EVENT} FROM events
                  WHERE position > ? ORDER BY position LIMIT ?"""
        rows = self.run(sql, position, limit)
        return [(at, _event_row(unpacked(stream), *rest)) for at, stream, *rest in rows]

    def position(self) -> int:
        return int(self.run("SELECT coalesce(max(position), 0) FROM events")[0][0])

    def last_position(self, stream: str) -> int:
        sql = "SELECT position FROM events WHERE stream = ? ORDER BY sequence DESC LIMIT 1"
        return int(self.run(sql, packed(stream))[0][0])

    def streams_changed(self, after: int) -> list[str]:
        return self._ids(
            f"SELECT DISTINCT {_STREAM_ID} FROM events NOT INDEXED WHERE position > ?", after
        )

    def stream(self, stream: str) -> StreamRow | None:
        return next(iter(self._streams("id = ?", packed(stream))), None)

    def runs(self, window: Window) -> list[StreamRow]:
        # A short query for each status spares every append a second index.
        select = f"SELECT coalesce(born, 0), {_STREAM} FROM streams WHERE kind = 'run' AND"
        rows = []
        for status in [window.status] if window.status else [each.value for each in RunStatus]:
            where, values = _within("streams", window._replace(status=status))
            rows += self.run(f"{select} {where}", *values)
        newest = nlargest(window.limit, rows, key=lambda row: row[0])
        return [StreamRow(unpacked(name), *rest) for _, name, *rest in newest]

    def streams_due(self, now: int, host: int) -> list[StreamRow]:
        where = "(due_at <= ?1 AND coalesce(host, ?2) = ?2) OR recalled_by = ?2"
        return self._streams(f"{where} ORDER BY max(coalesce(due_at, 0), updated_at)", now, host)

    def next_due(self, now: int) -> int | None:
        ((at,),) = self.run("SELECT min(due_at) FROM streams WHERE due_at > ?", now)
        return None if at is None else int(at)

    def streams_unchanged_since(self, at: int) -> list[StreamRow]:
        return self._streams("kind IN ('run', 'task') AND updated_at <= ?", at)

    def task(self, task_id: str) -> TaskRow | None:
        return next(iter(self._tasks("id = ?", packed(task_id))), None)

    def tasks(self, window: Window) -> list[TaskRow]:
        where, values = _within("tasks", window)
        return self._tasks(where, *values)

    def plannings(self, window: Window) -> list[EventRow]:
        where, values = _within("tasks", window)
        sql = f"""SELECT {_STREAM_ID}, {_EVENT} FROM events
                  WHERE position IN (SELECT born FROM tasks WHERE {where}) ORDER BY position DESC"""
        return [_event_row(unpacked(stream), *rest) for stream, *rest in self.run(sql, *values)]

    def ids_starting(self, kind: StreamKind, prefix: str, limit: int) -> list[str]:
        source = "streams WHERE +kind = 'run' AND" if kind is StreamKind.RUN else "tasks WHERE"
        sql = f"SELECT {_ID} FROM {source} id BETWEEN ? AND ? ORDER BY id LIMIT ?"
        spans = filter(None, ((prefix, prefix + chr(0x10FFFF)), packed_range(prefix)))
        return sorted(name for span in spans for name in self._ids(sql, *span, limit))[:limit]

    def count_by_status(
        self, kind: StreamKind, tenant_filter: TenantFilter | None
    ) -> dict[str, int]:
        where, values = _in_tenant_filter(tenant_filter)
        tally = f"SELECT status, count(*) FROM {{}} AND {where} GROUP BY 1"
        if kind is StreamKind.RUN:
            return dict(self.run(tally.format("streams WHERE kind = 'run'"), *values))
        counts = dict(self.run(tally.format(f"tasks WHERE {NOT_SUCCEEDED}"), *values))
        ((total,),) = self.run(f"SELECT count(*) FROM tasks WHERE {where}", *values)
        succeeded = total - sum(counts.values())
        return counts | ({TaskStatus.VERIFIED_SUCCESS.value: succeeded} if succeeded else {})

    def grant_uses(self, grant: bytes) -> int:
        return int(self.run(f"SELECT count(*) FROM {_USES}", grant)[0][0])

    def grant_spends(self, grant: bytes, since: int) -> list[tuple[str, bytes]]:
        rows = self.run(f"SELECT {_ID}, spend FROM {_USES} WHERE spent_at > ?2", grant, since)
        return [(unpacked(task), spend) for task, spend in rows]

    def endings(self, target: bytes, limit: int) -> list[TaskEnding]:
        sql = "SELECT failed, updated_at FROM tasks WHERE target = ? ORDER BY position DESC LIMIT ?"
        return [TaskEnding(bool(failed), at) for failed, at in self.run(sql, target, limit)]

    def rival(self, task_id: str, resources: Sequence[bytes], after: int) -> str | None:
        sql = f"""SELECT {_ID} FROM touches JOIN tasks ON id = task
                  WHERE id != ? AND resource IN ({_marks(resources)})
                    AND (status IN ({_marks(UNSETTLED)}) OR position > ?)
                  LIMIT 1"""
        found = self._ids(sql, packed(task_id), *resources, *UNSETTLED, after)
        pruned = f"SELECT {_ID} FROM streams WHERE pruned_through > ? LIMIT 1"
        return next(iter(found or self._ids(pruned, after)), None)

    def snapshot(self, stream: str) -> SnapshotRow | None:
        rows = self.run("SELECT sequence, payload FROM snapshots WHERE stream = ?", packed(stream))
        return SnapshotRow(stream, *rows[0]) if rows else None

    def projection(self, stream: str) -> Projection | None:
        if (head := self.stream(stream)) is None:
            return None
        key = packed(stream)
        touches = self.run(
            f"SELECT resource, {_TASK_ID} FROM touches WHERE task IN {ITS_TASKS}", key
        )
        sql = f"SELECT {_TASK_ID}, grant_used, spend, spent_at FROM pruned_uses WHERE stream = ?"
        return Projection(
            head,
            self._tasks(f"id IN {ITS_TASKS}", key),
            [TouchRow(resource, unpacked(task)) for resource, task in touches],
            [PrunedUseRow(stream, unpacked(task), *rest) for task, *rest in self.run(sql, key)],
        )

    def all_streams(self) -> list[str]:
        each_once = "(SELECT stream FROM events UNION SELECT id FROM streams)"
        return self._ids(f"SELECT {_STREAM_ID} FROM {each_once}")

    def misplaced_streams(self) -> list[str]:
        return self._ids(_MISPLACED)

    def physical_faults(self) -> list[str]:
        return [row[0] for row in self.run("PRAGMA integrity_check(10)") if row[0] != "ok"]

    def _ids(self, sql: str, *values: Any) -> list[str]:
        return [unpacked(name) for (name,) in self.run(sql, *values)]

    def _streams(self, where: str, *values: Any) -> list[StreamRow]:
        rows = self.run(f"SELECT {_STREAM} FROM streams WHERE {where}", *values)
        return [StreamRow(unpacked(name), *rest) for name, *rest in rows]

    def _tasks(self, where: str, *values: Any) -> list[TaskRow]:
        rows = self.run(f"SELECT {_TASK} FROM tasks WHERE {where}", *values)
        return [TaskRow(unpacked(name), unpacked(stream), *rest) for name, stream, *rest in rows]


def _event_row(stream: str, sequence: int, kind: bytes, task: Any, *rest: Any) -> EventRow:
    task_id = None if task is None else unpacked(task)
    return EventRow(stream, sequence, kind.decode(errors="replace"), task_id, *rest)


def _in_tenant_filter(tenant_filter: TenantFilter | None) -> tuple[str, list[object]]:
    named = (
        {k: v for k, v in tenant_filter._asdict().items() if v is not None} if tenant_filter else {}
    )
    return " AND ".join(f"{column} = ?" for column in named) or "true", list(named.values())


def _within(table: str, window: Window) -> tuple[str, list[object]]:
    where, values = _in_tenant_filter(window.tenant_filter)
    if window.status:
        is_indexed = table == "tasks" and window.status != TaskStatus.VERIFIED_SUCCESS
        where += f" AND {NOT_SUCCEEDED}" * is_indexed + " AND status = ?"
        values.append(window.status)
    if window.before:
        where += f" AND born < (SELECT born FROM {table} WHERE id = ?)"
        values.append(packed(window.before))
    return f"{where} ORDER BY born DESC LIMIT ?", [*values, window.limit]


def _marks(values: Sequence[object]) -> str:
    return ", ".join("?" * len(values))
