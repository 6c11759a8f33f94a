"""Our entry in an app's file: finding it, reading it, and bringing it up to date."""

from dataclasses import replace

from melra.agents.apps import NAME, App, Shape
from melra.agents.command import Command
from melra.agents.config import Config
from melra.agents.formats.editor import Keys
from melra.shown import Json

_ADDRESS_KEYS = ("url", "uri", "httpUrl", "serverUrl")


class Entry:
    """It need not exist yet. Raises `LeftAlone` if what is in its place cannot be one."""

    def __init__(self, app: App, config: Config) -> None:
        self._shape = app.shape
        self.keys = _keys_of(app, config)
        self.fields: Json = config.get(self.keys, dict)
        self.env: Json = config.get((*self.keys, app.shape.env), dict)

    @property
    def is_remote(self) -> bool:
        return any(key in self.fields for key in _ADDRESS_KEYS)

    @property
    def is_switched_off(self) -> bool:
        return self.fields.get("enabled") is False or self.fields.get("disabled") is True

    @property
    def command(self) -> Command | None:
        """None if it does not say what to start."""
        shape = self._shape
        words = self.fields.get(shape.command)
        if shape.args is not None:
            args = self.fields.get(shape.args) or []
            words = [words, *args] if isinstance(args, list) else None
        if not (isinstance(words, list) and words and all(isinstance(w, str) for w in words)):
            return None
        env = {name: value for name, value in self.env.items() if isinstance(value, str)}
        return Command(words[0], tuple(words[1:]), env)

    def starting(self, command: Command) -> Json:
        """Its new fields. The user's own keys, variables and options for `serve` are kept."""
        shape, old = self._shape, self.command
        args = (*command.args, *(old.options if old else ()))
        ours = spell(replace(command, args=args, env=self.env | command.env), shape)
        missing = {key: value for key, value in shape.defaults.items() if key not in self.fields}
        return self.fields | ours | missing


def spell(command: Command, shape: Shape) -> Json:
    words: Json = {shape.command: [command.program, *command.args]}
    if shape.args is not None:
        words = {shape.command: command.program, shape.args: list(command.args)}
    return {**shape.fixed, **words, shape.env: command.env}


def generic_block(command: Command) -> Json:
    return {"mcpServers": {NAME: spell(command, Shape())}}


def _keys_of(app: App, config: Config) -> Keys:
    if not app.shape.is_listed:
        return (*app.keys, NAME)
    items = config.get(app.keys, list)
    names = [item.get("name") if isinstance(item, dict) else None for item in items]
    return (*app.keys, names.index(NAME) if NAME in names else len(names))
