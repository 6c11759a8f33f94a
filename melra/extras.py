"""The optional parts. A missing one is named, with the command that installs it."""

import sys
from importlib.util import find_spec

from melra.errors import ConfigurationError

_FOR_X11 = () if sys.platform in ("darwin", "win32") else ("jeepney", "Xlib")
_MODULES = {
    "browser": ("playwright",),
    "computer": ("PIL", "xa11y", *_FOR_X11),
    "postgres": ("psycopg",),
    "server": ("mcp", "starlette", "uvicorn"),
}


def is_installed(extra: str) -> bool:
    return all(map(find_spec, _MODULES[extra]))


def installing(extra: str) -> str:
    """The command, to be run in MELRA's clone."""
    return f"pip install '.[{extra}]'"


def require(extra: str, what: str) -> None:
    if not is_installed(extra):
        message = f"{what} needs the extra `{extra}`. In MELRA's clone, run: {installing(extra)}"
        raise ConfigurationError("extra_missing", message)
