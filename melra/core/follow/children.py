"""How a node that waits for a child follows it. It shows what the child needs of a person."""

from melra.core import events as ev
from melra.core.machines.node import WAITING, NodeStatus
from melra.core.machines.run import COMPLETE, RunStatus
from melra.core.plan import Join
from melra.core.state import Node, Run
from melra.core.values import Fault

_WAITS = {
    RunStatus.RUNNING: NodeStatus.RUNNING,
    RunStatus.AWAITING_APPROVAL: NodeStatus.AWAITING_APPROVAL,
    RunStatus.RECOVERY_REQUIRED: NodeStatus.RECOVERY_REQUIRED,
}


def follow_join(run: Run, node: Node, plan: Join) -> list[ev.Event]:
    """For one that is active, in a run that goes on."""
    standing = run.children[plan.child_id].standing
    if standing.status in COMPLETE:
        return [ev.NodeChanged(node.id, NodeStatus.VERIFIED_COMPLETE)]
    if standing.has_ended:
        # A retry makes it ready, and retries the child only afterwards.
        error = Fault("child_failed", f"its child {plan.child_id} ended as {standing.status}")
        is_seen = node.status is not NodeStatus.READY
        return [ev.NodeChanged(node.id, NodeStatus.FAILED, error)] if is_seen else []
    status = _WAITS.get(standing.status, NodeStatus.AWAITING_INPUT)
    if status is node.status:
        return []
    return [ev.NodeChanged(node.id, NodeStatus.READY if node.status in WAITING else status)]
