"""Events of children, messages and updates."""

from melra.core.events.base import Event
from melra.core.events.nodes import NodeEvent
from melra.core.events.store import StoreEvent
from melra.core.machines.run import RunStatus
from melra.core.values import Fault, Reply


class ChildSpawned(NodeEvent):
    """The child is created in the same commit."""

    type = "workflow.child_spawned"
    child_id: str


class ChildChanged(Event):
    """In the commit in which the child has ended, come to need a person, or ceased to."""

    type = "workflow.child_changed"
    child_id: str
    status: RunStatus
    result: bytes | None = None
    error: Fault | None = None
    exception: bytes | None = None


class MessageSent(NodeEvent):
    """It is delivered in the same commit."""

    type = "workflow.message_sent"
    to: str


class MessageDelivered(Event):
    type = "workflow.message_delivered"
    topic: str
    value: Reply
    by: str
    key: str | None = None


class MessageTaken(NodeEvent):
    """The oldest on that topic."""

    type = "workflow.message_taken"
    topic: str


class MessagePutBack(NodeEvent):
    """Its body had cancelled the receive before it heard of the message."""

    type = "workflow.message_put_back"


class BodyEmitted(Event):
    """How many updates the body has emitted at each of these points, for a replay to skip."""

    type = "workflow.body_emitted"
    counts: tuple[tuple[str, int], ...]


class Emitted(StoreEvent):
    """In the stream of a run's updates, where its sequence is its offset."""

    type = "update.emitted"
    epoch: int  # these two put each update after the last, so that none is stored twice
    serial: int
    topic: str
    value: bytes
    node_id: str | None = None
    attempt: int | None = None
    history: int = 0
    total_bytes: int = 0  # of that history's updates, through this one
