"""Finding a command, and starting it in a small, fixed environment."""

import os
import shutil
from pathlib import Path

from melra.core.values import Fault
from melra.effects.adapter import NoResult
from melra.effects.attempt import Attempt
from melra.effects.terminal.model import TerminalOperation
from melra.effects.terminal.process import Capture, NotStarted, Process
from melra.workspace import Workspace

_INHERITED = ("HOME", "LANG", "LC_ALL", "TMPDIR", "TZ")
# Left to itself, `git status` rewrites the index and runs whatever core.fsmonitor names.
_FOR_READS = {
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "core.fsmonitor",
    "GIT_CONFIG_VALUE_0": "false",
}


def find_program(command: str, workspace: Workspace) -> Path | None:
    """Neither the request's `env` nor its `cwd` has a say in which program a name means."""
    name = str(workspace.root / command) if "/" in command else command
    found = shutil.which(name, path=_search_path())
    return Path(found) if found else None


def launch(operation: TerminalOperation, workspace: Workspace, attempt: Attempt) -> Process:
    command = operation.command or ""
    cwd = workspace.resolve(operation.cwd or ".")
    if not cwd.is_dir():
        raise _never_started("cwd_not_found", f"{cwd} is not a directory; create it, or mend `cwd`")
    program = find_program(command, workspace)
    if program is None:
        where = "an executable file" if "/" in command else "on PATH; install it"
        raise _never_started("command_not_found", f"{command} is not {where}")
    if fault := attempt.reason_to_stop():
        raise NoResult(fault, no_effect=True)

    env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    env |= {"PATH": _search_path(), **((operation.env or {}) if attempt.is_change else _FOR_READS)}
    is_job = operation.action == "start"
    # An error is explained at the end of stderr, and a job's news is at the end of both.
    stdout = Capture(operation.max_output_chars, keep_end=is_job)
    stderr = Capture(operation.max_output_chars, keep_end=True)
    argv = [str(program), *operation.args]
    attempt.begin()
    try:
        process = Process(argv, cwd, env, stdout, stderr, attempt.inheritable)
    except NotStarted as error:
        raise _never_started("command_not_started", f"cannot start {command}: {error}") from error
    attempt.note_process(process.pid)
    process.feed(operation.stdin(), last=not (is_job and operation.interactive))
    return process


def _search_path() -> str:
    # A relative entry would let the current directory supply a program under an allowed name.
    entries = os.environ.get("PATH", os.defpath).split(os.pathsep)
    return os.pathsep.join(entry for entry in entries if os.path.isabs(entry))


def _never_started(code: str, message: str) -> NoResult:
    return NoResult(Fault(code, message), no_effect=True)
