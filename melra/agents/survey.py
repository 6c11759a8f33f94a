"""Which apps point here. It changes nothing, and starts nothing."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from melra.agents.apps import APPS, App
from melra.agents.command import Command
from melra.agents.config import Config
from melra.agents.entries import Entry
from melra.agents.files import LeftAlone
from melra.agents.host import Host, find_program
from melra.agents.setup import setup_command


@dataclass(frozen=True)
class Registration:
    client: str
    title: str
    file: Path
    is_installed: bool
    has_entry: bool = False
    is_switched_off: bool = False
    command_exists: bool = False
    is_this_installation: bool = False
    is_this_home: bool = False
    is_this_workspace: bool = False
    problem: str | None = None  # what a person must mend in the file first
    remedy: str | None = None  # the command that points it here, unless it does already

    @property
    def points_here(self) -> bool:
        is_ours = self.command_exists and self.is_this_installation
        return is_ours and self.is_this_home and self.is_this_workspace


def survey(home: Path, workspace: Path, env: Mapping[str, str]) -> list[Registration]:
    """Each app that is installed, has our entry, or has a file that cannot be read.

    `home` is MELRA's. The apps that keep a file in a project are looked for in `workspace`.
    """
    host = Host(env, workspace)
    found = (_examine(app, host, home) for app in APPS.values())
    return [each for each in found if each.is_installed or each.has_entry or each.problem]


def _examine(app: App, host: Host, home: Path) -> Registration:
    remedy = setup_command([app.name], host.project, host.project)
    try:
        config = Config(host.file_of(app), app.format)
        entry = Entry(app, config)
    except LeftAlone as error:
        return Registration(
            app.name, app.title, error.path, host.has(app), problem=error.message, remedy=remedy
        )
    found = Registration(
        app.name, app.title, config.path, host.has(app), bool(entry.fields), entry.is_switched_off
    )
    if entry.is_remote:
        found = replace(found, problem=f"{config.path}: its entry is a server at a URL")
    elif command := entry.command:
        found = replace(
            found,
            command_exists=_exists(command, host),
            is_this_installation=command.is_this_installation(),
            is_this_home=_is_at(command.env.get("MELRA_HOME") or "~/.melra", home, host),
            is_this_workspace=_is_at(command.env.get("MELRA_WORKSPACE", ""), host.project, host),
        )
    return found if found.points_here else replace(found, remedy=remedy)


def _exists(command: Command, host: Host) -> bool:
    try:
        return find_program(command.program, {**host.env, **command.env}) is not None
    except ValueError:  # text that no path can be
        return False


def _is_at(written: str, path: Path, host: Host) -> bool:
    """A relative path depends on where the app starts the server, and so does not count."""
    if written.startswith("~/"):
        written = str(host.home / written[2:])
    try:
        return os.path.isabs(written) and os.path.realpath(written) == os.path.realpath(path)
    except ValueError:
        return False
