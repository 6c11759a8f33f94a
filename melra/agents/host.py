"""Which apps this machine has, and where their files are."""

import os
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from melra.agents import files
from melra.agents.apps import APPS, App, IfPresent, Place


@dataclass(frozen=True)
class Host:
    env: Mapping[str, str]
    project: Path
    is_mac: bool = sys.platform == "darwin"

    @property
    def home(self) -> Path:
        return user_home(self.env)

    def file_of(self, app: App) -> Path:
        if app.file_variable and (named := self._find(f"${app.file_variable}")):
            return named
        folder = self._folder_of(app)
        paths = [folder / name for name in app.files]
        return next(filter(os.path.lexists, paths), paths[0])

    def has(self, app: App) -> bool:
        own_folders = (place for place in app.folders if place != "<project>")
        folders = filter(None, map(self._find, (*own_folders, *app.traces)))
        try:
            return (
                any(find_program(name, self.env) for name in app.programs)
                or (app.bundle is not None and self._has_bundle(app.bundle))
                or any(map(os.path.isdir, folders))
            )
        except files.LeftAlone:
            return True  # A file of its own is there, though it cannot be read.

    def installed(self) -> list[App]:
        return list(filter(self.has, APPS.values()))

    def _folder_of(self, app: App) -> Path:
        return next(filter(None, map(self._find, app.folders)))

    def _find(self, place: Place) -> Path | None:
        """None if the place does not apply here, as when its variable is unset."""
        if isinstance(place, str):
            name, _, rest = place.partition("/")
            root = self._root(name)
            return root / rest if root else None
        path = self._find(place.place)
        if path is None or not os.path.exists(path):
            return None
        if isinstance(place, IfPresent):
            return path
        return self._expand(os.fsdecode(files.read(path) or b"").strip())

    def _has_bundle(self, name: str) -> bool:
        folders = (Path("/Applications"), self.home / "Applications")
        return self.is_mac and any(os.path.isdir(each / f"{name}.app") for each in folders)

    def _root(self, name: str) -> Path | None:
        match name:
            case "~":
                return self.home
            case "<project>":
                return self.project
            case "<xdg>":
                # By its specification, a relative value counts as unset.
                moved = self.env.get("XDG_CONFIG_HOME", "")
                return Path(moved) if os.path.isabs(moved) else self.home / ".config"
            case "<linux-xdg>":
                return self.home / ".config" if self.is_mac else self._root("<xdg>")
            case "<settings>":
                support = self.home / "Library" / "Application Support"
                return support if self.is_mac else self._root("<xdg>")
        return self._expand(self.env.get(name.removeprefix("$"), ""))

    def _expand(self, text: str) -> Path | None:
        if text == "~" or text.startswith("~/"):
            return self.home / text[2:]
        return Path(text).absolute() if text and "\0" not in text else None


def user_home(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or os.path.expanduser("~")).absolute()


def search_path(env: Mapping[str, str]) -> str:
    """Without relative folders, through which the current directory could supply a program."""
    folders = filter(os.path.isabs, env.get("PATH", "").split(os.pathsep))
    return os.pathsep.join(dict.fromkeys(folders)) or os.defpath


def find_program(name: str, env: Mapping[str, str]) -> str | None:
    return shutil.which(name, path=search_path(env))
