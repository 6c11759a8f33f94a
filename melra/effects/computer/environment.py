"""What the driver is given of the engine's environment."""

from pathlib import Path

from melra.effects.programs import find_outside, inherited, path_outside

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


def for_driver(workspace: Path) -> dict[str, str]:
    return inherited(_FOR_THE_DRIVER) | {"PATH": path_outside(workspace)}


def find_tesseract(workspace: Path) -> str | None:
    return find_outside(workspace, "tesseract")
