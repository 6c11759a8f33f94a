"""What the driver is given of the engine's environment, which holds keys and credentials."""

import os
from pathlib import Path

from melra.effects.programs import find_outside, search_path

NO_WORKSPACE = Path(os.devnull)
FOR_ANY_PROGRAM = (
    *("PATH", "HOME", "LANG", "LC_ALL", "LC_CTYPE", "TMPDIR", "LD_LIBRARY_PATH", "SYSTEMROOT"),
    "TESSDATA_PREFIX",
)
_FOR_THE_DRIVER = (
    *FOR_ANY_PROGRAM,
    *("DISPLAY", "XAUTHORITY", "XDG_RUNTIME_DIR", "XDG_SESSION_TYPE"),
    *("DBUS_SESSION_BUS_ADDRESS", "AT_SPI_BUS_ADDRESS"),
    *("PYTHONHOME", "PYTHONPATH", "PYTHONUSERBASE", "PYTHONDONTWRITEBYTECODE"),
)


def inherited(names: tuple[str, ...]) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ}


def for_driver(workspace: Path) -> dict[str, str]:
    """Libraries start helpers by name, and a task could have put one in the workspace."""
    outside = (each for each in search_path() if not Path(each).resolve().is_relative_to(workspace))
    return inherited(_FOR_THE_DRIVER) | {"PATH": os.pathsep.join(outside) or os.defpath}


def find_tesseract(workspace: Path) -> str | None:
    return find_outside(workspace, "tesseract")
