"""Ids in SQL. A UUID is stored as its 16 bytes, or ids would be a third of the log."""

import re
from functools import lru_cache

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_LOWEST, _HIGHEST = "00000000-0000-0000-0000-000000000000", "ffffffff-ffff-ffff-ffff-ffffffffffff"


@lru_cache(maxsize=1024)
def packed(name: str) -> str | bytes:
    return bytes.fromhex(name.replace("-", "")) if _UUID.fullmatch(name) else name


def packed_range(prefix: str) -> tuple[str | bytes, str | bytes] | None:
    """The first and the last UUID that begin with `prefix`, if any can."""
    first, last = (prefix + end[len(prefix) :] for end in (_LOWEST, _HIGHEST))
    return (packed(first), packed(last)) if _UUID.fullmatch(first) else None


def selected(column: str) -> str:
    """What `unpacked` takes. Text comes as bytes: a flipped bit in it must not fail the query."""
    return f"iif(typeof({column}) = 'blob', lower(hex({column})), CAST({column} AS BLOB))"


@lru_cache(maxsize=1024)
def unpacked(stored: str | bytes) -> str:
    if isinstance(stored, bytes):
        return stored.decode(errors="replace")
    return f"{stored[:8]}-{stored[8:12]}-{stored[12:16]}-{stored[16:20]}-{stored[20:]}"
