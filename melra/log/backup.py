"""A copy of the store and the home's memories, in one file that is safe to restore."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from melra import disk
from melra.core.commands import Command, Halt, PauseSchedule
from melra.core.events import StoreArrived
from melra.core.machines.run import ENDED, RunStatus
from melra.core.outgoing import outgoing
from melra.core.step import step
from melra.core.values import Fault
from melra.errors import LogDamaged, NotFound, Refused, StoreError
from melra.log import carried, move_history, shelves
from melra.log.journal import Journal
from melra.log.projections import own_stream
from melra.log.sealing import Keys
from melra.log.sqlite.store import SqliteStore
from melra.log.store import StreamKind, Writer
from melra.log.stream import Stream

_STAGING_PREFIX = ".melra-backup-"
_NO_ROOM = "the disk is full, or failing"


@dataclass(frozen=True)
class Backup:
    path: Path
    size_bytes: int
    paused_runs: int
    shelves: int


def back_up(journal: Journal, home: Path, path: Path, now: int, when: str) -> Backup:
    """The copy gets its name only once it is whole, and its unfinished runs are paused."""
    if not journal.is_stored:
        raise Refused("store_missing", "there is no store to back up yet; check MELRA_HOME")
    _refuse_if_taken(path)
    warning = Fault(
        "restored_from_backup",
        f"this store is a backup from {when}, and does not know what the run did after that. "
        "Resuming it repeats any such step, so look first; if in doubt, abandon it",
    )
    pause = Halt(RunStatus.PAUSED, "backup", warning)
    try:
        with _staging(path.parent) as staged:
            _copy_at_one_moment(journal, home, staged)
            with closing(Journal(SqliteStore.open(staged), journal.keys)) as copy:
                packed = carried.pack(copy, staged.parent)
                with copy.write(synced=True) as writer:
                    _make_usable(journal, writer)
                    paused = _pause_unfinished(journal.keys, writer, pause, now)
            # If closing cannot move the pauses into the file, SQLite leaves them here in silence.
            if Path(f"{staged}-wal").exists():
                raise _cannot_write(path, _NO_ROOM)
            _refuse_if_taken(path)
            disk.publish(staged, path)
    except OSError as error:
        raise _cannot_write(path, error.strerror) from None
    except LogDamaged:
        raise LogDamaged("the store is too damaged to copy; `melra log verify` says how") from None
    except StoreError as error:
        if error.code not in ("store_full", "store_unavailable"):
            raise
        raise _cannot_write(path, _NO_ROOM) from None
    return Backup(path, path.stat().st_size, paused, packed)


def _copy_at_one_moment(journal: Journal, home: Path, staged: Path) -> None:
    """The shelves go beside the log's copy. Changes to them wait only until that has begun."""
    with ExitStack() as stillness:
        if home.exists():
            stillness.enter_context(shelves.held(home))
            shelves.copy(home, staged.parent)
        with journal.whole_store() as store:
            store.copy_to(staged, stillness.close)


def _refuse_if_taken(path: Path) -> None:
    if os.path.lexists(path):
        remedy = "name a file in it" if os.path.isdir(path) else "choose another name, or remove it"
        raise Refused("backup_exists", f"{path} exists, and is never overwritten; {remedy}")


def _cannot_write(path: Path, why: str | None) -> Refused:
    return Refused("backup_failed", f"cannot write {path}: {why}. Choose another place")


@contextmanager
def _staging(directory: Path) -> Iterator[Path]:
    """An empty file in a private folder. Its lock tells it from what a killed backup has left."""
    for leftover in directory.glob(f"{_STAGING_PREFIX}*/copy"):
        folder = leftover.parent
        with suppress(OSError):
            is_ours = folder.lstat().st_uid == os.geteuid() and not folder.is_symlink()
            if is_ours and (lock := disk.FileLock.acquire(folder / "lock")):
                with closing(lock):
                    shutil.rmtree(folder)
    with TemporaryDirectory(prefix=_STAGING_PREFIX, dir=directory) as name:
        lock = disk.FileLock.acquire(Path(name, "lock"))
        assert lock, "nobody asks for it until the copy exists"
        with closing(lock):
            (staged := Path(name, "copy")).touch(mode=0o600)
            yield staged


def _make_usable(original: Journal, writer: Writer) -> None:
    """A shared store may be restored on any of its hosts, so its backup is none of them."""
    if original.is_shared or move_history.MoveHistory.read(original.keys, writer).left_for:
        host = f"restored-{os.urandom(6).hex()}" if original.is_shared else original.host
        writer.set_retired(False)
        move_history.record(original.keys, writer, StoreArrived("", host))


def _pause_unfinished(keys: Keys, writer: Writer, pause: Halt, now: int) -> int:
    paused = 0
    # Not only those that are listed: a run whose derived row is lost comes back with a rebuild.
    for stream_id in writer.all_streams():
        row = writer.stream(stream_id)
        # A schedule would take what has fired since for missed, and fire it again.
        is_schedule = stream_id.startswith(own_stream("schedule"))
        if row and not is_schedule and (row.kind != StreamKind.RUN or row.status in ENDED):
            continue
        stream = Stream(keys, stream_id)
        try:
            stream.catch_up(writer)
        except LogDamaged:
            continue  # nothing in it can run, here or in the copy
        if is_schedule and (records := step(stream.state, [PauseSchedule(pause.by)], now)):
            stream.append(writer, records)
        if stream.state.run and not stream.state.run.has_ended:
            _append(keys, writer, stream, pause, now)
            paused += 1
    return paused


def _append(keys: Keys, writer: Writer, stream: Stream, command: Command, now: int) -> None:
    """With what follows from it, as a parent is told that its child is paused."""
    if not (records := step(stream.state, [command], now)):
        return
    stream.append(writer, records)
    for other_id, next_command in outgoing(stream.state, records):
        with suppress(LogDamaged, NotFound, Refused):
            (other := Stream(keys, other_id)).catch_up(writer)
            _append(keys, writer, other, next_command, now)
