"""A command as evidence. It may use what a change would, but in the sandbox it writes nothing."""

from melra.core.values import Evidence, Strength
from melra.effects.adapter import NoResult
from melra.effects.attempt import Attempt
from melra.effects.sandbox.reach import bounds_of
from melra.effects.terminal.adapter import explaining_failures, run_unsupervised
from melra.effects.terminal.launch import prepare, traits_in
from melra.effects.terminal.model import TerminalOperation
from melra.evidence.predicates import CommandSucceeds
from melra.evidence.redaction import scrub
from melra.workspace import Workspace


def operation_of(check: CommandSucceeds) -> TerminalOperation:
    return TerminalOperation(
        kind="terminal",
        action="run",
        command=check.command,
        args=check.args,
        cwd=check.cwd,
        env=check.env,
        timeout_ms=check.timeout_ms,
        max_output_chars=2000,
    )


def ask(check: CommandSucceeds, workspace: Workspace, attempt: Attempt) -> Evidence:
    operation = operation_of(check)
    try:
        launch = prepare(operation, workspace, attempt)
        online = "network" in traits_in(workspace, operation)
        bounds = launch.bounds and bounds_of(workspace, launch.argv, writes=False, network=online)
        launch = launch._replace(env=launch.env | (check.env or {}), bounds=bounds)
        with explaining_failures(operation):
            ending = run_unsupervised(launch, operation, attempt)
    except NoResult as unstarted:
        return no_answer(check, unstarted.fault.message)
    if ending.fault or ending.signal_name:
        why = ending.fault.message if ending.fault else f"it was ended by {ending.signal_name}"
        return no_answer(check, why)
    # An answer that the sandbox has caused says nothing about the change.
    if ending.exit_code and (refusal := ending.explained(bounds).get("sandboxRefusal")):
        return no_answer(check, refusal)
    summary = f"the check {check.command} exited with {ending.exit_code}"
    return Evidence(check.type, ending.exit_code == check.exit_code, scrub(summary), Strength.STATE)


def no_answer(check: CommandSucceeds, why: str) -> Evidence:
    summary = scrub(f"the check {check.command} gave no answer: {why}")
    return Evidence(check.type, False, summary, Strength.STATE, inconclusive=True)
