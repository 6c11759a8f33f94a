"""Our table in the user's database, and the statements on it.

| A row with | Says that its attempt |
|---|---|
| `step_key` and `result` | Has landed |
| `step_key` alone | Is under way. If others can see it, the step has ended its own transaction |
| Neither | Is fenced: its own row can no longer go in |

Values are written into the statements, since drivers differ in their placeholders, and since
PostgreSQL takes several statements in one message only without them. So a run's id, which is a
user's text, goes as bytes in hex.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import blake2b
from typing import NamedTuple

NAME = "melra_transactions"


class Entry(NamedTuple):
    """One attempt's identity."""

    attempt: str
    step_key: str
    stream: str  # the id of its run, or of a task that has none


def _text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def _lock_of(attempt: str) -> tuple[int, int]:
    digest = blake2b(attempt.encode(), digest_size=8).digest()
    return int.from_bytes(digest[:4]) >> 1, int.from_bytes(digest[4:]) >> 1


@dataclass(frozen=True)
class Statements:
    bytes_type: str
    time_type: str
    now: str
    ago: str
    from_hex: str

    def create(self) -> str:
        return (
            f"CREATE TABLE IF NOT EXISTS {NAME} (attempt TEXT PRIMARY KEY, step_key TEXT UNIQUE, "
            f"run_id {self.bytes_type} NOT NULL, result {self.bytes_type}, "
            f"written_at {self.time_type} NOT NULL DEFAULT {self.now})"
        )

    def enter(self, entry: Entry) -> str:
        return self._insert(entry, _text(entry.step_key), self._as_its_owner(entry))

    def finish(self, entry: Entry, sealed: bytes) -> str:
        return (
            f"UPDATE {NAME} SET result = {self.from_hex.format(sealed.hex())} "
            f"WHERE attempt = {_text(entry.attempt)} AND step_key IS NOT NULL"
        )

    def fence(self, entry: Entry) -> str:
        return self._insert(entry, "NULL", "WHERE true")

    def find(self, entry: Entry) -> str:
        """Whether it is that attempt's, whether it is a fence, and the result."""
        is_own = f"attempt = {_text(entry.attempt)}"
        return (
            f"SELECT {is_own}, step_key IS NULL, result FROM {NAME} "
            f"WHERE {is_own} OR step_key = {_text(entry.step_key)}"
        )

    def supersede(self, entry: Entry) -> str:
        """Turns an earlier attempt's unfinished row into a fence."""
        return (
            f"UPDATE {NAME} SET step_key = NULL "
            f"WHERE step_key = {_text(entry.step_key)} AND result IS NULL"
        )

    def landed(self, seconds_ago: int, after: str, limit: int) -> str:
        """A page of attempts, each with its run and enough of its result to tell whose it is."""
        return (
            f"SELECT attempt, run_id, substr(result, 1, 16) FROM {NAME} "
            f"WHERE result IS NOT NULL AND written_at <= {self.ago.format(seconds_ago)} "
            f"AND attempt > {_text(after)} ORDER BY attempt LIMIT {limit}"
        )

    def delete(self, attempts: Iterable[str]) -> str:
        return f"DELETE FROM {NAME} WHERE attempt IN ({', '.join(map(_text, attempts))})"

    def limit_waits(self) -> str | None:
        """SQLite has the connection's own timeout."""
        return None

    def evict(self, entry: Entry) -> str | None:
        """Ends the session in which that attempt has its transaction open."""
        return None

    def _as_its_owner(self, entry: Entry) -> str:
        return "WHERE true"  # Or SQLite would take ON CONFLICT for part of a join.

    def _insert(self, entry: Entry, step_key: str, source: str) -> str:
        run_id = self.from_hex.format(entry.stream.encode().hex())
        return (
            f"INSERT INTO {NAME} (attempt, step_key, run_id) "
            f"SELECT {_text(entry.attempt)}, {step_key}, {run_id} {source} "
            "ON CONFLICT DO NOTHING"
        )


class _ForPostgres(Statements):
    def limit_waits(self) -> str:
        return "SET LOCAL lock_timeout = '1s'"

    def evict(self, entry: Entry) -> str:
        high, low = _lock_of(entry.attempt)
        return (
            "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory' "
            f"AND classid = {high} AND objid = {low} AND objsubid = 2 "
            "AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
        )

    def _as_its_owner(self, entry: Entry) -> str:
        # The lock excludes nobody. It is a label, by which a check finds this session.
        return "FROM pg_advisory_xact_lock_shared({}, {})".format(*_lock_of(entry.attempt))


SQLITE = Statements("BLOB", "TEXT", "CURRENT_TIMESTAMP", "datetime('now', '-{} seconds')", "X'{}'")
POSTGRESQL = _ForPostgres(
    "BYTEA", "TIMESTAMPTZ", "now()", "now() - interval '{} seconds'", "decode('{}', 'hex')"
)
