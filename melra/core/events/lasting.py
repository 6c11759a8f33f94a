"""Events of new histories, patches and forks."""

from melra.core.events.base import Event
from melra.core.events.nodes import NodeEvent
from melra.core.events.tasks import TaskEvent, TaskSettled
from melra.core.inbox import Letter
from melra.core.machines.task import TaskStatus
from melra.core.plan import NodePlan
from melra.core.ties import Standing
from melra.core.values import Assessment, Brief, Fault, Reply, Value


class RunContinued(Event):
    """Its nodes and tasks are forgotten, and its body begins again with its new arguments."""

    type = "workflow.continued"


class PatchDecided(Event):
    type = "workflow.patch_decided"
    name: str
    item: str  # of a map, since each passes the point at a time of its own
    is_patched: bool


class RunForked(Event):
    """The fork is created in the same commit."""

    type = "workflow.forked"
    fork_id: str


class SettledTask(Value):
    brief: Brief
    assessment: Assessment
    settlement: TaskSettled  # with its result


class Precedent(Value):
    """What came of one call in another run."""

    id: str
    run_id: str  # that made it
    call: str
    node_id: str
    request: bytes | None
    plan: NodePlan | None = None  # a program's
    task: SettledTask | None = None
    answer: Reply | None = None
    letter: Letter | None = None
    standing: Standing | None = None  # of the child that it spawned or waited for
    error: Fault | None = None  # of a node that failed with no task
    step_key: str | None = None  # all that there is of a change that is to be made again under it
    is_before: bool = False  # the fork, and so it stands whatever the call now asks for

    @property
    def is_whole(self) -> bool:
        """False for a change that took effect and did not meet its evidence."""
        return not (self.task and self.task.settlement.status is TaskStatus.PARTIAL)


class PrecedentNoted(Event):
    type = "workflow.precedent_noted"
    precedent: Precedent


class NodeInherited(NodeEvent):
    """One of its calls has that precedent, and is not made again, or only under the same key."""

    type = "workflow.node_inherited"
    run_id: str
    call: str
    precedent: str


class TaskInherited(TaskEvent):
    """It is never dispatched. Its settlement follows, and is that of a task in another run."""

    type = "task.inherited"
