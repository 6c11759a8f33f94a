"""Where things are, as the environment says."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from melra.errors import ConfigurationError

MODE = "developer"


@dataclass(frozen=True)
class Settings:
    home: Path  # absolute
    workspace: Path | None = None  # by default the current directory
    policy: Path | None = None  # by default <home>/policy.json, if there is one
    payload_key: str | None = field(default=None, repr=False)

    @classmethod
    def from_environment(cls, env: Mapping[str, str]) -> "Settings":
        _refuse_unsupported(env)

        def path(name: str) -> Path | None:
            return Path(os.path.expanduser(env[name])) if env.get(name) else None

        return cls(
            home=absolute(path("MELRA_HOME") or Path(os.path.expanduser("~/.melra"))),
            workspace=path("MELRA_WORKSPACE"),
            policy=path("MELRA_POLICY"),
            payload_key=env.get("MELRA_PAYLOAD_KEY") or None,
        )


def absolute(path: Path) -> Path:
    real_path(path)
    return path.absolute()


def real_path(path: Path) -> Path:
    try:
        real = os.path.realpath(path)
        real.encode()
    except FileNotFoundError:
        message = "the current directory has been deleted; change to another"
        raise ConfigurationError("workspace_invalid", message) from None
    except UnicodeEncodeError:
        message = f"the path {str(path)!r} is not UTF-8; rename it"
        raise ConfigurationError("path_invalid", message) from None
    return Path(real)


def _refuse_unsupported(env: Mapping[str, str]) -> None:
    # Carrying on without what was asked for would be a quiet loss of a guarantee.
    mode = env.get("MELRA_MODE") or MODE
    if mode != MODE:
        code = "mode_unsupported" if mode == "enforced" else "mode_invalid"
        message = f"MELRA_MODE is {mode!r}, and this version has only {MODE!r}; unset it"
        raise ConfigurationError(code, message)
    if env.get("MELRA_DATABASE_URL"):
        message = "MELRA_DATABASE_URL is set, and this version stores only in SQLite; unset it"
        raise ConfigurationError("database_unsupported", message)
