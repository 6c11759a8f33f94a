"""Readying the process for many calls at once."""

import gc
import resource
from contextlib import suppress

# Each holds two threads. Looking, planning and cancelling are never turned away.
MAX_EXECUTING = 256
# A running command holds five: its connection, its trace, its outcome and two pipes. The engine
# waits out a shortage, but a server with no descriptor left could not accept a cancel.
_FILES_FOR_A_CALL = 8
_FILES_KEPT_BACK = 64
_FILES_WANTED = 10_240  # the most that macOS allows


def make_room() -> int:
    """Raises the soft limit, whose default of 256 or 1,024 would fail approved changes."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY:
        return MAX_EXECUTING
    wanted = _FILES_WANTED if hard == resource.RLIM_INFINITY else min(hard, _FILES_WANTED)
    if soft < wanted:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            soft = wanted
    return max(1, min(MAX_EXECUTING, (soft - _FILES_KEPT_BACK) // _FILES_FOR_A_CALL))


def shorten_collections() -> None:
    """A full collection stops every call, and most of what it would walk is imported code."""
    gc.freeze()
