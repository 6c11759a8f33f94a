"""The items of a batch, from a file as people save it. What could be read two ways is refused."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import msgspec

from melra.effects.file.csv_rows import read_rows
from melra.effects.file.globbing import matching_files
from melra.effects.file.table_model import Table
from melra.effects.file.table_text import BadTable, read_lines
from melra.workspace import Workspace

_OPEN_ARRAY = re.compile(r"\s*\[(.*[,{[}])?\s*$")


def read_table(table: Table, workspace: Workspace) -> Iterator[tuple[int, Any]]:
    """Each item, with the line on which it begins; for a glob, with its position from 1.

    A fault further down raises `MelraError` only once it is reached, so read all before acting.
    """
    if table.glob is not None:
        return enumerate(matching_files(table.glob, workspace), 1)
    numbered = enumerate(read_lines(table.path, table.encoding, workspace), 1)
    lines = islice(numbered, table.skip, None)
    if table.csv is not None:
        return read_rows(table, lines)
    filled = ((number, line.rstrip("\r\n")) for number, line in lines if line.strip())
    return filled if table.lines is not None else _values(table.path, filled)


def _values(path: str, lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, Any]]:
    for position, (number, line) in enumerate(lines):
        try:
            yield number, msgspec.json.decode(line)
        except (msgspec.DecodeError, RecursionError) as error:
            raise BadTable(path, number, _fault(line, error, is_first=not position)) from None


def _fault(line: str, error: Exception, *, is_first: bool) -> str:
    if is_first and _OPEN_ARRAY.match(line):
        remedy = "convert the file, as `jq -c '.[]'` does"
        return f"this begins a JSON array, but `jsonl` is one whole value on each line; {remedy}"
    why = str(error).removeprefix("JSON is malformed: ")
    why = why.replace("Input data was truncated", "the line ends before it does")
    remedy = "put one whole value on each line, or pass over a title with `skip`"
    return f"this is not a JSON value ({why}); {remedy}"
