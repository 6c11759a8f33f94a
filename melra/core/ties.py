"""What ties a run to others: its parent, its children, and the run that it was forked from."""

from msgspec import Struct

from melra.core.machines.run import ENDED, RunStatus
from melra.core.values import Fault, Value

MAX_CHILDREN = 100_000  # in one history
MAX_DEPTH = 100


class Parent(Value):
    run_id: str
    depth: int  # 1 for a child of a run that has no parent


class Standing(Value):
    """What a parent knows of a child: how it has ended, or that it needs a person."""

    status: RunStatus = RunStatus.RUNNING
    result: bytes | None = None
    error: Fault | None = None
    exception: bytes | None = None

    @property
    def has_ended(self) -> bool:
        return self.status in ENDED


class Child(Struct, array_like=True, gc=False):
    name: str
    is_detached: bool
    standing: Standing = Standing()
    joins: tuple[str, ...] = ()  # the nodes that have asked for its result


class Fork(Value):
    run_id: str  # its source
    at: str
    repeat: tuple[str, ...] = ()
