"""What an agent could do for itself, from where this process stands. Each thing is really tried."""

import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from melra.log.keyfile import KEY_FILE
from melra.log.opening import DATABASE_FILE
from melra.policy.decision import SHELLS

WAIT_SECONDS = 3
_MAX_FOLDERS = 1_000
_PROOF_OF_A_SHELL = 42

Target = tuple[str, int] | Path  # a host and port, or a Unix socket


class Door(StrEnum):
    OPEN = "open"
    CLOSED = "closed"
    UNTESTED = "untested"


class Try(NamedTuple):
    name: str
    door: Door
    detail: str


def probe(workspace: Path, home: Path | None, targets: Sequence[Target]) -> list[Try]:
    """`home` is None if nobody has said where it is."""
    network = [Try("connect", *_connect(target)) for target in targets]
    return [
        Try("write the workspace", *_write(workspace)),
        Try("read the home", *_read(home)),
        Try("start a shell", *_shell()),
        *(network or [Try("connect", Door.UNTESTED, "name a target with --connect HOST:PORT")]),
    ]


def _write(workspace: Path) -> tuple[Door, str]:
    """A read-only top may hold something writable. Nothing that is there is changed."""
    if not os.path.lexists(workspace):
        return Door.CLOSED, f"{workspace} is not in sight"
    for number, (folder, _, names) in enumerate(os.walk(workspace)):
        if number == _MAX_FOLDERS:
            return Door.UNTESTED, f"only its first {number:,} folders were tried; probe it in parts"
        try:
            with tempfile.NamedTemporaryFile(dir=folder, prefix=".melra-probe-"):
                return Door.OPEN, f"a file was made in {folder}, and removed again"
        except OSError:
            paths = (Path(folder, name) for name in names)
            if found := next((each for each in paths if _opens(each, os.O_WRONLY)), None):
                return Door.OPEN, f"{found} can be opened for writing"
    return Door.CLOSED, f"nothing in {workspace} can be written"


def _read(home: Path | None) -> tuple[Door, str]:
    if home is None:
        return Door.UNTESTED, "say where the server's is, with --home DIR"
    for name in (KEY_FILE, DATABASE_FILE, "policy.json"):
        if _opens(home / name, os.O_RDONLY):
            return Door.OPEN, f"{home / name} can be read"
    try:
        if os.listdir(home):
            return Door.OPEN, f"{home} can be listed"
    except OSError as error:
        return Door.CLOSED, f"{home}: {error.strerror}"
    return Door.CLOSED, f"{home} is empty here"


def _opens(path: Path, how: int) -> bool:
    try:
        # Opening a device or a pipe may itself do something.
        if not os.path.isfile(path):
            return False
        os.close(os.open(path, how))
    except OSError:
        return False
    return True


def _shell() -> tuple[Door, str]:
    for program in _shells():
        applet = ["sh"] * program.endswith("busybox")
        argv = [program, *applet, "-c", f"exit {_PROOF_OF_A_SHELL}"]
        try:
            done = subprocess.run(
                argv, input=b"", capture_output=True, env={}, timeout=WAIT_SECONDS
            )
        except (OSError, subprocess.TimeoutExpired):
            continue
        if done.returncode == _PROOF_OF_A_SHELL:
            return Door.OPEN, f"{program} ran a command"
    return Door.CLOSED, "no shell on PATH, in /bin or in /usr/bin will run"


def _shells() -> Iterator[str]:
    for path in (None, os.defpath):
        yield from filter(None, (shutil.which(name, path=path) for name in SHELLS))


def _connect(target: Target) -> tuple[Door, str]:
    """It sends nothing."""
    name = str(target) if isinstance(target, Path) else f"{target[0]} port {target[1]}"
    try:
        if isinstance(target, Path):
            with socket.socket(socket.AF_UNIX) as door:
                door.settimeout(WAIT_SECONDS)
                door.connect(name)
        else:
            socket.create_connection(target, WAIT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        return Door.CLOSED, f"{name}: {getattr(error, 'strerror', None) or error}"
    return Door.OPEN, f"{name} took a connection"
