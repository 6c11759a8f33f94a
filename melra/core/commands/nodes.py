"""Commands for a node."""

from melra.core.commands.base import Command
from melra.core.plan import NodePlan, Rewind
from melra.core.values import (
    Evidence,
    Fault,
    Place,
    Reply,
)


class BeginNode(Command):
    node_id: str


class PrepareNode(Command):
    node_id: str
    plan: NodePlan | None = None
    rewinds: tuple[Rewind, ...] = ()


class SkipNode(Command):
    node_id: str


class SkipRequest(Command):
    place: Place


class FailNode(Command):
    """Its expressions could not be evaluated."""

    node_id: str
    error: Fault


class BlockNode(Command):
    node_id: str
    source_task_id: str
    need: str = ""  # what it reads of that task's result
    supplied: bytes | None = None  # a person's result, in which that could not be read


class Elapse(Command):
    """Ends a sleep, or times a question out, if its time has come."""

    node_id: str


class Answer(Command):
    node_id: str
    value: Reply
    by: str
    reason: str | None = None


class ReportCheck(Command):
    node_id: str
    evidence: tuple[Evidence, ...]
