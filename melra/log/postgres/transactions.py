"""Transactions, which the server hears of only once they need it.

A write that reads nothing is kept here, and sent whole as one statement. Any other holds the
writers' lock from its first read to its end.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from msgspec import Struct, field, json

from melra.log.postgres import schema
from melra.log.postgres.clock import ServerClock
from melra.log.postgres.durability import CONFIRM, HAS_STANDBY, Durability
from melra.log.postgres.link import Link
from melra.log.postgres.reads import ITS_TASKS, Reads
from melra.log.store import (
    EventRow,
    Overtaken,
    Projection,
    PrunedUseRow,
    SnapshotRow,
    StreamRow,
    TaskRow,
    TouchRow,
)

# A writer that is silent for this long loses its connection, so that the rest can go on.
FROZEN_WRITER_MS = 10_000
_MOST_BYTES_KEPT, _MOST_ROWS_KEPT = 16 * 1024 * 1024, 5_000
_COMMIT = f"SELECT melra_commit({schema.FORMAT_VERSION}, $1::text::jsonb, $2)"

# No row if the stream has no event of that hash.
_IS_LAST = """SELECT sequence = (SELECT max(sequence) FROM events WHERE stream = $1)
              FROM events WHERE stream = $1 AND hash = $2 ORDER BY sequence DESC LIMIT 1"""


class Reading(Reads):
    def __init__(self, link: Link, clock: ServerClock, durability: Durability) -> None:
        self._link, self._clock, self._durability = link, clock, durability
        self._has_begun = False

    def run(self, sql: str, *values: Any) -> list[Any]:
        self._prepare()
        return self._link.run(sql, *values)

    def commit(self) -> None:
        if self._has_begun:
            # Alone, COMMIT would end a failed transaction as if all were well.
            self._link.script("SELECT; COMMIT")

    def _beginning(self) -> str:
        return "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"

    def _prepare(self) -> None:
        if not self._has_begun:
            self._link.connect()
            self._has_begun, asked_at = True, self._clock.asking()
            sql = f"{self._beginning()}; SELECT {schema.NOW}, {HAS_STANDBY}"
            ((now, has_standby),) = self._link.script(sql)
            self._clock.heard(now, asked_at)
            self._durability.is_confirmed = not has_standby


class _Changes(Struct):
    """As `melra_commit` takes them."""

    heads: list[tuple[str, bytes]] = field(default_factory=list)
    events: list[tuple[Any, ...]] = field(default_factory=list)
    streams: list[StreamRow] = field(default_factory=list)
    tasks: list[TaskRow] = field(default_factory=list)
    touches: list[TouchRow] = field(default_factory=list)
    uses: list[PrunedUseRow] = field(default_factory=list)
    news: list[str] = field(default_factory=list)


_NO_CHANGES = _Changes()


class Writing(Reading):
    def __init__(self, link: Link, clock: ServerClock, durability: Durability) -> None:
        super().__init__(link, clock, durability)
        self._has_appended = False
        self._changes, self._payloads = _Changes(), bytearray()
        self._presumed: set[str] = set()

    def presumes(self, stream: str, last_hash: bytes) -> bool:
        if stream not in self._presumed and not self._has_begun:
            self._presumed.add(stream)
            self._changes.heads.append((stream, last_hash))
            return True
        if not last_hash:
            return False
        # A failover may have lost an event that was read before any standby had it.
        if not (found := self.run(_IS_LAST, stream, last_hash)):
            raise Overtaken
        return bool(found[0][0])

    def announce(self) -> None:
        self._changes.news = [""]  # Any role may listen, so a notification names no stream.

    def append(self, rows: Iterable[EventRow]) -> None:
        for row in rows:
            self._keep(row, None)

    def place(self, rows: Iterable[tuple[int, EventRow]]) -> None:
        for position, row in rows:
            self._keep(row, position)
        self._prepare()

    def project(self, projection: Projection) -> None:
        changes = self._changes
        changes.streams.append(projection.stream)
        changes.touches += projection.touches
        changes.uses += projection.pruned_uses
        for task in projection.tasks:
            self._changes.tasks.append(task)
            if len(self._changes.tasks) >= _MOST_ROWS_KEPT:
                self._prepare()

    def save_snapshot(self, snapshot: SnapshotRow) -> None:
        replacing = "ON CONFLICT (stream) DO UPDATE SET sequence = $2, payload = $3"
        self.run(f"INSERT INTO snapshots VALUES ($1, $2, $3) {replacing}", *snapshot)

    def erase(self, stream: str, through: int) -> None:
        self.run(f"DELETE FROM touches WHERE task IN {ITS_TASKS}", stream)
        self.run(f"DELETE FROM tasks WHERE id IN {ITS_TASKS}", stream)
        self.run("DELETE FROM snapshots WHERE stream = $1", stream)
        self.run("DELETE FROM streams WHERE id = $1", stream)
        self.run("DELETE FROM events WHERE stream = $1 AND sequence <= $2", stream, through)

    def erase_all_events(self) -> None:
        self.run("DELETE FROM events")

    def reset_derived_tables(self) -> None:
        # To drop or truncate them would show empty tables to a reader who had begun already.
        emptying = (f"DELETE FROM {table};" for table in schema.DERIVED_TABLES)
        self.script(schema.DERIVED + "".join(emptying))

    def set_retired(self, is_retired: bool) -> None:
        self.run("UPDATE melra_store SET is_retired = $1", is_retired)

    def take_time(self) -> None:
        self.script("SET LOCAL idle_in_transaction_session_timeout = 0")

    @contextmanager
    def tentatively(self) -> Iterator[None]:
        self.script("SAVEPOINT tentative")
        try:
            yield
        except Exception:
            self._link.script("ROLLBACK TO tentative")
            raise

    def script(self, sql: str) -> None:
        self._prepare()
        self._link.script(sql)

    def commit(self) -> None:
        """Even with nothing to write, it returns only once all that was read is durable."""
        must_confirm = not (self._has_appended or self._durability.is_confirmed)
        if not self._has_begun and (must_confirm or self._changes != _NO_CHANGES):
            self._link.connect()
        self._send()
        if must_confirm:
            self._link.run(CONFIRM)
        super().commit()
        self._durability.is_confirmed = True

    def _keep(self, row: EventRow, position: int | None) -> None:
        self._has_appended, start = True, len(self._payloads) + 1
        self._changes.events.append((*row[:5], start, len(row.payload), row.hash, position))
        self._payloads += row.payload
        if len(self._payloads) >= _MOST_BYTES_KEPT or len(self._changes.events) >= _MOST_ROWS_KEPT:
            self._prepare()

    def _beginning(self) -> str:
        patience = f"SET LOCAL idle_in_transaction_session_timeout = {FROZEN_WRITER_MS}"
        return f"BEGIN; {patience}; {schema.LOCK}"

    def _prepare(self) -> None:
        super()._prepare()
        self._send()

    def _send(self) -> None:
        if self._changes == _NO_CHANGES:
            return
        changes, payloads = json.encode(self._changes).decode(), self._payloads
        self._changes, self._payloads = _Changes(), bytearray()
        asked_at = self._clock.asking()
        ((now,),) = self._link.run(_COMMIT, changes, payloads)
        if now is None:
            raise Overtaken
        self._clock.heard(now, asked_at)
