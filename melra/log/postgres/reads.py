"""The SQL that reads."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from melra.core.machines.run import RunStatus
from melra.core.machines.task import UNSETTLED, TaskStatus
from melra.core.values import is_text
from melra.log.postgres.schema import NOT_SUCCEEDED, POSITION_OF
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

ITS_TASKS = "(SELECT task FROM events WHERE stream = $1)"

_EVENT, _STREAM, _TASK = (", ".join(row._fields) for row in (EventRow, StreamRow, TaskRow))
_USES = """(SELECT id, spend, spent_at FROM tasks WHERE grant_used = $1
            UNION ALL SELECT task, spend, spent_at FROM pruned_uses WHERE grant_used = $1) uses"""
_MISPLACED = f"""
    SELECT id FROM streams WHERE born IS DISTINCT FROM {POSITION_OF.format("streams.id", 1)}
    UNION SELECT stream FROM tasks
    WHERE born IS DISTINCT FROM {POSITION_OF.format("tasks.stream", "first_sequence")}
       OR position IS DISTINCT FROM {POSITION_OF.format("tasks.stream", "last_sequence")}
       OR id IS DISTINCT FROM (SELECT task FROM events WHERE events.position = born)
"""


class Reads(ABC):
    @abstractmethod
    def run(self, sql: str, *values: Any) -> list[Any]:
        """Within the transaction, which it begins if need be."""

    def events(self, stream: str, after: int, limit: int) -> list[EventRow]:
        where = "stream = $1 AND sequence > $2 ORDER BY sequence LIMIT $3"
        return self._events(where, stream, after, limit)

    def has_event_after(self, stream: str, sequence: int) -> bool:
        sql = "SELECT 1 FROM events WHERE stream = $1 AND sequence > $2 LIMIT 1"
        return bool(self._find(sql, stream, sequence))

    def last_event(self, stream: str) -> EventRow | None:
        return next(iter(self._events("stream = $1 ORDER BY sequence DESC LIMIT 1", stream)), None)

    def last_event_of(self, stream: str, types: tuple[str, str], after: int) -> EventRow | None:
        where = "stream = $1 AND sequence > $2 AND type IN ($3, $4) ORDER BY sequence DESC LIMIT 1"
        return next(iter(self._events(where, stream, after, *types)), None)

    def task_events(self, task: TaskRow) -> list[EventRow]:
        where = "stream = $1 AND sequence BETWEEN $2 AND $3 AND task = $4 ORDER BY sequence"
        return self._events(where, task.stream, task.first_sequence, task.last_sequence, task.id)

    def events_after(self, position: int, limit: int) -> list[tuple[int, EventRow]]:
        sql = f"SELECT position, {_EVENT} FROM events WHERE position > $1 ORDER BY 1 LIMIT $2"
        return [(at, EventRow(*rest)) for at, *rest in self.run(sql, position, limit)]

    def position(self) -> int:
        return int(self._values("SELECT coalesce(max(position), 0) FROM events")[0])

    def last_position(self, stream: str) -> int:
        sql = "SELECT position FROM events WHERE stream = $1 ORDER BY sequence DESC LIMIT 1"
        return int(self._values(sql, stream)[0])

    def streams_changed(self, after: int) -> list[str]:
        # As a subquery of its own, or DISTINCT would have it walk the index of all streams.
        newer = "(SELECT stream FROM events WHERE position > $1 OFFSET 0) newer"
        return self._values(f"SELECT DISTINCT stream FROM {newer}", after)

    def stream(self, stream: str) -> StreamRow | None:
        return next(iter(self._streams("id = $1", stream)), None)

    def runs(self, window: Window) -> list[StreamRow]:
        # A short scan for each status spares every append a second index.
        where, values = _within("streams", window._replace(status=None))
        statuses = [window.status] if window.status else [each.value for each in RunStatus]
        sql = f"""SELECT {_STREAM} FROM unnest(${len(values) + 1}::text[]) wanted, LATERAL (
                      SELECT * FROM streams WHERE kind = 'run' AND status = wanted AND {where}
                  ) newest ORDER BY born DESC NULLS LAST LIMIT ${len(values)}"""
        return [StreamRow(*row) for row in self._find(sql, *values, statuses)]

    def streams_due(self, now: int, host: int) -> list[StreamRow]:
        where = "(due_at <= $1 AND coalesce(host, $2) = $2) OR recalled_by = $2"
        return self._streams(f"{where} ORDER BY greatest(due_at, updated_at)", now, host)

    def next_due(self, now: int) -> int | None:
        (at,) = self._values("SELECT min(due_at) FROM streams WHERE due_at > $1", now)
        return None if at is None else int(at)

    def streams_unchanged_since(self, at: int) -> list[StreamRow]:
        return self._streams("kind IN ('run', 'task') AND updated_at <= $1", at)

    def task(self, task_id: str) -> TaskRow | None:
        return next(iter(self._tasks("id = $1", task_id)), None)

    def tasks(self, window: Window) -> list[TaskRow]:
        where, values = _within("tasks", window)
        return self._tasks(where, *values)

    def plannings(self, window: Window) -> list[EventRow]:
        where, values = _within("tasks", window)
        among = f"position IN (SELECT born FROM tasks WHERE {where}) ORDER BY position DESC"
        return self._events(among, *values)

    def ids_starting(self, kind: StreamKind, prefix: str, limit: int) -> list[str]:
        source = "streams WHERE kind = 'run' AND" if kind is StreamKind.RUN else "tasks WHERE"
        sql = f"SELECT id FROM {source} id BETWEEN $1 AND $2 ORDER BY id LIMIT $3"
        return self._values(sql, prefix, prefix + chr(0x10FFFF), limit)

    def count_by_status(
        self, kind: StreamKind, tenant_filter: TenantFilter | None
    ) -> dict[str, int]:
        where, values = _matching(tenant_filter._asdict() if tenant_filter else {})
        source = "streams WHERE kind = 'run' AND" if kind is StreamKind.RUN else "tasks WHERE"
        return dict(self.run(f"SELECT status, count(*) FROM {source} {where} GROUP BY 1", *values))

    def grant_uses(self, grant: bytes) -> int:
        return int(self._values(f"SELECT count(*) FROM {_USES}", grant)[0])

    def grant_spends(self, grant: bytes, since: int) -> list[tuple[str, bytes]]:
        return self.run(f"SELECT id, spend FROM {_USES} WHERE spent_at > $2", grant, since)

    def endings(self, target: bytes, limit: int) -> list[TaskEnding]:
        sql = "SELECT failed, updated_at FROM tasks WHERE target = $1 ORDER BY position DESC"
        return [TaskEnding(*row) for row in self.run(f"{sql} LIMIT $2", target, limit)]

    def rival(self, task_id: str, resources: Sequence[bytes], after: int) -> str | None:
        sql = """(SELECT id FROM touches JOIN tasks ON id = task
                  WHERE id != $1 AND resource = ANY($2::bytea[])
                    AND (status = ANY($3::text[]) OR position > $4))
                 UNION ALL (SELECT id FROM streams WHERE pruned_through > $4) LIMIT 1"""
        unsettled = [each.value for each in UNSETTLED]
        return next(iter(self._values(sql, task_id, list(resources), unsettled, after)), None)

    def snapshot(self, stream: str) -> SnapshotRow | None:
        rows = self._find("SELECT * FROM snapshots WHERE stream = $1", stream)
        return SnapshotRow(*rows[0]) if rows else None

    def projection(self, stream: str) -> Projection | None:
        if (head := self.stream(stream)) is None:
            return None
        touches = self.run(f"SELECT resource, task FROM touches WHERE task IN {ITS_TASKS}", stream)
        uses = self.run("SELECT * FROM pruned_uses WHERE stream = $1", stream)
        return Projection(
            head,
            self._tasks(f"id IN {ITS_TASKS}", stream),
            [TouchRow(*row) for row in touches],
            [PrunedUseRow(*row) for row in uses],
        )

    def all_streams(self) -> list[str]:
        return self._values("SELECT stream FROM events UNION SELECT id FROM streams")

    def misplaced_streams(self) -> list[str]:
        return self._values(_MISPLACED)

    def physical_faults(self) -> list[str]:
        """The server checks its pages as it reads them, and says so with an error."""
        return []

    def _find(self, sql: str, *values: Any) -> list[Any]:
        """A caller may ask for an id that the server could not even be sent."""
        texts = (each for each in values if isinstance(each, str))
        return self.run(sql, *values) if all(is_text(t) and "\0" not in t for t in texts) else []

    def _values(self, sql: str, *values: Any) -> list[Any]:
        return [value for (value,) in self._find(sql, *values)]

    def _events(self, where: str, *values: Any) -> list[EventRow]:
        rows = self._find(f"SELECT {_EVENT} FROM events WHERE {where}", *values)
        return [EventRow(*row) for row in rows]

    def _streams(self, where: str, *values: Any) -> list[StreamRow]:
        rows = self._find(f"SELECT {_STREAM} FROM streams WHERE {where}", *values)
        return [StreamRow(*row) for row in rows]

    def _tasks(self, where: str, *values: Any) -> list[TaskRow]:
        rows = self._find(f"SELECT {_TASK} FROM tasks WHERE {where}", *values)
        return [TaskRow(*row) for row in rows]


def _matching(columns: dict[str, Any]) -> tuple[str, list[object]]:
    given = {name: value for name, value in columns.items() if value is not None}
    tests = (f"{name} = ${number}" for number, name in enumerate(given, 1))
    return " AND ".join(tests) or "true", list(given.values())


def _within(table: str, window: Window) -> tuple[str, list[object]]:
    """The limit is the last of the values."""
    status = str(window.status) if window.status else None
    where, values = _matching(
        {"status": status, **(window.tenant_filter._asdict() if window.tenant_filter else {})}
    )
    if status and status != TaskStatus.VERIFIED_SUCCESS:
        where += f" AND {NOT_SUCCEEDED}"
    if window.before:
        values.append(window.before)
        where += f" AND born < (SELECT born FROM {table} WHERE id = ${len(values)})"
    return f"{where} ORDER BY born DESC LIMIT ${len(values) + 1}", [*values, window.limit]
