"""The command that an app starts. It must work from any directory, with no environment."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from melra import version
from melra.errors import ConfigurationError

# -P keeps the current directory from supplying a module, and -E keeps PYTHONPATH from it.
_SEALED = ("-E", "-P")
_TRIAL = "import os, sys, melra; sys.stdout.buffer.write(os.fsencode(melra.__file__))"
_TRIAL_SECONDS = 60

SERVE = "serve"
PACKAGE = Path(version.__file__).resolve().parent


@dataclass(frozen=True)
class Command:
    program: str
    args: tuple[str, ...]
    env: dict[str, str]

    @property
    def options(self) -> tuple[str, ...]:
        """What follows `serve`."""
        return self.args[self.args.index(SERVE) + 1 :] if SERVE in self.args else ()

    def is_this_installation(self) -> bool:
        # Not by the interpreter's real path, which all virtual environments share.
        folder, name = os.path.split(self.program)
        ours = os.path.dirname(sys.executable)
        is_beside_us = os.path.isabs(folder) and os.path.isdir(folder)
        is_beside_us = is_beside_us and os.path.samefile(folder, ours)
        return is_beside_us and SERVE in self.args and "melra" in (name, *self.args)


def serving(env: dict[str, str]) -> Command:
    for name, text in {"Python's path": sys.executable, **env}.items():
        try:
            text.encode()
        except UnicodeEncodeError:
            message = f"{name} is not UTF-8 text, so no app's file can hold it; mend it"
            raise ConfigurationError("path_invalid", message) from None
    return Command(sys.executable, (*_SEALED, "-m", "melra", SERVE), env)


def require_installed(home: Path) -> None:
    """This process may have found the package through PYTHONPATH, or its current directory."""
    try:
        found = subprocess.run(
            [sys.executable, *_SEALED, "-c", _TRIAL],
            cwd="/",
            env={"HOME": str(home)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TRIAL_SECONDS,
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        found = b""
    if not found or Path(os.fsdecode(found)).resolve().parent != PACKAGE:
        raise ConfigurationError(
            "not_installed",
            f"an app that starts {sys.executable} would not get the MELRA in {PACKAGE}. In "
            "MELRA's clone, run: pip install '.[server]', then use the `melra` that it installs",
        )
