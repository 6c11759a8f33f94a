"""Transactions, which the server hears of only once they need it.

A write that reads nothing is kept here, and sent whole as one statement.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from msgspec import Struct, json

from melra.log.lines import LineWriter, PermitRow, QueueRow
from melra.log.postgres import schema
from melra.log.postgres.clock import ServerClock
from melra.log.postgres.durability import Durability
from melra.log.postgres.link import Link
from melra.log.postgres.reads import ITS_TASKS, Reads
from melra.log.store import (
    Decoder,
    EventRow,
    Overtaken,
    Projection,
    PrunedUseRow,
    SnapshotRow,
    TaskRow,
)

# A writer that is silent for this long loses its connection, so that the rest can go on.
FROZEN_WRITER_MS = 10_000
_MOST_BYTES_KEPT, _MOST_ROWS_KEPT = 16 * 1024 * 1024, 5_000
_APPEND = f"SELECT * FROM melra_append({schema.FORMAT_VERSION}, $1, $2, $3::text::jsonb, $4)"
# No row if the stream has none of that hash.
_IS_LAST = """SELECT sequence = (SELECT max(sequence) FROM events WHERE stream = $1)
              FROM events WHERE stream = $1 AND hash = $2 ORDER BY sequence DESC LIMIT 1"""


class Reading(Reads):
    def __init__(
        self, link: Link, clock: ServerClock, durability: Durability, decode: Decoder
    ) -> None:
        self._link, self._clock, self._durability = link, clock, durability
        self.decode, self._has_connected, self._has_begun = decode, False, False

    def run(self, sql: str, *values: Any) -> list[Any]:
        self._prepare()
        return self._link.run(sql, *values)

    def session(self) -> object:
        """It is the same for all of a transaction, which fails rather than connect again."""
        if not self._has_connected:
            self._link.connect()
            self._has_connected = True
        return self._link.session

    def commit(self) -> None:
        if self._has_begun:
            # Alone, COMMIT would end a failed transaction as if all were well.
            self._link.script("SELECT; COMMIT")

    def _beginning(self) -> str:
        return "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"

    def _prepare(self) -> None:
        if not self._has_begun:
            self.session()
            self._has_begun, asked_at = True, self._clock.asking()
            self._durability.is_confirmed = False
            ((now,),) = self._link.script(f"{self._beginning()}; SELECT {schema.NOW}")
            self._clock.heard(now, asked_at)


class _Changes(Struct, omit_defaults=True):
    """As `melra_append` takes them."""

    heads: list[tuple[str, bytes]] = []
    events: list[tuple[Any, ...]] = []
    streams: list[tuple[Any, ...]] = []  # each with its name and its owner
    tasks: list[TaskRow] = []
    touches: list[tuple[str, bytes, str]] = []
    uses: list[PrunedUseRow] = []
    labels: list[tuple[str, int]] = []
    queue: list[QueueRow] = []
    dequeued: list[str] = []
    holders: list[tuple[str, str]] = []
    permits: list[PermitRow] = []
    is_news: bool = False


_NO_CHANGES = _Changes()


class Writing(Reading, LineWriter):
    _AMONG = "= ANY(ARRAY({} FOR UPDATE SKIP LOCKED))"

    def __init__(self, *parts: Any, synced: bool, alone: bool) -> None:
        super().__init__(*parts)
        self._is_synced, self._is_alone = synced, alone
        self._changes, self._payloads = _Changes(), bytearray()
        self._projected: set[str] = set()
        self._seen: set[str] = set()  # the streams that may no longer be presumed
        self._held: set[str] = set()
        self._holds_limits = self._is_whole = False

    def presumes(self, stream: str, last_hash: bytes) -> bool:
        if stream not in self._seen:
            self._seen.add(stream)
            self._changes.heads.append((stream, last_hash))
            return True
        if not last_hash:
            return False
        # A crash or a failover may have lost a row that was read before it was safe.
        if not (found := self.run(_IS_LAST, stream, last_hash)):
            raise Overtaken
        return bool(found[0][0])

    def hold(self, streams: Collection[str]) -> None:
        if self._held.issuperset(streams):
            return
        self._seen.update(streams)
        self._held.update(streams)
        self.run("SELECT FROM streams WHERE id = ANY($1) ORDER BY id FOR NO KEY UPDATE", [*streams])

    def hold_limits(self) -> None:
        if not self._holds_limits:
            self.run(f"SELECT {schema.LOCK_COUNTS}")
            self._holds_limits = True

    def grant_uses(self, grant: bytes) -> int:
        self.hold_limits()
        return super().grant_uses(grant)

    def grant_spends(self, grant: bytes, since: int) -> list[tuple[str, bytes]]:
        self.hold_limits()
        return super().grant_spends(grant, since)

    def keep_whole(self) -> None:
        self._is_whole = True

    def announce(self) -> None:
        self._changes.is_news = True

    def append(self, rows: Iterable[EventRow]) -> None:
        for row in rows:
            self._keep(row, None)

    def place(self, rows: Iterable[tuple[int, EventRow]]) -> None:
        for position, row in rows:
            self._keep(row, position)
        self.run(schema.SKIP_USED_POSITIONS)

    def project(self, projection: Projection) -> None:
        stream = projection.stream.id
        if stream in self._projected:
            self._prepare()  # One statement cannot write a row twice.
        self._projected.add(stream)
        changes, self.all_tails = self._changes, None
        changes.streams.append((*projection.stream, projection.name, projection.owner))
        changes.labels += ((stream, label) for label in projection.labels)
        changes.holders += ((stream, holder) for holder in projection.holders)
        changes.permits += projection.permits
        if projection.queue:
            changes.queue += projection.queue
        elif projection.queue is not None:
            changes.dequeued.append(stream)
        changes.touches += ((stream, *row) for row in projection.touches)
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
        self.run("DELETE FROM permits WHERE stream = $1", stream)
        self.run("DELETE FROM labels WHERE born = (SELECT born FROM streams WHERE id = $1)", stream)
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
        """A synced one returns only once all that was read is durable, even with no write."""
        durability, stale = self._durability, None
        if self._changes != _NO_CHANGES or (self._is_synced and not durability.is_confirmed):
            self.session()
            durability.is_confirmed = False
            stale = self._send(may_split=not (self._has_begun or self._is_whole))
        super().commit()
        durability.is_confirmed |= self._is_synced
        if stale:
            raise Overtaken(stale)

    def _keep(self, row: EventRow, position: int | None) -> None:
        start, self.all_tails = len(self._payloads) + 1, None
        self._changes.events.append((*row[:5], start, len(row.payload), row.hash, position))
        self._payloads += row.payload
        if len(self._payloads) >= _MOST_BYTES_KEPT or len(self._changes.events) >= _MOST_ROWS_KEPT:
            self._prepare()

    def _beginning(self) -> str:
        patience = f"SET LOCAL idle_in_transaction_session_timeout = {FROZEN_WRITER_MS}"
        if not self._is_synced:
            patience += "; SET LOCAL synchronous_commit = off"
        return f"BEGIN; {patience}; {schema.LOCK_ALONE if self._is_alone else schema.LOCK_SHARED}"

    def _prepare(self) -> None:
        super()._prepare()
        if self._changes != _NO_CHANGES:
            self._send(may_split=False)

    def _send(self, *, may_split: bool) -> list[str]:
        changes, payloads = json.encode(self._changes).decode(), self._payloads
        self._changes, self._payloads, self._projected = _Changes(), bytearray(), set()
        asked_at = self._clock.asking()
        ((now, stale),) = self._link.run(_APPEND, self._is_synced, may_split, changes, payloads)
        self._clock.heard(now, asked_at)
        if stale and not may_split:
            raise Overtaken(None, stale)
        return list(stale)
