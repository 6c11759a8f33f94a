"""Commands for a run as a whole, and for any stream's owner."""

from typing import Literal

from melra.core.commands.base import Command
from melra.core.events import RunBound, RunCreated
from melra.core.machines.run import RunStatus
from melra.core.plan import NodePlan, Terms
from melra.core.values import (
    FIRST_HOST,
    Deadlines,
    Fault,
    Program,
    Source,
)


class Claim(Command):
    """The sender has seen that the owner of `after_epoch` has let go, or is gone."""

    stepwise: bool = False
    host: str = FIRST_HOST
    anywhere: bool = False  # it will not drive the stream, so any host will do
    owner: str | None = None
    after_epoch: int | None = None


class Release(Command):
    owner: str


class CreateRun(Command):
    run: RunCreated


class Bind(Command):
    bound: RunBound


class EndDelay(Command):
    """If its time has come."""


class Expire(Command):
    """Fails the run, if it is past its timeout."""


class Pin(Command):
    """With no `host`, to the one that it already belongs to."""

    host: str | None = None
    by: str | None = None


class RetireHost(Command):
    """A person's word that it is gone for good."""

    host: str
    by: str


class NoteWorker(Command):
    host: str
    process: str
    gone: frozenset[str]  # of those that were noted before


class Move(Command):
    workspace: str
    sources: tuple[Source, ...]
    by: str


class AddNodes(Command):
    plans: tuple[NodePlan, ...]
    terms: dict[str, Terms] | None = None  # for those that have any


class CloseGraph(Command):
    result: bytes | None = None
    successor: Program | None = None


class ReportWaiting(Command):
    """A program's body can go no further until one of these nodes moves, or a timer fires."""

    node_ids: tuple[str, ...]
    deadlines: Deadlines = ()


class FireTimer(Command):
    call_id: str


class Withdraw(Command):
    """A body no longer wants this call. One that is running or in doubt stays as it is."""

    node_id: str


class EndMap(Command):
    call_id: str


class ReportBug(Command):
    error: Fault
    unusable: str | None = None  # the node whose answer or result the body could not take
    to_repeat: tuple[str, ...] = ()  # the calls that failed by a bug in their steps
    timer: str | None = None  # the one whose timeout it did not catch
    code: bytes = b""


class FailRun(Command):
    """A failure has left a program's body."""

    error: Fault
    culprits: tuple[str, ...]
    exception: bytes
    acted_on: bool = False


class Halt(Command):
    status: Literal[RunStatus.PAUSED, RunStatus.SUSPENDED]
    by: str
    warning: Fault | None = None
    by_client: bool = False  # it came through a server


class Resume(Command):
    by: str
    only_after_bug: bool = False
    spares_operators_halt: bool = False
    code: bytes = b""  # a worker's, unless that has been tried


class Cancel(Command):
    by: str
    compensate: bool = False
    spares_operators_halt: bool = False


class Abandon(Command):
    by: str
    reason: str


class Retry(Command):
    by: str
    repeat: frozenset[str] = frozenset()
    stale: Fault | None = None
