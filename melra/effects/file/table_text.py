"""The lines of a table's file, a few at a time."""

import io
import os
import re
from collections.abc import Iterator
from typing import BinaryIO

from melra.errors import MelraError
from melra.workspace import Workspace

MAX_TABLE_BYTES = 1024 * 1024 * 1024
MAX_LINE_CHARS = 16 * 1024 * 1024
_NOT_TEXT = {
    b"PK\x03\x04": "a spreadsheet or a zip archive; export or unpack it",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; export it",
    b"\x1f\x8b": "compressed with gzip; unpack it",
    b"BZh91AY": "compressed with bzip2; unpack it",
    b"\xfd7zXZ": "compressed with xz; unpack it",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it",
    b"%PDF-": "a PDF; export its data",
    b"{\\rtf": "rich text; save it",
}
# A NUL, or a byte that could not be decoded.
_UNREADABLE = re.compile("[\0\udc80-\udcff]")


class BadTable(MelraError):
    def __init__(self, path: str, line: int | None, cause: str) -> None:
        place = path if line is None else f"{path}, line {line}:"
        super().__init__("table_invalid", f"{place} {cause}")


def read_lines(path: str, encoding: str | None, workspace: Workspace) -> Iterator[str]:
    """Each with its line end, whichever that is."""
    try:
        with workspace.open(workspace.resolve(path)) as file:
            _refuse_unless_text(file, path)
            yield from _decoded(file, path, encoding or _encoding_of(file))
    except FileNotFoundError:
        message = f"there is no {path} in the workspace {workspace.root}; check the path"
        raise MelraError("file_not_found", message) from None
    except OSError as error:
        raise MelraError("file_error", f"cannot read {path}: {error.strerror}") from None


def _refuse_unless_text(file: BinaryIO, path: str) -> None:
    if os.fstat(file.fileno()).st_size > MAX_TABLE_BYTES:
        message = f"{path} is over {MAX_TABLE_BYTES >> 20:,} MiB, the most for a table; split it"
        raise MelraError("file_too_large", message)
    head = os.pread(file.fileno(), 8, 0)
    for magic, what in _NOT_TEXT.items():
        if head.startswith(magic):
            raise BadTable(path, None, f"is {what} as plain text")


def _encoding_of(file: BinaryIO) -> str:
    """The first line that is not ASCII decides, so the file is never in memory as a whole."""
    with _text(file, "latin-1") as text:
        sample = next((line for line in _bounded(text) if not line.isascii()), "")
    if not sample:
        return "utf-8"
    from bs4.dammit import UnicodeDammit

    # Padded, since a line of UTF-16 may end in half of a character.
    data = sample.encode("latin-1") + bytes(-len(sample) % 4)
    # Latin-1 takes any bytes, so the library never goes on to guess.
    found = UnicodeDammit(data, user_encodings=["utf-8", "cp1252", "latin-1"]).original_encoding
    return found if found and found != "latin-1" else "cp1252"


def _decoded(file: BinaryIO, path: str, encoding: str) -> Iterator[str]:
    remedy = "save it as UTF-8, or name its `encoding`, such as cp1252, cp1251 or utf-16-le"
    number = 0
    try:
        with _text(file, encoding) as text:
            for number, line in enumerate(_bounded(text), 1):
                if "\0" in line or (not line.isascii() and _UNREADABLE.search(line)):
                    raise BadTable(path, number, f"this is not {encoding} text; {remedy}")
                if len(line) > MAX_LINE_CHARS:
                    cause = f"this is over {MAX_LINE_CHARS:,} characters, the most for a line"
                    raise BadTable(path, number, f"{cause}; split it")
                # Files that were joined have a byte-order mark each.
                yield line.lstrip("\N{BYTE ORDER MARK}")
    except UnicodeError:
        cause = f"from about here on, it is not {encoding} text; {remedy}"
        raise BadTable(path, number + 1, cause) from None


def _text(file: BinaryIO, encoding: str) -> io.TextIOWrapper:
    os.lseek(file.fileno(), 0, os.SEEK_SET)
    return open(
        file.fileno(), encoding=encoding, errors="surrogateescape", newline="", closefd=False
    )


def _bounded(text: io.TextIOWrapper) -> Iterator[str]:
    return iter(lambda: text.readline(MAX_LINE_CHARS + 1), "")
