"""psycopg's errors, as named errors with a remedy."""

import re

import psycopg
from psycopg import errors as pg

from melra.errors import LogDamaged, MelraError, StoreError
from melra.log.postgres import schema
from melra.log.postgres.address import Address, invalid_url
from melra.log.store import UNREACHABLE, Overtaken, has_moved, too_new

LOCK_TIMEOUT_SECONDS = 30
_LOCK_TABLE = "max_locks_per_transaction"
# A failure to connect has no SQLSTATE, only the server's words.
_BAD_LOGIN = re.compile(
    r"authentication failed|no password supplied|pg_hba|role .* (does not|is not)|no such user"
)
_NO_DATABASE = re.compile(r"database .* does not exist|no such database")
_BAD_OPTION = re.compile(
    r"invalid .*(value|port number|argument)|could not (match|parse)|service .* not found"
    r"|(unrecognized configuration|unsupported startup) parameter|not support SSL|certificate"
)


def not_connected(error: psycopg.Error, address: Address, *, has_worked: bool) -> MelraError:
    said = _first_line(error).rpartition("failed: ")[2].removeprefix("FATAL:").strip()
    if _BAD_LOGIN.search(said):
        message = f"{address} refused the login ({said}). Check the user and the password"
        return StoreError("database_login_refused", message)
    if _NO_DATABASE.search(said):
        message = f"the server of {address} says: {said}. Create it, or mend the URL"
        return StoreError("database_not_found", message)
    if _BAD_OPTION.search(said) and not has_worked:
        return invalid_url(said)
    return unreachable(address, said)


def unreachable(address: Address, why: str) -> StoreError:
    return StoreError(
        UNREACHABLE,
        f"cannot reach {address} ({why}), so nothing more was dispatched. Check that the server "
        "is up and that the URL is right, then resume",
    )


def unconfirmed(address: Address) -> StoreError:
    return StoreError(
        UNREACHABLE,
        f"a commit to {address} stopped waiting for the synchronous standby, and a failover could "
        "lose it, so nothing more was dispatched. Bring the standby back, then resume",
    )


def pooled(address: Address) -> StoreError:
    return StoreError(
        "database_pooled",
        f"{address} is a transaction pooler, such as PgBouncer with pool_mode = transaction or "
        "statement. It shares a session among clients, so the locks on runs would not hold. Give "
        "the URL of the server itself, or of a pool with pool_mode = session",
    )


def translate(error: psycopg.Error, address: Address, *, is_lost: bool) -> StoreError:
    said = _first_line(error)
    if is_lost:
        return unreachable(address, said)
    if error.sqlstate == schema.HAS_MOVED:
        return has_moved(address)
    if error.sqlstate == schema.OTHER_FORMAT:
        return too_new(address, int(said), schema.FORMAT_VERSION)
    if isinstance(error, pg.DeadlockDetected) or (
        isinstance(error, pg.UniqueViolation) and error.diag.table_name == "events"
    ):
        return Overtaken()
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
        case pg.OutOfMemory() if _LOCK_TABLE in (error.diag.message_hint or ""):
            code = UNREACHABLE
            remedy = (
                f"Its table of locks is full; resume once there is room, or raise {_LOCK_TABLE}"
            )
        case pg.QueryCanceled():
            code, remedy = UNREACHABLE, "Find out what cancels its statements, then resume"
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
