"""The names of a store's workspaces. Its rows hold only digests of them."""

from contextlib import suppress

from melra.errors import MelraError
from melra.log.journal import Journal
from melra.log.store import EVERY_ROW, StreamKind, StreamRow


class Workspaces:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._names: dict[int | None, str] = {}

    def all(self) -> list[str]:
        with self._journal.read() as reader:
            rows = reader.streams_unchanged_since(EVERY_ROW)
        return sorted({name for row in rows if (name := self.of(row))})

    def of(self, row: StreamRow) -> str | None:
        """Where it was planned. One stream is read for each workspace, once."""
        if row.workspace not in self._names:
            with suppress(MelraError):  # It is damaged or pruned, and another will tell.
                self._names[row.workspace] = self._read(row)
        return self._names.get(row.workspace)

    def _read(self, row: StreamRow) -> str:
        if row.kind != StreamKind.RUN:
            return self._journal.stream(row.id).state.the_origin().workspace
        with self._journal.read() as reader:
            return self._journal.run_created(reader, row)[0].origin.workspace
