"""What a terminal operation amounts to, for the policy."""

from pathlib import Path

from melra.core.values import Classification, Effect, Risk
from melra.effects.adapter import Classified
from melra.effects.terminal import readonly
from melra.effects.terminal.launch import find_program, sandbox_for, traits_in
from melra.effects.terminal.model import SPAWNING, TerminalOperation
from melra.effects.terminal.traits import destroys
from melra.policy.decision import COMMAND_PREFIX
from melra.workspace import OutsideWorkspace, Workspace


def classify(operation: TerminalOperation, workspace: Workspace) -> Classified:
    capability = f"terminal.{operation.action}"
    if operation.action not in SPAWNING:
        looks = operation.action in ("status", "output")
        effect, risk = (Effect.READ, Risk.LOW) if looks else (Effect.MUTATE, Risk.MEDIUM)
        return Classified(Classification(capability, f"job:{operation.job_id}", effect, risk))

    command, args, escape = operation.command or "", operation.args, None
    try:
        is_read = _only_reads(operation, workspace)
    except OutsideWorkspace as outside:
        is_read, escape = readonly.paths_read(command, args) is not None, outside.message
    traits = () if is_read else traits_in(workspace, operation)
    if is_read:
        effect, risk = Effect.READ, Risk.LOW
    elif destroys(command, args):
        effect, risk = Effect.DESTRUCTIVE, Risk.CRITICAL if traits else Risk.HIGH
    else:
        effect, risk = Effect.MUTATE, Risk.HIGH if traits else Risk.MEDIUM
    target, sandbox = COMMAND_PREFIX + command, sandbox_for(workspace)
    name = sandbox.name if sandbox else None
    return Classified(
        Classification(capability, target, effect, risk, traits, sandbox=name), escape
    )


def _only_reads(operation: TerminalOperation, workspace: Workspace) -> bool:
    command, args = operation.command or "", operation.args
    cwd = workspace.resolve(operation.cwd or ".")
    named = readonly.paths_read(command, args)
    if named is None:
        return False
    paths = [workspace.resolve(str(Path(operation.cwd or ".", path))) for path in named]
    if operation.action != "run" or operation.env:
        return False
    shows_contents = command == "git" and args[:1] != ("status",)
    if shows_contents and any(each.is_relative_to(workspace.root) for each in workspace.secrets):
        return False
    if readonly.descends(command, args):
        # Git, given no path, keeps to the files that it tracks.
        searched = paths or ([] if command == "git" else [cwd])
        if any(workspace.holds_protected(path) for path in searched):
            return False
    # A program that tasks can overwrite is not proven by its name.
    program = find_program(command, workspace)
    places = (program.parent, program) if program else ()
    return not any(place.resolve().is_relative_to(workspace.root) for place in places)
