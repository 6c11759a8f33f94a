"""Refusing an SQLite with the WAL-reset bug: https://sqlite.org/wal.html#walresetbug"""

import sys
from shlex import quote

import apsw

from melra.errors import StoreError

_FIXED = (3, 51, 3)
_BACKPORTS = ((3, 44, 6), (3, 50, 7))
# APSW's own wheels have SQLite built in. A distribution's APSW uses the system's.
REINSTALL = f"{quote(sys.executable)} -m pip install --force-reinstall --only-binary apsw apsw"


def refuse_unless_sound() -> None:
    found = tuple(map(int, apsw.sqlite_lib_version().split(".")))
    if found < _FIXED and not any(found[:2] == fix[:2] and found >= fix for fix in _BACKPORTS):
        raise StoreError(
            "sqlite_too_old",
            f"SQLite {apsw.sqlite_lib_version()} can corrupt a log that several processes write; "
            f"3.51.3 mends that. Run: {REINSTALL}",
        )
