"""Telling our store from another program's file, without changing a byte of it."""

from contextlib import suppress
from pathlib import Path

import apsw

from melra.errors import StoreError
from melra.log.sqlite import schema

# From SQLite's file format.
_MAGIC = b"SQLite format 3\0"
_APPLICATION_ID = slice(68, 72)
_ALWAYS_ZERO = slice(72, 92)
_WAL_HEADER_BYTES, _FRAME_HEADER_BYTES = 32, 24
_WAL_PAGE_SIZE, _FRAME_PAGE_NUMBER = slice(8, 12), slice(0, 4)


def refuse_foreign(path: Path) -> None:
    header = _header(path) if path.is_file() else b""
    is_whole = header.startswith(_MAGIC) and not any(header[_ALWAYS_ZERO])
    if not (_is_ours(header) or (header and not is_whole and _wal_is_ours(path))):
        raise StoreError(
            "store_foreign",
            f"{path} is not a MELRA store, and was left untouched. Move it away, or set "
            "MELRA_HOME to another directory",
        )


def _header(path: Path) -> bytes:
    # A connection might recover or checkpoint another program's database, and a plain open()
    # would drop this process's SQLite locks when it closed. SQLite's file layer does neither.
    file = apsw.VFSFile("", str(path), [apsw.SQLITE_OPEN_MAIN_DB | apsw.SQLITE_OPEN_READONLY, 0])
    try:
        return file.xRead(_ALWAYS_ZERO.stop, 0)
    finally:
        file.xClose()


def _is_ours(header: bytes) -> bool:
    application_id = int.from_bytes(header[_APPLICATION_ID])
    return header.startswith(_MAGIC) and application_id == schema.APPLICATION_ID


def _wal_is_ours(path: Path) -> bool:
    """Power loss during a checkpoint can tear the first page. The WAL then has a sound copy."""
    # SQLite keeps no lock on this file, so opening it drops none.
    with suppress(FileNotFoundError), open(f"{path}-wal", "rb") as wal:
        page_bytes = int.from_bytes(wal.read(_WAL_HEADER_BYTES)[_WAL_PAGE_SIZE]) & 0x1FFFF
        while frame := wal.read(_FRAME_HEADER_BYTES + page_bytes):
            is_first_page = int.from_bytes(frame[_FRAME_PAGE_NUMBER]) == 1
            if is_first_page and _is_ours(frame[_FRAME_HEADER_BYTES:]):
                return True
    return False
