"""Commands for new histories, patches and forks."""

from melra.core.commands.base import Command
from melra.core.events import PatchDecided, Precedent
from melra.core.plan import NodePlan
from melra.core.values import Place


class Continue(Command):
    """If its body has asked for a new history, and nothing is left to do in this one."""


class DecidePatch(Command):
    decision: PatchDecided


class NoteFork(Command):
    fork_id: str


class NotePrecedent(Command):
    precedent: Precedent


class ReplacePlan(Command):
    """Of a fork's node that has yet to begin."""

    plan: NodePlan


class Inherit(Command):
    """Gives a call its precedent if it has one, or suspends the fork if that asked for another."""

    place: Place
    task_id: str
    request: bytes | None
    plan: NodePlan | None = None  # a body's call, whose node is added with it
    alike: frozenset[str] = frozenset()  # its own precedents that mean the same
