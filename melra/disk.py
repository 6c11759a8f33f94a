"""Syncs and file locks, with their platform traps in one place."""

import errno
import fcntl
import os
import sys
import time
import weakref
from pathlib import Path

from melra.errors import StoreError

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


class FileLock:
    """An exclusive `flock`. The kernel frees it when its last holder dies, and never sooner."""

    def __init__(self, path: Path, descriptor: int) -> None:
        self.path = path
        self.descriptor = descriptor
        _held.add(self)

    @classmethod
    def acquire(cls, path: Path, wait_seconds: float = 0) -> "FileLock | None":
        deadline = time.monotonic() + wait_seconds
        while True:
            try:
                descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
            except FileNotFoundError:
                path.parent.mkdir(mode=0o700, exist_ok=True)
                continue
            lock = cls(path, descriptor)
            if lock._take():
                return lock
            lock.close()
            if time.monotonic() >= deadline:
                return None
            time.sleep(_POLL_SECONDS)

    @property
    def is_held(self) -> bool:
        return self.descriptor >= 0

    def _take(self) -> bool:
        try:
            fcntl.flock(self.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        # The last holder may have unlinked the file between our open and our flock.
        return os.fstat(self.descriptor).st_nlink > 0

    def close(self) -> None:
        """Lets go, but leaves the lock with any child that inherited the descriptor."""
        descriptor, self.descriptor = self.descriptor, -1
        if descriptor >= 0:
            os.close(descriptor)

    def remove(self) -> None:
        """Lets go for good. Only a holder may unlink, or a live holder would look dead."""
        try:
            if self.descriptor >= 0 and os.fstat(self.descriptor).st_nlink > 0:
                self.path.unlink(missing_ok=True)
        finally:
            self.close()


_held: "weakref.WeakSet[FileLock]" = weakref.WeakSet()


def _close_inherited_locks() -> None:
    # A forked child would keep a dead parent's locks held.
    for lock in list(_held):
        lock.close()


os.register_at_fork(after_in_child=_close_inherited_locks)
