"""SQLite's and the operating system's errors, as named errors with a remedy."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import apsw

from melra.disk import store_error
from melra.errors import LogDamaged, StoreError
from melra.log.sqlite.schema import HAS_MOVED
from melra.log.store import has_moved

BUSY_TIMEOUT_SECONDS = 30


@contextmanager
def translated(path: Path) -> Iterator[None]:
    try:
        yield
    except (apsw.Error, OSError, UnicodeDecodeError) as error:
        raise translate(error, path) from error


def translate(error: Exception, path: Path) -> StoreError:
    if isinstance(error, apsw.FullError):
        return store_error(OSError(errno.ENOSPC, str(error)), path)
    if isinstance(error, apsw.ConnectionClosedError):
        return StoreError("store_closed", f"{path} has been closed; open a new engine")
    if isinstance(error, apsw.BusyError | apsw.LockedError):
        return StoreError(
            "store_busy",
            f"another process has kept {path} locked for {BUSY_TIMEOUT_SECONDS} s. If it is "
            "stopped, continue or end it, then try again",
        )
    if isinstance(error, apsw.CorruptError | apsw.NotADBError | UnicodeDecodeError):
        return LogDamaged(f"{path} is damaged ({error}). Restore it from a backup")
    if isinstance(error, apsw.SQLError | apsw.ConstraintError):
        if str(error).endswith(HAS_MOVED):
            return has_moved(path)
        if str(error).endswith("no such table: events"):
            return LogDamaged(f"{path} has lost its events. Restore it from a backup")
        return StoreError(
            "projection_missing",
            f"a derived table in {path} is not as it should be ({error}); run `melra log rebuild`",
        )
    return store_error(error, path)


def replaced(name: object, how: str) -> StoreError:
    return StoreError(
        "store_replaced",
        f"{name} was {how} while this process had it open, so nothing more is recorded or "
        "dispatched. Stop every process that uses this home, put back what is missing, and start "
        "again. An older copy does not know what has run since it was made",
    )
