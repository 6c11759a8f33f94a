"""Reading and replacing files that belong to other programs."""

import itertools
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from melra import disk
from melra.errors import MelraError

MAX_BYTES = 2 * 1024 * 1024


class LeftAlone(MelraError):
    """A file cannot be used as it is, and was not changed."""

    def __init__(self, code: str, path: Path, why: str, line: int | None = None) -> None:
        super().__init__(code, f"{path}, line {line}: {why}" if line else f"{path}: {why}")
        self.path = path
        self.line = line


def read(path: Path) -> bytes | None:
    """None if there is no such file."""
    try:
        # Without O_NONBLOCK, opening a named pipe would wait for ever.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                raise LeftAlone("config_unreadable", path, "it is not a file; move it away")
            with open(descriptor, "rb", closefd=False) as file:
                data = file.read(MAX_BYTES + 1)
        finally:
            os.close(descriptor)
    except FileNotFoundError:
        if not os.path.islink(path):
            return None
        why = f"it links to {os.readlink(path)}, which is missing; create that, or remove the link"
        raise LeftAlone("config_unreadable", path, why) from None
    except OSError as error:
        why = f"it cannot be read ({error.strerror}); check it and the folders above it"
        raise LeftAlone("config_unreadable", path, why) from None
    if len(data) > MAX_BYTES:
        why = f"it is over the limit of {MAX_BYTES >> 20} MiB; add the entry by hand"
        raise LeftAlone("config_too_large", path, why)
    return data


def require_writable(path: Path) -> None:
    """A rename could replace a read-only file, but its owner has said not to."""
    if not (os.access(path, os.W_OK) and os.stat(path).st_mode & stat.S_IWUSR):
        why = "it is read-only; make it writable, or add the entry wherever it is generated"
        raise LeftAlone("config_unwritable", path, why)


def create(path: Path, data: bytes) -> bool:
    """A private file, whole or not at all. False if the name is taken."""
    with _writing(path):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _staged(path, data) as staged:
            disk.sync_path(staged)
            try:
                os.link(staged, path)
            except FileExistsError:
                return False
        disk.sync_path(path.parent)
        return True


def save(path: Path, before: bytes | None, after: bytes) -> Path | None:
    """Replaces `before`, if that is still what the file holds. Returns its backup."""
    if before is None:
        with _writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with _staged(path, after) as staged:
                _require_unchanged(path, before)
                disk.publish(staged, path)
        return None
    real = Path(os.path.realpath(path))
    with _writing(path), _staged(real, after, like=real) as staged:
        backup = _back_up(path, before)
        try:
            _require_unchanged(path, before)
        except LeftAlone:
            backup.unlink()
            raise
        disk.publish(staged, real)
    return backup


def _require_unchanged(path: Path, before: bytes | None) -> None:
    if read(path) != before:
        why = "something else changed it meanwhile; run this again"
        raise LeftAlone("config_changed", path, why)


def _back_up(path: Path, data: bytes) -> Path:
    """An earlier backup may be the only copy of something, so this takes the first free name."""
    suffixes = itertools.chain([".bak"], (f".bak.{number}" for number in itertools.count(1)))
    names = (path.with_name(path.name + suffix) for suffix in suffixes)
    backup = next(name for name in names if not os.path.lexists(name))
    with _staged(backup, data) as staged:
        disk.publish(staged, backup)
    return backup


@contextmanager
def _staged(path: Path, data: bytes, like: Path | None = None) -> Iterator[Path]:
    """A file beside `path`. It is private, unless it takes its owner and mode from `like`."""
    descriptor, name = tempfile.mkstemp(prefix=".melra-", suffix=".tmp", dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            if like:
                theirs, ours = os.stat(like), os.fstat(descriptor)
                if (theirs.st_uid, theirs.st_gid) != (ours.st_uid, ours.st_gid):
                    os.fchown(descriptor, theirs.st_uid, theirs.st_gid)
                # Before the data, so that the app sees a new time of modification.
                shutil.copystat(like, name)
            file.write(data)
        yield Path(name)
    finally:
        Path(name).unlink(missing_ok=True)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        why = f"it cannot be written ({error.strerror}); check its folder, owner and free space"
        raise LeftAlone("config_unwritable", path, why) from None
