"""The connection, its transactions and its locks."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import apsw

from melra.disk import FileLock
from melra.errors import StoreError
from melra.log.sealing import Keys
from melra.log.sqlite import schema
from melra.log.sqlite.errors import BUSY_TIMEOUT_SECONDS, translate, translated
from melra.log.sqlite.identity import refuse_foreign
from melra.log.sqlite.queries import Queries

# Long enough for the kernel to free a killed owner's lock.
_OWNER_WAIT_SECONDS = 0.05


class SqliteStore:
    def __init__(self, path: Path | None) -> None:
        self._path = path or Path(":memory:")
        self._pid = os.getpid()
        self._synced: bool | None = None
        self._synced_version: int | None = None  # PRAGMA data_version when nothing was unsynced
        self._connection = apsw.Connection(str(self._path), flags=apsw.SQLITE_OPEN_READWRITE)
        self._connection.set_busy_timeout(BUSY_TIMEOUT_SECONDS * 1000)
        self._queries = Queries(self._connection, self._path)

    @classmethod
    def blank(cls, path: Path | None) -> "SqliteStore":
        """A new store in an empty file, or in memory. Whoever publishes the file syncs it."""
        store = cls(path)
        store._queries.run("PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF")
        store._queries.run(f"BEGIN; {schema.EVENTS} {schema.DERIVED} COMMIT")
        store._synced = False
        return store

    @classmethod
    def open(cls, path: Path) -> "SqliteStore":
        refuse_foreign(path)
        store = cls(path)
        try:
            ((version,),) = store._queries.run("PRAGMA user_version")
            if version > schema.FORMAT_VERSION:
                raise StoreError(
                    "store_too_new",
                    f"{path} has format {version}, and this MELRA reads up to format "
                    f"{schema.FORMAT_VERSION}. Upgrade MELRA",
                )
            store._queries.run("PRAGMA fullfsync = ON; PRAGMA temp_store = MEMORY")
            # A copy made by VACUUM INTO comes back in another mode.
            store.switch_to_wal()
        except BaseException:
            store.close()
            raise
        return store

    def switch_to_wal(self) -> None:
        self._queries.run("PRAGMA journal_mode = WAL")

    def was_sealed_by(self, keys: Keys) -> bool:
        # Two events are asked, so that damage to one is not mistaken for a wrong key.
        ends = [
            f"SELECT payload FROM events ORDER BY position {way} LIMIT 1" for way in ("", "DESC")
        ]
        payloads = [payload for sql in ends for (payload,) in self._queries.run(sql)]
        return not payloads or any(keys.has_sealed(payload) for payload in payloads)

    @contextmanager
    def read(self) -> Iterator[Queries]:
        with self._transaction("BEGIN"):
            yield self._queries

    @contextmanager
    def write(self, *, synced: bool) -> Iterator[Queries]:
        self._refuse_after_fork()
        if synced is not self._synced:
            self._queries.run(f"PRAGMA synchronous = {'FULL' if synced else 'NORMAL'}")
            self._synced = synced
        with self._transaction("BEGIN IMMEDIATE"):
            changes = self._connection.total_changes()
            yield self._queries
            wrote = self._connection.total_changes() != changes
            version = self._data_version() if synced else None
            if synced and not wrote and version != self._synced_version:
                # SQLite does not sync a commit that wrote nothing.
                self._queries.run(f"PRAGMA user_version = {schema.FORMAT_VERSION}")
        if synced or wrote:
            self._synced_version = version

    def sync(self) -> None:
        # Another process's commits count too: it may have died before it synced them.
        self._refuse_after_fork()
        if self._data_version() != self._synced_version:
            with self.write(synced=True):
                pass

    def _data_version(self) -> int:
        return int(self._queries.run("PRAGMA data_version")[0][0])

    def own(self, name: str, *, patiently: bool) -> FileLock | None:
        wait_seconds = _OWNER_WAIT_SECONDS if patiently else 0
        with translated(self._path):
            return FileLock.acquire(self._path.parent / "owners" / name, wait_seconds)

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

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        self._refuse_after_fork()
        try:
            self._queries.run(begin)
            yield
            self._queries.run("COMMIT")
        except BaseException:
            # After some errors SQLite has rolled back by itself.
            with suppress(StoreError, apsw.ConnectionClosedError):
                if self._connection.in_transaction:
                    self._queries.run("ROLLBACK")
            raise

    def _refuse_after_fork(self) -> None:
        if os.getpid() != self._pid:
            raise StoreError(
                "store_forked",
                "this store was opened before a fork, and using it could corrupt the log. Open "
                "it anew in the child process",
            )
