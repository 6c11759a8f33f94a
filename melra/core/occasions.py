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


def occasion_of(stream_id: str, record: ev.Record) -> Occasion | None:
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


def news_in(stream_id: str, records: Iterable[ev.Record]) -> Iterator[Occasion]:
    """All occasions, but for a run's return to the very wait that it had left.

    It is `running` for a moment each time that a check is asked again, or a timer fires.
    """
    unchanged: RunStatus | None = None
    for record in records:
        if (occasion := occasion_of(stream_id, record)) is None:
            unchanged = None if _is_a_decision(record.event) else unchanged
        elif occasion.is_wait:
            unchanged = None if occasion.status is unchanged else unchanged
            yield occasion
        elif occasion.status is RunStatus.RUNNING:
            yield occasion
        elif occasion.status is not unchanged:
            unchanged = occasion.status if occasion.status in WAITING else None
            yield occasion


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


def _is_a_decision(event: ev.Event) -> bool:
    if isinstance(event, ev.TaskSettled):
        return event.resolved_by is not None or event.status is TaskStatus.CANCELLED
    return isinstance(event, ev.NodeAnswered | ev.TaskApproved | ev.TaskJudged)
