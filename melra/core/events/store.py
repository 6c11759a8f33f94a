"""Events of the store's own streams."""

from melra.core.events.base import Event
from melra.core.limits import LimitTerms
from melra.core.schedules import Schedule
from melra.core.subscriptions import Occasion, SubscriptionTerms


class StoreEvent(Event):
    """In one of the store's own streams. All that those keep is their last event."""


class StoreCreated(StoreEvent):
    type = "store.created"


class StoreLeft(StoreEvent):
    """It has been copied, and nothing more may happen in this copy."""

    type = "store.left"
    destination: str  # with no password


class StoreDelivered(StoreEvent):
    """In a copy that was left: the other is in use, so this one must never be copied again."""

    type = "store.delivered"


class StoreAwaited(StoreEvent):
    """Another is being copied into this one, which would otherwise pass for a new, empty store."""

    type = "store.awaited"
    source: str  # with no password


class StoreArrived(StoreEvent):
    """This copy takes over. In it, the home that has `fingerprint` is the host `host`."""

    type = "store.arrived"
    fingerprint: str
    host: str


class LimitDeclared(StoreEvent):
    type = "limit.declared"
    terms: LimitTerms


class ScheduleEvent(StoreEvent):
    schedule: Schedule  # as it stands after this


class ScheduleDeclared(ScheduleEvent):
    type = "schedule.declared"


class SchedulePaused(ScheduleEvent):
    type = "schedule.paused"
    by: str


class ScheduleResumed(ScheduleEvent):
    type = "schedule.resumed"
    by: str


class ScheduleRemoved(ScheduleEvent):
    type = "schedule.removed"
    by: str


class ScheduleSettled(ScheduleEvent):
    type = "schedule.settled"


class HostSeen(StoreEvent):
    """A worker has started there."""

    type = "host.seen"
    host: str
    processes: tuple[str, ...]  # the locks that show its workers to be alive


class SubscriptionKept(StoreEvent):
    """How far a subscriber has come. What it is owed may be much, so that is kept as changes."""

    type = "subscription.kept"
    terms: SubscriptionTerms
    holder: str  # the lock of the worker that tells it
    position: int  # each occasion up to here has been told, or is owed
    whole_at: int  # the sequence of the last event whose `added` was all that was owed
    added: tuple[Occasion, ...] = ()
    removed: tuple[Occasion, ...] = ()
