"""Telling, from another process and much later, whether a command's process group lives on.

It needs Linux's /proc. Elsewhere the answer is no, and only the inherited lock speaks.
"""

import os
from contextlib import suppress
from pathlib import Path

_STATE, _SESSION, _START_TIME = 0, 3, 19  # in /proc/PID/stat, after the name


def describe(leader: int) -> bytes:
    """Enough to tell this group from a later one that has been given the same number."""
    status = _status(str(leader))
    return b"%d %s %s\n" % (leader, _boot_id(), status[_START_TIME] if status else b"?")


def is_alive(description: bytes) -> bool:
    leader, boot_id, start_time = [*description.split(), b"", b"", b""][:3]
    if not leader.isdigit() or boot_id == b"?" or boot_id != _boot_id():
        return False
    if (status := _status(leader.decode())) and status[_START_TIME] != start_time:
        return False
    others = (_status(name) for name in os.listdir("/proc") if name.isdigit())
    return any(each and each[_SESSION] == leader and each[_STATE] not in b"ZX" for each in others)


def _status(pid: str) -> list[bytes]:
    with suppress(OSError):
        return Path("/proc", pid, "stat").read_bytes().rpartition(b") ")[2].split()
    return []


def _boot_id() -> bytes:
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_bytes().strip()
    return b"?"
