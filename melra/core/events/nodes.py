"""Events of a node."""

from melra.core.events.base import Event
from melra.core.machines.node import NodeStatus
from melra.core.plan import NO_TERMS, NodePlan, Rewind, Terms
from melra.core.values import (
    Evidence,
    Fault,
    Reply,
)


class NodeAdded(Event):
    type = "workflow.node_added"
    plan: NodePlan
    terms: Terms = NO_TERMS


class NodeEvent(Event):
    node_id: str


class NodeChanged(NodeEvent):
    type = "workflow.node_changed"
    status: NodeStatus
    error: Fault | None = None


class NodePrepared(NodeEvent):
    """Its expressions were evaluated, and it is to run."""

    type = "workflow.node_prepared"
    plan: NodePlan | None = None  # with their values in place, if they had any to give
    rewinds: tuple[Rewind, ...] = ()


class NodeUnprepared(NodeEvent):
    """A retry is to read its table again."""

    type = "workflow.node_unprepared"


class RequestSkipped(NodeEvent):
    """The next request of one item is not wanted."""

    type = "workflow.request_skipped"
    lane: int


class NodeFaulted(NodeEvent):
    """It has failed with no task to blame, as on a timeout."""

    type = "workflow.node_faulted"
    error: Fault


class NodeBlocked(NodeEvent):
    """One of its expressions needs a result that was lost."""

    type = "workflow.node_blocked"
    source_task_id: str
    need: str = ""


class NodeAnswered(NodeEvent):
    type = "workflow.node_answered"
    value: Reply
    by: str
    reason: str | None = None


class NodeChecked(NodeEvent):
    """A condition's predicate, a loop's `until` or a delegation's evidence was tested."""

    type = "workflow.node_checked"
    evidence: tuple[Evidence, ...]


class LoopRepeated(NodeEvent):
    type = "workflow.loop_repeated"


class CheckpointSaved(NodeEvent):
    type = "workflow.checkpoint_saved"
