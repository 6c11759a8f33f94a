"""Finding runs by status, name, labels and age."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from melra.errors import LogDamaged
from melra.log.journal import Journal
from melra.log.projections import name_label, user_label
from melra.log.sealing import Keys
from melra.log.store import StreamKind, StreamRow, Window
from melra.log.stream import Stream

_PAGE_ROWS = 1000


@dataclass(frozen=True)
class RunFilter:
    status: str | None = None
    name: str | None = None
    labels: tuple[tuple[str, str], ...] = ()
    since: int | None = None

    def window(self, keys: Keys, limit: int) -> Window:
        """A run of format 1 is in it whatever its name."""
        name = None if self.name is None else name_label(keys, self.name)
        labels = [user_label(keys, *each) for each in self.labels]
        return Window(limit, self.status, name=name, labels=labels, since=self.since)


def find_runs(journal: Journal, wanted: RunFilter, limit: int | None = None) -> list[Stream]:
    """Newest first. One that is damaged is left out."""
    rows = find_rows(journal, wanted, min(limit or _PAGE_ROWS, _PAGE_ROWS))
    found = (
        stream
        for stream in _streams_of(journal, rows)
        if (run := stream.state.run) and wanted.name in (None, run.created.name)
    )
    return list(islice(found, limit))


def find_rows(
    journal: Journal, wanted: RunFilter, page_rows: int = _PAGE_ROWS
) -> Iterator[StreamRow]:
    """Newest first, loading no run. So it is for the caller to check the name."""
    window, seen = wanted.window(journal.keys, page_rows), list[str]()
    while True:
        with journal.read() as reader:
            # A prune may have taken those that the last page ended with.
            while seen and not ((row := reader.stream(seen[-1])) and row.kind == StreamKind.RUN):
                seen.pop()
            rows = reader.runs(window._replace(before=seen[-1] if seen else None))
        seen += (row.id for row in rows)
        yield from rows
        if len(rows) < window.limit:
            return


def _streams_of(journal: Journal, rows: Iterator[StreamRow]) -> Iterator[Stream]:
    for row in rows:
        with suppress(LogDamaged):
            yield journal.stream(row.id)
