"""Which sandbox works here. Being installed is not enough, so each is tried once."""

import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from melra.effects.programs import find_outside
from melra.effects.sandbox import bubblewrap, seatbelt
from melra.effects.sandbox.bounds import INIT, INTERPRETER, Bounds
from melra.effects.sandbox.child import confine
from melra.effects.spawning import NotStarted

_TRIAL_SECONDS = 30
# Settings that keep user namespaces from ordinary users, with a value that does not.
_BARRIERS = {
    "kernel.apparmor_restrict_unprivileged_userns": ("1", "0"),
    "kernel.unprivileged_userns_clone": ("0", "1"),
    "user.max_user_namespaces": ("0", "10000"),
}


class Sandbox(NamedTuple):
    name: str
    program: str
    arguments: Callable[[Bounds], list[str]]
    temporary: str  # a folder in which a command may write

    @property
    def has_private_folders(self) -> bool:
        return self.arguments is bubblewrap.arguments

    def wrapper(self, bounds: Bounds) -> list[str]:
        return [self.program, *self.arguments(bounds)]


class Lack(NamedTuple):
    why: str
    fix: str  # a command


def find(workspace: Path) -> Sandbox | Lack:
    if sys.platform == "darwin":
        return _tried(Sandbox("seatbelt", "/usr/bin/sandbox-exec", seatbelt.arguments, "/tmp"))
    if found := find_outside(workspace, "bwrap"):
        return _tried(Sandbox("bubblewrap", found, bubblewrap.arguments, bubblewrap.TEMPORARY))
    return Lack("bwrap is not on PATH, outside the workspace", "sudo apt-get install bubblewrap")


@cache
def _tried(sandbox: Sandbox) -> Sandbox | Lack:
    bounds = Bounds(needed=frozenset({INTERPRETER, INIT, Path(sys.base_prefix)}))
    argv = [str(INTERPRETER), "--version"]
    try:
        child = confine(sandbox.wrapper, bounds, argv, Path("/"), {}, ())
        try:
            child.wait(_TRIAL_SECONDS)
        finally:
            child.close()
    except (NotStarted, OSError, subprocess.TimeoutExpired) as error:
        return Lack(f"{sandbox.name} does not work here: {error}", _likely_fix())
    return sandbox


def _likely_fix() -> str:
    for name, (closed, opened) in _BARRIERS.items():
        with suppress(OSError):
            if Path("/proc/sys", *name.split(".")).read_text().strip() == closed:
                return f"sudo sysctl {name}={opened}"
    return "bwrap --unshare-all --ro-bind / / --proc /proc true  # a container must allow this"
