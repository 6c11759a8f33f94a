"""Finding the programs that the engine itself starts."""

import os
import shutil
from pathlib import Path


def search_path() -> list[str]:
    # A relative entry would let the current directory supply a program under a known name.
    return [
        each for each in os.environ.get("PATH", os.defpath).split(os.pathsep) if os.path.isabs(each)
    ]


def find_outside(workspace: Path, name: str) -> str | None:
    """On PATH, but never in the workspace, where a task could have put one of that name."""
    for folder in search_path():
        if found := shutil.which(name, path=folder):
            places = (Path(os.path.realpath(each)) for each in (os.path.dirname(found), found))
            if not any(place.is_relative_to(workspace) for place in places):
                return found
    return None
