"""The SQL that writes. A commit costs by the page, so no index is rewritten without need."""

from collections.abc import Collection, Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import apsw

from melra.log.lines import CALL_A_TURN, LineWriter, PermitRow
from melra.log.sqlite import schema
from melra.log.sqlite.errors import replaced, translate
from melra.log.sqlite.ids import packed
from melra.log.sqlite.reads import EVENT_POSITION, ITS_TASKS, ROW_POSITION, Reads
from melra.log.store import ROW_SPAN, EventRow, Projection, SnapshotRow, StreamRow, TaskRow

_INSERT = f"INSERT INTO events (position, {', '.join(EventRow._fields)}) VALUES ({{}}{', ?' * 7})"
# If damage has taken the newest rows, the tasks that were born in them still have their places.
_APPEND = _INSERT.format(f"""{ROW_SPAN} + max(
    (SELECT coalesce(max(position), 0) FROM events),
    (SELECT coalesce(max(born), 0) FROM tasks) / {ROW_SPAN} * {ROW_SPAN})""")
_PLACE = _INSERT.format("?")
_HEADS_KEPT = 20_000
_MOVE_HEAD = """
    UPDATE streams SET sequence = ?4, updated_at = ?5
    WHERE id = ?1 AND +kind = ?2 AND +status = ?3 AND +due_at IS ?6 AND +pruned_through IS ?7
      AND workspace IS ?8 AND client IS ?9 AND host IS ?10 AND +recalled_by IS ?11
      AND name IS ?12 AND owner IS ?13
"""
_PROJECT_STREAM = f"""
    INSERT INTO streams ({", ".join(StreamRow._fields)}, name, owner, born)
    VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13,
            {EVENT_POSITION.format("?1", 1)})
    ON CONFLICT (id) DO UPDATE
    SET kind = ?2, status = ?3, sequence = ?4, updated_at = ?5, due_at = ?6, pruned_through = ?7,
        workspace = ?8, client = ?9, host = ?10, recalled_by = ?11, name = ?12, owner = ?13
"""
_PROJECT_TASK = f"""
    INSERT INTO tasks ({", ".join(TaskRow._fields)}, born, position)
    VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14,
            {EVENT_POSITION.format("?2", "?5")}, {ROW_POSITION.format("?2", "?6")})
    ON CONFLICT DO UPDATE
    SET status = ?3, last_sequence = ?6, updated_at = ?7, target = ?8, failed = ?9,
        grant_used = ?10, spend = ?11, spent_at = ?12, position = excluded.position
"""
_BORN = EVENT_POSITION.format("?1", 1)
_ENQUEUE = f"""
    INSERT INTO queue (stream, route, rank, born) VALUES (?2, ?3, ?4, {_BORN})
    ON CONFLICT DO UPDATE SET route = ?3, reserved_until = 0
"""
_ADD_PERMIT = f"""
    INSERT INTO permits ({", ".join(PermitRow._fields)}, position)
    VALUES (?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, {EVENT_POSITION.format("?1", "?10")})
"""
_REMOVE_PERMITS = "DELETE FROM permits WHERE stream = ? AND holder = ? RETURNING allowance"
_CALL_A_TURN = CALL_A_TURN.format(allowance="?1", at="?2")


class Queries(Reads, LineWriter):
    _AMONG = "IN ({})"

    def __init__(self, connection: apsw.Connection, path: Path) -> None:
        super().__init__(connection, path)
        # The positions of this connection's last row, and of its last that was committed.
        self.appended = self.committed = 0
        self._has_gone_back = False
        self.heads: dict[str, bytes] = {}  # of streams, until anybody else writes

    def presumes(self, stream: str, last_hash: bytes) -> bool:
        return self.heads.get(stream) == last_hash

    def hold(self, streams: Collection[str]) -> None:
        """Here every writer is alone."""

    def keep_whole(self) -> None:
        """Here no commit is ever split."""

    def announce(self) -> None:
        """Looking is so cheap here that other processes simply poll."""

    def append(self, rows: Iterable[EventRow]) -> None:
        self.all_tails = None
        if len(self.heads) > _HEADS_KEPT:
            self.heads.clear()
        for row in rows:
            self.run(_APPEND, packed(row.stream), *row[1:])
            position, self.heads[row.stream] = self._connection.last_insert_rowid(), row.hash
            # A copy that is written over the files leaves their inodes as they were.
            self._has_gone_back |= position - ROW_SPAN < self.appended
            if self._has_gone_back:
                raise replaced(self._path, "overwritten with an older copy")
            self.appended = position

    def place(self, rows: Iterable[tuple[int, EventRow]]) -> None:
        self._run_many(
            _PLACE,
            [
                (position, packed(stream), sequence, kind, task and packed(task), *rest)
                for position, (stream, sequence, kind, task, *rest) in rows
            ],
        )

    def project(self, projection: Projection) -> None:
        self.all_tails = None
        head = (
            stream := packed(projection.stream.id),
            *projection.stream[1:],
            projection.name,
            projection.owner,
        )
        self.run(_MOVE_HEAD, *head)
        if not self._connection.changes():
            self.run(_PROJECT_STREAM, *head)
        if tasks := projection.tasks:
            self._run_many(_PROJECT_TASK, [(packed(row.id), stream, *row[2:]) for row in tasks])
        if touches := projection.touches:
            sql = "INSERT OR IGNORE INTO touches (resource, task) VALUES (?, ?)"
            self._run_many(sql, [(row.resource, packed(row.task)) for row in touches])
        if uses := projection.pruned_uses:
            sql = "INSERT OR REPLACE INTO pruned_uses VALUES (?, ?, ?, ?, ?)"
            self._run_many(sql, [(stream, packed(row.task), *row[2:]) for row in uses])
        if labels := projection.labels:
            sql = f"INSERT OR IGNORE INTO labels VALUES ({_BORN}, ?2)"
            self._run_many(sql, [(stream, label) for label in labels])
        if projection.queue:
            self.run(_ENQUEUE, stream, *projection.queue[0])
        elif projection.queue is not None:
            self.run("DELETE FROM queue WHERE stream = ?", projection.stream.id)
        if projection.holders:
            self._project_permits(projection)

    def _project_permits(self, projection: Projection) -> None:
        head, changed = projection.stream, {row.allowance for row in projection.permits}
        for holder in projection.holders:
            changed.update(each for (each,) in self.run(_REMOVE_PERMITS, head.id, holder))
        self._run_many(_ADD_PERMIT, [(packed(head.id), *row) for row in projection.permits])
        self._run_many(_CALL_A_TURN, [(each, head.updated_at) for each in changed])

    def hold_limits(self) -> None:
        """Here every writer is alone."""

    def save_snapshot(self, snapshot: SnapshotRow) -> None:
        sql = "INSERT OR REPLACE INTO snapshots VALUES (?, ?, ?)"
        self.run(sql, packed(snapshot.stream), snapshot.sequence, snapshot.payload)

    def erase(self, stream: str, through: int) -> None:
        key = packed(stream)
        self.run(f"DELETE FROM touches WHERE task IN {ITS_TASKS}", key)
        self.run(f"DELETE FROM tasks WHERE id IN {ITS_TASKS}", key)
        self.run("DELETE FROM snapshots WHERE stream = ?", key)
        self.run("DELETE FROM permits WHERE stream = ?", stream)
        self.run("DELETE FROM labels WHERE born = (SELECT born FROM streams WHERE id = ?)", key)
        self.run("DELETE FROM streams WHERE id = ?", key)
        self.run("DELETE FROM events WHERE stream = ? AND sequence <= ?", key, through)

    def erase_all_events(self) -> None:
        self.run("DELETE FROM events")
        self.appended, self.heads = 0, {}

    def reset_derived_tables(self) -> None:
        self.run(schema.DERIVED)

    def set_retired(self, is_retired: bool) -> None:
        self.run(schema.RETIRE if is_retired else schema.REOPEN)

    def take_time(self) -> None:
        """Here no transaction is ever cut short."""

    def tentatively(self) -> AbstractContextManager[None]:
        return nullcontext()

    def _run_many(self, sql: str, rows: list[Any]) -> None:
        try:
            self._connection.executemany(sql, rows)
        except apsw.Error as error:
            raise translate(error, self._path) from error
