"""What one command may reach, whichever sandbox holds it to that."""

import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from melra.effects.sandbox.logins import logins
from melra.errors import MelraError
from melra.workspace import Workspace, links_on_the_way

INTERPRETER = Path(os.path.realpath(sys.executable))
INIT = Path(__file__).resolve().with_name("init.py")


@dataclass(frozen=True)
class Bounds:
    """Paths are real. Anything else may be read, and not written. The deepest path decides."""

    writable: frozenset[Path] = frozenset()
    readable: frozenset[Path] = frozenset()  # even inside what is hidden, or writable
    hidden: frozenset[Path] = frozenset()
    needed: frozenset[Path] = frozenset()  # not to be lost under a private temporary folder
    network: bool = False

    def held_in_place(self) -> set[Path]:
        """Renaming one of these would carry something protected out from under its rule."""
        above = {parent for path in self.hidden | self.readable for parent in path.parents}
        return {path for path in above if self.may_write(path)} - self.writable

    def may_write(self, path: Path) -> bool:
        return self._deciding(path) in self.writable

    def hides(self, path: Path) -> bool:
        return self._deciding(path) in self.hidden

    def _deciding(self, path: Path) -> Path | None:
        ruled = self.writable | self.readable | self.hidden
        return next((each for each in (path, *path.parents) if each in ruled), None)


def bounds_of(
    workspace: Workspace, argv: list[str], programs: list[str], *, writes: bool, network: bool
) -> Bounds:
    """`programs` are the folders on the command's PATH."""
    assert workspace.sandbox is not None
    opened = _existing(workspace.sandbox.writable) | {workspace.root}
    ours = _existing([workspace.home, *workspace.secrets])
    shown = _existing([*workspace.sandbox.readable, *opened])
    # What the policy opens is no login any more. Nothing opens what is ours.
    shown = {path for path in shown if not _is_in_any(path, ours)}
    hidden = ours | (_existing(logins(os.environ)) - shown)
    writable = opened & shown if writes else set()
    bounds = Bounds(frozenset(writable), frozenset(shown - writable), frozenset(hidden))

    # Some apps keep their programs beside their logins.
    tools = _existing([*programs, sys.base_prefix, INIT.parent]) - hidden
    readable = {path for path in tools if bounds.hides(path) and not _is_in_any(path, ours)}
    readable |= {path for path in _existing([workspace.policy_file]) if bounds.may_write(path)}
    granted = (*workspace.sandbox.readable, *workspace.sandbox.writable)
    links = (*workspace.signposts, *(link for path in granted for link in links_on_the_way(path)))
    if link := next((each for each in links if bounds.may_write(each.parent)), None):
        raise MelraError(
            "sandbox_unavailable",
            f"a command could replace the symlink {link}, and so move the sandbox's walls; "
            "name real paths in MELRA_HOME, MELRA_POLICY and sandboxAllows",
        )
    named = [Path(each) for each in (*programs, *argv) if each.startswith("/")]
    needed = {*tools, *shown, *named, *_existing(named), INTERPRETER}
    return Bounds(
        bounds.writable, bounds.readable | readable, bounds.hidden, frozenset(needed), network
    )


def _existing(paths: Iterable[Path | str | None]) -> set[Path]:
    return {Path(os.path.realpath(path)) for path in paths if path and os.path.exists(path)}


def _is_in_any(path: Path, folders: set[Path]) -> bool:
    return not folders.isdisjoint((path, *path.parents))
