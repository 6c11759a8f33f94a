"""The SQL that writes. A commit costs by the page, so no index is rewritten without need."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import apsw

from melra.log.sqlite import schema
from melra.log.sqlite.errors import replaced, translate
from melra.log.sqlite.ids import packed
from melra.log.sqlite.reads import ITS_TASKS, POSITION_OF, Reads
from melra.log.store import EventRow, Projection, SnapshotRow, StreamRow, TaskRow

_APPEND = f"INSERT INTO events ({', '.join(EventRow._fields)}) VALUES (?, ?, ?, ?, ?, ?, ?)"
_PLACE = f"INSERT INTO events (position, {', '.join(EventRow._fields)}) VALUES (?{', ?' * 7})"
_MOVE_HEAD = """
    UPDATE streams SET sequence = ?4, updated_at = ?5
    WHERE id = ?1 AND +kind = ?2 AND +status = ?3 AND +due_at IS ?6 AND +pruned_through IS ?7
      AND workspace IS ?8 AND client IS ?9 AND host IS ?10 AND +recalled_by IS ?11
"""
_PROJECT_STREAM = f"""
    INSERT INTO streams ({", ".join(StreamRow._fields)}, born)
    VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, {POSITION_OF.format("?1", 1)})
    ON CONFLICT (id) DO UPDATE
    SET kind = ?2, status = ?3, sequence = ?4, updated_at = ?5, due_at = ?6, pruned_through = ?7,
        workspace = ?8, client = ?9, host = ?10, recalled_by = ?11
"""
_PROJECT_TASK = f"""
    INSERT INTO tasks ({", ".join(TaskRow._fields)}, born, position)
    VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14,
            {POSITION_OF.format("?2", "?5")}, {POSITION_OF.format("?2", "?6")})
    ON CONFLICT DO UPDATE
    SET status = ?3, last_sequence = ?6, updated_at = ?7, target = ?8, failed = ?9,
        grant_used = ?10, spend = ?11, spent_at = ?12, position = excluded.position
"""


class Queries(Reads):
    # The positions of this connection's last append, and of its last that was committed.
    _appended = _committed = 0
    _has_gone_back = False

    def note_beginning(self) -> None:
        self._appended = self._committed

    def note_commit(self) -> None:
        self._committed = self._appended

    def presumes(self, stream: str, last_hash: bytes) -> bool:
        return False

    def announce(self) -> None:
        """Looking is so cheap here that other processes simply poll."""

    def append(self, rows: Iterable[EventRow]) -> None:
        values = [
            (packed(stream), sequence, kind, task and packed(task), at, payload, link)
            for stream, sequence, kind, task, at, payload, link in rows
        ]
        if not values:
            return
        self._run_many(_APPEND, values)
        last = self._connection.last_insert_rowid()
        # A copy that is written over the files leaves their inodes as they were.
        self._has_gone_back |= last - len(values) < self._appended
        if self._has_gone_back:
            raise replaced(self._path, "overwritten with an older copy")
        self._appended = last

    def place(self, rows: Iterable[tuple[int, EventRow]]) -> None:
        self._run_many(
            _PLACE,
            [
                (position, packed(stream), sequence, kind, task and packed(task), *rest)
                for position, (stream, sequence, kind, task, *rest) in rows
            ],
        )

    def project(self, projection: Projection) -> None:
        head = (stream := packed(projection.stream.id), *projection.stream[1:])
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

    def save_snapshot(self, snapshot: SnapshotRow) -> None:
        sql = "INSERT OR REPLACE INTO snapshots VALUES (?, ?, ?)"
        self.run(sql, packed(snapshot.stream), snapshot.sequence, snapshot.payload)

    def erase(self, stream: str, through: int) -> None:
        key = packed(stream)
        self.run(f"DELETE FROM touches WHERE task IN {ITS_TASKS}", key)
        self.run(f"DELETE FROM tasks WHERE id IN {ITS_TASKS}", key)
        self.run("DELETE FROM snapshots WHERE stream = ?", key)
        self.run("DELETE FROM streams WHERE id = ?", key)
        self.run("DELETE FROM events WHERE stream = ? AND sequence <= ?", key, through)

    def erase_all_events(self) -> None:
        self.run("DELETE FROM events")
        self._appended = 0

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
