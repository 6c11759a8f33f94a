"""Which sandbox works here. Being installed is not enough, so each is tried once."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from melra.effects.sandbox import bubblewrap, seatbelt
from melra.effects.sandbox.bounds import INIT, INTERPRETER, Bounds
from melra.effects.sandbox.child import Confined
from melra.effects.spawning import NotStarted

_TRIAL_SECONDS = 30


class Sandbox(NamedTuple):
    name: str
    program: str
    arguments: Callable[[Bounds], list[str]]
    temporary: str  # a folder in which a command may write

    def wrapper(self, bounds: Bounds) -> list[str]:
        return [self.program, *self.arguments(bounds)]


class Lack(NamedTuple):
    why: str  # with its remedy


def find(workspace: Path) -> Sandbox | Lack:
    if sys.platform == "darwin":
        return _tried(Sandbox("seatbelt", "/usr/bin/sandbox-exec", seatbelt.arguments, "/tmp"))
    # A task could put a program of that name in the workspace.
    for folder in filter(os.path.isabs, os.environ.get("PATH", os.defpath).split(os.pathsep)):
        if found := shutil.which("bwrap", path=folder):
            places = (Path(os.path.realpath(each)) for each in (folder, found))
            if not any(place.is_relative_to(workspace) for place in places):
                return _tried(
                    Sandbox("bubblewrap", found, bubblewrap.arguments, bubblewrap.TEMPORARY)
                )
    return Lack("bwrap is not on PATH; install it, as with: apt-get install bubblewrap")


@cache
def _tried(sandbox: Sandbox) -> Sandbox | Lack:
    bounds = Bounds(needed=frozenset({INTERPRETER, INIT, Path(sys.base_prefix)}))
    argv = [str(INTERPRETER), "--version"]
    try:
        child = Confined(sandbox.wrapper(bounds), argv, Path("/"), {}, ())
        try:
            child.wait(_TRIAL_SECONDS)
        finally:
            child.close()
    except (NotStarted, OSError, subprocess.TimeoutExpired) as error:
        remedy = "let it create user namespaces, in the container's or AppArmor's settings"
        return Lack(f"{sandbox.name} does not work here: {error}; {remedy}")
    return sandbox
