"""The rows of a CSV file, by the names in its header."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, dropwhile, islice

from melra.effects.file.csv_dialect import Line, Record, delimiter_of, records, title_remedy
from melra.effects.file.table_model import Table
from melra.effects.file.table_text import BadTable

_SAMPLE_LINES = 200
_BLANK = re.compile(r'[\s,;"]*')
_DECLARATION = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)
_OTHER_FORMAT = re.compile(r'\s*(\[\s*(\{|$)|\{\s*("|$)|<([!?]|html|table))', re.IGNORECASE)
_VALUE = re.compile(r"[-+]?\d[\d.,:/ -]*|[^@\s]+@[^@\s.]+\.[^@\s]+|https?://\S+")
_NUMBER = re.compile(r"\W{0,3}\d[\d\W]*")
_TOTAL = re.compile("(grand |sub)?totals?:?|sum:?", re.IGNORECASE)
_YEAR = re.compile(r"(19|20)\d\d")


def read_rows(table: Table, lines: Iterable[Line]) -> Iterator[tuple[int, dict[str, str]]]:
    path, delimiter = table.path, table.separator
    lines = dropwhile(_is_blank, lines)
    sample = list(islice(lines, _SAMPLE_LINES))
    if sample and (declared := _DECLARATION.fullmatch(sample[0][1])):
        delimiter, sample = delimiter or declared[1], list(dropwhile(_is_blank, sample[1:]))
    if sample and _OTHER_FORMAT.match(sample[0][1]):
        cause = "this is JSON, HTML or XML; export it as CSV, or read JSON lines with `jsonl`"
        raise BadTable(path, sample[0][0], cause)
    rows = records(path, chain(sample, lines), delimiter or delimiter_of(path, sample))
    if (first := next(rows, None)) is None:
        remedy = "lower `skip`" if table.skip else "its first line must name the columns"
        raise BadTable(path, None, f"has no header; {remedy}")
    header = _Header(path, first, sample)
    below = list(islice(rows, 2))
    # With `skip`, the author has said where the header is.
    if table.skip is None:
        header.refuse_if_doubtful(below)
    number, cells = first
    for number, cells in chain(below, rows):
        yield number, header.row(number, cells)
    if len(below) > 1 and _is_total(cells):
        cause = "this last row looks like a total; remove it, or if it is an item, move it up"
        raise BadTable(path, number, cause)


def _is_total(cells: list[str]) -> bool:
    label, *figures = filter(None, map(str.strip, cells))
    return bool(_TOTAL.fullmatch(label) and figures and all(map(_NUMBER.fullmatch, figures)))


def _is_blank(line: Line) -> bool:
    return bool(_BLANK.fullmatch(line[1]))


class _Header:
    """A column with no name is passed over, as long as it is empty."""

    def __init__(self, path: str, record: Record, sample: list[Line]) -> None:
        self._path, self._sample = path, sample
        self._line, self._cells = record
        self._names = [cell.strip() for cell in self._cells]
        self._named = [at for at, name in enumerate(self._names) if name]
        self._widths: range | None = None
        name, count = Counter(filter(None, self._names)).most_common(1)[0]
        if count > 1:
            cause = f"{count} columns are named {name!r:.80}; give each a name of its own"
            raise self._fault(self._line, cause)

    def refuse_if_doubtful(self, below: list[Record]) -> None:
        if doubt := self._doubt([cells for _, cells in below]):
            fault = f"{doubt}; {title_remedy(self._sample)}; if all is as meant, set `skip: 0`"
            raise BadTable(self._path, self._line, fault)

    def _doubt(self, below: list[list[str]]) -> str | None:
        for at, name in enumerate(self._names):
            if _VALUE.fullmatch(name) and not (at and _YEAR.fullmatch(name)):
                return f"{name!r:.80} looks like a value, not a column's name; add a header"
        # In a single column, only its marks or the gap below it show a title.
        is_apart = [_is_blank(line) for line in self._sample[1:4]] == [True, False, False]
        if len(self._named) == 1 and (is_apart or self._names[0].startswith(("# ", "```"))):
            return "this looks like a title"
        if len(below) == 2 and not below[0][0]:
            pairs = [pair for pair in zip(*below, strict=False) if pair[0]]
            if all(not _VALUE.match(unit) and _NUMBER.fullmatch(cell) for unit, cell in pairs):
                return "the row below this looks like units, or more of the header; remove it"
        return None

    def row(self, number: int, cells: list[str]) -> dict[str, str]:
        names, width = self._names, len(cells)
        if self._widths is None:
            # Rows may end in more empty cells than the header, if all do. In one row alone, they
            # show that a stray delimiter has pushed its cells along.
            is_padded = width > len(names) and not any(map(str.strip, cells[len(names) :]))
            least, most = (width, width) if is_padded else (self._named[-1] + 1, len(names))
            self._widths = range(least, most + 1)
        if width not in self._widths:
            raise self._ragged(number, width, self._widths[-1])
        if cells == self._cells and len(self._named) > 1:
            raise BadTable(self._path, number, "this repeats the header; remove it")
        if width == len(names) == len(self._named):
            return dict(zip(names, cells, strict=True))
        for at, cell in enumerate(cells):
            if cell.strip() and not (at < len(names) and names[at]):
                cause = f"column {at + 1} has no name, but line {number} has text in it; name it"
                raise self._fault(self._line, cause)
        return {names[at]: cells[at] for at in self._named}

    def _ragged(self, number: int, width: int, expected: int) -> BadTable:
        other = f"the header on line {self._line}"
        other = other if expected == len(self._names) else "the first row"
        mend = "quote a cell that holds the delimiter" if width > expected else "add what it lacks"
        cause = f"this row has {width} cell{'s' * (width != 1)}, but {other} has {expected}"
        return self._fault(number, f"{cause}; {mend}, or name the `delimiter`")

    def _fault(self, number: int, cause: str) -> BadTable:
        return BadTable(self._path, number, f"{cause}; {title_remedy(self._sample)}")
