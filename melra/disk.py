"""Syncs and file locks, with their platform traps in one place."""

import errno
import fcntl
import os
import sys
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from hashlib import blake2b
from pathlib import Path
from typing import TypeVar

from melra.errors import StoreError
from melra.ranges import Range, RangeLocks

_POLL_SECONDS = 0.005
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def store_error(error: Exception, path: Path) -> StoreError:
    """For a file in the home that could not be used."""
    if getattr(error, "errno", None) in _NO_ROOM:
        return StoreError(
            "store_full",
            f"there is no room to write {path}, so nothing more was dispatched. Free some space, "
            "then resume",
        )
    return StoreError(
        "store_unavailable",
        f"cannot use {path} ({error}), so nothing more was dispatched. Check the disk, its free "
        "space, and the permissions of MELRA_HOME, then resume",
    )


def sync(descriptor: int) -> None:
    if sys.platform == "darwin":
        # There, fsync stops at the drive's cache.
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    else:
        os.fsync(descriptor)


def sync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        sync(descriptor)
    finally:
        os.close(descriptor)


def publish(staged: Path, path: Path) -> None:
    """Gives a finished file its name, so that a crash leaves all of it there or none."""
    sync_path(staged)
    os.replace(staged, path)
    sync_path(path.parent)


class _Lock(ABC):
    """It belongs to a descriptor, so the kernel frees it at a death, and never sooner."""

    @abstractmethod
    def close(self) -> None:
        """Lets go, but leaves the lock with any child that inherited the descriptor."""

    @abstractmethod
    def _take(self) -> bool: ...


L = TypeVar("L", bound=_Lock)


def _acquire(open_lock: Callable[[], L], wait_seconds: float) -> L | None:
    deadline = time.monotonic() + wait_seconds
    while True:
        with ExitStack() as unless_taken:
            _held.add(lock := open_lock())
            unless_taken.callback(lock.close)
            if lock._take():
                unless_taken.pop_all()
                return lock
        if time.monotonic() >= deadline:
            return None
        time.sleep(_POLL_SECONDS)


class FileLock(_Lock):
    """An exclusive `flock` on a file of its own, which a child process can be given."""

    def __init__(self, path: Path) -> None:
        self.path = path
        while True:
            try:
                self.descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
                return
            except FileNotFoundError:
                path.parent.mkdir(mode=0o700, exist_ok=True)

    @classmethod
    def acquire(cls, path: Path, wait_seconds: float = 0) -> "FileLock | None":
        return _acquire(partial(cls, path), wait_seconds)

    @property
    def is_held(self) -> bool:
        return self.descriptor >= 0

    def close(self) -> None:
        descriptor, self.descriptor = self.descriptor, -1
        if descriptor >= 0:
            os.close(descriptor)

    def _take(self) -> bool:
        try:
            fcntl.flock(self.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        # The last holder may have unlinked the file between our open and our flock.
        return os.fstat(self.descriptor).st_nlink > 0

    def replace(self, suffix: str, wait_seconds: float) -> "FileLock":
        """Gives its name to a new file, which is locked first, so that the name is never free."""
        staged = self.path.with_name(self.path.name + suffix)
        if (successor := FileLock.acquire(staged, wait_seconds)) is None:
            raise BlockingIOError(errno.EAGAIN, f"another process has {staged}")
        try:
            os.replace(staged, self.path)
        except OSError:
            successor.remove()
            raise
        successor.path = self.path
        self.close()
        return successor

    def remove(self) -> None:
        """Lets go for good. Only a holder may unlink, or a live holder would look dead."""
        try:
            if self.is_held and os.fstat(self.descriptor).st_nlink > 0:
                self.path.unlink(missing_ok=True)
        finally:
            self.close()


class NamedLock(_Lock):
    """An exclusive lock with no file, so that no clean-up can make its holder look dead.

    It is a lock on one byte of a directory, chosen by its name. A directory takes only read
    locks, so a taker places one and then looks for another's: of two, at least one backs off.
    """

    def __init__(self, directory: Path, name: str) -> None:
        self._byte = Range(int.from_bytes(blake2b(name.encode(), digest_size=8).digest()) >> 2)
        self._locks = RangeLocks(directory, writable=False)

    @classmethod
    def acquire(cls, directory: Path, name: str, wait_seconds: float = 0) -> "NamedLock | None":
        return _acquire(partial(cls, directory, name), wait_seconds)

    @classmethod
    def is_taken(cls, directory: Path, name: str) -> bool:
        with closing(cls(directory, name)) as lock:
            return lock._locks.is_anothers(lock._byte)

    @property
    def is_held(self) -> bool:
        return self._locks.is_open

    def close(self) -> None:
        self._locks.close()

    def _take(self) -> bool:
        locks, byte = self._locks, self._byte
        if not locks.is_anothers(byte) and locks.share(byte) and not locks.is_anothers(byte):
            return True
        locks.free(byte)
        return False

    def remove(self) -> None:
        """Lets go at once, even if a process that is being spawned has the descriptor."""
        try:
            self._locks.free(self._byte)
        finally:
            self.close()


_held: "weakref.WeakSet[_Lock]" = weakref.WeakSet()


def _close_inherited_locks() -> None:
    # A forked child would keep a dead parent's locks held.
    for lock in list(_held):
        lock.close()


os.register_at_fork(after_in_child=_close_inherited_locks)
