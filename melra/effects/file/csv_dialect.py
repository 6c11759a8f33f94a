"""How a CSV file parts its cells, judged by its first lines."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

from melra.effects.file.table_text import MAX_LINE_CHARS, BadTable

Line = tuple[int, str]
Record = tuple[int, list[str]]

_USUAL = {",": '","', ";": '";"', "\t": "tab"}  # each as the option is written


def records(path: str, lines: Iterable[Line], delimiter: str) -> Iterator[Record]:
    """Those that hold anything, each with the line on which it begins."""
    lines = iter(lines)
    if (first := next(lines, None)) is None:
        return
    start, header = first
    # The limit is the whole process's, so it is never lowered.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARS))
    # Typed as `a, b, c`. Otherwise a space is part of its cell.
    is_spaced = 0 < header.count(f"{delimiter} ") == header.rstrip().count(delimiter)
    is_spaced = is_spaced and f"{delimiter} " in "".join(header.split('"')[::2])
    texts = chain([header], (text for _, text in lines))
    reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=is_spaced, strict=True)
    number = start
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield number, cells
            number = start + reader.line_num
    except csv.Error as error:
        if "expected after" in str(error):
            cause = "text follows a closing quote; double each quote within a cell"
        else:
            cause = f"a quote is not closed within {MAX_LINE_CHARS:,} characters; close it"
        remedy = "name the `delimiter`, or pass over a title with `skip`"
        raise BadTable(path, number, f"{cause}, {remedy}") from None


def delimiter_of(path: str, sample: list[Line]) -> str:
    """The one that parts the header, and the most rows into as many cells."""
    readings = _readings(sample)
    fits = {
        mark: sum(len(cells) == len(found[0][1]) for _, cells in found)
        for mark, found in readings.items()
        if len(found[0][1]) > 1
    }
    best = [mark for mark in fits if fits[mark] == max(fits.values())]
    if len(best) > 1:
        options = " or ".join(f"`delimiter: {_USUAL[mark]}`" for mark in best)
        cause = f"the cells can be parted in more than one way; set {options}"
        raise BadTable(path, sample[0][0], cause)
    if not best and "," in readings:
        _refuse_unless_one_column(path, sample, readings)
    return best[0] if best else ","


def title_remedy(sample: list[Line]) -> str:
    """With the number to skip, if a later line looks more like the header than the first."""
    found = max(_readings(sample).values(), key=_regularity, default=[])
    fullest = max(found, key=lambda record: sum(map(bool, record[1])), default=None)
    if fullest is None or fullest is found[0]:
        return "if a title is above the header, pass over it with `skip`"
    return f"if the header is line {fullest[0]}, below a title, set `skip: {fullest[0] - 1}`"


def _readings(sample: list[Line]) -> dict[str, list[Record]]:
    readings: dict[str, list[Record]] = {}
    for mark in _USUAL:
        # The sample may end within a cell. A real fault is reported when the rows are read.
        with suppress(BadTable):
            for record in records("", sample, mark):
                readings.setdefault(mark, []).append(record)
    return readings


def _regularity(found: list[Record]) -> int:
    widths = Counter(len(cells) for _, cells in found if len(cells) > 1)
    return max(widths.values(), default=0)


def _refuse_unless_one_column(
    path: str, sample: list[Line], readings: dict[str, list[Record]]
) -> None:
    for mark, (_, *rows) in readings.items():
        parted = [len(cells) > 1 for _, cells in rows]
        if rows and (2 * sum(parted) >= len(rows) or all(parted[-2:])):
            other = _USUAL[";" if mark == "," else ","]
            cause = f"this has one cell, but lines below have more; {title_remedy(sample)}"
            raise BadTable(path, sample[0][0], f"{cause}; for one column, set `delimiter: {other}`")
    texts = [cells[0] for _, cells in readings[","]]
    if all("|" in text for text in texts):
        raise BadTable(path, sample[0][0], 'the cells seem parted by |; set `delimiter: "|"`')
    if any(all(mark in text for text in texts) for mark in _USUAL):
        cause = "each whole row is in quotes, as one cell; remove them"
        raise BadTable(path, sample[0][0], f'{cause}, or for one column set `delimiter: ","`')
