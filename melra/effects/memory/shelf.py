"""The memories of one scope and one client, in an SQLite file of their own.

A file to itself keeps one client's words from weighing on another's ranks. It holds ciphertext,
keyed digests, times and numbers. It has a rollback journal, since a WAL keeps what was deleted.

Its format is more than its tables: the fields of `Memory`, the names under which things are sealed
and digested, and how `words.py` makes terms. Changing any takes a new version, and a migration.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import apsw
from msgspec import Struct, json, msgpack, structs

from melra.effects.memory.model import SHARED_BY_WORKSPACES
from melra.effects.memory.words import Vocabulary
from melra.evidence.lookup import Result
from melra.log import shelves
from melra.log.sealing import Keys
from melra.log.sqlite.database import Database, ExclusiveDatabase
from melra.log.store import too_new

FORMAT_VERSION = 2
# Erasing a memory's terms one by one is slow. Beyond this many, the index is rewritten.
_MAX_ERASED_IN_PLACE = 200

_BUILDING = "PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
_WRITING = """
PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;
PRAGMA temp_store = MEMORY; BEGIN IMMEDIATE
"""
SUPERSEDED_INDEX = "CREATE INDEX stale ON memories (superseded) WHERE superseded > 0"
_SCHEMA = f"""
CREATE TABLE memories (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id BLOB NOT NULL UNIQUE,
    speaker TEXT,
    episode BLOB,
    sequence INTEGER,
    confidence REAL NOT NULL,
    created_at INTEGER NOT NULL,
    expires_at INTEGER,
    superseded INTEGER NOT NULL DEFAULT 0 -- when
);
CREATE INDEX turns ON memories (episode, sequence) WHERE episode IS NOT NULL;
CREATE INDEX ends ON memories (expires_at) WHERE expires_at IS NOT NULL;
{SUPERSEDED_INDEX};
CREATE TABLE bodies (number INTEGER PRIMARY KEY, sealed BLOB NOT NULL);
CREATE TABLE labels (label BLOB, number INTEGER, PRIMARY KEY (label, number)) WITHOUT ROWID;
CREATE INDEX labelled ON labels (number);
CREATE VIRTUAL TABLE words USING fts5(name, value, tokenize = ascii);
CREATE VIRTUAL TABLE terms USING fts5vocab(words, row);
CREATE TABLE changes (number INTEGER PRIMARY KEY, task BLOB NOT NULL UNIQUE, sealed BLOB NOT NULL);
CREATE TRIGGER forget AFTER DELETE ON memories BEGIN
    DELETE FROM bodies WHERE number = old.number;
    DELETE FROM labels WHERE number = old.number;
    DELETE FROM words WHERE rowid = old.number;
END;
PRAGMA user_version = {FORMAT_VERSION};
"""


class Memory(Struct, frozen=True, kw_only=True, omit_defaults=True):
    id: str
    key: str
    value: str
    created_at: int
    task_id: str
    run_id: str | None = None
    source: str | None = None
    confidence: float = 1
    tags: tuple[str, ...] = ()
    speaker: str | None = None
    episode_id: str | None = None
    sequence: int | None = None
    expires_at: int | None = None
    supersedes_id: str | None = None


class Where(NamedTuple):
    """A condition on a row of `memories`."""

    sql: str = "TRUE"
    values: tuple[Any, ...] = ()

    def also(self, sql: str, *values: Any) -> "Where":
        return Where(f"{self.sql} AND ({sql})", (*self.values, *values))

    def among(self, numbers: list[int]) -> "Where":
        return self.also(
            "number IN (SELECT value FROM json_each(?))", json.encode(numbers).decode()
        )


EVERYTHING = Where()


class Shelf:
    """Each method belongs to the one transaction of `opened`."""

    def __init__(self, connection: apsw.Connection, keys: Keys, name: str) -> None:
        self._connection, self._keys, self._name = connection, keys, name
        self.vocabulary = Vocabulary(connection, keys.digest("memory words", name))

    @property
    def is_current(self) -> bool:
        return bool(self._connection.pragma("user_version") == FORMAT_VERSION)

    def execute(self, sql: str, *values: Any) -> list[tuple[Any, ...]]:
        return self._connection.execute(sql, values).fetchall()

    def with_id(self, memory_id: str, where: Where = EVERYTHING) -> Where:
        return where.also("id = ?", self._label("id", memory_id))

    def labelled(self, field: str, text: str, where: Where) -> Where:
        return where.also(
            "number IN (SELECT number FROM labels WHERE label = ?)", self._label(field, text)
        )

    def numbers(self, where: Where, limit: int = -1) -> list[int]:
        """Newest first."""
        sql = f"SELECT number FROM memories WHERE {where.sql} ORDER BY number DESC LIMIT ?"
        return [number for (number,) in self.execute(sql, *where.values, limit)]

    def expired(self, now: int) -> list[int]:
        found = self.execute("SELECT number FROM memories WHERE expires_at <= ?", now)
        return [number for (number,) in found]

    def superseded_by(self, latest: int, workspace: str) -> list[int]:
        """Those that the workspace stored, and that were superseded no later than that."""
        sql = """SELECT number FROM memories AS each WHERE superseded > 0 AND superseded <= ?
                 AND EXISTS (SELECT 1 FROM labels WHERE label = ? AND number = each.number)"""
        return [n for (n,) in self.execute(sql, latest, self._label("workspace", workspace))]

    def superseded_at(self) -> dict[int, int]:
        """When, by number, for each that has been."""
        return dict(self.execute("SELECT number, superseded FROM memories WHERE superseded > 0"))

    def read(self, number: int) -> tuple[Memory, bool]:
        """The memory, and whether it has been superseded."""
        sql = "SELECT sealed, superseded FROM memories JOIN bodies USING (number) WHERE number = ?"
        ((sealed, superseded),) = self.execute(sql, number)
        return msgpack.decode(self._unseal(sealed, number, "memory"), type=Memory), bool(superseded)

    def add(self, memory: Memory, labels: list[tuple[str, str]]) -> None:
        words, episode = self.vocabulary, dict(labels).get("episode")
        speaker = memory.speaker and " ".join(words.read(memory.speaker).telling)
        ((number,),) = self.execute(
            "INSERT INTO memories (id, speaker, episode, sequence, confidence, created_at, "
            "expires_at) VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING number",
            *(self._label("id", memory.id), speaker, episode and self._label("episode", episode)),
            *(memory.sequence, memory.confidence, memory.created_at, memory.expires_at),
        )
        self._write(number, memory)
        for field, text in labels:
            self.execute("INSERT INTO labels VALUES (?, ?)", self._label(field, text), number)
        name = words.indexed(*dict.fromkeys([memory.key, *memory.tags, memory.speaker or ""]))
        insert = "INSERT INTO words (rowid, name, value) VALUES (?, ?, ?)"
        self.execute(insert, number, name, words.indexed(memory.value))

    def set_expiry(self, number: int, memory: Memory, at: int | None) -> None:
        self.execute("UPDATE memories SET expires_at = ? WHERE number = ?", at, number)
        self._write(number, structs.replace(memory, expires_at=at))

    def supersede(self, where: Where, now: int) -> None:
        sql = f"UPDATE memories SET superseded = ? WHERE NOT superseded AND {where.sql}"
        self.execute(sql, now, *where.values)

    def relabel(self, field: str, old: str, new: str) -> None:
        sql = "UPDATE labels SET label = ? WHERE label = ?"
        self.execute(sql, self._label(field, new), self._label(field, old))

    def erase(self, numbers: list[int]) -> None:
        if not numbers:
            return
        in_place, doomed = len(numbers) <= _MAX_ERASED_IN_PLACE, EVERYTHING.among(numbers)
        self.execute("INSERT INTO words (words, rank) VALUES ('secure-delete', ?)", int(in_place))
        self.execute(f"DELETE FROM memories WHERE {doomed.sql}", *doomed.values)
        if not in_place:
            self.execute("INSERT INTO words (words) VALUES ('rebuild')")

    def remnants(self, first: int, last: int) -> int:
        """How many memories in that range of numbers have anything left, in any table."""
        columns = {"memories": "number", "bodies": "number", "labels": "number", "words": "rowid"}
        found = (
            f"SELECT {c} FROM {table} WHERE {c} BETWEEN ?1 AND ?2" for table, c in columns.items()
        )
        sql = f"SELECT count(*) FROM ({' UNION '.join(found)})"
        return int(self.execute(sql, first, last)[0][0])

    def note_change(self, task_id: str, result: Result) -> None:
        """It commits with the change, and so tells exactly whether that has landed."""
        sealed = self._keys.seal(json.encode(result), self._name, 0, task_id)
        insert = "INSERT INTO changes (task, sealed) VALUES (?, ?)"
        self.execute(insert, self._label("task", task_id), sealed)

    def result_of(self, task_id: str) -> Result | None:
        found = self.execute(
            "SELECT sealed FROM changes WHERE task = ?", self._label("task", task_id)
        )
        return dict(json.decode(self._unseal(found[0][0], 0, task_id))) if found else None

    def changes(self) -> int:
        return int(self.execute("SELECT coalesce(max(number), 0) FROM changes")[0][0])

    def _write(self, number: int, memory: Memory) -> None:
        sealed = self._keys.seal(msgpack.encode(memory), self._name, number, "memory")
        self.execute("REPLACE INTO bodies VALUES (?, ?)", number, sealed)

    def _label(self, field: str, text: str) -> bytes:
        return self._keys.label("memory", self._name, field, text)

    def _unseal(self, sealed: bytes, number: int, purpose: str) -> bytes:
        if (plain := self._keys.unseal(sealed, self._name, number, purpose)) is None:
            raise apsw.CorruptError("an entry has been altered")
        return plain


def name_of(keys: Keys, scope: str, workspace: str, client: str | None) -> str:
    root = None if scope in SHARED_BY_WORKSPACES else workspace
    return f"{scope}-{keys.label('shelf', client, root, scope).hex()}"


@contextmanager
def opened(home: Path, keys: Keys, name: str, *, writing: bool) -> Iterator[Shelf]:
    """One transaction, during which nobody else uses the file."""
    path = shelves.path_of(home, name)
    opening = _open_to_write if writing else _open_to_read
    with shelves.translated(path), closing(opening(home, name)) as database:
        connection = database.connection
        connection.execute(_WRITING if writing else "BEGIN").fetchall()
        if writing:
            database.pin_write_lock()
        if (version := connection.pragma("user_version")) > FORMAT_VERSION:
            raise too_new(path, version, FORMAT_VERSION)
        if version < 1:
            raise apsw.NotADBError("it is empty, or another program's")
        yield Shelf(connection, keys, name)
        connection.execute("COMMIT")
        database.refuse_if_replaced()


def _open_to_read(home: Path, name: str) -> Database:
    if (path := shelves.path_of(home, name)).exists():
        return ExclusiveDatabase(path)
    blank = Database(None)
    blank.connection.execute(_SCHEMA)
    return blank


def _open_to_write(home: Path, name: str) -> Database:
    with shelves.held(home):
        if not (path := shelves.path_of(home, name)).exists():
            with shelves.arriving(home, name) as staged, closing(Database(staged)) as database:
                database.connection.execute(f"{_BUILDING} {_SCHEMA}").fetchall()
        return ExclusiveDatabase(path)
