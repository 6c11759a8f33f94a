"""The lock that an owner holds in its home. The kernel frees it at a death, and never sooner."""

from pathlib import Path

from melra import disk

# Long enough for the kernel to free a killed owner's lock.
_WAIT_SECONDS = 0.05


def take(home: Path, name: str, *, patiently: bool) -> disk.FileLock | None:
    path = home / "owners" / name
    try:
        return disk.FileLock.acquire(path, _WAIT_SECONDS * patiently)
    except OSError as error:
        raise disk.store_error(error, path) from error
