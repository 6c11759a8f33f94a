"""Finding the programs that the engine starts, and what they get of its environment."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

NO_WORKSPACE = Path(os.devnull)  # no program is inside it


def search_path() -> list[str]:
    # A relative entry would let the current directory supply a program under a known name.
    return [
        each for each in os.environ.get("PATH", os.defpath).split(os.pathsep) if os.path.isabs(each)
    ]


def path_outside(workspace: Path) -> str:
    """A PATH for a program that starts others by name, which a task could put in the workspace."""
    outside = (each for each in search_path() if not Path(each).resolve().is_relative_to(workspace))
    return os.pathsep.join(outside) or os.defpath


def inherited(names: Iterable[str]) -> dict[str, str]:
    """A child is given variables only by name, since the others hold keys and credentials."""
    return {name: os.environ[name] for name in names if name in os.environ}


def find_outside(workspace: Path, name: str) -> str | None:
    """On PATH, but never in the workspace, where a task could have put one of that name."""
    for folder in search_path():
        if found := shutil.which(name, path=folder):
            places = (Path(os.path.realpath(each)) for each in (os.path.dirname(found), found))
            if not any(place.is_relative_to(workspace) for place in places):
                return found
    return None
