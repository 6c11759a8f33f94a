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
        case ev.TaskEvent():
            node = state.node_of(state.tasks[event.task_id])
            if node is None:
                return ()
            gate = node.plan.gate if isinstance(node.plan, Operation) else None
            return (gate, node.id) if gate else (node.id,)
        case ev.NodeChanged(status=NodeStatus.VERIFIED_COMPLETE):
            # One that has a task already, from its approval node, may be waiting on that task.
            unblocked = state.the_run().dependents.get(event.node_id, ())
            return [name for name in unblocked if state.nodes[name].task_ids]
        case ev.NodeEvent():
            return (event.node_id,)
        case ev.RunFailing() | ev.RunCancelled() | ev.RunAbandoned():
            return state.nodes
        case ev.GraphClosed() if state.the_run().is_program:
            # Whatever a changed body no longer reaches is withdrawn.
            return [node.id for node in state.nodes.values() if node.status in ACTIVE]
        case _:
            return ()
