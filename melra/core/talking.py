"""Questions about a run's messages and children, which deciding and driving both ask."""

from melra.core.inbox import Letter
from melra.core.machines.node import WAITING, NodeStatus
from melra.core.machines.run import ENDED, HALTED, RunStatus
from melra.core.plan import Join, Receive
from melra.core.state import Node, Run, State

_TOLD_AS_THEY_ARE = (*ENDED, *HALTED, RunStatus.RECOVERY_REQUIRED, RunStatus.AWAITING_APPROVAL)


def letter_for(run: Run, node: Node) -> Letter | None:
    """The one that a receive would take now. One that came after its time is left for the next."""
    if type(node.plan) is not Receive or not (letter := run.inbox.oldest(node.plan.topics)):
        return None
    return letter if node.wake_at is None or letter.at <= node.wake_at else None


def awaits_a_run(node: Node) -> bool:
    """Whether it waits for a message or a child, which may come at any moment."""
    if type(node.plan) is Join:
        return node.status is NodeStatus.RUNNING
    return type(node.plan) is Receive and node.status is NodeStatus.AWAITING_INPUT


def awaited_children(state: State) -> dict[str, Node]:
    """Each with a node that waits for it."""
    run = state.the_run()
    joins = ((name, state.nodes[n]) for name in run.live_children for n in run.children[name].joins)
    return {name: node for name, node in joins if node.status in (NodeStatus.RUNNING, *WAITING)}


def status_for_parent(run: Run) -> RunStatus:
    """A parent is told when its child ends or needs a person, and not of a wait for a message."""
    asks_a_person = run.tally.get(NodeStatus.AWAITING_INPUT, 0) > len(run.receivers)
    if run.status in _TOLD_AS_THEY_ARE or (
        run.status is RunStatus.AWAITING_INPUT and asks_a_person
    ):
        return run.status
    return RunStatus.RUNNING
