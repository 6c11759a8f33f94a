import base64
import os
import stat
from collections import deque
from collections.abc import Callable
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from melra.core.values import Fault
from melra.effects.adapter import NoResult
from melra.effects.attempt import Attempt
from melra.effects.file.model import FileOperation
from melra.effects.file.saved import ABSENT, Saved
from melra.evidence.inexact import INEXACT
from melra.evidence.lookup import Result
from melra.shown import timestamp
from melra.workspace import Workspace, open_directory

MAX_ENTRIES = 1_000_000
_SMALL_BYTES = 64 * 1024
_NOT_UTF8 = "has a name that is not UTF-8; rename that file"


def read(operation: FileOperation, workspace: Workspace, attempt: Attempt) -> Result:
    def stop_if_asked() -> None:
        if fault := attempt.reason_to_stop():
            raise NoResult(fault, no_effect=True)

    real = workspace.resolve(operation.path)
    if operation.action == "read":
        result = _content(operation, workspace, real)
    elif operation.action == "snapshot":
        result = _snapshot(operation, workspace, real)
    elif operation.action == "list":
        result = _listing(workspace, real, operation.recursive, stop_if_asked)
    elif operation.action == "stat":
        result = _status(workspace.stat(real))
    else:
        digest, size = workspace.hash(real, stop_if_asked)
        result = {"size": size, "sha256": digest}
    return {"path": workspace.name_of(real), **result}


def too_large(path: str, workspace: Workspace) -> NoResult:
    message = f"{path} is over {workspace.max_file_bytes} bytes; raise maxFileBytes in the policy"
    return NoResult(Fault("file_too_large", message), no_effect=True)


def _whole(file: BinaryIO, path: str, workspace: Workspace) -> bytes:
    # To ask for the limit at once would allocate that much, for every small file.
    data = file.read(first := min(_SMALL_BYTES, workspace.max_file_bytes + 1))
    if len(data) == first:
        data += file.read(workspace.max_file_bytes + 1 - first)
    if len(data) > workspace.max_file_bytes:
        raise too_large(path, workspace)
    return data


def _snapshot(operation: FileOperation, workspace: Workspace, real: Path) -> Result:
    try:
        with workspace.open(real) as file:
            saved = Saved(_whole(file, operation.path, workspace), os.fstat(file.fileno()).st_mode)
    except (FileNotFoundError, NotADirectoryError):
        return {"exists": False, "saved": ABSENT}
    return {"exists": True, "saved": saved.text()}


def _content(operation: FileOperation, workspace: Workspace, real: Path) -> Result:
    with workspace.open(real) as file:
        data = _whole(file, operation.path, workspace)
    encoding = operation.encoding
    try:
        content = base64.b64encode(data).decode() if encoding == "base64" else data.decode(encoding)
    except UnicodeDecodeError:
        message = (
            f"{operation.path} is not {'UTF-8' if encoding == 'utf8' else encoding} text; name its "
            'encoding, such as cp1252 or utf16, or read its bytes with "encoding": "base64"'
        )
        raise NoResult(Fault("file_not_text", message), no_effect=True) from None
    digest = sha256(data).hexdigest()
    return {"content": content, "encoding": encoding, "size": len(data), "sha256": digest}


def _status(found: os.stat_result | None) -> Result:
    if found is None:
        return {"exists": False}
    modified = timestamp(found.st_mtime_ns // 1_000_000)
    return {"exists": True, "type": _type(found), "size": found.st_size, "modifiedAt": modified}


def _listing(
    workspace: Workspace, top: Path, recursive: bool, stop_if_asked: Callable[[], None]
) -> Result:
    entries: list[dict[str, str]] = []
    waiting, flaw = deque([(top, "")]), None
    while waiting and len(entries) <= MAX_ENTRIES:
        stop_if_asked()
        directory, prefix = waiting.popleft()
        for name, kind in children(workspace, directory, MAX_ENTRIES + 1 - len(entries)):
            # A name that is not UTF-8 cannot be put in JSON as it is.
            shown = os.fsencode(prefix + name).decode(errors="replace")
            flaw = flaw if shown == prefix + name else _NOT_UTF8
            entries.append({"name": shown, "type": kind})
            if recursive and kind == "directory" and not workspace.protects(directory / name):
                waiting.append((directory / name, f"{prefix}{name}/"))
    entries.sort(key=lambda entry: entry["name"])
    if truncated := len(entries) > MAX_ENTRIES:
        flaw = f"was cut at {MAX_ENTRIES:,} entries; list its folders one at a time"
    listing: Result = {"entries": entries[:MAX_ENTRIES], "truncated": truncated}
    return listing | {INEXACT: {"entries": flaw}} if flaw else listing


def children(workspace: Workspace, real: Path, limit: int | None = None) -> list[tuple[str, str]]:
    with workspace.parent_of(real) as (parent, name):
        directory = open_directory(name, parent)
    try:
        with os.scandir(directory) as found:
            return [(entry.name, _entry_type(entry)) for entry in islice(found, limit)]
    finally:
        os.close(directory)


def _entry_type(entry: "os.DirEntry[str]") -> str:
    if entry.is_symlink():
        return "symlink"
    return "directory" if entry.is_dir() else "file" if entry.is_file() else "other"


def _type(found: os.stat_result) -> str:
    mode = found.st_mode
    return "directory" if stat.S_ISDIR(mode) else "file" if stat.S_ISREG(mode) else "other"
