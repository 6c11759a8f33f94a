"""Creating, moving, halting and cancelling a run."""

from shlex import quote

from melra.core import commands as cmd
from melra.core import events as ev
from melra.core.machines.run import RunStatus
from melra.core.plan import NO_TERMS
from melra.core.state import State
from melra.errors import Conflict, Refused


def create(state: State, command: cmd.CreateRun, now: int) -> list[ev.Event]:
    if state.sequence:
        raise Conflict("stream_exists", f"{state.id} has already been planned")
    return [command.run]


def move(state: State, command: cmd.Move, now: int) -> list[ev.Event]:
    if (command.workspace, command.sources) == (state.workspace, state.sources):
        return []
    return [ev.RunMoved(command.workspace, command.sources, command.by)]


def add_nodes(state: State, command: cmd.AddNodes, now: int) -> list[ev.Event]:
    run = state.the_run()
    if run.graph_closed or run.ending:
        raise Refused("workflow_closed", f"run {state.id} takes no more nodes")
    for plan in command.plans:
        if plan.id in state.nodes:
            raise Conflict("workflow_node_id_duplicate", f"run {state.id} has a node {plan.id}")
    terms = command.terms or {}
    return [ev.NodeAdded(plan, terms.get(plan.id, NO_TERMS)) for plan in command.plans]


def close_graph(state: State, command: cmd.CloseGraph, now: int) -> list[ev.Event]:
    run = state.the_run()
    is_closed = run.graph_closed or run.ending
    return [] if is_closed else [ev.GraphClosed(command.result, command.successor)]


def halt(state: State, command: cmd.Halt, now: int) -> list[ev.Event]:
    refuse_if_ended(state, command.status)
    run = state.the_run()
    is_news = run.bug or command.warning or not (command.by_client or run.operator_halted)
    if run.halt is command.status and not is_news:
        return []
    if command.status is RunStatus.PAUSED:
        return [ev.RunPaused(command.by, command.warning, command.by_client)]
    return [ev.RunSuspended(command.by, by_client=command.by_client)]


def resume(state: State, command: cmd.Resume, now: int) -> list[ev.Event]:
    run = state.the_run()
    if command.spares_operators_halt:
        _refuse_if_operator_halted(state)
    if not (run.bug if command.only_after_bug else run.halt) or command.code in run.buggy_code:
        return []
    return [ev.RunResumed(command.by, command.code)]


def cancel(state: State, command: cmd.Cancel, now: int) -> list[ev.Event]:
    run = state.the_run()
    if run.status is RunStatus.CANCELLED:
        if command.compensate and not run.compensate:
            raise Refused(
                "workflow_not_haltable",
                f"run {state.id} has already ended as cancelled, so it can no longer compensate",
            )
        return []
    refuse_if_ended(state, "cancelled")
    if command.spares_operators_halt and run.compensate:
        # A cancel ends a halt, and the undoing would then go ahead.
        _refuse_if_operator_halted(state)
    asks_nothing_new = run.ending is RunStatus.CANCELLED and run.compensate >= command.compensate
    if asks_nothing_new and not run.halt:
        return []
    if run.compensating and run.ending is RunStatus.FAILED:
        raise Refused(
            "workflow_not_haltable",
            f"run {state.id} has failed and is undoing its work, which a cancel never interrupts. "
            f"Finish with `melra workflow resume {quote(state.id)}`, or give up with "
            f"`melra workflow abandon {quote(state.id)} --reason TEXT`",
        )
    return [ev.RunCancelled(command.by, command.compensate)]


def _refuse_if_operator_halted(state: State) -> None:
    if state.the_run().halt and state.the_run().operator_halted:
        raise Refused(
            "workflow_resume_needs_operator",
            f"an operator has halted this run, and in enforced mode only one can lift that: "
            f"MELRA_MODE=enforced melra workflow resume {quote(state.id)}",
        )


def refuse_if_ended(state: State, wanted: str) -> None:
    run = state.the_run()
    if run.has_ended:
        raise Refused(
            "workflow_not_haltable",
            f"run {state.id} has ended as {run.status}, so it cannot be {wanted}",
        )
