"""psycopg's errors, as named errors with a remedy."""

import re

import psycopg
from psycopg import errors as pg

from melra.errors import LogDamaged, StoreError
from melra.log.postgres import schema
from melra.log.postgres.address import Address
from melra.log.store import UNREACHABLE, has_moved, too_new

LOCK_TIMEOUT_SECONDS = 30
# A failure to connect has no SQLSTATE, only the server's words.
_BAD_LOGIN = re.compile(
    r"authentication failed|no password supplied|pg_hba|role .* (does not|is not)"
)
_NO_DATABASE = re.compile(r"database .* does not exist")


def not_connected(error: psycopg.Error, address: Address) -> StoreError:
    said = _first_line(error).rpartition("failed: ")[2].removeprefix("FATAL:").strip()
    if _BAD_LOGIN.search(said):
        message = f"{address} refused the login ({said}). Check the user and the password"
        return StoreError("database_login_refused", message)
    if _NO_DATABASE.search(said):
        message = f"the server of {address} says: {said}. Create it, or mend the URL"
        return StoreError("database_not_found", message)
    return unreachable(address, said)


def unreachable(address: Address, why: str) -> StoreError:
    return StoreError(
        UNREACHABLE,
        f"cannot reach {address} ({why}), so nothing more was dispatched. Check that the server "
        "is up and that the URL is right, then resume",
    )


def translate(error: psycopg.Error, address: Address, *, is_lost: bool) -> StoreError:
    said = _first_line(error)
    if is_lost:
        return unreachable(address, said)
    if error.sqlstate == schema.HAS_MOVED:
        return has_moved(address)
    if error.sqlstate == schema.OTHER_FORMAT:
        return too_new(address, int(said), schema.FORMAT_VERSION)
    match error:
        case pg.UndefinedTable() if '"events"' in said:
            return LogDamaged(f"{address} has lost its events. Restore it from a backup")
        case pg.DataCorrupted() | pg.IndexCorrupted():
            return LogDamaged(f"{address} is damaged ({said}). Restore it from a backup")
        case pg.UndefinedTable() | pg.UndefinedColumn() | psycopg.IntegrityError():
            code = "projection_missing"
            remedy = "A derived table is not as it should be; run `melra log rebuild`"
        case pg.LockNotAvailable():
            code = "store_busy"
            remedy = f"Another session has kept it locked for {LOCK_TIMEOUT_SECONDS} s; try again"
        case pg.DiskFull():
            code, remedy = "store_full", "Free some space on the server, then resume"
        case pg.InsufficientPrivilege():
            code = "database_permission_denied"
            remedy = f"Have its owner run: CREATE SCHEMA {address.schema} AUTHORIZATION your_user"
        case _:
            code, remedy = "store_unavailable", "Look at the server's log, then resume"
    return StoreError(code, f"{address} says: {said}. Nothing more was dispatched. {remedy}")


def _first_line(error: psycopg.Error) -> str:
    return (error.diag.message_primary or str(error) or repr(error)).splitlines()[0].rstrip(".")
