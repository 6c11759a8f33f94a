"""Commands for children, messages and updates."""

from melra.core.commands.base import Command
from melra.core.events import ChildChanged, Emitted, Logged, MessageDelivered
from melra.core.plan import Join, Receive
from melra.core.values import Fault


class ReportChild(Command):
    change: ChildChanged


class Deliver(Command):
    message: MessageDelivered


class Post(Command):
    """Sends a node's message, unless its addressee, as seen in the same transaction, refuses."""

    node_id: str
    refusal: Fault | None = None
    is_repeat: bool = False  # of a key


class NoteEnd(Command):
    """A plain body has gone on with the oldest message, or with a complete child's result."""

    plan: Receive | Join


class PutBack(Command):
    """A body has cancelled this receive, and so will never see any message that it took."""

    node_id: str


class Emit(Command):
    update: Emitted
    point: tuple[str, int] | None = None  # in a body, where it is and how many that makes there


class NoteEmitted(Command):
    counts: tuple[tuple[str, int], ...]


class StoreUpdates(Command):
    updates: tuple[Emitted, ...]


class Log(Command):
    """For the stream of transcripts."""

    lines: tuple[Logged, ...]
