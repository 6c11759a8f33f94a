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
from melra.log.store import Lock, too_new

# A step changes a little of a dozen pages, and each of them is written whole.
_PAGE_BYTES = 2048
# A WAL that has grown beyond this, behind a long reader, shrinks when it next begins again.
_WAL_BYTES_KEPT = 16 << 20
_READERS_WAIT_SECONDS, _POLL_SECONDS = 1, 0.02
_STILL_SECONDS = 1
_UNGUARDED = "PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF"
# A newer release may have migrated the store since it was opened.
_BEGIN = "BEGIN IMMEDIATE; PRAGMA user_version"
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
        self._changes_before: int | None = None  # None in a transaction that only reads
        # Otherwise a query with `LIMIT ?` is compiled again each time that it runs.
        self._connection.config(apsw.SQLITE_DBCONFIG_ENABLE_QPSG, 1)
        self._queries = Queries(self._connection, self._path)

    @classmethod
    def blank(cls, path: Path | None) -> "SqliteStore":
        """A new store in an empty file, or in memory. Whoever publishes the file syncs it."""
        store = cls(Database(path))
        with store._opening():
            store._queries.run(f"PRAGMA page_size = {_PAGE_BYTES}")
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
            store._refuse_if_newer("PRAGMA user_version")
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
        self._queries.run("BEGIN")
        self._changes_before = None
        return self._queries

    def begin_writing(self, *, synced: bool) -> Queries:
        self._ask(self._database.enter_to_write)
        was_synced, self._synced = self._synced, None  # so that Ctrl-C leaves no stale belief
        found = self._refuse_if_newer(_BEGIN if synced is was_synced else _SWITCH_AND_BEGIN[synced])
        self._ask(self._database.pin_write_lock)
        if found < schema.FORMAT_VERSION:
            owners.refuse_while_format_1_is_driven(self._path.parent)
            self._queries.run(f"PRAGMA user_version = {schema.FORMAT_VERSION}")
        self._synced = synced
        self._changes_before = self._connection.total_changes()
        self._queries.note_beginning()
        return self._queries

    def commit(self) -> None:
        is_write = self._changes_before is not None
        wrote = is_write and self._connection.total_changes() != self._changes_before
        version = self._data_version() if is_write and self._synced else None
        if version is not None and not wrote and version != self._synced_version:
            # SQLite does not sync a commit that wrote nothing.
            self._queries.run(f"PRAGMA application_id = {schema.APPLICATION_ID}")
        if wrote:
            # Before the commit, since Ctrl-C can strike as it returns.
            self._synced_version = None
        self._queries.run("COMMIT")
        self._database.leave()
        if wrote:
            self._queries.note_commit()
        if version is not None:
            self._ask(self._database.refuse_if_replaced)
            self._synced_version = version

    def roll_back(self) -> None:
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

    def _refuse_if_newer(self, asking: str) -> int:
        """Gives the store's format."""
        ((found,),) = self._queries.run(asking)
        if found > schema.FORMAT_VERSION:
            raise too_new(self._path, found, schema.FORMAT_VERSION)
        return int(found)
