"""A trial's folder: a copy of the workspace, a new home, and the policy without its credentials."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from melra.engine.policies import Policies
from melra.engine.settings import Settings, real_path
from melra.errors import UsageError
from melra.policy.model import Policy
from melra.spec.source import load_file
from melra.spec.written import as_text_where_wanted

MAX_FILES = 20_000
MAX_BYTES = 256 * 1024 * 1024
# Tools' own folders. Virtual environments and MELRA's homes are known by a file in them.
_LEFT_OUT = {"__pycache__", "node_modules", ".tox", ".hypothesis"}
_LEFT_OUT |= {".mypy_cache", ".pytest_cache", ".ruff_cache"}
_MARKERS = ("pyvenv.cfg", "melra.sqlite")


@dataclass(frozen=True)
class Folder:
    root: Path

    @property
    def work(self) -> Path:
        return self.root / "work"

    @property
    def output(self) -> Path:
        return self.root / "output.txt"

    @property
    def ending(self) -> Path:
        return self.root / "ending.json"

    @property
    def unrecorded_result(self) -> Path:
        """A run's name and its body's result, if it was killed just before that was logged."""
        return self.root / "unrecorded.json"

    @property
    def settings(self) -> Settings:
        secrets = tuple(map(Path, json.loads((self.root / "secrets.json").read_text())))
        return Settings(self.root / "home", self.work, self.root / "policy.json", secrets=secrets)

    def counterpart(self, path: str, workspace: Path) -> str:
        """Where a path of the original workspace is in this copy, if it was copied."""
        if not os.path.isabs(path):
            return path  # a module's name
        real = Path(os.path.realpath(path))
        copied = self.work / real.relative_to(workspace) if real.is_relative_to(workspace) else None
        return str(copied) if copied and copied.exists() else path


class Original:
    """The caller's workspace and policy. They are read, and never changed."""

    def __init__(self, settings: Settings, scratch: Path) -> None:
        policies = Policies(settings)
        self.workspace = Path(policies.root_for_new_work())
        self._skipped = {real_path(settings.home), scratch}
        policy = (
            as_text_where_wanted(Policy, load_file(policies.path)) if policies.path.exists() else {}
        )
        # The copy is confined to itself, and is outside whatever root the policy names.
        kept = {k: v for k, v in policy.items() if k not in ("credentials", "workspaceRoot")}
        # A trial needs to approve for itself, but is otherwise held to what the mode asks.
        current = policies.current()
        kept |= {"allowLocalhost": current.allow_localhost, "sandbox": current.sandbox}
        real = policies.workspace(str(self.workspace), current)
        if openings := real.sandbox:
            paths = {"read": openings.readable, "write": openings.writable}
            kept["sandboxAllows"] = {"network": openings.online} | {
                key: [str(each) for each in its if not real_path(each).is_relative_to(real.root)]
                for key, its in paths.items()
            }
        self._policy = json.dumps(kept)
        self._secrets = json.dumps([str(each) for each in (real.home, *real.secrets)])
        self._entries = self._listing()

    def copy_to(self, folder: Folder) -> None:
        folder.work.mkdir(parents=True)
        (folder.root / "policy.json").write_text(self._policy)
        (folder.root / "secrets.json").write_text(self._secrets)
        for entry in self._entries:
            copy = folder.work / entry.relative_to(self.workspace)
            with suppress(FileNotFoundError):
                if entry.is_symlink():
                    copy.symlink_to(self._link_target(entry, folder))
                elif entry.is_dir():
                    copy.mkdir()
                elif entry.is_file():
                    shutil.copy2(entry, copy)

    def _link_target(self, link: Path, folder: Folder) -> Path:
        # A link into the workspace must not lead a trial back to the original.
        real = Path(os.path.realpath(link))
        inside = real.is_relative_to(self.workspace)
        return folder.work / real.relative_to(self.workspace) if inside else real

    def _listing(self) -> list[Path]:
        listed, size = [], 0
        for entry in entries(self.workspace, self._skipped):
            listed.append(entry)
            size += entry.lstat().st_size
            if len(listed) > MAX_FILES or size > MAX_BYTES:
                raise UsageError(
                    "crashtest_workspace_too_large",
                    f"each trial copies {self.workspace}, which has over {MAX_FILES:,} files or "
                    f"{MAX_BYTES >> 20} MiB. Name a smaller workspace, with MELRA_WORKSPACE or "
                    "workspace=",
                )
        return listed


def entries(root: Path, skipped: set[Path]) -> Iterator[Path]:
    """Everything under `root` that is the workflow's business, each folder before its content."""
    for parent, folders, files in os.walk(root):
        folders[:] = [name for name in folders if not _is_left_out(Path(parent, name), skipped)]
        yield from (Path(parent, name) for name in sorted((*folders, *files)))


def _is_left_out(folder: Path, skipped: set[Path]) -> bool:
    is_marked = any(os.path.exists(folder / marker) for marker in _MARKERS)
    return folder.name in _LEFT_OUT or folder in skipped or is_marked
