"""Carrying a workspace's memories to its new path.

They are stored at the new place before they leave the old, so a move that was killed loses none,
and is finished by the same command. No two shelves are open at once, which could deadlock.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args
from uuid import uuid4

from melra.effects.memory.migration import up_to_date
from melra.effects.memory.model import SHARED_BY_WORKSPACES, MemoryOperation, Scope
from melra.effects.memory.shelf import EVERYTHING, Memory, Shelf, name_of
from melra.errors import LogDamaged, MelraError
from melra.log import carried, shelves
from melra.log.journal import Journal


@dataclass
class Mover:
    home: Path
    journal: Journal
    moved: int = 0
    left: list[str] = field(default_factory=list)  # those whose id is taken at the new place

    def owners(self) -> Iterator[tuple[str, str | None]]:
        """The workspace and the client that stored each shelf's newest memory, if the log tells."""
        for name in self._names():
            try:
                with up_to_date(self.home, self.journal, name, writing=False) as shelf:
                    newest = [shelf.read(number)[0] for number in shelf.numbers(EVERYTHING, 1)]
            except MelraError as error:
                if error.code != "memory_damaged":
                    raise
                continue  # It may be another project's, and must not hold up this one.
            with self.journal.read() as reader:
                row = reader.task(newest[0].task_id) if newest else None
            with suppress(LogDamaged):
                if row and (state := self.journal.stream(row.stream).state).origin:
                    yield state.workspace, state.origin.client

    def move(self, old: str, new: str, client: str | None) -> None:
        names, keys = self._names(), self.journal.keys
        for scope in get_args(Scope):
            if (source := name_of(keys, scope, old, client)) not in names:
                continue
            if scope in SHARED_BY_WORKSPACES:
                with up_to_date(self.home, self.journal, source, writing=True) as shelf:
                    shelf.relabel("workspace", old, new)
            else:
                self._carry(scope, source, name_of(keys, scope, new, client), new)

    def _carry(self, scope: str, source: str, target: str, workspace: str) -> None:
        with up_to_date(self.home, self.journal, source, writing=False) as shelf:
            found = {n: shelf.read(n)[0] for n in reversed(shelf.numbers(EVERYTHING))}
            superseded = shelf.superseded_at()
        if not found:
            return
        arrived, change = [], str(uuid4())
        with up_to_date(self.home, self.journal, target, writing=True) as shelf:
            for number, memory in found.items():
                if _store(shelf, memory, superseded.get(number), workspace):
                    arrived.append(number)
                else:
                    self.left.append(f"{memory.id} in the scope {scope}")
            shelf.note_change(change, {})
        with up_to_date(self.home, self.journal, source, writing=True) as shelf:
            shelf.erase(arrived)
            shelf.note_change(change, {})
        self.moved += len(arrived)

    def _names(self) -> set[str]:
        return {*shelves.names_in(self.home), *carried.names_of(self.journal)}


def _store(shelf: Shelf, memory: Memory, superseded: int | None, workspace: str) -> bool:
    """False if a different memory has its id."""
    if there := shelf.numbers(same_id := shelf.with_id(memory.id)):
        return shelf.read(there[0])[0] == memory
    filters = MemoryOperation(
        kind="memory",
        action="list",
        key=memory.key,
        source=memory.source,
        speaker=memory.speaker,
        episode_id=memory.episode_id,
        tags=memory.tags,
    )
    shelf.add(memory, [*filters.labels, ("workspace", workspace)])
    if superseded:
        shelf.supersede(same_id, superseded)
    return True
