"""Starting Claude Code with MELRA as its only way to change anything."""

import hashlib
import json
import os
import signal
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from melra.agents import files
from melra.agents.entries import generic_block
from melra.agents.host import find_program
from melra.agents.target import Target
from melra.effects.programs import find_outside
from melra.errors import ConfigurationError
from melra.shown import Json

_READING_TOOLS = "Read,Glob,Grep"
# Given again, either would add to what we allow.
_OUR_FLAGS = ("--tools", "--mcp-config")


@dataclass(frozen=True)
class Launch:
    target: Target
    program: str
    arguments: tuple[str, ...]  # the user's own

    @classmethod
    def plan(cls, target: Target, arguments: Sequence[str]) -> "Launch":
        """Changes nothing. Once the app has the terminal, a server's error would go unseen."""
        if again := next((a for a in arguments if a.partition("=")[0] in _OUR_FLAGS), None):
            raise ConfigurationError(
                "launch_flag_refused",
                f"{again.partition('=')[0]} would give the agent a way round MELRA; leave it out. "
                "To use MELRA beside other tools, run: melra setup --client claude-code",
            )
        # A task could have planted one in the workspace. A broad one holds the real one too.
        program = find_outside(target.workspace, "claude")
        if target.breadth:
            program = find_program("claude", target.env)
        if program is None:
            message = "no `claude` is on PATH outside the workspace; install Claude Code 2.1.248+"
            raise ConfigurationError("app_not_found", message)
        if target.settings.policy and not target.has_policy:
            message = f"MELRA_POLICY names {target.policy_file}, which is missing; run: melra setup"
            raise ConfigurationError("policy_invalid", message)
        if obstacle := next(target.obstacles(), None):
            raise obstacle
        return cls(target, program, tuple(arguments))

    def view(self) -> Json:
        return {"command": self._argv(), "workspace": str(self.target.workspace), **self._block()}

    def become(self) -> NoReturn:
        """The app takes this process's place, so its signals and its exit code are its own."""
        self._write_config()
        argv, workspace = self._argv(), self.target.workspace
        # Python ignores these, and a program inherits what is ignored.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        try:
            os.chdir(workspace)
            os.execve(self.program, argv, {**self.target.env, "PWD": str(workspace)})
        except OSError as error:
            message = f"cannot start {self.program} ({error.strerror}); reinstall Claude Code"
            raise ConfigurationError("app_not_started", message) from None

    def _argv(self) -> list[str]:
        # The last flag takes no value, so a prompt after it is not taken for one.
        limits = ["--tools", _READING_TOOLS, "--mcp-config", str(self._config_file())]
        return [self.program, *limits, "--strict-mcp-config", "--restricted", *self.arguments]

    def _block(self) -> Json:
        return generic_block(self.target.command(ordinary_names=True, MELRA_NO_INTERPRETERS="1"))

    def _config(self) -> bytes:
        return (json.dumps(self._block(), indent=2) + "\n").encode()

    def _config_file(self) -> Path:
        """In the home, which no task can reach. Named by content, so launches never collide."""
        digest = hashlib.sha256(self._config()).hexdigest()[:16]
        return self.target.settings.home / "launch" / f"{digest}.json"

    def _write_config(self) -> None:
        self.target.settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        path, config = self._config_file(), self._config()
        if not files.create(path, config) and (found := files.read(path)) != config:
            files.save(path, found, config)
