"""What an app's server will serve: a workspace, under a home, a policy and a mode."""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from melra.agents import files
from melra.agents.command import PACKAGE, Command, require_installed, serving
from melra.agents.host import search_path, user_home
from melra.core.values import Mode
from melra.engine.modes import lack_of_sandbox
from melra.engine.policies import Policies
from melra.engine.settings import Settings, real_path
from melra.errors import ConfigurationError
from melra.extras import require
from melra.policy.model import Policy
from melra.policy.modes import without_a_file

# It leaves out allowedCommands, since a list here would also be the list for `melra launch`.
_FIRST_POLICY = {
    "version": "1",
    "mutations": "confirm",
    "preapproved": [],
    "allowLocalhost": False,
    "sandbox": "auto",
}


@dataclass(frozen=True)
class Target:
    settings: Settings
    env: Mapping[str, str]
    workspace: Path  # real
    policy_file: Path
    policy: Policy
    states_mode: bool  # if not, an entry keeps the mode that it has

    @classmethod
    def of(
        cls,
        settings: Settings,
        env: Mapping[str, str],
        workspace: Path | None = None,
        mode: Mode | None = None,
    ) -> "Target":
        """Refuses what the server would refuse, while there is a person to read why."""
        if settings.mode is Mode.UNSAFE_LOCAL:
            message = "no app is given --unsafe-local or MELRA_UNHINGED; leave that out"
            raise ConfigurationError("unsafe_local_refused", message)
        require_installed(user_home(env))
        named = Path(os.path.expanduser(workspace)) if workspace else settings.workspace
        settings = replace(settings, workspace=named, mode=mode or settings.mode)
        policies, root = Policies(settings), real_path(named or Path())
        if not os.path.isdir(root):
            message = f"the workspace {root} is not a directory; create it, or name another"
            raise ConfigurationError("workspace_invalid", message)
        policy = without_a_file(settings.mode)
        if os.path.lexists(policies.path):
            policy, root = policies.current(), Path(policies.root_for_new_work())
        fence = policies.workspace(str(root), policy).policy_root
        if fence and not (root.is_relative_to(fence) or fence.is_relative_to(root)):
            message = (
                f"{root} is outside {fence}, the workspaceRoot of {policies.path}; mend either"
            )
            raise ConfigurationError("workspace_invalid", message)
        if root.is_relative_to(real_path(settings.home)):
            message = f"{root} is in MELRA's own home, which no task may touch; name another"
            raise ConfigurationError("workspace_invalid", message)
        return cls(settings, env, root, policies.path, policy, bool(mode or env.get("MELRA_MODE")))

    @property
    def breadth(self) -> str | None:
        """Why a person must agree to this workspace, if they must."""
        home = real_path(user_home(self.env))
        if self.workspace == self.workspace.parent:
            return "is the whole file system"
        if self.workspace == home:
            return "is your home directory"
        return "holds your home directory" if home.is_relative_to(self.workspace) else None

    @property
    def has_policy(self) -> bool:
        return os.path.lexists(self.policy_file)

    def write_policy(self) -> bool:
        """False if there is one already."""
        text = json.dumps(_FIRST_POLICY, indent=2) + "\n"
        return not self.has_policy and files.create(self.policy_file, text.encode())

    def command(self, *, ordinary_names: bool = False, **more: str) -> Command:
        """Only these variables are passed on, so that no secret can be."""
        env = {"MELRA_HOME": str(self.settings.home), "MELRA_WORKSPACE": str(self.workspace)}
        if self.settings.policy:
            env["MELRA_POLICY"] = str(self.policy_file)
        if self.states_mode:
            env["MELRA_MODE"] = self.settings.mode.value
        if ordinary_names:
            env["MELRA_HARNESS_TOOLS"] = "1"
        env |= {**more, "HOME": str(user_home(self.env)), "PATH": search_path(self.env)}
        return serving(env)

    def obstacles(self) -> Iterator[ConfigurationError]:
        """What will keep the server from starting."""
        try:
            require("server", "the server that an app starts")
        except ConfigurationError as missing:
            yield missing
        is_enforced = self.settings.mode is Mode.ENFORCED
        if is_enforced and (lack := lack_of_sandbox(self.policy, self.workspace)):
            yield lack

    def warnings(self) -> Iterator[str]:
        yield from (each.message[:1].upper() + each.message[1:] for each in self.obstacles())
        command = self.command()
        secrets = {"PAYLOAD_KEY": self.settings.payload_key, "DATABASE_URL": self.settings.database}
        for name in filter(secrets.get, secrets):
            yield (
                f"MELRA_{name} is set here, and is never written to an app's file. The app "
                "must pass it to the server, or they will not open the same store."
            )
        ours = (PACKAGE, real_path(Path(command.program).parent))
        if inside := next((each for each in ours if each.is_relative_to(self.workspace)), None):
            yield (
                f"MELRA runs from {inside}, in the workspace, so an approved change could alter "
                "MELRA itself. Install it elsewhere."
            )
        for name, text in {"The command": command.program, **command.env}.items():
            if any(sign in text for sign in ("$", "{env:", "{file:")):
                yield (
                    f"{name} is {text}, and some apps take part of that for a variable. If the "
                    "server does not start, rename the folder."
                )
