"""What somebody has asked to be told of."""

from melra.core.machines.run import RunStatus
from melra.core.values import Value


class Occasion(Value):
    """An event that somebody may be told of: a run's new status, or the start of a wait."""

    stream: str
    sequence: int
    at: int
    status: RunStatus
    # A node or a task has come to need a person, whatever the status of its run, if it has one.
    is_wait: bool = False


class SubscriptionTerms(Value):
    name: str  # for people
    statuses: tuple[RunStatus, ...]
