"""One atomic step of a stream: some commands, their events, and all that follows from them."""

from collections.abc import Iterable

from melra.core import events as ev
from melra.core.commands import Command
from melra.core.decide import decide
from melra.core.evolve import evolve
from melra.core.follow.nodes import follow_node
from melra.core.follow.runs import follow_run
from melra.core.machines.node import ACTIVE, NodeStatus
from melra.core.ordered import OrderedSet
from melra.core.plan import Operation
from melra.core.state import State


def step(state: State, commands: Iterable[Command], now: int) -> list[ev.Record]:
    """Evolves `state` in place, and returns the records to append.

    If it raises after `state.sequence` has moved, the state is ahead of the log: reload it.
    """
    state.refuse_if_pruned()
    records: list[ev.Record] = []
    disturbed: OrderedSet[str] = OrderedSet()

    def record(events: list[ev.Event]) -> bool:
        for event in events:
            evolve(state, event, now)
            records.append(ev.Record(state.sequence, now, event))
            for node_id in _nodes_disturbed_by(state, event):
                disturbed.include(node_id)
        return bool(events)

    for command in commands:
        record(decide(state, command, now))
    while records and state.run:
        if disturbed:
            node_id = disturbed.first()
            if not record(follow_node(state, state.nodes[node_id])):
                disturbed.include(node_id, False)
        elif not record(follow_run(state)):
            break
    return records


def _nodes_disturbed_by(state: State, event: ev.Event) -> Iterable[str]:
    match event:
        case ev.OwnerChanged() | ev.TaskSettled(result=bytes()):
            # What could not be told before is tested again.
            parked = (
                n.id for n in state.nodes.values() if n.status is NodeStatus.RECOVERY_REQUIRED
            )
            return (*_nodes_of_task(state, event), *parked)
        case ev.TaskEvent():
            return _nodes_of_task(state, event)
        case ev.NodeChanged() if state.nodes[event.node_id].lets_others_follow:
            # One that has a task already, from its approval node, may be waiting on that task.
            later = map(state.nodes.__getitem__, state.the_run().dependents.get(event.node_id, ()))
            return (event.node_id, *(node.id for node in later if node.task_ids or node.doomed))
        case ev.NodeEvent():
            return (event.node_id,)
        case ev.RunFailing() | ev.RunCancelled() | ev.RunAbandoned() | ev.RunRetried():
            return state.nodes
        case ev.GraphClosed() if state.the_run().is_program:
            # Whatever a changed body no longer reaches is withdrawn.
            return [node.id for node in state.nodes.values() if node.status in ACTIVE]
        case _:
            return ()


def _nodes_of_task(state: State, event: ev.Event) -> tuple[str, ...]:
    node = state.node_of(state.tasks[event.task_id]) if isinstance(event, ev.TaskEvent) else None
    if node is None:
        return ()
    gate = node.plan.gate if isinstance(node.plan, Operation) else None
    return (gate, node.id) if gate else (node.id,)
