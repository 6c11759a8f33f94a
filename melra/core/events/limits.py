"""Events of a holder's permits."""

from melra.core.events.base import Event
from melra.core.limits import Demand


class PermitEvent(Event):
    holder: str  # a task, or else the run


class PermitsAwaited(PermitEvent):
    """It has the first `granted` of its demands, and stands in line for the next."""

    type = "limit.awaited"
    demands: tuple[Demand, ...]
    granted: int = 0
    process: str | None = None  # that has asked for a task, and so has its run in memory


class PermitsGranted(PermitEvent):
    """They are kept for it until it starts, or for a task until they lapse."""

    type = "limit.granted"
    demands: tuple[Demand, ...]
    lapses_at: int | None = None


class PermitsTaken(PermitEvent):
    """It starts, in the same commit."""

    type = "limit.taken"
    demands: tuple[Demand, ...]
    process: str | None = None


class PermitsReturned(PermitEvent):
    """Those that it took at that sequence, but for a rate's. With none, it gives up its ticket."""

    type = "limit.returned"
    taken_at: int | None = None


class RunLeftToWorkers(Event):
    """It waits for a limit, whose permits it would otherwise keep if its creator died."""

    type = "workflow.left_to_workers"
