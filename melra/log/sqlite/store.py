"""The connection, its transactions and its locks."""

import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import count, islice
from pathlib import Path

import apsw

from melra import clock
from melra.errors import StoreError
from melra.log import owners
from melra.log.sqlite import schema
from melra.log.sqlite.errors import BUSY_TIMEOUT_SECONDS, translate
from melra.log.sqlite.identity import refuse_foreign
from melra.log.sqlite.writes import Queries
from melra.log.store import Ownership, Wanted, forked, too_new

# A step changes a little of a dozen pages, and each of them is written whole.
_PAGE_BYTES = 2048
# A newer release may have migrated the store since it was opened.
_BEGIN = "BEGIN IMMEDIATE; PRAGMA user_version"
_SWITCH_AND_BEGIN = {
    True: f"PRAGMA synchronous = FULL; {_BEGIN}",
    False: f"PRAGMA synchronous = NORMAL; {_BEGIN}",
}


class SqliteStore:
    def __init__(self, path: Path | None) -> None:
        self._path = path or Path(":memory:")
        self._pid = os.getpid()
        self._looks = count()
        self._synced: bool | None = None
        self._synced_version: int | None = None  # PRAGMA data_version when nothing was unsynced
        self._changes_before: int | None = None  # None in a transaction that only reads
        self._connection = apsw.Connection(str(self._path), flags=apsw.SQLITE_OPEN_READWRITE)
        self._connection.set_busy_timeout(BUSY_TIMEOUT_SECONDS * 1000)
        # Otherwise a query with `LIMIT ?` is compiled again each time that it runs.
        self._connection.config(apsw.SQLITE_DBCONFIG_ENABLE_QPSG, 1)
        self._queries = Queries(self._connection, self._path)

    @classmethod
    def blank(cls, path: Path | None) -> "SqliteStore":
        """A new store in an empty file, or in memory. Whoever publishes the file syncs it."""
        store = cls(path)
        store._queries.run(f"PRAGMA page_size = {_PAGE_BYTES}")
        store._queries.run("PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF")
        store._queries.run(f"BEGIN; {schema.EVENTS} {schema.DERIVED} COMMIT")
        store._synced = False
        return store

    @classmethod
    def open(cls, path: Path) -> "SqliteStore":
        refuse_foreign(path)
        store = cls(path)
        try:
            store._refuse_if_newer("PRAGMA user_version")
            store._queries.run("PRAGMA fullfsync = ON; PRAGMA temp_store = MEMORY")
            # A copy made by VACUUM INTO comes back in another mode.
            store.switch_to_wal()
        except BaseException:
            store.close()
            raise
        return store

    def switch_to_wal(self) -> None:
        self._queries.run("PRAGMA journal_mode = WAL")

    def begin_reading(self) -> Queries:
        self._refuse_after_fork()
        self._queries.run("BEGIN")
        self._changes_before = None
        return self._queries

    def begin_writing(self, *, synced: bool) -> Queries:
        self._refuse_after_fork()
        was_synced, self._synced = self._synced, None  # so that Ctrl-C leaves no stale belief
        self._refuse_if_newer(_BEGIN if synced is was_synced else _SWITCH_AND_BEGIN[synced])
        self._synced = synced
        self._changes_before = self._connection.total_changes()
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
        if version is not None:
            self._synced_version = version

    def roll_back(self) -> None:
        # After some errors SQLite has rolled back by itself.
        with suppress(StoreError, apsw.ConnectionClosedError):
            if os.getpid() == self._pid and self._connection.in_transaction:
                self._queries.run("ROLLBACK")

    def is_synced(self) -> bool:
        # Another process's commits count too: it may have died before it synced them.
        self._refuse_after_fork()
        return self._data_version() == self._synced_version

    def _data_version(self) -> int:
        return int(self._queries.run("PRAGMA data_version")[0][0])

    def now(self) -> int:
        return clock.now()

    def news(self, stream: str | None) -> int:
        """Looking costs less than finding out whether to."""
        return next(self._looks)

    def own(self, name: str, *, patiently: bool) -> Ownership | None:
        return owners.take(self._path.parent, name, patiently=patiently)

    def own_here(self, name: str) -> Ownership | None:
        return self.own(name, patiently=True)

    def take_turns(self, wanted: Sequence[Wanted], limit: int) -> dict[str, Ownership]:
        locks = ((each.stream, self.own(each.lock, patiently=False)) for each in wanted)
        return dict(islice(((stream, lock) for stream, lock in locks if lock), limit))

    def copy_to(self, path: Path) -> None:
        self._refuse_after_fork()
        try:
            self._connection.execute("VACUUM INTO ?", [str(path)])
        except apsw.Error as error:
            raise translate(error, path) from error

    def compact(self) -> None:
        self._refuse_after_fork()
        if not self._queries.run("PRAGMA freelist_count")[0][0]:
            return
        # The copy that VACUUM makes is as large as the store, and is sealed like it.
        self._queries.run("PRAGMA temp_store = FILE")
        try:
            self._queries.run("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
        finally:
            self._queries.run("PRAGMA temp_store = MEMORY")

    def size_bytes(self) -> int:
        files = (self._path, self._path.with_name(f"{self._path.name}-wal"))
        return sum(file.stat().st_size for file in files if file.exists())

    def close(self) -> None:
        if os.getpid() == self._pid:
            self._connection.close()

    def _refuse_if_newer(self, asking: str) -> None:
        ((found,),) = self._queries.run(asking)
        if found > schema.FORMAT_VERSION:
            raise too_new(self._path, found, schema.FORMAT_VERSION)

    def _refuse_after_fork(self) -> None:
        if os.getpid() != self._pid:
            raise forked()
