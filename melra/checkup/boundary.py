"""The doctor's look at what holds an agent in: the workspace, the policy and the sandbox."""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from shlex import quote

import melra
from melra.checkup import protections
from melra.checkup.check import Check, Status, editing
from melra.core.values import Mode
from melra.effects.adapter import NoResult
from melra.effects.attempt import Attempt
from melra.effects.sandbox import landlock
from melra.effects.sandbox.bounds import INTERPRETER
from melra.effects.sandbox.finding import Lack, find
from melra.effects.sandbox.reach import git_folder
from melra.effects.terminal.adapter import explaining_failures, run_unsupervised
from melra.effects.terminal.launch import prepare
from melra.effects.terminal.model import TerminalOperation
from melra.engine.policies import Policies
from melra.errors import MelraError
from melra.policy.model import Policy
from melra.workspace import Workspace

Protections = dict[str, bool | None]


def policy_check(policies: Policies, policy: Policy) -> Check:
    if not policies.path.exists():
        return Check("policy", Status.OK, "the defaults: reads run, and a change needs approval")
    if policies.path.stat().st_mode & 0o002:
        fix = f"chmod o-w {quote(str(policies.path))}"
        return Check("policy", Status.FAIL, f"any user can change {policies.path}", fix)
    return Check("policy", Status.OK, f"{policies.path}, version {policy.version}")


def workspace_check(workspace: Workspace, mode: Mode) -> Check:
    root, moving = workspace.root, "export MELRA_WORKSPACE=/your/project"
    if workspace.protects(root):
        return Check("workspace", Status.FAIL, f"{root} is in MELRA's own home", moving)
    if Path(os.path.expanduser("~")).resolve().is_relative_to(root):
        detail = f"{root} holds all of your files, and those that your shell runs when it starts"
        return Check("workspace", Status.WARN, detail, moving)
    ours = (Path(each).resolve() for each in (melra.__file__, sys.prefix))
    if any(each.is_relative_to(root) for each in ours):
        status = Status.FAIL if mode is Mode.ENFORCED else Status.WARN
        detail = f"MELRA is installed inside {root}, so a task could change the engine"
        fix = "python3 -m venv /opt/melra && /opt/melra/bin/pip install '/its/clone[server]'"
        return Check("workspace", status, detail, fix)
    return Check("workspace", Status.OK, str(root))


def sandbox_check(
    policies: Policies, policy: Policy, workspace: Workspace
) -> tuple[Check, Protections | None]:
    """With what a command has found to hold, if one could be run."""
    if workspace.sandbox is None:
        detail = "it is turned off, so a command can do whatever you can"
        return Check("sandbox", Status.WARN, detail, editing(policies.path)), None
    if isinstance(found := find(workspace.root), Lack):
        status = Status.FAIL if policy.sandbox == "required" else Status.WARN
        return Check("sandbox", status, found.why, found.fix), None
    try:
        seen = _seen_from_inside(workspace)
    except (MelraError, NoResult) as error:
        return Check("sandbox", Status.FAIL, str(error), editing(policies.path)), None
    detail = f"{found.name} has run a command"
    if sys.platform == "linux":
        detail += (
            f", with Landlock {version}"
            if (version := landlock.version())
            else ", with no Landlock"
        )
    return Check("sandbox", Status.OK, detail), seen


def opening_checks(policies: Policies, workspace: Workspace) -> Iterator[Check]:
    """For a sandbox that works."""
    assert workspace.sandbox is not None
    fix, writable = editing(policies.path), (workspace.root, *workspace.sandbox.writable)
    for path in (*workspace.sandbox.readable, *workspace.sandbox.writable):
        if not os.path.exists(path):
            yield Check("sandbox", Status.WARN, f"{path}, in sandboxAllows, does not exist", fix)
    folder = git_folder(workspace.root)
    if folder and not any(folder.is_relative_to(os.path.realpath(each)) for each in writable):
        line = json.dumps({"sandboxAllows": {"write": [str(folder)]}}, ensure_ascii=False)
        detail = f"the repository is outside the workspace. To let git commit, add {line[1:-1]}"
        yield Check("git", Status.WARN, detail, fix)


def _seen_from_inside(workspace: Workspace) -> Protections:
    home = [str(workspace.home)] * workspace.home.exists()
    args = ("-I", "-S", protections.__file__, *home)
    operation = TerminalOperation(
        kind="terminal", action="run", command=str(INTERPRETER), args=args
    )
    attempt = Attempt("doctor", is_change=True)
    with explaining_failures(operation):
        ending = run_unsupervised(prepare(operation, workspace, attempt), operation, attempt)
    result = ending.output
    if ending.exit_code != 0:
        raise MelraError(
            "sandbox_unavailable", f"a command failed in it: {result['stderr'][-500:]}"
        )
    return dict(json.loads(result["stdout"]))
