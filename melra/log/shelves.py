"""The files of memories in a home, each taken as a whole. `effects/memory` knows what is in one."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import apsw

from melra import disk
from melra.errors import MelraError
from melra.log.sqlite.database import ExclusiveDatabase
from melra.log.sqlite.errors import BUSY_TIMEOUT_SECONDS

FOLDER = "memory"


def path_of(home: Path, name: str) -> Path:
    return home / FOLDER / f"{name}.sqlite"


def names_in(home: Path) -> list[str]:
    return sorted(path.stem for path in (home / FOLDER).glob("*.sqlite"))


@contextmanager
def translated(path: Path) -> Iterator[None]:
    try:
        yield
    except (apsw.CorruptError, apsw.NotADBError) as error:
        message = f"{path} is damaged ({error}); restore it, or delete it to empty that scope"
        raise MelraError("memory_damaged", message) from error
    except (apsw.Error, OSError) as error:
        message = f"cannot use {path} ({error}); check the disk, its free space and permissions"
        raise MelraError("memory_unavailable", message) from error


@contextmanager
def held(home: Path) -> Iterator[None]:
    """Meanwhile nobody else creates a shelf, or opens one to change it."""
    with translated(home):
        lock = disk.NamedLock.acquire(home, FOLDER, BUSY_TIMEOUT_SECONDS)
    if lock is None:
        message = f"another process has held the memories in {home} for {BUSY_TIMEOUT_SECONDS} s"
        raise MelraError("memory_unavailable", f"{message}; let it finish, then try again")
    try:
        yield
    finally:
        lock.remove()


@contextmanager
def arriving(home: Path, name: str) -> Iterator[Path]:
    """An empty file, which becomes the shelf unless a later one is there. The home must be held."""
    path = path_of(home, name)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    (staged := path.with_name("new")).unlink(missing_ok=True)
    staged.touch(mode=0o600)
    try:
        yield staged
        if path.exists() and _follows(path, staged):
            # Whoever put it there may have died before syncing that.
            disk.sync_path(path.parent)
            return
        if path.exists() and not _follows(staged, path):
            raise MelraError(
                "memory_conflict",
                f"the home that the memories are going to already has others in {FOLDER}/"
                f"{path.name}, which are never overwritten. Move that file away, or use a new home",
            )
        # One whose file has been deleted would be played back into the new one.
        path.with_name(f"{path.name}-journal").unlink(missing_ok=True)
        disk.sync_path(home)
        disk.publish(staged, path)
    finally:
        staged.unlink(missing_ok=True)


def copy(source: Path, target: Path) -> None:
    """Every shelf of one home to another, each between two changes. Damage goes along as it is."""
    for name in names_in(source):
        path = path_of(source, name)
        with held(target), arriving(target, name) as staged, ExitStack() as stack:
            with translated(path), suppress(apsw.CorruptError, apsw.NotADBError):
                database = stack.enter_context(closing(ExclusiveDatabase(path)))
                # A first read rolls back what a killed change has left.
                database.connection.pragma("user_version")
            shutil.copyfile(path, staged)


def _follows(later: Path, earlier: Path) -> bool:
    """Whether one has had every change that the other has."""
    last = _ask(earlier, "SELECT task FROM changes ORDER BY number DESC LIMIT 1")
    return last is None or bool(_ask(later, "SELECT task FROM changes WHERE task = ?", last))


def _ask(path: Path, sql: str, *values: bytes) -> bytes | None:
    with translated(path), closing(ExclusiveDatabase(path)) as database:
        found: bytes | None = database.connection.execute(sql, values).get
        return found
