"""Locks on a file's bytes that belong to one descriptor: open file description locks.

They exclude POSIX locks, such as SQLite's, and each other, even within a process. Unlike those,
they are not dropped when the process closes another descriptor of the file.
"""

import fcntl
import os
import struct
import sys
import time
from pathlib import Path

_POLL_SECONDS = 0.001

if sys.platform == "darwin":
    # Python names these only if it was built on a recent macOS.
    _SET_LOCK, _GET_LOCK, _KIND_OFFSET = 90, 92, 20

    def _request(kind: int, start: int, length: int) -> bytes:
        return struct.pack("qqihh", start, length, 0, kind, os.SEEK_SET)
else:
    _SET_LOCK, _GET_LOCK, _KIND_OFFSET = fcntl.F_OFD_SETLK, fcntl.F_OFD_GETLK, 0

    def _request(kind: int, start: int, length: int) -> bytes:
        return struct.pack("hhqqi0q", kind, os.SEEK_SET, start, length, 0)


class Range:
    def __init__(self, start: int, length: int = 1) -> None:
        self.shared = _request(fcntl.F_RDLCK, start, length)
        self.exclusive = _request(fcntl.F_WRLCK, start, length)
        self.free = _request(fcntl.F_UNLCK, start, length)


WHOLE_FILE = Range(0, 0)


class RangeLocks:
    """One descriptor's. If it is not `writable`, its exclusive locks are only shared."""

    def __init__(self, path: Path | str, *, writable: bool) -> None:
        self._descriptor = os.open(path, os.O_RDWR if writable else os.O_RDONLY)
        self._is_writable, self.is_open = writable, True

    def is_anothers(self, span: Range) -> bool:
        """Whether any other descriptor has a lock on it."""
        found = fcntl.fcntl(self._descriptor, _GET_LOCK, span.exclusive)
        return bool(struct.unpack_from("h", found, _KIND_OFFSET)[0] != fcntl.F_UNLCK)

    def share(self, span: Range, wait_seconds: float = 0) -> bool:
        return self._set(span.shared, wait_seconds)

    def take(self, span: Range, wait_seconds: float = 0) -> bool:
        request = span.exclusive if self._is_writable else span.shared
        try:
            fcntl.fcntl(self._descriptor, _SET_LOCK, request)
        except (BlockingIOError, PermissionError):
            return wait_seconds > 0 and self._set(request, wait_seconds)
        return True

    def pin(self, span: Range) -> bool:
        """Turns this process's exclusive POSIX lock into a shared one of ours, with no gap."""
        try:
            fcntl.fcntl(self._descriptor, fcntl.F_SETLK, span.shared)
            fcntl.fcntl(self._descriptor, _SET_LOCK, span.shared)
        except (BlockingIOError, PermissionError):
            return False
        return True

    def free(self, span: Range) -> None:
        if self._descriptor >= 0:
            fcntl.fcntl(self._descriptor, _SET_LOCK, span.free)

    def close(self) -> None:
        """It leaves the locks with any other process that has this descriptor, after a fork."""
        descriptor, self._descriptor, self.is_open = self._descriptor, -1, False
        if descriptor >= 0:
            os.close(descriptor)

    def _set(self, request: bytes, wait_seconds: float) -> bool:
        deadline = None
        while True:
            try:
                fcntl.fcntl(self._descriptor, _SET_LOCK, request)
                return True
            except (BlockingIOError, PermissionError):
                deadline = deadline or time.monotonic() + wait_seconds
                if time.monotonic() >= deadline:
                    return False
                time.sleep(_POLL_SECONDS)
