"""Events of a run as a whole, and of any stream's owner."""

from melra.core.events.base import Event
from melra.core.limits import Demand, Launch
from melra.core.machines.run import RunStatus
from melra.core.ties import Fork, Parent
from melra.core.values import (
    FIRST_HOST,
    Deadlines,
    Fault,
    GrantUse,
    Origin,
    Program,
    Reply,
    Secret,
    Source,
)


class StreamPruned(Event):
    """All that is left of a stream: its id stays taken, and what it used stays used."""

    type = "stream.pruned"
    status: str
    last_position: int
    uses: tuple[GrantUse, ...] = ()


class OwnerChanged(Event):
    type = "owner.changed"
    epoch: int
    stepwise: bool = False  # it does not mean to take the run to its end
    host: str = FIRST_HOST
    owner: str | None = None  # the lock that shows its process to be alive; format 1 has none


class OwnerReleased(Event):
    """None of the owner's calls is running. A run that ends is released without this."""

    type = "owner.released"


class SoloTaskCreated(Event):
    type = "task.created"
    origin: Origin


class SoloTaskCancelled(Event):
    """Whoever is running it is to stop it. Its settlement says what came of that."""

    type = "task.cancel_requested"
    by: str


class RunCreated(Event):
    type = "workflow.created"
    origin: Origin
    name: str
    definition_id: str
    definition_version: int
    max_duration_ms: int | None = None
    program: Program | None = None
    inputs: bytes | None = None
    outputs: bytes | None = None  # their expressions
    unattended: bool = False  # it is meant to go on even if its creator dies before driving it
    is_local: bool = False  # a node of its definition is
    launch: Launch | None = None
    parent: Parent | None = None
    fork: Fork | None = None
    needs: bytes | None = None  # what an operator has allowed it beyond the policy
    secrets: tuple[Secret, ...] = ()


class RunBound(Event):
    """A run that was enqueued by name has met its code."""

    type = "workflow.bound"
    name: str
    source: Source
    program: Program
    demands: tuple[Demand, ...] = ()


class DelayEnded(Event):
    type = "workflow.delay_ended"


class RunPinned(Event):
    """From now on, only this host drives the run, or the task that stands alone."""

    type = "workflow.pinned"
    host: str
    by: str | None = None


class HostRetired(Event):
    """Nothing that this host has dispatched so far can still take effect."""

    type = "workflow.host_retired"
    host: str
    by: str


class RunMoved(Event):
    """The workspace and the code of the run, or of the task that stands alone, are now here."""

    type = "workflow.moved"
    workspace: str
    sources: tuple[Source, ...]
    by: str


class GraphClosed(Event):
    """No more nodes will be added, so the run may complete."""

    type = "workflow.graph_closed"
    result: bytes | None = None  # what a program's body returned
    successor: Program | None = None  # or the call with which it is to begin again


class BodyWaiting(Event):
    """A program's body can go no further until one of its nodes moves."""

    type = "workflow.body_waiting"
    wake_at: int | None = None
    deadlines: Deadlines = ()


class MapEnded(Event):
    """Its place tells a replay when an async body heard of it."""

    type = "workflow.map_ended"
    call_id: str


class TimerFired(Event):
    """One of an async body's own, as from `asyncio.sleep`. Its place is when the body heard."""

    type = "workflow.timer_fired"
    call_id: str


class AnswerKept(Event):
    """An answer came before a program asked its question."""

    type = "workflow.answer_kept"
    name: str
    value: Reply
    by: str
    reason: str | None = None


class RunStatusChanged(Event):
    type = "workflow.status_changed"
    status: RunStatus


class RunPaused(Event):
    type = "workflow.paused"
    by: str
    warning: Fault | None = None  # what to know before resuming it
    by_client: bool = False


class RunSuspended(Event):
    type = "workflow.suspended"
    by: str
    error: Fault | None = None  # set when a bug in a body or a step is the reason
    by_client: bool = False
    unusable: str | None = None  # the node whose answer or result the body could not take
    timer: str | None = None  # one whose timeout the body did not catch, and that is set anew
    code: bytes = b""  # a digest of the code that has the bug, if that is known


class RunResumed(Event):
    type = "workflow.resumed"
    by: str
    code: bytes = b""  # a digest of the code with which a worker tries it again


class RunRecovered(Event):
    """A new owner found attempts that the last one left running."""

    type = "workflow.recovered"
    attempts: int


class RunParked(Event):
    type = "workflow.recovery_required"


class RunFailing(Event):
    type = "workflow.failing"
    node_id: str | None
    error: Fault
    culprits: tuple[str, ...] = ()  # the nodes whose failures left a program's body
    exception: bytes | None = None
    acted_on: bool = False  # the body made further calls before it let the failure go


class RunCancelled(Event):
    type = "workflow.cancelled"
    by: str
    compensate: bool = False


class RunAbandoned(Event):
    type = "workflow.abandoned"
    by: str
    reason: str


class RunRetried(Event):
    type = "workflow.retried"
    by: str
    stale: Fault | None = None  # the nodes that have used a result which is now to change


class CompensationBegan(Event):
    type = "workflow.compensation_began"
