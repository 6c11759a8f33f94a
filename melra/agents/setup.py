"""A whole set-up: the policy, and a change for each app."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from melra.agents.apps import APPS, GENERIC
from melra.agents.entries import generic_block
from melra.agents.host import Host
from melra.agents.registering import Change, plan_change
from melra.agents.target import Target
from melra.shown import Json


@dataclass(frozen=True)
class Setup:
    target: Target
    project: Path
    clients: tuple[str, ...]
    exclusive: bool
    changes: tuple[Change, ...]
    creates_policy: bool
    is_written: bool = False

    @classmethod
    def plan(
        cls, target: Target, host: Host, clients: Sequence[str], *, exclusive: bool
    ) -> "Setup":
        """Changes nothing."""
        names = tuple(dict.fromkeys(clients))
        apps = (APPS[name] for name in names if name != GENERIC)
        changes = tuple(plan_change(app, host, target, exclusive=exclusive) for app in apps)
        return cls(target, host.project, names, exclusive, changes, not target.has_policy)

    @property
    def is_needed(self) -> bool:
        return self.creates_policy or any(change.is_needed for change in self.changes)

    def written(self) -> "Setup":
        # First, so that no app ever starts a server without it.
        created = self.target.write_policy()
        changes = tuple(change.made() for change in self.changes)
        return replace(self, changes=changes, creates_policy=created, is_written=True)

    def view(self) -> Json:
        target = self.target
        # An entry keeps its mode unless one is given. Where they differ, their notes say so.
        modes = {change.mode for change in self.changes if change.mode}
        view = {
            "written": self.is_written,
            "workspace": str(target.workspace),
            "home": str(target.settings.home),
            "mode": modes.pop() if len(modes) == 1 else target.settings.mode.value,
            "policy": {
                "file": str(target.policy_file),
                "action": "add" if self.creates_policy else "none",
            },
            "clients": [change.view() for change in self.changes],
            "warnings": list(target.warnings()),
        }
        if GENERIC in self.clients:
            view |= generic_block(target.command())
        if self.is_needed and not self.is_written:
            view["next"] = [{"command": self._command_that_writes(), "why": "make these changes"}]
        return view

    def _command_that_writes(self) -> str:
        target = self.target
        flags = ["--mode", target.settings.mode.value] if target.states_mode else []
        flags += ["--exclusive"] if self.exclusive else []
        flags += ["--allow-broad-workspace"] if target.breadth else []
        return setup_command(self.clients, target.workspace, self.project, flags)


def setup_command(
    clients: Sequence[str], workspace: Path, project: Path, flags: Sequence[str] = ()
) -> str:
    words = [word for name in clients for word in ("--client", name)]
    words += ["--workspace", str(workspace)]
    words += ["--project", str(project)] if project != workspace else []
    return shlex.join(["melra", "setup", *words, *flags, "--write"])
