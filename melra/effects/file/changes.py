"""The changes. Each has one system call that is its point of no return."""

import errno
import os
import shutil
import stat
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from hashlib import sha256
from pathlib import Path

from melra import disk
from melra.core.values import Evidence, Fault, Strength
from melra.effects.adapter import NoResult, Notes
from melra.effects.attempt import Attempt
from melra.effects.file.model import FileOperation
from melra.effects.file.reads import too_large
from melra.effects.file.renaming import rename_anew
from melra.effects.file.saved import ABSENT, Saved
from melra.effects.syncs import sync_directory
from melra.evidence.lookup import Result
from melra.evidence.predicates import FileAbsent, FileHash
from melra.evidence.redaction import scrub
from melra.evidence.verifiers import verify_file
from melra.workspace import MAKING_A_DIRECTORY, Workspace


class Appeared(OSError):
    """Something has taken the name that a change was to give. `strerror` is that name."""


class Change(ABC):
    """`subject` is the entry that the operation's `path` names."""

    subject: Path
    can_replace = False  # whatever is at the last of its paths
    may_replace = False

    def __init__(self, operation: FileOperation, workspace: Workspace) -> None:
        self.operation = operation
        self.workspace = workspace
        self.paths = self.resolve()
        self.subject = self.paths[0]
        self.name = workspace.name_of(self.subject)

    def resolve(self) -> tuple[Path, ...]:
        return (self.workspace.resolve(self.operation.path),)

    @abstractmethod
    def apply(self, attempt: Attempt) -> None: ...

    @abstractmethod
    def result(self) -> Result: ...

    @abstractmethod
    def end_state(self, notes: Notes) -> Evidence: ...

    def left_unrenamed(self, attempt: Attempt) -> bool:
        return False

    def tidy(self, attempt: Attempt) -> None:
        """Removes the attempt's temporary entry, if it had one."""

    def telltale(self) -> list[int] | None:
        """The identity of an entry that cannot stay as it is if the change lands."""
        return self.identity(self.subject)

    def identity(self, real: Path) -> list[int] | None:
        """Changes whenever the entry is replaced, renamed or modified."""
        found = self.workspace.stat(real)
        return [found.st_ino, found.st_ctime_ns] if found else None

    def _regular_file(self) -> os.stat_result | None:
        found = self.workspace.stat(self.subject)
        if found and not stat.S_ISREG(found.st_mode):
            raise IsADirectoryError(errno.EISDIR, "Not a regular file")
        return found

    def _rename(self, old: str, new: str, old_directory: int, new_directory: int) -> None:
        rename = os.rename if self.may_replace else rename_anew
        try:
            rename(old, new, src_dir_fd=old_directory, dst_dir_fd=new_directory)
        except FileExistsError:
            if self.may_replace:
                raise
            raise Appeared(errno.EEXIST, self.workspace.name_of(self.paths[-1])) from None

    def _state(self, kind: str, passed: bool, summary: str) -> Evidence:
        return Evidence(kind, passed, scrub(summary), Strength.STATE, scrub(self.name))


@contextmanager
def _landing(attempt: Attempt) -> Iterator[None]:
    """Wraps the one call that lands a change. If that call reports an error, it did nothing."""
    attempt.begin_with_others()
    try:
        yield
    except OSError as error:
        if error.errno != errno.EIO:
            attempt.mark_unbegun()
        raise


def _temporary(attempt: Attempt) -> str:
    return f".melra-{attempt.task_id}.tmp"


def _remove_tree(name: str, directory: int) -> None:
    try:
        shutil.rmtree(name, dir_fd=directory)
    except RecursionError:
        raise OSError(errno.ELOOP, f"Too deeply nested; what is left is in {name}") from None


class Write(Change):
    can_replace = True

    def data(self) -> bytes:
        return self.operation.data()

    def mode(self, replaced: os.stat_result | None) -> int | None:
        """None leaves it to the umask."""
        return replaced.st_mode & 0o777 if replaced else None

    def apply(self, attempt: Attempt) -> None:
        data = self.data()
        if len(data) > self.workspace.max_file_bytes:
            raise too_large(f"the content for {self.name}", self.workspace)
        replaced, staged = self._regular_file(), _temporary(attempt)
        mode = self.mode(replaced)
        with self.workspace.parent_of(self.subject, create=True) as (directory, name):
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            at_first = 0o666 if mode is None else 0o600
            with os.fdopen(os.open(staged, flags, at_first, dir_fd=directory), "wb") as file:
                file.write(data)
                file.flush()
                if replaced:
                    with suppress(PermissionError):
                        os.fchown(file.fileno(), replaced.st_uid, replaced.st_gid)
                if mode is not None:
                    os.fchmod(file.fileno(), mode)
                disk.sync(file.fileno())
            if not replaced:
                # With no old file to find unchanged, only the staged name can prove "not landed".
                sync_directory(directory)
            with _landing(attempt):
                self._rename(staged, name, directory, directory)
            sync_directory(directory)

    def result(self) -> Result:
        data = self.data()
        digest = sha256(data).hexdigest()
        return {"path": self.name, "written": True, "size": len(data), "sha256": digest}

    def end_state(self, notes: Notes) -> Evidence:
        expected = FileHash(
            type="file_hash", path=self.name, sha256=sha256(self.data()).hexdigest()
        )
        return verify_file(expected, self.workspace)

    def left_unrenamed(self, attempt: Attempt) -> bool:
        return self.workspace.stat(self.subject.with_name(_temporary(attempt))) is not None

    def tidy(self, attempt: Attempt) -> None:
        with suppress(OSError), self.workspace.parent_of(self.subject) as (directory, _):
            os.unlink(_temporary(attempt), dir_fd=directory)


class Move(Change):
    can_replace = True

    def resolve(self) -> tuple[Path, ...]:
        paths = (self.operation.path, self.operation.destination or "")
        return tuple(self.workspace.resolve_removable(path) for path in paths)

    def apply(self, attempt: Attempt) -> None:
        workspace, destination = self.workspace, self.paths[1]
        source, replaced = workspace.stat(self.subject), workspace.stat(destination)
        if source is None:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
        if replaced and os.path.samestat(source, replaced):
            raise OSError(errno.EINVAL, "The destination is the same file")
        # The rename would refuse too, but only after the destination's parents were made.
        if destination.is_relative_to(self.subject):
            raise OSError(errno.EINVAL, "The destination is inside it")
        with (
            workspace.parent_of(self.subject) as (old_directory, old_name),
            workspace.parent_of(destination, create=True) as (new_directory, new_name),
        ):
            with _landing(attempt):
                self._rename(old_name, new_name, old_directory, new_directory)
            sync_directory(new_directory)
            if self.subject.parent != destination.parent:
                sync_directory(old_directory)

    def result(self) -> Result:
        destination = self.workspace.name_of(self.paths[1])
        return {"path": self.name, "destination": destination, "moved": True}

    def end_state(self, notes: Notes) -> Evidence:
        # The inode shows that the destination is the entry that was moved, not an older one.
        before, arrived = notes.get("identity"), self.identity(self.paths[1])
        moved = bool(before and arrived and before[0] == arrived[0])
        moved = moved and self.identity(self.subject) is None
        destination = self.workspace.name_of(self.paths[1])
        summary = f"{self.name} {'is now' if moved else 'has not become'} {destination}"
        return self._state("file_moved", moved, summary)


class MakeDirectory(Change):
    def apply(self, attempt: Attempt) -> None:
        parents = self.operation.recursive
        with (
            self.workspace.parent_of(self.subject, create=parents) as (directory, name),
            ExitStack() as until_synced,
        ):
            try:
                with _landing(attempt):
                    until_synced.enter_context(MAKING_A_DIRECTORY)
                    os.mkdir(name, dir_fd=directory)
            except FileExistsError:
                if not self._is_directory():
                    raise
            disk.sync(directory)

    def result(self) -> Result:
        return {"path": self.name, "created": True}

    def end_state(self, notes: Notes) -> Evidence:
        made = self._is_directory()
        return self._state(
            "file_exists", made, f"{self.name} is {'' if made else 'not '}a directory"
        )

    def telltale(self) -> list[int] | None:
        # That it is missing proves nothing: it may have been made, and removed since.
        return None if self.subject == self.workspace.root else self.identity(self.subject.parent)

    def _is_directory(self) -> bool:
        found = self.workspace.stat(self.subject)
        return found is not None and stat.S_ISDIR(found.st_mode)


class Delete(Change):
    def resolve(self) -> tuple[Path, ...]:
        return (self.workspace.resolve_removable(self.operation.path),)

    def apply(self, attempt: Attempt) -> None:
        with self.workspace.parent_of(self.subject) as (directory, name):
            mode = os.stat(name, dir_fd=directory, follow_symlinks=False).st_mode
            whole_tree = stat.S_ISDIR(mode) and self.operation.recursive
            with _landing(attempt):
                if whole_tree:
                    # Moved aside first, so that a crash never leaves half a tree in its place.
                    os.rename(name, _temporary(attempt), src_dir_fd=directory, dst_dir_fd=directory)
                elif stat.S_ISDIR(mode):
                    os.rmdir(name, dir_fd=directory)
                else:
                    os.unlink(name, dir_fd=directory)
            if whole_tree:
                sync_directory(directory)
                _remove_tree(_temporary(attempt), directory)
            sync_directory(directory)

    def result(self) -> Result:
        return {"path": self.name, "deleted": True}

    def end_state(self, notes: Notes) -> Evidence:
        return verify_file(FileAbsent(type="file_absent", path=self.name), self.workspace)

    def tidy(self, attempt: Attempt) -> None:
        # Unlike a staged file, what is left here is the user's data: failing to remove it counts.
        if self.workspace.stat(self.subject.with_name(_temporary(attempt))):
            with self.workspace.parent_of(self.subject) as (directory, _):
                disk.sync(directory)
                _remove_tree(_temporary(attempt), directory)


class RestoreFile(Write):
    @cached_property
    def _saved(self) -> Saved:
        try:
            return Saved.parse(self.operation.content or "")
        except ValueError:
            message = f"the content for {self.name} is not the `saved` of a snapshot; give it whole"
            raise NoResult(Fault("file_error", message), no_effect=True) from None

    def data(self) -> bytes:
        return self._saved.data

    def mode(self, replaced: os.stat_result | None) -> int:
        # Leave to write a file is no leave to make it a program.
        return self._saved.mode & (0o666 | (super().mode(replaced) or 0))

    def result(self) -> Result:
        return {"path": self.name, "restored": True, "exists": True}


class RestoreAbsence(Delete):
    can_replace = True

    def resolve(self) -> tuple[Path, ...]:
        # A write goes through a symlink, so what it made is at the far end.
        return Change.resolve(self)

    def apply(self, attempt: Attempt) -> None:
        if not self._regular_file():
            attempt.begin_with_others()
            # Whoever removed it may not have synced that.
            with suppress(FileNotFoundError, NotADirectoryError):
                disk.sync_path(self.subject.parent)
        elif self.may_replace:
            super().apply(attempt)
        else:
            raise Appeared(errno.EEXIST, self.name)

    def result(self) -> Result:
        return {"path": self.name, "restored": True, "exists": False}


def change_for(operation: FileOperation, workspace: Workspace) -> Change:
    if operation.action == "restore" and operation.content == ABSENT:
        return RestoreAbsence(operation, workspace)
    return CHANGES[operation.action](operation, workspace)


CHANGES: dict[str, type[Change]] = {
    "write": Write,
    "move": Move,
    "mkdir": MakeDirectory,
    "delete": Delete,
    "restore": RestoreFile,
}
