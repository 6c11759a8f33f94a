"""The lock that an owner holds on its home. The kernel frees it at a death, and never sooner."""

from pathlib import Path

from melra import disk

# Long enough for the kernel to free a killed owner's lock.
_WAIT_SECONDS = 0.05


def take(home: Path, name: str, *, patiently: bool) -> disk.NamedLock | None:
    try:
        return disk.NamedLock.acquire(home, name, _WAIT_SECONDS * patiently)
    except OSError as error:
        raise disk.store_error(error, home) from error
