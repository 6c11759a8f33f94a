"""Readying the process for many calls at once."""

import gc
import resource
import sys
from contextlib import suppress

# Each holds two threads. Looking, planning and cancelling are never turned away.
MAX_EXECUTING = 256
# A running command holds five: its connection, its trace, its outcome and two pipes. The engine
# waits out a shortage, but a server with no descriptor left could not accept a cancel.
_FILES_FOR_A_CALL = 8
_FILES_KEPT_BACK = 64
_FILES_WANTED = 10_240  # the most that macOS allows
# More than many calls at once make, so that most of it is freed before a collection can walk it.
_OBJECTS_BETWEEN_COLLECTIONS = 10_000
_SWITCH_SECONDS = 0.0005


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


def shorten_pauses() -> None:
    """Those that the interpreter imposes on every call."""
    gc.freeze()  # Most of what a full collection would walk is imported code.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # Beside a thread that only computes, a call waits this long after each of its system calls.
    sys.setswitchinterval(_SWITCH_SECONDS)
