"""The connection, its transactions and its locks."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import apsw

from melra import clock
from melra.errors import StoreError
from melra.log import owners
from melra.log.sqlite import schema
from melra.log.sqlite.database import Database, WalDatabase
from melra.log.sqlite.errors import translate, translated
from melra.log.sqlite.identity import refuse_foreign
from melra.log.sqlite.version import refuse_unless_sound
from melra.log.sqlite.writes import Queries
from melra.log.store import Decoder, Lock, too_new

# A WAL that has grown beyond this, behind a long reader, shrinks when it next begins again.
_WAL_BYTES_KEPT = 16 << 20
_READERS_WAIT_SECONDS, _POLL_SECONDS = 1, 0.02
_STILL_SECONDS = 1
_UNGUARDED = "PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF"
_BEGIN = "BEGIN IMMEDIATE; PRAGMA data_version"
_SWITCH_AND_BEGIN = {
    True: f"PRAGMA synchronous = FULL; {_BEGIN}",
    False: f"PRAGMA synchronous = NORMAL; {_BEGIN}",
}


class SqliteStore:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._connection, self._path = database.connection, database.path
        self._wal = f"{self._path}-wal"
        self._synced: bool | None = None
        self._synced_version: int | None = None  # PRAGMA data_version when nothing was unsynced
        self._version: int | None = None  # and as of the last write, unless that failed
        self._changes_before: int | None = None  # None in a transaction that only reads
        # Otherwise a query with `LIMIT ?` is compiled again each time that it runs.
        self._connection.config(apsw.SQLITE_DBCONFIG_ENABLE_QPSG, 1)
        self._queries = Queries(self._connection, self._path)
        self.decode: Decoder = lambda row: None

    @classmethod
    def blank(cls, path: Path | None) -> "SqliteStore":
        """A new store in an empty file, or in memory. Whoever publishes the file syncs it."""
        store = cls(Database(path))
        with store._opening():
            store._queries.run(_UNGUARDED)
            store._queries.run(f"BEGIN; {schema.EVENTS} {schema.DERIVED} COMMIT")
        store._synced = False
        return store

    @classmethod
    def open(cls, path: Path) -> "SqliteStore":
        refuse_unless_sound()
        refuse_foreign(path)
        with translated(path):
            store = cls(database := WalDatabase(path))
        with store._opening():
            store._queries.was_outdated = store._refuse_if_newer() < schema.FORMAT_VERSION
            store._queries.run("PRAGMA fullfsync = ON; PRAGMA temp_store = MEMORY")
            store._queries.run(f"PRAGMA journal_size_limit = {_WAL_BYTES_KEPT}")
            # A copy made by VACUUM INTO comes back in another mode.
            store.switch_to_wal()
            database.share()
        return store

    @contextmanager
    def _opening(self) -> Iterator[None]:
        try:
            with translated(self._path):
                yield
        except BaseException:
            self.close()
            raise
        self._database.leave()

    def switch_to_wal(self) -> None:
        self._queries.run("PRAGMA journal_mode = WAL")

    def begin_reading(self) -> Queries:
        self._ask(self._database.enter_to_read)
        queries, self._changes_before = self._queries, None
        queries.run("BEGIN")
        queries.decode, queries.all_tails = self.decode, None
        return queries

    def begin_writing(self, *, synced: bool, alone: bool = True) -> Queries:
        queries, database = self._queries, self._database
        was_synced, self._synced = self._synced, None  # so that Ctrl-C leaves no stale belief
        try:
            database.enter_to_write()
            sql = _BEGIN if synced is was_synced else _SWITCH_AND_BEGIN[synced]
            version = self._connection.execute(sql).get
            database.pin_write_lock()
        except (apsw.Error, OSError) as error:
            raise translate(error, self._path) from error
        if version != self._version:
            self._notice_others()
        self._synced, self._version = synced, version
        self._changes_before = self._connection.total_changes()
        queries.decode, queries.all_tails, queries.appended = self.decode, None, queries.committed
        return queries

    def _notice_others(self) -> None:
        """They may have appended, or migrated the store."""
        self._queries.heads.clear()
        if self._refuse_if_newer() < schema.FORMAT_VERSION:
            owners.refuse_while_format_1_is_driven(self._path.parent)
            self._queries.run(schema.MIGRATE)
            # If the table is missing, a rebuild must still be able to begin.
            columns = [row[1] for row in self._queries.run("PRAGMA table_info(streams)")]
            if columns and "name" not in columns:
                self._queries.run(schema.MIGRATE_STREAMS)

    def commit(self) -> None:
        is_write, queries = self._changes_before is not None, self._queries
        wrote = is_write and self._connection.total_changes() != self._changes_before
        syncs = is_write and self._synced
        try:
            if wrote:
                # Before the commit, since Ctrl-C can strike as it returns.
                self._synced_version = None
            elif syncs and self._version != self._synced_version:
                # SQLite does not sync a commit that wrote nothing.
                queries.run(f"PRAGMA application_id = {schema.APPLICATION_ID}")
            self._connection.execute("COMMIT")
            self._database.leave()
            if wrote:
                queries.committed = queries.appended
            if syncs:
                self._database.refuse_if_replaced()
                self._synced_version = self._version
        except (apsw.Error, OSError) as error:
            raise translate(error, self._path) from error

    def roll_back(self) -> None:
        self._version = None
        # After some errors SQLite has rolled back by itself.
        with suppress(StoreError, apsw.ConnectionClosedError):
            if not self._database.is_inherited and self._connection.in_transaction:
                self._queries.run("ROLLBACK")
        self._database.leave()

    def is_synced(self) -> bool:
        # Another process's commits count too: it may have died before it synced them.
        with self._using(self._database.enter):
            self._database.refuse_if_replaced()
            return self._data_version() == self._synced_version

    def _ask(self, action: Callable[[], None]) -> None:
        """As under `translated`, which costs too much for every transaction."""
        try:
            action()
        except (apsw.Error, OSError) as error:
            raise translate(error, self._path) from error

    @contextmanager
    def _using(self, enter: Callable[[], None]) -> Iterator[None]:
        """For statements outside a transaction."""
        try:
            with translated(self._path):
                enter()
                yield
        finally:
            self._database.leave()

    def _data_version(self) -> int:
        return int(self._queries.run("PRAGMA data_version")[0][0])

    def now(self) -> int:
        return clock.now()

    def news(self) -> int:
        # To ask SQLite takes locks, which an idle process need not while the WAL lies still.
        with suppress(OSError):
            if os.stat(self._wal).st_mtime < time.time() - _STILL_SECONDS:
                return int(time.monotonic())
        with self._using(self._database.enter):
            return hash((self._data_version(), int(time.monotonic())))

    def lock(self, name: str) -> Lock:
        return owners.lock(self._path.parent, name)

    def lock_again(self, name: str) -> None:
        """Here no lock is ever lost."""

    def is_locked(self, name: str, *, only_here: bool) -> bool:
        return owners.is_locked(self._path.parent, name)

    def copy_to(self, path: Path, begun: Callable[[], object]) -> None:
        try:
            self.begin_reading().position()
            begun()
            with translated(path), closing(Database(path)) as copy:
                copy.connection.execute(_UNGUARDED).fetchall()
                with copy.connection.backup("main", self._connection, "main") as pages:
                    pages.step()
                if (verdict := copy.connection.pragma("quick_check", 1)) != "ok":
                    raise apsw.CorruptError(verdict)
        finally:
            self.roll_back()

    def compact(self) -> None:
        with self._using(self._database.enter_to_write):
            if self._queries.run("PRAGMA freelist_count")[0][0]:
                self._vacuum()
        deadline = time.monotonic() + _READERS_WAIT_SECONDS
        while not self.empty_wal() and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)

    def _vacuum(self) -> None:
        # The copy that VACUUM makes is as large as the store, and is sealed like it.
        self._queries.run("PRAGMA temp_store = FILE")
        try:
            self._queries.run("VACUUM")
        finally:
            self._queries.run("PRAGMA temp_store = MEMORY")

    def empty_wal(self) -> bool:
        """It gives up at once if anybody is reading, since writers would have to wait with it."""
        with self._using(self._database.enter):
            return self._database.empty_wal()

    def size_bytes(self) -> int:
        files = (self._path, Path(self._wal))
        return sum(file.stat().st_size for file in files if file.exists())

    def close(self) -> None:
        self._database.close()

    def _refuse_if_newer(self) -> int:
        """Gives the store's format."""
        ((found,),) = self._queries.run("PRAGMA user_version")
        if found > schema.FORMAT_VERSION:
            raise too_new(self._path, found, schema.FORMAT_VERSION)
        return int(found)
