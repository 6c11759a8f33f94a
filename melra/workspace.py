"""The directory that a run's file operations and evidence are confined to."""

import errno
import hashlib
import os
import stat
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from typing import BinaryIO, NamedTuple

from melra import disk
from melra.errors import MelraError

_CHUNK_BYTES = 1024 * 1024
_MAX_LINKS = 40
# Held until that is synced. A thread that finds it made relies on it.
MAKING_A_DIRECTORY = threading.Lock()
os.register_at_fork(
    before=MAKING_A_DIRECTORY.acquire,
    after_in_parent=MAKING_A_DIRECTORY.release,
    after_in_child=MAKING_A_DIRECTORY.release,
)


class OutsideWorkspace(MelraError):
    def __init__(self, path: str, why: str) -> None:
        super().__init__("path_outside_workspace", f"{path!r} {why}")


class Openings(NamedTuple):
    """What the policy lets a command reach through its sandbox."""

    readable: tuple[Path, ...] = ()
    writable: tuple[Path, ...] = ()
    online: tuple[str, ...] = ()  # commands
    is_required: bool = False


@dataclass(frozen=True, slots=True)
class Workspace:
    """Paths here are absolute and free of symlinks."""

    root: Path
    home: Path
    max_file_bytes: int
    policy_file: Path | None = None
    policy_root: Path | None = None
    signposts: tuple[Path, ...] = ()  # symlinks through which the home, policy or secrets are found
    secrets: tuple[Path, ...] = ()  # the files that hold credentials
    sandbox: Openings | None = None  # None if commands are to run without one
    is_confined: bool = True  # false for --unsafe-local, which keeps only what is ours out of reach

    def resolve(self, path: str, *, follow: bool = True) -> Path:
        """The real location of `path`. Without `follow`, a final symlink names itself."""
        if "\0" in path:
            raise OutsideWorkspace(path, "contains a NUL character, which no path can")
        joined = self.root / path
        if follow or joined.name in ("", ".."):
            real = _real(joined, path)
        else:
            real = _real(joined.parent, path) / joined.name
        if self.is_confined and _below(real, self.root) is None:
            raise OutsideWorkspace(path, f"leads out of the workspace {self.root}")
        if self.policy_root and _below(real, self.policy_root) is None:
            raise OutsideWorkspace(path, f"is outside the policy's root {self.policy_root}")
        if self.protects(real):
            raise OutsideWorkspace(
                path, "is MELRA's own home, policy or credential, which no task may touch"
            )
        return real

    def resolve_removable(self, path: str) -> Path:
        """As `resolve`, for an entry that is about to be deleted, moved or replaced."""
        real = self.resolve(path, follow=False)
        if self.root.is_relative_to(real):
            raise OutsideWorkspace(path, "is or holds the workspace; name something inside it")
        if self.holds_protected(real) or any(_is_within(link, real) for link in self.signposts):
            raise OutsideWorkspace(path, "holds MELRA's own home, policy or credential")
        return real

    def protects(self, real: Path) -> bool:
        return any(map(_is_within, repeat(str(real)), self._protected()))

    def holds_protected(self, real: Path) -> bool:
        return any(_is_within(kept, real) for kept in self._protected())

    def name_of(self, real: Path) -> str:
        names = _below(real, self.root)
        return real.as_posix() if names is None else "/".join(names) or "."

    @contextmanager
    def parent_of(self, real: Path, *, create: bool = False) -> Iterator[tuple[int, str]]:
        """A descriptor for the directory that holds `real`, and its name there.

        The walk follows no symlink, so one that is swapped in after `resolve` leads nowhere.
        """
        start = self.root if self.is_confined or real.is_relative_to(self.root) else Path("/")
        *parents, name = real.relative_to(start).parts or (".",)
        directory = self._open_start(start)
        try:
            for part in parents:
                if create:
                    _make_directory(part, directory)
                inner = open_directory(part, directory)
                os.close(directory)
                directory = inner
            yield directory, name
        finally:
            os.close(directory)

    def stat(self, real: Path) -> os.stat_result | None:
        try:
            with self.parent_of(real) as (directory, name):
                return os.stat(name, dir_fd=directory, follow_symlinks=False)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def open(self, real: Path) -> BinaryIO:
        with self.parent_of(real) as (directory, name):
            # Without O_NONBLOCK, opening a named pipe would wait for ever.
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            descriptor = os.open(name, flags, dir_fd=directory)
        mode = os.fstat(descriptor).st_mode
        if not stat.S_ISREG(mode):
            os.close(descriptor)
            code = errno.EISDIR if stat.S_ISDIR(mode) else errno.EINVAL
            raise OSError(code, "Not a regular file")
        return os.fdopen(descriptor, "rb")

    def hash(self, real: Path, between_chunks: Callable[[], None] | None = None) -> tuple[str, int]:
        """The file's SHA-256 and size."""
        digest, size = hashlib.sha256(), 0
        with self.open(real) as file:
            while chunk := file.read(_CHUNK_BYTES):
                digest.update(chunk)
                size += len(chunk)
                if between_chunks:
                    between_chunks()
        return digest.hexdigest(), size

    def _open_start(self, start: Path) -> int:
        try:
            return os.open(start, os.O_RDONLY | os.O_DIRECTORY)
        except (FileNotFoundError, NotADirectoryError):
            # Not the same as a missing file: it must never count as evidence that one is absent.
            message = f"the workspace {self.root} is gone; put it back, then resume"
            raise MelraError("workspace_missing", message) from None

    def _protected(self) -> tuple[Path, ...]:
        return (self.home, *filter(None, [self.policy_file]), *self.secrets)


def links_on_the_way(path: Path) -> list[Path]:
    """Each symlink that is followed in resolving an absolute path, by its own real location."""
    links: list[Path] = []
    reached, remaining = Path("/"), list(reversed(path.parts[1:]))
    while remaining and len(links) < _MAX_LINKS:
        entry = Path(os.path.normpath(reached / remaining.pop()))
        if os.path.islink(entry):
            links.append(entry)
            remaining += reversed(entry.readlink().parts)
        else:
            reached = entry
    return links


def open_directory(name: str, parent: int) -> int:
    return os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)


def _make_directory(name: str, parent: int) -> None:
    with MAKING_A_DIRECTORY, suppress(FileExistsError):
        os.mkdir(name, dir_fd=parent)
        try:
            disk.sync(parent)
        except OSError:
            with suppress(OSError):
                os.rmdir(name, dir_fd=parent)
            raise


def _real(joined: Path, path: str) -> Path:
    real = os.path.realpath(given := str(joined))
    # At a loop, `realpath` may give up and leave the symlinks in the rest of the path unresolved.
    if real != given and os.path.realpath(real) != real:
        raise OutsideWorkspace(path, "passes through a loop of symlinks")
    try:
        real.encode()
    except UnicodeEncodeError:
        raise OutsideWorkspace(path, "leads to a name that is not UTF-8; rename that") from None
    return joined if real == given else Path(real)


def _below(inner: Path, outer: Path) -> tuple[str, ...] | None:
    """The names that lead down to `inner`, if any do. `relative_to` takes ten times as long."""
    names, start = inner.parts, outer.parts
    return names[len(start) :] if names[: len(start)] == start else None


def _is_within(inner: Path | str, outer: Path) -> bool:
    inside, around = f"{inner}/", f"{outer}/".replace("//", "/")
    if sys.platform == "darwin":
        # Its usual file system ignores case.
        inside, around = inside.casefold(), around.casefold()
    return inside.startswith(around)
