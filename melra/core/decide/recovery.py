"""Doubt: how it begins when an owner dies, and every way in which it ends."""

from shlex import quote

from melra.core import commands as cmd
from melra.core import events as ev
from melra.core.decide import hosts, launching
from melra.core.decide.runs import refuse_if_ended
from melra.core.decide.settling import (
    end_without_effect,
    has_fresh_tasks,
    park,
    retry_or_end,
    settle,
)
from melra.core.launching import holdup, must_renew
from melra.core.machines.node import NodeStatus
from melra.core.machines.run import RunStatus
from melra.core.machines.task import UNSUCCESSFUL, TaskStatus
from melra.core.state import State
from melra.core.task import Task
from melra.core.values import UNPROVEN, Cause, Evidence, Fault, Strength
from melra.errors import OwnedElsewhere, Refused

_INTERRUPTED = Fault("interrupted", "the process running it ended first", Cause.INTERRUPTED)


def claim(state: State, command: cmd.Claim, now: int) -> list[ev.Event]:
    if state.is_local and state.host != command.host and not command.anywhere:
        raise hosts.belongs_elsewhere(state)
    if command.after_epoch not in (None, state.epoch):
        raise owned_elsewhere(state)
    is_launched = state.run and state.run.launch and not command.anywhere
    if is_launched and holdup(state):
        return []
    if is_launched and must_renew(state, now, to_claim=True):
        raise OwnedElsewhere(
            "workflow_lease_held", f"run {state.id} has missed its turn; resume it"
        )
    claimed = ev.OwnerChanged(state.epoch + 1, command.stepwise, command.host, command.owner)
    events: list[ev.Event] = [claimed]
    if state.run and state.running:
        events.append(ev.RunRecovered(len(state.running)))
    for task_id in state.running:
        # A command outlives its engine. It is waited for, and repeated only if it left no outcome.
        task = state.tasks[task_id]
        repeats = task.is_read or (task.is_repeatable and not task.is_command)
        again = ev.TaskAttemptFailed(task_id, _INTERRUPTED, 0, task.is_repeatable_request)
        events.append(again if repeats else ev.TaskDoubted(task_id, _INTERRUPTED))
    return [*events, *launching.begin(state, now)] if is_launched else events


def release(state: State, command: cmd.Release, now: int) -> list[ev.Event]:
    return [ev.OwnerReleased()] if state.owner == command.owner else []


def owned_elsewhere(state: State) -> OwnedElsewhere:
    if state.run is None:
        message = f"another process is running task {state.id}; see `melra inspect {state.id}`"
        return OwnedElsewhere("task_still_in_flight", message)
    name = quote(state.id)
    return OwnedElsewhere(
        "workflow_lease_held",
        f"another live process is driving run {state.id}, and any approval or answer given is "
        f"recorded. Look with `melra workflow inspect {name}`, resume it later, or stop it with "
        f"`melra workflow cancel {name}`",
    )


def report_finding(state: State, command: cmd.ReportFinding, now: int) -> list[ev.Event]:
    task = state.task(command.task_id)
    if (doubt := task.doubt) is None:
        return []
    match hosts.distrust_remote_not_applied(state, task, command.finding):
        case cmd.Applied(evidence, result):
            return [ev.TaskReconciled(task.id, evidence, result)]
        case cmd.NotApplied(is_unproven=True):
            return end_without_effect(state, task, doubt, evidence=(UNPROVEN,))
        case cmd.NotApplied(proof, is_transient=is_transient):
            error = doubt.reworded(lambda said: f"{said}; it was not applied: {proof}")
            # An outage that kept its check from answering is likely to be why it failed, too.
            is_after_outage = task.status is TaskStatus.RECOVERY_REQUIRED and task.is_step
            is_often_cut = (
                task.is_step
                and error.cause is Cause.INTERRUPTED
                and not has_fresh_tasks(state, task)
            )
            if is_often_cut or ((is_after_outage or is_transient) and error.cause is Cause.ERROR):
                return retry_or_end(state, task, error, reconciled=True)
            return end_without_effect(state, task, error, reconciled=True)
        case cmd.Unknown(why, evidence):
            error = doubt.reworded(lambda said: f"{said}; {why}")
            return [park(task, error, evidence, asks_again=command.can_ask_again)]


def resolve(state: State, command: cmd.Resolve, now: int) -> list[ev.Event]:
    task = state.task(command.task_id)
    supplies_result = command.resolution is cmd.Resolution.APPLIED and command.result is not None
    if not (supplies_result and has_lost_its_result(task) and _takes_a_result(state, task)):
        _refuse_unless_resolvable(state, task)
    word = f"{command.by} resolved it as {command.resolution}"
    word += f": {command.reason}" if command.reason else ""

    if command.resolution is cmd.Resolution.APPLIED:
        evidence = (Evidence("operator_resolution", True, word, Strength.ATTESTED),)
        status, by = TaskStatus.VERIFIED_SUCCESS, command.by
        return [settle(task, status, evidence=evidence, resolved_by=by, result=command.result)]
    code = "resolved_" + command.resolution.replace("-", "_")
    failed = settle(task, TaskStatus.FAILED, error=Fault(code, word), resolved_by=command.by)
    if command.resolution is cmd.Resolution.NOT_APPLIED and task.place:
        return [ev.TaskSuperseded(task.id, same_call=True), failed]
    return [failed]


def abandon(state: State, command: cmd.Abandon, now: int) -> list[ev.Event]:
    if state.the_run().status is RunStatus.CANCELLED:
        return []
    refuse_if_ended(state, "abandoned")
    if state.running:
        raise OwnedElsewhere("workflow_lease_held", f"run {state.id} is being driven; cancel it")
    unsettled = Fault("workflow_abandoned", "its run was abandoned before it was settled")
    unjudged = [task for task in map(state.task, state.to_judge) if not task.is_read]
    verifying = [task for task in state.tasks.values() if task.status is TaskStatus.VERIFYING]
    parked = [park(task, unsettled) for task in (*verifying, *unjudged)]
    return [ev.RunAbandoned(command.by, command.reason), *parked]


def has_lost_its_result(task: Task) -> bool:
    """True as well if it came from a person, who may have typed it wrong."""
    if task.status is not TaskStatus.VERIFIED_SUCCESS:
        return False
    return task.stored_result is None or task.was_resolved_by_hand


def holds_up_compensation(state: State, task: Task) -> bool:
    """Whether this is a compensation that failed, with the rest waiting behind it."""
    node = state.node_of(task)
    if node is None or not node.is_compensation or state.lane_of(task) is None:
        return False
    return task.status in UNSUCCESSFUL and node.status is NodeStatus.RECOVERY_REQUIRED


def _refuse_unless_resolvable(state: State, task: Task) -> None:
    if task.status is TaskStatus.RUNNING:
        raise OwnedElsewhere(
            "task_still_in_flight", f"task {task.id} is running; wait for its outcome"
        )
    in_doubt = task.doubt is not None or task.status is TaskStatus.RECOVERY_REQUIRED
    if not in_doubt and not holds_up_compensation(state, task):
        raise Refused(
            "task_not_in_doubt",
            f"task {task.id} is {task.status}, so there is nothing to resolve. To see what is in "
            "doubt: melra tasks --status recovery_required",
        )


def _takes_a_result(state: State, task: Task) -> bool:
    """Only while the run is held up, as it is by a result that cannot be used."""
    run = state.run
    if run is None:
        return False
    if task.stored_result is None and not run.is_program:
        # In a definition, whatever reads a lost result waits for it.
        return True
    return run.bug is not None or run.count((NodeStatus.RECOVERY_REQUIRED,)) > 0
