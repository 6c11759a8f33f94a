"""Files that a task produces, such as screenshots. They are too large for the log."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from melra import disk
from melra.errors import MelraError
from melra.evidence.lookup import Result
from melra.workspace import Workspace

_MAX_NAME_CHARS = 100


def save(workspace: Workspace, task_id: str, name: str, chunks: Iterable[bytes]) -> Result:
    """Gives its `path`, `size` and `sha256`. `name` may come from a stranger."""
    folder = make_folder(workspace.home, task_id)
    staged, path = folder / ".partial", folder / _harmless(name)
    digest, size = hashlib.sha256(), 0
    try:
        with open(staged, "wb", opener=lambda at, flags: os.open(at, flags, 0o600)) as file:
            for chunk in chunks:
                if (size := size + len(chunk)) > workspace.max_file_bytes:
                    limit = f"the policy's maxFileBytes of {workspace.max_file_bytes}"
                    raise MelraError("artifact_too_large", f"{path.name} is over {limit}; raise it")
                digest.update(chunk)
                file.write(chunk)
        disk.publish(staged, path)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    for each in (folder.parent, workspace.home):
        disk.sync_path(each)
    return {"path": str(path), "size": size, "sha256": digest.hexdigest()}


def discard(home: Path, task_ids: Iterable[str]) -> None:
    for task_id in task_ids:
        if (folder := folder_of(home, task_id)).exists():
            shutil.rmtree(folder, ignore_errors=True)


def make_folder(home: Path, task_id: str) -> Path:
    folder = folder_of(home, task_id)
    for each in (folder.parent, folder):
        each.mkdir(mode=0o700, exist_ok=True)
    return folder


def folder_of(home: Path, task_id: str) -> Path:
    return home / "artifacts" / task_id


def _harmless(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]+", "_", name)[-_MAX_NAME_CHARS:].lstrip(".-") or "file"
