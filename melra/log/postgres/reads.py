"""The SQL that reads."""

from abc import abstractmethod
from collections.abc import Collection, Sequence
from typing import Any

from melra.core.machines.run import RunStatus
from melra.core.machines.task import UNSETTLED, TaskStatus
from melra.core.values import is_text
from melra.log.lines import HAS_LABEL, Lines
from melra.log.postgres.schema import (
    EVENT_POSITION,
    FORMAT_VERSION,
    HOLDING,
    IS_FRAME,
    NOT_SUCCEEDED,
    ROW_POSITION,
)
from melra.log.store import (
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

ITS_TASKS = f"""(
    SELECT t.id FROM events e, LATERAL (
        SELECT id FROM tasks WHERE born >= e.position AND stream = $1
        AND born < e.position + CASE WHEN {IS_FRAME} THEN {ROW_SPAN} ELSE 1 END OFFSET 0
    ) t WHERE e.stream = $1
)"""

_EVENT, _STREAM, _TASK = (", ".join(row._fields) for row in (EventRow, StreamRow, TaskRow))
_USES = """(SELECT id, spend, spent_at FROM tasks WHERE grant_used = $1
            UNION ALL SELECT task, spend, spent_at FROM pruned_uses WHERE grant_used = $1) uses"""
_MISPLACED = f"""
    SELECT id FROM streams WHERE born IS DISTINCT FROM {EVENT_POSITION.format("streams.id", 1)}
    UNION SELECT stream FROM tasks
    WHERE (born = {EVENT_POSITION.format("tasks.stream", "first_sequence")}) IS NOT TRUE
       OR position IS DISTINCT FROM {ROW_POSITION.format("tasks.stream", "last_sequence")}
"""
_MARKS = "SELECT name, owner, label FROM streams LEFT JOIN labels USING (born) WHERE id = $1"
_TAILS = f"""
    SELECT {", ".join(f"s.{name}" for name in StreamRow._fields)}, e.* FROM streams s, LATERAL (
        SELECT position, {_EVENT} FROM events WHERE stream = s.id AND sequence > s.sequence OFFSET 0
    ) e WHERE {{}} AND status = '{RunStatus.RUNNING}' ORDER BY position
"""
# The length of a payload is known without fetching it.
_PAGE = f"""
    SELECT position, {_EVENT} FROM (
        SELECT *, sum(length(payload)) OVER (ORDER BY {{order}}) - length(payload) AS bytes_before
        FROM (SELECT * FROM events WHERE {{where}} ORDER BY {{order}} LIMIT {{limit}}) some_rows
    ) measured WHERE bytes_before < {PAGE_BYTES} ORDER BY {{order}}
"""
_PAGE_OF_STREAM = _PAGE.format(where="stream = $1 AND sequence > $2", order="sequence", limit="$3")
_PAGE_OF_ALL = _PAGE.format(where="position > $1", order="position", limit="$2")
# `age` counts from the next number to be given out, which a snapshot does not know.
_OPEN_TRANSACTIONS = """
    SELECT pg_snapshot_xmin(s)::text::bigint,
           pg_snapshot_xmax(s)::text::bigint + age(pg_snapshot_xmax(s)::xid)
    FROM pg_current_snapshot() s
"""
# A transaction has taken no position if it has no lock to write `events`. That is known only if it
# is seen to be open after the locks were listed, since one that is ending drops them one by one.
_OPEN_WRITERS = f"""
    WITH numbers (oldest, next) AS ({_OPEN_TRANSACTIONS}),
    locks AS MATERIALIZED (SELECT * FROM pg_locks WHERE granted),
    strangers AS MATERIALIZED (
        SELECT next - age(transactionid) AS number FROM locks, numbers
        WHERE locktype = 'transactionid' AND mode = 'ExclusiveLock' AND virtualtransaction NOT IN (
            SELECT virtualtransaction FROM locks
            WHERE relation = 'events'::regclass AND mode != 'AccessShareLock')
    ),
    unseen (number) AS (
        SELECT pg_snapshot_xip(pg_current_snapshot())::text::bigint UNION ALL
        SELECT generate_series(pg_snapshot_xmax(pg_current_snapshot())::text::bigint, next - 1)
        FROM numbers
    )
    SELECT coalesce((SELECT min(number) FROM unseen WHERE number NOT IN (
        SELECT number FROM strangers WHERE pg_xact_status(number::text::xid8) = 'in progress'
    )), next), next FROM numbers
"""


class Reads(CurrentRows, Lines):
    was_outdated = False  # when this process last looked

    @abstractmethod
    def run(self, sql: str, *values: Any) -> list[Any]:
        """Within the transaction, which it begins if need be."""

    def _in_format_2(self, sql: str, *values: Any) -> list[Any]:
        return self._find(sql, *values) if self._is_migrated() else []

    def _is_migrated(self) -> bool:
        sql = f"SELECT FROM melra_store WHERE format >= {FORMAT_VERSION}"
        return not self.was_outdated or bool(self.run(sql))

    def events(self, stream: str, after: int, limit: int) -> list[EventRow]:
        return [EventRow(*row[1:]) for row in self._find(_PAGE_OF_STREAM, stream, after, limit)]

    def events_of(self, streams: Collection[str]) -> list[EventRow]:
        return self._events("stream = ANY($1) ORDER BY stream, sequence", [*streams])

    def row_at(self, stream: str, sequence: int) -> EventRow | None:
        return self._last("stream = $1 AND sequence <= $2", stream, sequence)

    def last_event(self, stream: str) -> EventRow | None:
        return self._last("stream = $1", stream)

    def last_rows(self, streams: Collection[str]) -> dict[str, int]:
        sql = """SELECT name, coalesce((SELECT max(sequence) FROM events WHERE stream = name), 0)
                 FROM unnest($1::text[]) name"""
        return dict(self.run(sql, [*streams]))

    def last_event_of(self, stream: str, types: Sequence[str], after: int) -> EventRow | None:
        return self._last(
            "stream = $1 AND sequence > $2 AND type = ANY($3)", stream, after, [*types]
        )

    def task_events(self, task: TaskRow) -> list[EventRow]:
        first = f"(SELECT e.sequence {HOLDING.format('$1', '$2::bigint')})"
        where = f"""stream = $1 AND sequence BETWEEN {first} AND $3
                    AND (task = $4 OR ({IS_FRAME} AND strpos(task, $5) > 0)) ORDER BY sequence"""
        span = (task.first_sequence, task.last_sequence)
        return self._events(where, task.stream, *span, task.id, task.id[:TAG_CHARS])

    def plannings(self, tasks: Sequence[TaskRow]) -> list[EventRow]:
        where = f"""position = ANY(ARRAY(SELECT {ROW_POSITION.format("name", "first")}
                                         FROM unnest($1::text[], $2::bigint[]) t (name, first)))"""
        return self._events(where, [t.stream for t in tasks], [t.first_sequence for t in tasks])

    def events_after(self, position: int, limit: int) -> list[tuple[int, EventRow]]:
        return [(at, EventRow(*rest)) for at, *rest in self.run(_PAGE_OF_ALL, position, limit)]

    def position(self, rows_back: int = 0) -> int:
        sql = "SELECT position FROM events ORDER BY 1 DESC LIMIT 1 OFFSET $1"
        return int(next(iter(self._values(sql, rows_back)), 0))

    def count_rows(self) -> int:
        return int(self._values("SELECT count(*) FROM events")[0])

    def last_position(self, stream: str) -> int:
        sql = "SELECT position FROM events WHERE stream = $1 ORDER BY sequence DESC LIMIT 1"
        return int(self._values(sql, stream)[0])

    def changes(self, spans: Sequence[tuple[int, int]], limit: int) -> list[Change]:
        sql = """SELECT e.* FROM unnest($1::bigint[], $2::bigint[]) span (after, before), LATERAL (
                     SELECT position, stream, sequence FROM events
                     WHERE position > after AND position < before ORDER BY 1 LIMIT $3
                 ) e ORDER BY 1 LIMIT $3"""
        return [Change(*row) for row in self.run(sql, *map(list, zip(*spans, strict=True)), limit)]

    def open_transactions(self) -> range:
        return range(*self.run(_OPEN_TRANSACTIONS)[0])

    def open_writers(self) -> range:
        transactions = self.open_transactions()
        return range(*self.run(_OPEN_WRITERS)[0]) if transactions else transactions

    def stored_stream(self, stream: str) -> StreamRow | None:
        return next(iter(self._streams("id = $1", stream)), None)

    def _stored_tails(self, stream: str | None) -> list[tuple[StreamRow, int, EventRow]]:
        where, values = ("id = $1", [stream]) if stream else ("kind = 'run'", [])
        rows, size = self.run(_TAILS.format(where), *values), len(StreamRow._fields)
        return [(StreamRow(*row[:size]), row[size], EventRow(*row[size + 1 :])) for row in rows]

    def _stored_event_count(self) -> int:
        return int(self._values("SELECT coalesce(sum(sequence), 0) FROM streams")[0])

    def _stored_runs(self, window: Window) -> list[StreamRow]:
        if not self._is_migrated():
            if window.labels:
                return []
            window = window._replace(name=None)
        born = None
        if window.before:
            born = next(
                iter(self._values("SELECT born FROM streams WHERE id = $1", window.before)), 0
            )
        # A short scan for each status spares every append a second index.
        where, values = _within(
            window._replace(status=None), (born or 0) if window.before else None
        )
        statuses = [window.status] if window.status else [each.value for each in RunStatus]
        sql = f"""SELECT {_STREAM} FROM unnest(${len(values) + 1}::text[]) wanted, LATERAL (
                      SELECT * FROM streams WHERE kind = 'run' AND status = wanted AND {where}
                  ) newest ORDER BY born DESC NULLS LAST LIMIT ${len(values)}"""
        return [StreamRow(*row) for row in self._find(sql, *values, statuses)]

    def streams_due(self, now: int, host: int, unless_of: Sequence[str] = ()) -> list[StreamRow]:
        due = "SELECT id FROM streams WHERE due_at <= $1 AND coalesce(host, $2) = $2"
        recalled = "SELECT id FROM streams WHERE recalled_by = $2"
        others = " AND coalesce(owner, '') != ALL($3)" if unless_of else ""
        where = f"id = ANY(ARRAY({due}{others} UNION ALL {recalled}{others}))"
        owners = [[*unless_of]] if unless_of else []
        return self._streams(
            f"{where} ORDER BY greatest(due_at, updated_at), born", now, host, *owners
        )

    def next_due(self, now: int) -> int | None:
        (at,) = self._values("SELECT min(due_at) FROM streams WHERE due_at > $1", now)
        return None if at is None else int(at)

    def streams_unchanged_since(self, at: int) -> list[StreamRow]:
        return self._streams("kind IN ('run', 'task') AND updated_at <= $1", at)

    def pinned_runs(self) -> list[StreamRow]:
        return self._streams(IS_PINNED)

    def _stored_tasks_named(self, task_ids: Collection[str]) -> list[Born]:
        return self._tasks("id = ANY($1)", [each for each in task_ids if _can_be_sent(each)])

    def _stored_tasks(self, window: Window, born_before: int | None) -> list[Born]:
        where, values = _within(window, born_before)
        return self._tasks(where, *values)

    def _stored_ids_starting(self, kind: StreamKind, prefix: str, limit: int) -> list[str]:
        source = "streams WHERE kind = 'run' AND" if kind is StreamKind.RUN else "tasks WHERE"
        sql = f"SELECT id FROM {source} id BETWEEN $1 AND $2 ORDER BY id LIMIT $3"
        return self._values(sql, prefix, prefix + chr(0x10FFFF), limit)

    def _stored_counts(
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
        rows = self.run(f"{sql}, last_sequence DESC LIMIT $2", target, limit)
        return [TaskEnding(*row) for row in rows]

    def rival(self, task_id: str, resources: Sequence[bytes], after: int) -> str | None:
        sql = """(SELECT id FROM touches JOIN tasks ON id = task
                  WHERE id != $1 AND resource = ANY($2::bytea[])
                    AND (status = ANY($3::text[]) OR position > $4))
                 UNION ALL (SELECT id FROM streams WHERE pruned_through > $4) LIMIT 1"""
        unsettled = [each.value for each in UNSETTLED]
        return next(iter(self._values(sql, task_id, list(resources), unsettled, after)), None)

    def count_pruned(self, after: int) -> int:
        return int(self._values("SELECT count(*) FROM streams WHERE pruned_through > $1", after)[0])

    def snapshot(self, stream: str) -> SnapshotRow | None:
        rows = self._find("SELECT * FROM snapshots WHERE stream = $1", stream)
        return SnapshotRow(*rows[0]) if rows else None

    def stored_projection(self, stream: str) -> Projection | None:
        if (head := self.stored_stream(stream)) is None:
            return None
        touches = self.run(f"SELECT resource, task FROM touches WHERE task IN {ITS_TASKS}", stream)
        uses = self.run("SELECT * FROM pruned_uses WHERE stream = $1", stream)
        queued, permits = self._stored_lines(stream)
        marks = self._in_format_2(_MARKS, stream)
        name, owner, _ = marks[0] if marks else (None, None, None)
        return Projection(
            head,
            [row for _, row in self._tasks(f"id IN {ITS_TASKS}", stream)],
            [TouchRow(*row) for row in touches],
            [PrunedUseRow(*row) for row in uses],
            name,
            owner,
            tuple(label for *_, label in marks if label is not None),
            queued or None,
            tuple({row.holder for row in permits}),
            tuple(permits),
        )

    def has_label(self, stream: str, label: int) -> bool:
        return bool(self._in_format_2(HAS_LABEL, stream, label))

    def own_streams(self, prefix: str) -> list[str]:
        sql = "SELECT id FROM streams WHERE id BETWEEN $1 AND $2 ORDER BY id"
        return self._values(sql, prefix, prefix + chr(0x10FFFF))

    def all_streams(self) -> list[str]:
        return self._values("SELECT stream FROM events UNION SELECT id FROM streams")

    def misplaced_streams(self) -> list[str]:
        return self._values(_MISPLACED)

    def physical_faults(self) -> list[str]:
        """The server checks its pages as it reads them, and says so with an error."""
        return []

    def _find(self, sql: str, *values: Any) -> list[Any]:
        texts = (each for each in values if isinstance(each, str))
        return self.run(sql, *values) if all(map(_can_be_sent, texts)) else []

    def _values(self, sql: str, *values: Any) -> list[Any]:
        return [value for (value,) in self._find(sql, *values)]

    def _events(self, where: str, *values: Any) -> list[EventRow]:
        rows = self._find(f"SELECT {_EVENT} FROM events WHERE {where}", *values)
        return [EventRow(*row) for row in rows]

    def _streams(self, where: str, *values: Any) -> list[StreamRow]:
        rows = self._find(f"SELECT {_STREAM} FROM streams WHERE {where}", *values)
        return [StreamRow(*row) for row in rows]

    def _last(self, where: str, *values: Any) -> EventRow | None:
        return next(iter(self._events(f"{where} ORDER BY sequence DESC LIMIT 1", *values)), None)

    def _tasks(self, where: str, *values: Any) -> list[Born]:
        rows = self._find(f"SELECT coalesce(born, 0), {_TASK} FROM tasks WHERE {where}", *values)
        return [(born, TaskRow(*rest)) for born, *rest in rows]


def _can_be_sent(text: str) -> bool:
    """A caller may ask for an id that the server could not even be told."""
    return is_text(text) and "\0" not in text


def _matching(columns: dict[str, Any]) -> tuple[str, list[object]]:
    given = {name: value for name, value in columns.items() if value is not None}
    tests = (f"{name} = ${number}" for number, name in enumerate(given, 1))
    return " AND ".join(tests) or "true", list(given.values())


def _within(window: Window, born_before: int | None) -> tuple[str, list[object]]:
    """The limit is the last of the values."""
    status = str(window.status) if window.status else None
    where, values = _matching(
        {"status": status, **(window.tenant_filter._asdict() if window.tenant_filter else {})}
    )
    if status and status != TaskStatus.VERIFIED_SUCCESS:
        where += f" AND {NOT_SUCCEEDED}"
    for test, value in (
        ("born < {}", born_before),
        ("(name = {} OR name IS NULL)", window.name),
        ("(SELECT at FROM events WHERE position = born) >= {}", window.since),
        *(
            ("born = ANY(ARRAY(SELECT born FROM labels WHERE label = {}))", x)
            for x in window.labels
        ),
    ):
        if value is not None:
            values.append(value)
            where += f" AND {test.format(f'${len(values)}')}"
    return f"{where} ORDER BY born DESC LIMIT ${len(values) + 1}", [*values, window.limit]
