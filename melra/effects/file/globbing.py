"""The files in the workspace that match a pattern."""

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path, PurePosixPath

from melra.effects.file.reads import MAX_ENTRIES, children
from melra.errors import MelraError
from melra.workspace import OutsideWorkspace, Workspace


def matching_files(pattern: str, workspace: Workspace) -> list[str]:
    """As in a shell, wildcards pass over names that begin with a dot, and `**` follows no link.

    The standard library's `glob` would look outside the workspace, and hide what it cannot read.
    """
    parts = PurePosixPath(pattern).parts
    fixed = list(takewhile(lambda part: not set(part) & set("*?["), parts[:-1]))
    wild = parts[len(fixed) :] + (("*",) if parts[-1:] == ("**",) else ())
    if ".." in wild:
        raise OutsideWorkspace(pattern, "has `..` after a wildcard or at its end; remove that")
    top = workspace.resolve(os.path.join(".", *fixed))
    if not top.is_dir():
        message = f"{pattern} can match nothing, since there is no folder {os.path.join(*fixed)}"
        raise MelraError("file_not_found", f"{message}; mend it, or create that")
    found: set[str] = set()
    for path in _walk(top, wild, workspace):
        found.add(name := workspace.name_of(path))
        if os.fsencode(name).decode(errors="replace") != name:
            message = f"{pattern} matches {name!a}, a name that is not UTF-8; rename that"
            raise MelraError("file_error", message)
        if len(found) > MAX_ENTRIES:
            message = f"{pattern} matches over {MAX_ENTRIES:,} files; narrow it"
            raise MelraError("file_too_large", message)
    return sorted(found)


def _walk(top: Path, parts: tuple[str, ...], workspace: Workspace) -> Iterator[Path]:
    waiting, seen = [(top, 0)] if parts else [], set()
    while waiting:
        directory, at = place = waiting.pop()
        if place in seen:
            continue
        seen.add(place)
        part, is_last = parts[at], at == len(parts) - 1
        if part == "**":
            waiting.append((directory, at + 1))
        for name, kind in _entries(directory, workspace):
            is_hidden = name.startswith(".") and not part.startswith(".")
            if is_hidden or not fnmatchcase(name, part):
                continue
            if workspace.protects(path := directory / name):
                continue
            real = _target(path, workspace) if kind == "symlink" and part != "**" else None
            if is_last:
                if kind == "file" or (real and real.is_file()):
                    yield path
            elif kind == "directory" or (real and real.is_dir()):
                waiting.append((real or path, at if part == "**" else at + 1))


def _entries(directory: Path, workspace: Workspace) -> list[tuple[str, str]]:
    try:
        return children(workspace, directory)
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        message = f"cannot list {workspace.name_of(directory)}: {error.strerror}"
        raise MelraError("file_error", f"{message}; mend that, or narrow the `glob`") from None


def _target(link: Path, workspace: Workspace) -> Path | None:
    try:
        return workspace.resolve(str(link))
    except OutsideWorkspace:
        return None
