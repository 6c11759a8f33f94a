"""Keeping SQLite sound across a fork.

SQLite remembers, for each file, the locks that its process holds and the memory that it has mapped.
A child inherits that memory and not the locks, so a new connection there would take none. Closing
the inherited connections clears it, but closing one in mid-transaction would roll back the parent's
work. So a fork waits until none is in use, and the child closes them before it opens its own.
"""

import os
import threading
import time
from typing import Protocol
from weakref import WeakSet

from melra.errors import StoreError

_WAIT_SECONDS = 5
_POLL_SECONDS = 0.001


class Inheritable(Protocol):
    def close_descriptors(self) -> None:
        """Makes no call into SQLite, whose mutexes a thread of the parent may have held."""

    def close_connection(self) -> None: ...

    def abandon(self) -> None:
        """Sees to it that the connection is never closed in this process."""


_lock = threading.RLock()
_pid = os.getpid()
_forking_thread: int | None = None
_opened: WeakSet[Inheritable] = WeakSet()
_in_use: set[Inheritable] = set()
_inherited: list[Inheritable] = []
_was_cut_short = False


def register(database: Inheritable) -> None:
    """For one that is about to connect. It is in use from then on."""
    with _lock:
        _disown()  # A fork made from C may have run no hooks.
        if _was_cut_short:
            raise StoreError(
                "store_forked",
                "this process was forked in the middle of a transaction, so SQLite is not safe in "
                'it. Start it with multiprocessing\'s "spawn" method, or as a new program',
            )
        while _inherited:
            _inherited.pop().close_connection()
        _opened.add(database)
        _in_use.add(database)


def enter(database: Inheritable) -> None:
    """Holds up any fork until `leave`."""
    _in_use.add(database)
    while _forking_thread and _forking_thread != threading.get_ident():
        _in_use.discard(database)
        with _lock:
            _in_use.add(database)


leave = _in_use.discard


def _before_fork() -> None:
    global _forking_thread
    _lock.acquire()
    _forking_thread = threading.get_ident()
    deadline = time.monotonic() + _WAIT_SECONDS
    while _in_use and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)


def _after_fork() -> None:
    global _forking_thread
    _forking_thread = None
    _disown()
    _lock.release()


def _disown() -> None:
    global _pid, _was_cut_short
    if _pid == os.getpid():
        return
    _pid = os.getpid()
    for database in list(_opened):
        database.close_descriptors()
        _inherited.append(database)
    _opened.clear()
    while _in_use:
        _was_cut_short = True
        _in_use.pop().abandon()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
