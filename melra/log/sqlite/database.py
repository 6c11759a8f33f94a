"""Connections that stay safe whatever else their process does with their files.

SQLite's locks are POSIX locks. A process loses all of those on a file when it closes any descriptor
of it, as a step does that archives the home. So each lock that matters is backed by a lock that
cannot be lost. The bytes are those of SQLite's file format, which every SQLite process respects.
"""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import apsw

from melra.errors import StoreError
from melra.log.sqlite import forks
from melra.log.sqlite.errors import BUSY_TIMEOUT_SECONDS, replaced
from melra.log.store import forked
from melra.ranges import WHOLE_FILE, Range, RangeLocks

# In the database. The last two are MELRA's own, beyond those that SQLite locks.
_RESERVED = Range(0x40000001)  # while it is held, nobody rolls the journal back
_SHARED = Range(0x40000002, 510)  # while it is held, nobody deletes the WAL
_PRESENT = Range(0x40000200)  # shared by all who have the WAL open
_DOOR = Range(0x40000201)  # held to open or close the WAL; with no WAL, to do anything

# In the WAL's index. The first is MELRA's own.
_TURN = Range(119)  # held to write or checkpoint, and taken before SQLite's own locks
_WRITE = Range(120)
_FIRST_READER = Range(123)  # while it is held, no checkpoint copies a page
_LAST_READER = Range(127)  # while it is held, the WAL does not begin again
_TRANSACTION = Range(119, 9)
_IN_USE = Range(128)  # while it is held, nobody empties the index

_CLOSING_WAIT_SECONDS = 0.25

_Stamp = tuple[int, int, int]
_SECOND_NS, _FINE_TICK_NS = 10**9, 20 * 10**6


class _Connection(apsw.Connection):
    """Unlike APSW's own, it lets `abandon` replace a method."""


class Database:
    """One that no other connection knows of. It is in use from its opening until `leave`."""

    def __init__(self, path: Path | None) -> None:
        self.path = path or Path(":memory:")
        self._pid = os.getpid()
        self._locks: list[RangeLocks] = []
        self._identities: list[tuple[str, int, int]] = []
        self._folders: dict[str, _Stamp | None] = {}  # each as it was when they were last right
        self._is_open = False
        forks.register(self)
        try:
            self._connect()
        except BaseException:
            self.close()
            raise

    @property
    def is_inherited(self) -> bool:
        return os.getpid() != self._pid

    def enter(self) -> None:
        """For a statement that needs no lock. As with the next two, `leave` must follow."""
        self.refuse_unless_open()
        forks.enter(self)

    def enter_to_read(self) -> None:
        self.enter()

    def enter_to_write(self) -> None:
        self.enter()

    def pin_write_lock(self) -> None:
        """Once SQLite has taken it. This is what keeps out other programs' writers."""

    def empty_wal(self) -> bool:
        """Moves it into the database, unless that would mean waiting. Says whether it did."""
        return True

    def leave(self) -> None:
        forks.leave(self)

    def refuse_unless_open(self) -> None:
        if os.getpid() != self._pid:
            raise forked()
        if not self._is_open:
            raise apsw.ConnectionClosedError

    def refuse_if_replaced(self) -> None:
        """What is committed to a file that has lost its name is lost.

        The files are asked only once their folder has changed. On Linux, to ask one for its times
        makes the next write to it record a new time, which costs more than the write.
        """
        for folder, stamp in self._folders.items():
            try:
                found = os.stat(folder)
            except (FileNotFoundError, NotADirectoryError):
                raise replaced(str(self.path), "deleted or moved") from None
            if stamp != (new := (found.st_ino, found.st_dev, found.st_ctime_ns)):
                is_settled = _is_past(found.st_ctime_ns)
                self._refuse_unless_identical()
                self._folders[folder] = new if is_settled else None

    def _refuse_unless_identical(self) -> None:
        for name, inode, device in self._identities:
            try:
                found = os.stat(name)
            except (FileNotFoundError, NotADirectoryError):
                raise replaced(name, "deleted or moved") from None
            if found.st_ino != inode or found.st_dev != device:
                raise replaced(name, "replaced")

    def close(self) -> None:
        if self.is_inherited:
            return
        forks.enter(self)
        try:
            if self._is_open:
                self._prepare_to_close()
        finally:
            try:
                self.close_connection()
                for locks in self._locks:
                    locks.free(WHOLE_FILE)
            finally:
                self.close_descriptors()
                forks.leave(self)

    def close_connection(self) -> None:
        if self._is_open:
            self._is_open = False
            self.connection.close()

    def close_descriptors(self) -> None:
        for locks in self._locks:
            locks.close()

    def abandon(self) -> None:
        import ctypes

        if self._is_open:
            # At exit, APSW calls each connection's `close`, and Python frees all that it can.
            vars(self.connection)["close"] = lambda *_: None
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self.connection))

    def _connect(self) -> None:
        self.connection = _Connection(str(self.path), flags=apsw.SQLITE_OPEN_READWRITE)
        self._is_open = True
        self.connection.set_busy_timeout(BUSY_TIMEOUT_SECONDS * 1000)

    def _prepare_to_close(self) -> None:
        pass

    def _remember(self, name: str) -> None:
        found = os.stat(name)
        self._identities.insert(0, (name, found.st_ino, found.st_dev))
        self._folders |= {os.path.dirname(each): None for each in (name, os.path.realpath(name))}

    def _open_locks(self, name: str) -> RangeLocks:
        self._locks.append(RangeLocks(name, writable=not self.connection.readonly("main")))
        return self._locks[-1]


class ExclusiveDatabase(Database):
    """One that MELRA's other connections wait for, until it is closed."""

    def _connect(self) -> None:
        self._remember(name := os.path.abspath(self.path))
        super()._connect()
        self._main = self._open_locks(name)
        _or_busy(self._main.take(_DOOR, BUSY_TIMEOUT_SECONDS))

    def pin_write_lock(self) -> None:
        _or_busy(self._main.pin(_RESERVED))


class WalDatabase(ExclusiveDatabase):
    """It is exclusive until `share`, which must come before any transaction."""

    _index: RangeLocks | None = None

    def _connect(self) -> None:
        super()._connect()
        # Only `close` may decide that, and never a forked child or the garbage collector.
        self.connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
        self._companions = [f"{self.connection.filename}-{end}" for end in ("wal", "shm")]
        if not all(map(os.path.exists, self._companions)) and not self._main.take(_PRESENT):
            raise StoreError(
                "store_replaced",
                f"{self.path}-wal or -shm was deleted while another process uses it, and the "
                "newest events may be only there. Stop that process cleanly, which saves them",
            )

    def share(self) -> None:
        self.connection.pragma("user_version")  # A first read is what opens the WAL.
        _or_busy(self._main.share(_SHARED) and self._main.share(_PRESENT))
        for name in self._companions:
            self._remember(name)
        self._index = self._open_locks(self._companions[-1])
        _or_busy(self._index.share(_IN_USE))
        self._main.free(_DOOR)

    def enter_to_read(self) -> None:
        self.refuse_unless_open()
        assert self._index
        _or_busy(
            self._index.share(_FIRST_READER, BUSY_TIMEOUT_SECONDS)
            and self._index.share(_LAST_READER, BUSY_TIMEOUT_SECONDS)
        )
        self.refuse_if_replaced()
        forks.enter(self)

    def enter_to_write(self) -> None:
        if not self._is_open or os.getpid() != self._pid:
            self.refuse_unless_open()
        assert self._index
        if not self._index.take(_TURN, BUSY_TIMEOUT_SECONDS):
            raise _busy()
        # With another index, we would write over what others have put in the WAL.
        self.refuse_if_replaced()
        forks.enter(self)

    def pin_write_lock(self) -> None:
        assert self._index
        if not self._index.pin(_WRITE):
            raise _busy()

    def empty_wal(self) -> bool:
        assert self._index
        if self._is_ousted() or not self._index.take(_TURN):
            return False
        self.connection.set_busy_timeout(0)
        try:
            return not self.connection.pragma("wal_checkpoint", "TRUNCATE")[0]
        finally:
            self.connection.set_busy_timeout(BUSY_TIMEOUT_SECONDS * 1000)

    def leave(self) -> None:
        if self._index and os.getpid() == self._pid:
            self._index.free(_TRANSACTION)
        forks.leave(self)

    def _prepare_to_close(self) -> None:
        """Lets SQLite move the WAL into the database and delete it, if nobody else has it open."""
        if self._locks and self._main.take(_DOOR, _CLOSING_WAIT_SECONDS) and not self._is_ousted():
            self._main.free(_SHARED)
            if self._index:
                self._index.free(_IN_USE)
            self.connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0)

    def _is_ousted(self) -> bool:
        """A checkpoint saves a WAL that was deleted, but harms files that have replaced ours."""
        return any(
            os.path.exists(name) and ((found := os.stat(name)).st_ino, found.st_dev) != (inode, dev)
            for name, inode, dev in self._identities
        )

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        # At the interpreter's exit, even this module's names may be gone.
        if not is_finalizing():
            self.close()


def _is_past(time_ns: int) -> bool:
    """Whether a change from now on would get another time. Some file systems count in seconds."""
    return time.time_ns() - time_ns > (_FINE_TICK_NS if time_ns % _SECOND_NS else 3 * _SECOND_NS)


def _or_busy(is_locked: bool) -> None:
    if not is_locked:
        raise _busy()


def _busy() -> apsw.BusyError:
    return apsw.BusyError("database is locked")
