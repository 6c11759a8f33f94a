"""Registering the server with one app. The edit is worked out first, so that it can be shown."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from melra.agents import files
from melra.agents.apps import NAME, App
from melra.agents.command import Command
from melra.agents.config import Config
from melra.agents.entries import Entry
from melra.agents.files import LeftAlone
from melra.agents.formats.editor import with_value
from melra.agents.host import Host
from melra.agents.target import Target
from melra.core.values import Mode
from melra.shown import Json

# An entry keeps these unless new values are given, and they change what the server allows.
_WEIGHTY = ("MELRA_MODE", "MELRA_POLICY", "MELRA_UNHINGED")


@dataclass(frozen=True)
class Change:
    app: App
    file: Path
    before: bytes | None = None
    after: bytes | None = None
    had_entry: bool = False
    switched_off: tuple[str, ...] = ()  # the app's own tools
    notes: tuple[str, ...] = ()
    mode: str | None = None  # the one that its server will be in
    error: LeftAlone | None = None
    backup: Path | None = None

    @property
    def is_needed(self) -> bool:
        return self.error is None and self.after != self.before

    def made(self) -> "Change":
        if self.after is None or not self.is_needed:
            return self
        try:
            return replace(self, backup=files.save(self.file, self.before, self.after))
        except LeftAlone as error:
            return Change(self.app, self.file, error=error)

    def view(self) -> Json:
        """It shows nothing of what the file holds, since that may be secret."""
        view: Json = {"client": self.app.name, "title": self.app.title, "file": _text(self.file)}
        if error := self.error:
            problem = {"code": error.code, "message": _text(error.message), "line": error.line}
            return view | {"action": "skip", "error": problem}
        view["action"] = "none" if not self.is_needed else "update" if self.had_entry else "add"
        extras = {
            "backup": self.backup and _text(self.backup),
            "switchedOff": list(self.switched_off),
            "notes": list(map(_text, self.notes)),
        }
        return view | {key: value for key, value in extras.items() if value}


def plan_change(app: App, host: Host, target: Target, *, exclusive: bool) -> Change:
    """Changes nothing. Trouble with the file is in the result, so that other apps can go on."""
    exclusive = exclusive and app.own_tools is not None
    try:
        config = Config(host.file_of(app), app.format)
        change = _plan(app, config, target.command(ordinary_names=exclusive), exclusive)
        if change.is_needed and config.original is not None:
            files.require_writable(config.path)
        return change
    except LeftAlone as error:
        return Change(app, error.path, error=error)


def _plan(app: App, config: Config, command: Command, exclusive: bool) -> Change:
    entry = Entry(app, config)
    if entry.is_remote:
        why = f"its `{NAME}` entry is a server at a URL; rename or remove that entry first"
        raise config.fault("config_conflict", entry.keys, why)
    wanted: Any = config.get((), dict)
    wanted = wanted | {key: value for key, value in app.header.items() if key not in wanted}
    wanted = with_value(wanted, entry.keys, entry.starting(command))
    notes, added = list(_notes_on(entry, command)), []
    if exclusive and (tools := app.own_tools):
        listed = config.get(tools.keys, list)
        added = [name for name in tools.effectful if name not in listed]
        wanted = with_value(wanted, tools.keys, [*listed, *added])
        notes.append(tools.caveat)
        notes += (
            f"{'.'.join(tools.keys)} lists {name}, which hides MELRA's tools. Remove it."
            for name in tools.ours
            if name in listed
        )
    after = config.edited(wanted)
    mode = str((entry.env | command.env).get("MELRA_MODE") or Mode.DEVELOPER)
    found = (config.path, config.original, after, bool(entry.fields))
    return Change(app, *found, tuple(added), tuple(notes), mode)


def _notes_on(entry: Entry, command: Command) -> Iterator[str]:
    if entry.is_switched_off:
        yield "The entry is switched off, and stays so. Switch it on in the app."
    earlier = entry.env.get("MELRA_WORKSPACE")
    if isinstance(earlier, str) and earlier != command.env["MELRA_WORKSPACE"]:
        yield f"Its workspace until now: {earlier}"
    for name in _WEIGHTY:
        if name in entry.env and name not in command.env:
            yield f"The entry keeps its {name}={entry.env[name]}"
    if entry.command and "--unsafe-local" in entry.command.options:
        yield "The entry keeps its --unsafe-local, so no policy applies."


def _text(value: str | Path) -> str:
    """A path, or a value from an app's file, need not be Unicode. Our JSON must."""
    return str(value).encode(errors="backslashreplace").decode()
