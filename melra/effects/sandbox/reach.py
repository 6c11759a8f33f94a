"""Working out one command's bounds from its workspace, the policy and this machine."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from melra.effects.programs import search_path
from melra.effects.sandbox import logins
from melra.effects.sandbox.bounds import INTERPRETER, PACKAGE, Bounds
from melra.errors import MelraError
from melra.workspace import Openings, Workspace, links_on_the_way

_MAX_WORKTREES = 100
_MAX_POINTER_BYTES = 4096


def bounds_of(workspace: Workspace, argv: list[str], *, writes: bool, network: bool) -> Bounds:
    root, fence, openings = workspace.root, workspace.policy_root, workspace.sandbox
    assert openings is not None
    ours = _existing([workspace.home, *workspace.secrets])
    opened = _existing([*openings.writable, fence if fence and root in fence.parents else root])
    # What the policy opens is no login any more. Nothing opens what is ours.
    shown = _outside(ours, _existing([*openings.readable, *opened, root]))
    hidden = ours | (_existing(logins.logins(os.environ)) - shown)
    writable = opened & shown if writes else frozenset()
    bounds = Bounds(writable, shown - writable, hidden, network=network)
    _refuse_movable_walls(workspace, openings, bounds)
    if network:
        logins.refuse_without_settings(Path(argv[0]).name, os.environ, bounds)

    # A task could have aimed a link in the workspace anywhere.
    folders = [each for each in search_path() if not _passes_through(Path(each), root)]
    tools = _existing([*folders, sys.base_prefix, PACKAGE, INTERPRETER])
    # Some apps keep their programs beside their logins.
    readable = {path for path in _outside(ours, tools - hidden) if bounds.hides(path)}
    readable |= {path for path in _existing([workspace.policy_file]) if bounds.may_write(path)}
    named = {Path(path) for word in argv for path in word.split("=", 1) if path.startswith("/")}
    wanted = {*named, *links_on_the_way(Path(argv[0])), *_checkouts(root)}
    return replace(
        bounds,
        readable=bounds.readable | readable,
        needed=tools | shown | {*map(Path, folders)} | _existing([os.environ.get("HOME")]),
        named=frozenset(named),
        wanted=_existing(wanted) | wanted,
    )


def git_folder(root: Path) -> Path | None:
    """Where the repository that holds `root` is kept. A task may have written what says so."""
    entry = next((p / ".git" for p in (root, *root.parents) if os.path.exists(p / ".git")), None)
    if entry is None or os.path.isdir(entry):
        return entry
    own = _pointed_to(entry)
    return own and (_pointed_to(own / "commondir") or own)


def _checkouts(root: Path) -> Iterator[Path]:
    """Git would take one that is out of sight for deleted, and prune it."""
    if folder := git_folder(root):
        yield folder
        with suppress(OSError):
            pointers = islice(folder.glob("worktrees/*/gitdir"), _MAX_WORKTREES)
            yield from filter(None, map(_pointed_to, pointers))


def _pointed_to(file: Path) -> Path | None:
    with suppress(OSError, ValueError):
        descriptor = os.open(file, os.O_RDONLY | os.O_NONBLOCK)
        try:
            text = os.fsdecode(os.read(descriptor, _MAX_POINTER_BYTES))
        finally:
            os.close(descriptor)
        return Path(os.path.realpath(file.parent / text.removeprefix("gitdir:").strip()))
    return None


def _refuse_movable_walls(workspace: Workspace, openings: Openings, bounds: Bounds) -> None:
    granted = (*openings.readable, *openings.writable)
    links = (*workspace.signposts, *(link for path in granted for link in links_on_the_way(path)))
    if link := next((each for each in links if bounds.may_write(each.parent)), None):
        raise MelraError(
            "sandbox_unavailable",
            f"a command could replace the symlink {link}, and so move the sandbox's walls; "
            "name real paths in MELRA_HOME, MELRA_POLICY and the policy",
        )
    # The mount that freezes it is lost when an editor saves it under a running command.
    if openings.is_required and (policy := workspace.policy_file) and bounds.may_write(policy):
        message = f"the policy {policy} is where commands write; move it out of the workspace"
        raise MelraError("sandbox_unavailable", message)


def _passes_through(path: Path, root: Path) -> bool:
    return any(link.is_relative_to(root) for link in links_on_the_way(path))


def _existing(paths: Iterable[Path | str | None]) -> frozenset[Path]:
    return frozenset(Path(os.path.realpath(p)) for p in paths if p and os.path.exists(p))


def _outside(folders: frozenset[Path], paths: frozenset[Path]) -> frozenset[Path]:
    return frozenset(path for path in paths if folders.isdisjoint((path, *path.parents)))
