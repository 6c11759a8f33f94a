"""Where things are, as the environment says."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from melra.core.values import Mode
from melra.errors import ConfigurationError
from melra.log.opening import Location
from melra.log.postgres.address import Address


@dataclass(frozen=True)
class Settings:
    home: Path  # absolute
    workspace: Path | None = None  # by default the current directory
    policy: Path | None = None  # by default <home>/policy.json, if there is one
    payload_key: str | None = field(default=None, repr=False)
    mode: Mode = Mode.DEVELOPER
    interpreters: bool = True  # whether they and package runners are among the default commands
    secrets: tuple[Path, ...] = ()  # real paths to keep from tasks, besides those that it knows
    database: Address | None = None  # by default SQLite, in the home

    @property
    def location(self) -> Location:
        return Location(self.home, self.payload_key, self.database)

    @property
    def is_store_chosen(self) -> bool:
        """False for the default home, which all of a user's projects share."""
        return self.database is not None or real_path(self.home) != real_path(_default_home())

    @classmethod
    def from_environment(cls, env: Mapping[str, str]) -> "Settings":
        def path(name: str) -> Path | None:
            return Path(os.path.expanduser(env[name])) if env.get(name) else None

        return cls(
            home=absolute(path("MELRA_HOME") or _default_home()),
            workspace=path("MELRA_WORKSPACE"),
            policy=path("MELRA_POLICY"),
            payload_key=env.get("MELRA_PAYLOAD_KEY") or None,
            mode=_mode(env),
            interpreters=not switch(env, "MELRA_NO_INTERPRETERS", default=False),
            database=Address.parse(url) if (url := env.get("MELRA_DATABASE_URL")) else None,
        )


def _default_home() -> Path:
    return Path(os.path.expanduser("~/.melra"))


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


def switch(env: Mapping[str, str], name: str, *, default: bool) -> bool:
    text = env.get(name, "").strip().lower()
    if text not in ("", "1", "true", "yes", "on", "0", "false", "no", "off"):
        raise ConfigurationError("setting_invalid", f"{name} is {text!r:.40}; use 1 or 0")
    return text in ("1", "true", "yes", "on") if text else default


def _mode(env: Mapping[str, str]) -> Mode:
    name = env.get("MELRA_MODE") or Mode.DEVELOPER
    if name not in (Mode.DEVELOPER, Mode.ENFORCED):
        message = f"MELRA_MODE is {name!r:.40}; use developer or enforced"
        raise ConfigurationError("mode_invalid", message)
    if not switch(env, "MELRA_UNHINGED", default=False):
        return Mode(name)
    if name == Mode.ENFORCED:
        message = "enforced mode allows neither --unsafe-local nor MELRA_UNHINGED; leave that out"
        raise ConfigurationError("unsafe_local_refused", message)
    return Mode.UNSAFE_LOCAL
