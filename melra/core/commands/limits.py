"""Commands for limits and their holders."""

from melra.core.commands.base import Command
from melra.core.limits import Demand, LimitTerms
from melra.core.values import (
    Value,
)


class DeclareLimit(Command):
    terms: LimitTerms


class Turn(Value):
    """What the permits of all streams leave for one holder, as seen in the same transaction."""

    demands: tuple[Demand, ...]
    granted: int
    process: str | None = None  # that asks for a task


class LineUp(Command):
    """Puts a run in line, or moves on a holder that is in one."""

    holder: str
    turn: Turn
    stepwise: bool = False


class ReturnPermits(Command):
    holder: str
    taken_at: int | None = None
