"""The lock that an owner holds on its home. The kernel frees it at a death, and never sooner."""

from pathlib import Path

from melra import disk
from melra.errors import StoreError

# Long enough for the kernel to free a killed owner's lock.
_WAIT_SECONDS = 0.05


def take(home: Path, name: str, *, patiently: bool) -> disk.NamedLock | None:
    try:
        return disk.NamedLock.acquire(home, name, _WAIT_SECONDS * patiently)
    except OSError as error:
        raise disk.store_error(error, home) from error


def refuse_while_format_1_is_driven(home: Path) -> None:
    """Its owners lock files, so after the migration a live one would pass for dead."""
    for path in (home / "owners").glob("*"):
        if (lock := disk.FileLock.acquire(path)) is None:
            message = f"an earlier release is driving a run in {home}; stop it, or let it end"
            raise StoreError("store_busy", message)
        lock.remove()
