"""Making a home, and telling it from every other home that shares its store."""

import os
import platform
import re
import stat
from hashlib import blake2b
from pathlib import Path

from melra import disk
from melra.log import filesystem

HOST_FILE = "host.id"
_WAIT_SECONDS = 30


def make_private(home: Path) -> None:
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Not only those made just now: an earlier try may have died between its mkdir and its sync.
    for parent in home.resolve().parents:
        if parent.stat().st_dev == home.stat().st_dev and os.access(parent, os.R_OK | os.W_OK):
            disk.sync_path(parent)
    found = home.stat()
    # A sticky directory such as /tmp is everybody's, and not ours to close.
    if found.st_uid == os.geteuid() and not found.st_mode & stat.S_ISVTX:
        home.chmod(0o700)
    filesystem.try_out(home)


def make_if_missing(home: Path) -> None:
    try:
        if not home.exists():
            make_private(home)
    except OSError as error:
        raise disk.store_error(error, home) from error


def fingerprint(home: Path) -> str:
    """Two homes with one fingerprint would each take the other's live owners for dead.

    So it changes when the home is copied, or is used under another machine's name.
    """
    path = home / HOST_FILE
    try:
        if not path.exists():
            _create(path)
        digest = blake2b(f"{path.stat().st_ino} ".encode() + path.read_bytes(), digest_size=6)
    except OSError as error:
        raise disk.store_error(error, path) from error
    return f"{re.sub('[^A-Za-z0-9.-]', '-', platform.node())}-{digest.hexdigest()}"


def _create(path: Path) -> None:
    make_private(path.parent)
    if (lock := disk.FileLock.acquire(path.with_suffix(".new"), _WAIT_SECONDS)) is None:
        raise BlockingIOError("another process is stuck creating it")
    try:
        if path.exists():
            lock.remove()
        else:
            os.write(lock.descriptor, os.urandom(16).hex().encode() + b"\n")
            disk.publish(lock.path, path)
    finally:
        lock.close()
