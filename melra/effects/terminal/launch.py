"""Finding a command, and starting it in a small, fixed environment."""

import os
import shutil
from functools import partial
from pathlib import Path
from typing import NamedTuple

from melra.core.values import Fault
from melra.effects.adapter import NoResult
from melra.effects.attempt import Attempt
from melra.effects.programs import inherited, search_path
from melra.effects.sandbox.bounds import Bounds
from melra.effects.sandbox.child import confine
from melra.effects.sandbox.finding import Sandbox, find
from melra.effects.sandbox.reach import bounds_of
from melra.effects.spawning import spawn
from melra.effects.terminal.capture import captures
from melra.effects.terminal.model import TerminalOperation
from melra.effects.terminal.process import Process, Start
from melra.effects.terminal.spool import Writer
from melra.effects.terminal.traits import traits_of
from melra.workspace import Workspace

_INHERITED = ("HOME", "LANG", "LC_ALL", "TMPDIR", "TZ")
# Left to itself, `git status` rewrites the index and runs whatever core.fsmonitor names.
# `git diff` refreshes the index regardless, which would run a hook.
_FOR_READS = {
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_CONFIG_COUNT": "2",
    "GIT_CONFIG_KEY_0": "core.fsmonitor",
    "GIT_CONFIG_VALUE_0": "false",
    "GIT_CONFIG_KEY_1": "core.hooksPath",
    "GIT_CONFIG_VALUE_1": os.devnull,
}
# Git's upkeep would be killed with the sandbox, and leave a lock that stops it for good.
_IN_A_SANDBOX = {"GIT_CONFIG_PARAMETERS": "'gc.autoDetach=false' 'maintenance.autoDetach=false'"}
# These tools stop if they cannot write to their usual caches.
_CACHES = ("GOCACHE", "UV_CACHE_DIR", "npm_config_cache")


def sandbox_for(workspace: Workspace) -> Sandbox | None:
    found = None if workspace.sandbox is None else find(workspace.root)
    return found if isinstance(found, Sandbox) else None


def traits_in(workspace: Workspace, operation: TerminalOperation) -> tuple[str, ...]:
    """Of a change. One that the policy lets out of its sandbox is known to use the network."""
    traits = traits_of(operation.command or "", operation.args)
    is_online = workspace.sandbox is not None and operation.command in workspace.sandbox.online
    return traits or ("network",) * is_online


def find_program(command: str, workspace: Workspace) -> Path | None:
    """Neither the request's `env` nor its `cwd` has a say in which program a name means."""
    name = str(workspace.root / command) if "/" in command else command
    found = shutil.which(name, path=os.pathsep.join(search_path()))
    return Path(found) if found else None


class Launch(NamedTuple):
    argv: list[str]
    cwd: Path
    env: dict[str, str]
    sandbox: Sandbox | None
    bounds: Bounds | None

    @property
    def first_process(self) -> str:
        return "sandbox" if self.sandbox else "supervisor"

    def wrapper(self) -> list[str]:
        return self.sandbox.wrapper(self.bounds) if self.sandbox and self.bounds else []


def prepare(operation: TerminalOperation, workspace: Workspace, attempt: Attempt) -> Launch:
    command = operation.command or ""
    cwd = workspace.resolve(operation.cwd or ".")
    if not cwd.is_dir():
        raise _never_started("cwd_not_found", f"{cwd} is not a directory; create it, or mend `cwd`")
    program = find_program(command, workspace)
    if program is None:
        where = "an executable file" if "/" in command else "on PATH; install it"
        raise _never_started("command_not_found", f"{command} is not {where}")

    argv = [str(program), *operation.args]
    env = inherited(_INHERITED)
    bounds = None
    if sandbox := sandbox_for(workspace):
        online = attempt.is_change and "network" in traits_in(workspace, operation)
        # A path that is named goes into the sandbox's own arguments.
        named = [argv[0], *(arg for arg in argv[1:] if not _holds_a_secret(arg, attempt))]
        bounds = bounds_of(workspace, named, writes=attempt.is_change, network=online)
        env |= {name: f"{sandbox.temporary}/{name}" for name in _CACHES}
        env |= {"TMPDIR": sandbox.temporary, **_IN_A_SANDBOX}
    env |= {"PATH": os.pathsep.join(search_path())}
    env |= (operation.env or {}) if attempt.is_change else _FOR_READS
    return Launch(argv, cwd, env, sandbox, bounds)


def start_unsupervised(
    launch: Launch, operation: TerminalOperation, attempt: Attempt, spool: Writer | None = None
) -> Process:
    """For a read, which can be repeated, and for a job, which ends with its engine."""
    argv, cwd, env, sandbox, bounds = launch
    start: Start = partial(confine, sandbox.wrapper, bounds) if sandbox and bounds else spawn
    is_job = operation.action == "start"
    stdout, stderr = captures(operation.kept_chars, attempt.secrets, spool, is_job=is_job)
    attempt.begin()
    process = Process(argv, cwd, env, stdout, stderr, attempt.inheritable, start)
    attempt.note_process(process.pid)
    process.feed(operation.stdin(), last=not (is_job and operation.interactive))
    return process


def _holds_a_secret(text: str, attempt: Attempt) -> bool:
    return any(secret in text for secret in attempt.secrets if secret)


def _never_started(code: str, message: str) -> NoResult:
    return NoResult(Fault(code, message), no_effect=True)
