"""The optional parts. A missing one is named, with the command that installs it."""

import re
import shlex
import shutil
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from melra.errors import ConfigurationError

_FOR_X11 = () if sys.platform in ("darwin", "win32") else ("jeepney", "Xlib")
_MODULES = {
    "browser": ("playwright",),
    "computer": ("PIL", "xa11y", *_FOR_X11),
    "otel": ("opentelemetry.sdk.trace", "opentelemetry.exporter.otlp.proto.http"),
    "postgres": ("psycopg",),
    "server": ("httpx2", "mcp", "starlette", "uvicorn"),
}


def is_installed(extra: str) -> bool:
    with suppress(ModuleNotFoundError):  # of the package that would hold one
        return all(map(find_spec, _MODULES[extra]))
    return False


def require(extra: str, what: str) -> None:
    if not is_installed(extra):
        message = f"{what} needs the extra `{extra}`; run: {installing(extra)}"
        raise ConfigurationError("extra_missing", message)


def installing(extra: str) -> str:
    """A shell command that adds the extra to this interpreter, from any directory.

    It never asks for `melra[...]`: in a registry that name may be a stranger's, and the wheel or
    the URL that this copy came from may be gone.
    """
    from importlib.metadata import distributions  # slow to import, and seldom needed

    folder = str(Path(__file__).parents[1])
    installed = next(iter(distributions(name="melra", path=[folder])), None)
    if installed is None:
        return f"cd {shlex.quote(folder)} && {_pip()} install '.[{extra}]'"
    declared = (each.partition(";") for each in installed.requires or ())
    needed = [package for package, _, when in declared if re.search(f"extra == .{extra}.", when)]
    return f"{_pip()} install {shlex.join(needed)}"


def _pip() -> str:
    python = shlex.quote(sys.executable)
    if find_spec("pip"):
        return f"{python} -m pip"
    # uv, among others, makes environments that have no pip of their own.
    return f"UV_PYTHON={python} uv pip" if shutil.which("uv") else f"PIP_PYTHON={python} pip"
