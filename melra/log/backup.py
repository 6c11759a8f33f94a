"""A copy of the store that is safe to restore."""

import os
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from melra import disk
from melra.core.commands import Halt
from melra.core.machines.run import ENDED, RunStatus
from melra.core.step import step
from melra.core.values import Fault
from melra.errors import LogDamaged, Refused
from melra.log.journal import Journal
from melra.log.sqlite.store import SqliteStore
from melra.log.store import Writer
from melra.log.stream import Stream

_EVERY_ROW = 2**62


@dataclass(frozen=True)
class Backup:
    path: Path
    size_bytes: int
    paused_runs: int


def back_up(journal: Journal, path: Path, now: int, when: str) -> Backup:
    """The copy gets its name only once it is whole, and its unfinished runs are paused."""
    if not journal.is_stored:
        raise Refused("store_missing", "there is no store to back up yet; check MELRA_HOME")
    if os.path.lexists(path):
        remedy = "name a file in it" if path.is_dir() else "choose another name, or remove it"
        raise Refused("backup_exists", f"{path} exists, and is never overwritten; {remedy}")
    warning = Fault(
        "restored_from_backup",
        f"this store is a backup from {when}, and does not know what the run did after that. "
        "Resuming it repeats any such step, so look first; if in doubt, abandon it",
    )
    try:
        with TemporaryDirectory(prefix=".melra-backup-", dir=path.parent) as folder:
            staged = Path(folder, "copy")
            staged.touch(mode=0o600)
            with journal.whole_store() as store:
                store.copy_to(staged)
            with closing(SqliteStore.open(staged)) as copy, copy.write(synced=True) as writer:
                paused = _pause_unfinished(
                    journal, writer, Halt(RunStatus.PAUSED, "backup", warning), now
                )
            disk.publish(staged, path)
    except OSError as error:
        message = f"cannot write {path}: {error.strerror}. Choose another place"
        raise Refused("backup_failed", message) from None
    return Backup(path, path.stat().st_size, paused)


def _pause_unfinished(journal: Journal, writer: Writer, pause: Halt, now: int) -> int:
    paused = 0
    for status in (each for each in RunStatus if each not in ENDED):
        for row in writer.runs(status.value, _EVERY_ROW):
            stream = Stream(journal.keys, row.id)
            try:
                stream.catch_up(writer)
            except LogDamaged:
                continue  # nothing in it can run, here or in the copy
            if stream.state.the_run().warning != pause.warning:
                stream.append(writer, step(stream.state, [pause], now))
                paused += 1
    return paused
