"""One atomic step of a stream: some commands, their events, and all that follows from them."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterable

from melra.core import events as ev
from melra.core.commands import Command
from melra.core.compounds import CallCompleted
from melra.core.decide import decide
from melra.core.evolve import evolve
from melra.core.follow.limits import follow_holders
from melra.core.follow.nodes import follow_node
from melra.core.follow.runs import follow_run
from melra.core.follow.tasks import follow_solo_task
from melra.core.machines.node import ACTIVE, NodeStatus
from melra.core.plan import Operation
from melra.core.state import State


def step(
    state: State,
    commands: Iterable[Command],
    now: int,
    mask: Callable[[list[ev.Event]], list[ev.Event]] | None = None,
) -> list[ev.Record]:
    """Evolves `state` in place, and returns the records to append.

    `mask` may reword what the commands lead to. All that follows is made from its words.
    If it raises after `state.sequence` has moved, the state is ahead of the log: reload it.
    """
    if state.tombstone:
        state.refuse_if_pruned()
    records: list[ev.Record] = []
    is_program = state.run and state.run.is_program  # whose compounds leave every node at rest
    disturbed: OrderedDict[str, None] = OrderedDict()

    def record(events: list[ev.Event]) -> None:
        for event in events:
            evolve(state, event, now)
            records.append(ev.Record(state.sequence, now, event))
            for node_id in () if event.size > 1 and is_program else _disturbed_by(state, event):
                disturbed[node_id] = None

    for command in commands:
        if events := decide(state, command, now):
            record(mask(events) if mask else events)
    if records and not state.run:
        record(follow_solo_task(state))
    while records and state.run:
        if disturbed:
            node_id = next(iter(disturbed))
            if not (events := follow_node(state, state.nodes[node_id])):
                del disturbed[node_id]
                continue
        elif not (events := follow_run(state, state.run)):
            break
        record(events)
    if state.tickets or state.permits:
        record(follow_holders(state, records))
    return records


def _disturbed_by(state: State, event: ev.Event) -> Iterable[str]:
    match event:
        case CallCompleted():
            return _waiting_dependents(state, event.node_id)
        case ev.TaskEvent():
            by_hand = isinstance(event, ev.TaskSettled) and event.resolved_by
            nodes = _nodes_of_task(state, event.task_id)
            return (*nodes, *_parked_nodes(state)) if by_hand else nodes
        case ev.NodeAdded():
            return ()
        case ev.NodeChanged() if state.nodes[event.node_id].lets_others_follow:
            return [event.node_id, *_waiting_dependents(state, event.node_id)]
        case ev.NodeEvent():
            return (event.node_id,)
        case ev.ChildChanged():
            return state.the_run().children[event.child_id].joins
        case ev.MessageDelivered() if not state.the_run().is_program:
            return state.the_run().receivers
        case ev.OwnerChanged():
            return _parked_nodes(state)
        case ev.RunFailing() | ev.RunCancelled() | ev.RunAbandoned() | ev.RunRetried():
            return state.nodes
        case ev.GraphClosed() if state.the_run().is_program:
            # Whatever a changed body no longer reaches is withdrawn.
            return [node.id for node in state.nodes.values() if node.status in ACTIVE]
        case _:
            return ()


def _waiting_dependents(state: State, node_id: str) -> list[str]:
    """One that has a task already, from its approval node, may be waiting on that task."""
    later = map(state.nodes.__getitem__, state.the_run().dependents.get(node_id, ()))
    return [node.id for node in later if node.task_ids or node.doomed]


def _nodes_of_task(state: State, task_id: str) -> tuple[str, ...]:
    if (place := state.tasks[task_id].place) is None:
        return ()
    plan = state.nodes[place.node].plan
    return (plan.gate, plan.id) if isinstance(plan, Operation) and plan.gate else (plan.id,)


def _parked_nodes(state: State) -> list[str]:
    """What could not be told before is tested again."""
    return [node.id for node in state.nodes.values() if node.status is NodeStatus.RECOVERY_REQUIRED]
