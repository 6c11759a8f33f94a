"""Which events are worth a notice."""

from collections.abc import Iterable, Iterator

from melra.core import events as ev
from melra.core.machines import node as nodes
from melra.core.machines.run import WAITING, RunStatus
from melra.core.machines.task import TaskStatus
from melra.core.plan import Join, Receive
from melra.core.state import State
from melra.core.subscriptions import Occasion

# Each status in which a task needs a person, with what that is called in a run.
TASK_WAITS = {
    TaskStatus.AWAITING_APPROVAL: RunStatus.AWAITING_APPROVAL,
    TaskStatus.WAITING_USER: RunStatus.AWAITING_INPUT,
    TaskStatus.RECOVERY_REQUIRED: RunStatus.RECOVERY_REQUIRED,
}


def occasions_among(stream_id: str, records: Iterable[ev.Record]) -> Iterator[Occasion]:
    """A body's `receive` is none, or each message would make a question beside it new again."""
    receivers = set[str]()
    for record in records:
        if isinstance(event := record.event, ev.NodeAdded) and isinstance(event.plan, Receive):
            receivers.add(event.plan.id)
        elif isinstance(event, ev.NodeChanged) and event.node_id in receivers:
            receivers.remove(event.node_id)
        elif occasion := _occasion_of(stream_id, record):
            yield occasion


def _occasion_of(stream_id: str, record: ev.Record) -> Occasion | None:
    where = stream_id, record.sequence, record.at
    match record.event:
        case ev.RunStatusChanged(status=status):
            return Occasion(*where, status)
        case ev.NodeChanged(status=waiting) if waiting in nodes.WAITING:
            return Occasion(*where, RunStatus(waiting.value), is_wait=True)
        case ev.TaskChallenged():
            return Occasion(*where, RunStatus.AWAITING_APPROVAL, is_wait=True)
        case ev.TaskQuestioned():
            return Occasion(*where, RunStatus.AWAITING_INPUT, is_wait=True)
        case ev.TaskSettled(status=TaskStatus.RECOVERY_REQUIRED):
            return Occasion(*where, RunStatus.RECOVERY_REQUIRED, is_wait=True)
    return None


class News:
    """All of a run's occasions, but for its return to a status with no new wait.

    It is `running` for a moment each time that a check is asked again, a timer fires, or one of
    many approvals is given.
    """

    def __init__(self, stream_id: str) -> None:
        self._stream_id = stream_id
        self._told: RunStatus | None = None

    def among(self, records: Iterable[ev.Record]) -> Iterator[Occasion]:
        """Give it the records in their order."""
        for occasion in occasions_among(self._stream_id, records):
            if occasion.is_wait:
                self._told = None if occasion.status is self._told else self._told
            elif occasion.status is self._told:
                continue
            elif occasion.status is not RunStatus.RUNNING:
                self._told = occasion.status if occasion.status in WAITING else None
            yield occasion


def open_waits(state: State, status: RunStatus) -> set[object]:
    """Something for each wait that gives a run that status, which stays the same while it lasts."""
    if state.run is None or state.run.has_ended:
        return set()
    tasks = (task.id for task in state.tasks.values() if TASK_WAITS.get(task.status) is status)
    waiting = (node for node in state.nodes.values() if node.status == status.value)
    return {*tasks, *((node.added_sequence, *node.task_ids[-1:]) for node in waiting)}


def needs_a_person(state: State) -> set[RunStatus]:
    """What for. A wait for a message needs nobody, and a child speaks for itself."""
    if state.run and state.run.has_ended:
        return set()
    waiting = (
        RunStatus(node.status.value)
        for node in state.nodes.values()
        if node.status in nodes.WAITING and not isinstance(node.plan, Join | Receive)
    )
    return {*waiting, *filter(None, (TASK_WAITS.get(t.status) for t in state.tasks.values()))}
