"""Recording that a project's folder, or a workflow's file, is somewhere else now."""

import os
from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path

from melra.core import commands as cmd
from melra.core.machines.task import OPEN, UNSTARTED
from melra.core.state import State
from melra.core.values import Source
from melra.effects.memory.moving import Mover
from melra.engine.proposals import Proposal
from melra.engine.provenance import located
from melra.engine.runtime import Runtime
from melra.engine.settings import real_path
from melra.errors import Conflict, LogDamaged, NotFound
from melra.log.store import EVERY_ROW, Window

_STREAMS_IN_A_COMMIT = 100
_MAX_NAMED = 10


def move(runtime: Runtime, old: Path, new: Path, name: str | None, by: str) -> list[str]:
    """Moves every run and unfinished task that is from `old`, and gives their ids.

    Runs that have ended move too, so that their ids still answer from the new place. With a
    `name`, only the code of that name moves.
    """
    if not _is_there(new):
        raise NotFound("path_invalid", f"there is nothing at {new}; name the new folder or file")
    ids, moved = _stream_ids(runtime), []
    for start in range(0, len(ids), _STREAMS_IN_A_COMMIT):
        batch = ids[start : start + _STREAMS_IN_A_COMMIT]
        proposals = list(_proposals(runtime, batch, _Move(old, new, name, by)))
        runtime.committer.commit_together(proposals)
        for proposal in proposals:
            # One that was pruned meanwhile has nothing left to move.
            if proposal.error and not proposal.stream.state.tombstone:
                raise proposal.error
        moved += [each.stream.id for each in proposals if each.records]
    return moved


def move_memories(runtime: Runtime, old: Path, new: Path, clients: Iterable[str]) -> int:
    """Those of the workspace `old`, and of workspaces within it. Gives how many have moved."""
    if not runtime.journal.is_stored:
        return 0
    mover = Mover(runtime.settings.home, runtime.journal)
    owners = set(mover.owners())
    # The log may know a workspace by the path that it had before an earlier move.
    paths = [Path(workspace).parts for workspace, _ in owners]
    within = {Path(), *(Path(*parts[n:]) for parts in paths for n in range(1, len(parts)))}
    everyone = {None, *clients, *(client for _, client in owners)}
    # A link may have been left in the old place.
    roots = {real_path(old), real_path(old.absolute().parent) / old.name}
    for root, folder in product(roots, sorted(within)):
        if os.path.isdir(new / folder) and (target := real_path(new / folder)) != root / folder:
            for client in everyone:
                mover.move(str(root / folder), str(target), client)
    if mover.left:
        raise Conflict(
            "memory_conflict",
            f"all has moved but {len(mover.left)} of the memories, since others in {new} have "
            f"their ids: {', '.join(mover.left[:_MAX_NAMED])}. Delete those there, and move again",
        )
    return mover.moved


class _Move:
    def __init__(self, old: Path, new: Path, name: str | None, by: str) -> None:
        self._old, self._new = Path(os.path.abspath(old)), Path(os.path.abspath(new))
        self._name, self._by = name, by

    def command_for(self, state: State) -> cmd.Move | None:
        folder = None if self._name else self._counterpart(state.workspace)
        workspace = str(real_path(folder)) if folder and folder.is_dir() else state.workspace
        sources = tuple(map(self._moved, state.sources))
        is_same = (workspace, sources) == (state.workspace, state.sources)
        return None if is_same else cmd.Move(workspace, sources, self._by)

    def _moved(self, source: Source) -> Source:
        file = self._counterpart(source.path) if self._name in (None, source.name) else None
        # What has no counterpart was left where it is.
        return located(source, str(file)) if file and _is_there(file) else source

    def _counterpart(self, path: str) -> Path | None:
        for here, old in ((Path(path), self._old), (real_path(Path(path)), real_path(self._old))):
            if here.is_relative_to(old):
                return self._new / here.relative_to(old)
        return None


def _is_there(path: Path) -> bool:
    """Code with no file, as in a notebook, is `__main__` in its folder."""
    return os.path.exists(path.parent if path.name == "__main__" else path)


def _stream_ids(runtime: Runtime) -> list[str]:
    with runtime.journal.read() as reader:
        ids = [row.id for row in reader.runs(Window(EVERY_ROW))]
        for status in (*UNSTARTED, *OPEN):
            tasks = reader.tasks(Window(EVERY_ROW, status))
            ids += [row.id for row in tasks if row.id == row.stream]
    return ids


def _proposals(runtime: Runtime, ids: list[str], move: _Move) -> Iterator[Proposal]:
    for stream_id in ids:
        try:
            stream = runtime.journal.stream(stream_id)
        except LogDamaged:
            continue  # It must not hold up the others; `melra log verify` names it.
        if (
            stream.state.origin
            and not stream.damage
            and (command := move.command_for(stream.state))
        ):
            yield Proposal(stream, [command], synced=True)
