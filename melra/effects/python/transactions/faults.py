"""Reading the errors of any driver, without importing it."""

from typing import Any

_SQLITE_BUSY, _SQLITE_CONSTRAINT = 5, 19
_NO_TABLE, _NOT_PERMITTED, _LOCK_TIMED_OUT = "42P01", "42501", "55P03"
_NOT_SERIALIZABLE, _DEADLOCK = "40001", "40P01"
_CONSTRAINTS = "23"


def _own(error: BaseException) -> Any:
    """The driver's, which SQLAlchemy wraps."""
    return getattr(error, "orig", None) or error


def _state(error: BaseException) -> str:
    own = _own(error)
    return str(getattr(own, "sqlstate", None) or getattr(own, "pgcode", None) or "")


def sqlite_code(error: BaseException) -> int:
    """Its primary result code, or 0 if it is not SQLite's."""
    return int(getattr(_own(error), "sqlite_errorcode", 0)) & 0xFF


def began_in_sqlite(error: BaseException) -> bool:
    """A step may catch the database's error, and raise one of its own."""
    chain: list[BaseException] = [error]
    while (earlier := chain[-1].__context__) is not None and earlier not in chain:
        chain.append(earlier)
    return any(map(sqlite_code, chain))


def lacks_table(error: BaseException) -> bool:
    return _state(error) == _NO_TABLE or bool(sqlite_code(error) and "no such table" in str(error))


def lacks_permission(error: BaseException) -> bool:
    return _state(error) == _NOT_PERMITTED


def is_contention(error: BaseException) -> bool:
    return _state(error) in (_LOCK_TIMED_OUT, _NOT_SERIALIZABLE, _DEADLOCK)


def is_refusal_to_commit(error: BaseException) -> bool:
    """Whether the database itself has said that the transaction did not commit."""
    state = _state(error)
    return (
        state in (_NOT_SERIALIZABLE, _DEADLOCK)
        or state.startswith(_CONSTRAINTS)
        or sqlite_code(error) in (_SQLITE_BUSY, _SQLITE_CONSTRAINT)
    )
