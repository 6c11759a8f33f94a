"""The SQL that reads. No cursor is left open, so none holds up a writer."""

from collections.abc import Collection, Sequence
from contextlib import closing
from heapq import nlargest
from pathlib import Path
from typing import Any

import apsw

from melra.core.machines.run import RunStatus
from melra.core.machines.task import UNSETTLED, TaskStatus
from melra.log.lines import HAS_LABEL, Lines
from melra.log.sqlite.errors import translate
from melra.log.sqlite.ids import packed, packed_range, selected, unpacked
from melra.log.sqlite.schema import FORMAT_VERSION, NOT_SUCCEEDED
from melra.log.store import (
    FRAMES,
    IS_PINNED,
    PAGE_BYTES,
    ROW_SPAN,
    TAG_CHARS,
    Change,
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
from melra.log.tails import Born, CurrentRows
from melra.policy.breaker import TaskEnding

_IS_FRAME = f"type IN {FRAMES}"
_HOLDING = f"""FROM events
    WHERE stream = {{0}} AND sequence BETWEEN {{1}} - {ROW_SPAN - 1} AND {{1}}
    ORDER BY sequence DESC LIMIT 1"""
# Of the row that holds an event, and of the event itself. In format 1 they are the same.
ROW_POSITION = f"(SELECT position {_HOLDING})"
EVENT_POSITION = f"""(
    SELECT iif({_IS_FRAME} OR sequence = {{1}}, position + {{1}} - sequence, NULL) {_HOLDING})"""
ITS_TASKS = f"""(
    SELECT tasks.id FROM events CROSS JOIN tasks
    ON born >= events.position AND born < events.position + iif({_IS_FRAME}, {ROW_SPAN}, 1)
    WHERE events.stream = ?1 AND tasks.stream = ?1)"""

_ID, _STREAM_ID, _TASK_ID = map(selected, ("id", "stream", "task"))
_EVENT = f"sequence, CAST(type AS BLOB), {_TASK_ID}, at, payload, hash"
_EVENTS = f"SELECT {_EVENT} FROM events WHERE stream = ?"
_EVENTS_AFTER = f"{_EVENTS} AND sequence > ? ORDER BY sequence LIMIT ?"
_STREAM = ", ".join((_ID, *StreamRow._fields[1:]))
_TASK = ", ".join((_ID, _STREAM_ID, *TaskRow._fields[2:]))
_USES = """(SELECT id, spend, spent_at FROM tasks WHERE grant_used = ?1
            UNION ALL SELECT task, spend, spent_at FROM pruned_uses WHERE grant_used = ?1)"""
_MISPLACED = f"""
    SELECT {_ID} FROM streams WHERE born IS NOT {EVENT_POSITION.format("streams.id", 1)}
    UNION SELECT {_STREAM_ID} FROM tasks
    WHERE born IS NOT {EVENT_POSITION.format("tasks.stream", "first_sequence")}
       OR position IS NOT {ROW_POSITION.format("tasks.stream", "last_sequence")}
"""
_MARKS = "SELECT name, owner, label FROM streams LEFT JOIN labels USING (born) WHERE id = $1"
_TAILS = f"""
    SELECT {_ID}, streams.{", streams.".join(StreamRow._fields[1:])}, position, events.{_EVENT}
    FROM streams CROSS JOIN events ON stream = id AND events.sequence > streams.sequence
    WHERE {{}} status = '{RunStatus.RUNNING}' AND typeof(events.sequence) = 'integer'
    ORDER BY position
"""


class Reads(CurrentRows, Lines):
    was_outdated = False  # when it was opened

    def __init__(self, connection: apsw.Connection, path: Path) -> None:
        self._connection = connection
        self._path = path

    def run(self, sql: str, *values: Any) -> list[Any]:
        try:
            return self._connection.execute(sql, values).fetchall()
        except (apsw.Error, UnicodeDecodeError) as error:
            raise translate(error, self._path) from error

    def _in_format_2(self, sql: str, *values: Any) -> list[Any]:
        return self.run(sql.replace("$", "?"), *values) if self._is_migrated() else []

    def _is_migrated(self) -> bool:
        return not self.was_outdated or self.run("PRAGMA user_version")[0][0] >= FORMAT_VERSION

    def events(self, stream: str, after: int, limit: int) -> list[EventRow]:
        rows = self._page(_EVENTS_AFTER, packed(stream), after, limit)
        return rows and [_event_row(stream, *row) for row in rows]

    def events_of(self, streams: Collection[str]) -> list[EventRow]:
        sql = f"{_EVENTS} ORDER BY sequence"
        return [_event_row(each, *row) for each in streams for row in self.run(sql, packed(each))]

    def row_at(self, stream: str, sequence: int) -> EventRow | None:
        return self._last(stream, "sequence <= ?", sequence)

    def last_event(self, stream: str) -> EventRow | None:
        return self._last(stream, "typeof(sequence) = 'integer'")

    def last_rows(self, streams: Collection[str]) -> dict[str, int]:
        sql = "SELECT max(sequence) FROM events WHERE stream = ? AND typeof(sequence) = 'integer'"
        return {each: self.run(sql, packed(each))[0][0] or 0 for each in streams}

    def last_event_of(self, stream: str, types: Sequence[str], after: int) -> EventRow | None:
        return self._last(stream, f"sequence > ? AND type IN ({_marks(types)})", after, *types)

    def task_events(self, task: TaskRow) -> list[EventRow]:
        first = f"(SELECT sequence {_HOLDING.format('?1', '?2')})"
        sql = f"""SELECT {_EVENT} FROM events WHERE stream = ?1 AND sequence BETWEEN {first} AND ?3
                  AND (task = ?4 OR ({_IS_FRAME} AND instr(task, ?5))) ORDER BY sequence"""
        span = (task.first_sequence, task.last_sequence)
        rows = self.run(sql, packed(task.stream), *span, packed(task.id), task.id[:TAG_CHARS])
        return [_event_row(task.stream, *row) for row in rows]

    def plannings(self, tasks: Sequence[TaskRow]) -> list[EventRow]:
        rows: dict[str, list[EventRow]] = {}
        for task in sorted(tasks, key=lambda task: task.first_sequence, reverse=True):
            its = rows.setdefault(task.stream, [])
            if not its or its[-1].sequence > task.first_sequence:
                its += filter(None, [self.row_at(task.stream, task.first_sequence)])
        return [row for its in rows.values() for row in its]

    def events_after(self, position: int, limit: int) -> list[tuple[int, EventRow]]:
        sql = f"""SELECT position, {_STREAM_ID}, {_EVENT} FROM events
                  WHERE position > ? ORDER BY position LIMIT ?"""
        rows = self._page(sql, position, limit)
        return [(at, _event_row(unpacked(stream), *rest)) for at, stream, *rest in rows]

    def position(self, rows_back: int = 0) -> int:
        rows = self.run("SELECT position FROM events ORDER BY 1 DESC LIMIT 1 OFFSET ?", rows_back)
        return int(rows[0][0]) if rows else 0

    def count_rows(self) -> int:
        return int(self.run("SELECT count(*) FROM events")[0][0])

    def last_position(self, stream: str) -> int:
        sql = "SELECT position FROM events WHERE stream = ? ORDER BY sequence DESC LIMIT 1"
        return int(self.run(sql, packed(stream))[0][0])

    def changes(self, spans: Sequence[tuple[int, int]], limit: int) -> list[Change]:
        sql = f"""SELECT position, {_STREAM_ID}, sequence FROM events
                  WHERE position > ? AND position < ? ORDER BY position LIMIT ?"""
        rows = [row for span in spans for row in self.run(sql, *span, limit)][:limit]
        return [Change(position, unpacked(stream), sequence) for position, stream, sequence in rows]

    def open_transactions(self) -> range:
        return range(0)  # Writers take turns.

    open_writers = open_transactions

    def session(self) -> object:
        return None  # No reader outlives a power cut.

    def stored_stream(self, stream: str) -> StreamRow | None:
        return next(iter(self._streams("id = ?", packed(stream))), None)

    def _stored_tails(self, stream: str | None) -> list[tuple[StreamRow, int, EventRow]]:
        where, values = ("id = ? AND", [packed(stream)]) if stream else ("kind = 'run' AND", [])
        tails, size = [], len(StreamRow._fields)
        for row in self.run(_TAILS.format(where), *values):
            head = StreamRow(unpacked(row[0]), *row[1:size])
            tails.append((head, row[size], _event_row(head.id, *row[size + 1 :])))
        return tails

    def _stored_event_count(self) -> int:
        return int(self.run("SELECT total(sequence) FROM streams")[0][0])

    def _stored_runs(self, window: Window) -> list[StreamRow]:
        # A short query for each status spares every append a second index.
        select = f"SELECT coalesce(born, 0), {_STREAM} FROM streams WHERE kind = 'run' AND"
        before = self.run("SELECT born FROM streams WHERE id = ?", packed(window.before or ""))
        born, rows = (before[0][0] or 0 if before else 0) if window.before else None, []
        if not self._is_migrated():
            if window.labels:
                return []
            window = window._replace(name=None)
        for status in [window.status] if window.status else [each.value for each in RunStatus]:
            where, values = _within(window._replace(status=status), born)
            rows += self.run(f"{select} {where}", *values)
        newest = nlargest(window.limit, rows, key=lambda row: row[0])
        return [StreamRow(unpacked(name), *rest) for _, name, *rest in newest]

    def streams_due(self, now: int, host: int, unless_of: Sequence[str] = ()) -> list[StreamRow]:
        where = "((due_at <= ?1 AND coalesce(host, ?2) = ?2) OR recalled_by = ?2)"
        where += f" AND coalesce(owner, '') NOT IN ({_marks(unless_of)})" if unless_of else ""
        order = "max(coalesce(due_at, 0), updated_at), born"
        return self._streams(f"{where} ORDER BY {order}", now, host, *unless_of)

    def next_due(self, now: int) -> int | None:
        ((at,),) = self.run("SELECT min(due_at) FROM streams WHERE due_at > ?", now)
        return None if at is None else int(at)

    def streams_unchanged_since(self, at: int) -> list[StreamRow]:
        return self._streams("kind IN ('run', 'task') AND updated_at <= ?", at)

    def pinned_runs(self) -> list[StreamRow]:
        return self._streams(IS_PINNED)

    def _stored_tasks_named(self, task_ids: Collection[str]) -> list[Born]:
        return [found for each in task_ids for found in self._tasks("id = ?", packed(each))]

    def _stored_tasks(self, window: Window, born_before: int | None) -> list[Born]:
        where, values = _within(window, born_before)
        if window.status and window.status != TaskStatus.VERIFIED_SUCCESS:
            where = f"{NOT_SUCCEEDED} AND {where}"
        return self._tasks(where, *values)

    def _stored_ids_starting(self, kind: StreamKind, prefix: str, limit: int) -> list[str]:
        source = "streams WHERE +kind = 'run' AND" if kind is StreamKind.RUN else "tasks WHERE"
        sql = f"SELECT {_ID} FROM {source} id BETWEEN ? AND ? ORDER BY id LIMIT ?"
        spans = filter(None, ((prefix, prefix + chr(0x10FFFF)), packed_range(prefix)))
        return sorted(name for span in spans for name in self._ids(sql, *span, limit))[:limit]

    def _stored_counts(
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
        sql = """SELECT failed, updated_at FROM tasks WHERE target = ?
                 ORDER BY position DESC, last_sequence DESC LIMIT ?"""
        return [TaskEnding(bool(failed), at) for failed, at in self.run(sql, target, limit)]

    def rival(self, task_id: str, resources: Sequence[bytes], after: int) -> str | None:
        sql = f"""SELECT {_ID} FROM touches JOIN tasks ON id = task
                  WHERE id != ? AND resource IN ({_marks(resources)})
                    AND (status IN ({_marks(UNSETTLED)}) OR position > ?)
                  LIMIT 1"""
        found = self._ids(sql, packed(task_id), *resources, *UNSETTLED, after)
        pruned = f"SELECT {_ID} FROM streams WHERE pruned_through > ? LIMIT 1"
        return next(iter(found or self._ids(pruned, after)), None)

    def count_pruned(self, after: int) -> int:
        return int(self.run("SELECT count(*) FROM streams WHERE pruned_through > ?", after)[0][0])

    def snapshot(self, stream: str) -> SnapshotRow | None:
        rows = self.run("SELECT sequence, payload FROM snapshots WHERE stream = ?", packed(stream))
        return SnapshotRow(stream, *rows[0]) if rows else None

    def stored_projection(self, stream: str) -> Projection | None:
        if (head := self.stored_stream(stream)) is None:
            return None
        key = packed(stream)
        touches = self.run(
            f"SELECT resource, {_TASK_ID} FROM touches WHERE task IN {ITS_TASKS}", key
        )
        sql = f"SELECT {_TASK_ID}, grant_used, spend, spent_at FROM pruned_uses WHERE stream = ?"
        queued, permits = self._stored_lines(stream)
        marks = self._in_format_2(_MARKS, key)
        name, owner, _ = marks[0] if marks else (None, None, None)
        return Projection(
            head,
            [row for _, row in self._tasks(f"id IN {ITS_TASKS}", key)],
            [TouchRow(resource, unpacked(task)) for resource, task in touches],
            [PrunedUseRow(stream, unpacked(task), *rest) for task, *rest in self.run(sql, key)],
            name,
            owner,
            tuple(label for *_, label in marks if label is not None),
            queued or None,
            tuple({row.holder for row in permits}),
            tuple(permits),
        )

    def has_label(self, stream: str, label: int) -> bool:
        return bool(self._in_format_2(HAS_LABEL, packed(stream), label))

    def own_streams(self, prefix: str) -> list[str]:
        sql = f"SELECT {_ID} FROM streams WHERE id BETWEEN ? AND ? ORDER BY id"
        return self._ids(sql, prefix, prefix + chr(0x10FFFF))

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

    def _tasks(self, where: str, *values: Any) -> list[Born]:
        rows = self.run(f"SELECT born, {_TASK} FROM tasks WHERE {where}", *values)
        return [
            (born, TaskRow(unpacked(name), unpacked(stream), *rest))
            for born, name, stream, *rest in rows
        ]

    def _last(self, stream: str, where: str, *values: Any) -> EventRow | None:
        sql = f"{_EVENTS} AND {where} ORDER BY sequence DESC LIMIT 1"
        rows = self.run(sql, packed(stream), *values)
        return _event_row(stream, *rows[0]) if rows else None

    def _page(self, sql: str, *values: Any) -> list[Any]:
        """For rows that end with a payload and a hash."""
        rows, size_bytes = [], 0
        try:
            with closing(self._connection.execute(sql, values)) as cursor:
                for row in cursor:
                    rows.append(row)
                    size_bytes += len(row[-2]) if isinstance(row[-2], bytes) else 0
                    if size_bytes >= PAGE_BYTES:
                        break
        except (apsw.Error, UnicodeDecodeError) as error:
            raise translate(error, self._path) from error
        return rows


def _event_row(stream: str, sequence: int, kind: bytes, task: Any, *rest: Any) -> EventRow:
    task_id = None if task is None else unpacked(task)
    return EventRow(stream, sequence, kind.decode(errors="replace"), task_id, *rest)


def _in_tenant_filter(tenant_filter: TenantFilter | None) -> tuple[str, list[object]]:
    named = (
        {k: v for k, v in tenant_filter._asdict().items() if v is not None} if tenant_filter else {}
    )
    return " AND ".join(f"{column} = ?" for column in named) or "true", list(named.values())


def _within(window: Window, born_before: int | None) -> tuple[str, list[object]]:
    where, values = _in_tenant_filter(window.tenant_filter)
    for test, value in (
        ("status = ?", window.status),
        ("born < ?", born_before),
        ("(name = ? OR name IS NULL)", window.name),
        ("(SELECT at FROM events WHERE position = born) >= ?", window.since),
        *(("born IN (SELECT born FROM labels WHERE label = ?)", each) for each in window.labels),
    ):
        if value is not None:
            where, values = f"{where} AND {test}", [*values, value]
    return f"{where} ORDER BY born DESC LIMIT ?", [*values, window.limit]


def _marks(values: Sequence[object]) -> str:
    return ", ".join("?" * len(values))
