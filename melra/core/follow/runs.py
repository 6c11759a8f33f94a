"""How a run moves once its nodes are at rest: its status, its compensation and its end."""

from melra.core import events as ev
from melra.core.machines.node import NodeStatus
from melra.core.machines.run import COMPLETE, RunStatus
from melra.core.plan import Compensation
from melra.core.state import Node, Run, State
from melra.core.undoing import has_work

_WAITS_GRAVEST_FIRST = (
    (NodeStatus.RECOVERY_REQUIRED, RunStatus.RECOVERY_REQUIRED),
    (NodeStatus.AWAITING_APPROVAL, RunStatus.AWAITING_APPROVAL),
    (NodeStatus.AWAITING_INPUT, RunStatus.AWAITING_INPUT),
)


def follow_run(state: State, run: Run) -> list[ev.Event]:
    """The run's next consequences, or none if it is at rest."""
    is_stopping = run.halt or run.ending or run.graph_closed
    if run.is_program and run.body_due and run.status is RunStatus.RUNNING and not is_stopping:
        return []
    if run.status is run.ending or run.status in COMPLETE:
        return []
    if run.abandoned or (not run.halt and _work_is_over(state, run)):
        return _wind_down(state, run)
    status = _status(state, run)
    if status is run.status:
        return []
    if status is RunStatus.RECOVERY_REQUIRED:
        return [ev.RunStatusChanged(status), ev.RunParked()]
    return [ev.RunStatusChanged(status)]


def _work_is_over(state: State, run: Run) -> bool:
    if run.ending:
        # A node stays active for as long as one of its changes is running or in doubt.
        return run.active == 0
    # A program that has returned has dealt with whichever of its nodes failed.
    left = run.active if run.is_program else run.incomplete
    return left == 0 and run.graph_closed and not run.successor and state.epoch > 0


def _status(state: State, run: Run) -> RunStatus:
    if run.halt:
        return run.halt
    if state.epoch == 0:
        return RunStatus.PLANNED
    if run.can_proceed:
        return RunStatus.RUNNING
    waits = (status for wait, status in _WAITS_GRAVEST_FIRST if run.tally.get(wait))
    return next(waits, RunStatus.RUNNING)


def _wind_down(state: State, run: Run) -> list[ev.Event]:
    undoing = run.compensate and not run.abandoned
    if undoing and run.to_undo:
        return [ev.NodeChanged(run.to_undo.first(), NodeStatus.READY)]

    pending = [
        node
        for node in state.nodes.values()
        if node.status is NodeStatus.PENDING and node.is_compensation
    ]
    needless = [node for node in pending if not (undoing and _has_work_to_undo(state, node))]
    if needless:
        return [ev.NodeChanged(node.id, NodeStatus.SKIPPED) for node in needless]
    if pending:
        return [ev.CompensationBegan()]
    is_whole = run.is_program or not (run.tally.get(NodeStatus.FAILED) or run.stale)
    complete = RunStatus.VERIFIED_COMPLETE if is_whole else RunStatus.PARTIALLY_COMPLETE
    return [ev.RunStatusChanged(run.ending or complete)]


def _has_work_to_undo(state: State, node: Node) -> bool:
    return isinstance(node.plan, Compensation) and has_work(state, node.plan)
