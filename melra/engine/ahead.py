"""Which of a run's requests are still to come, and in what order."""

from collections.abc import Iterator

from melra.core import undoing
from melra.core.machines.task import UNSTARTED, TaskStatus
from melra.core.plan import Compensation, Condition, ForEach, Loop
from melra.core.state import Node, State
from melra.core.task import Task
from melra.core.values import Place


def nodes_in_order(state: State) -> list[Node]:
    """As they are written, but that each comes after all that it waits for, and before its undo.

    In a run that is being undone, the last comes first.
    """
    undos: dict[str, list[Node]] = {}
    for node in state.nodes.values():
        if isinstance(node.plan, Compensation):
            undos.setdefault(node.plan.target, []).append(node)
    ordered: dict[str, Node] = {}
    left = [node for node in reversed(state.nodes.values()) if not node.is_compensation]
    while left:
        node = left[-1]
        before = (state.nodes[name] for name in (*node.plan.depends_on, *node.terms.after))
        if earlier := [n for n in before if n.id not in ordered and not n.is_compensation]:
            left += reversed(earlier)
        else:
            ordered.setdefault(node.id, left.pop())
    forward = reversed(ordered.values()) if state.the_run().ending else ordered.values()
    return [each for node in forward for each in (node, *undos.get(node.id, ()))]


def places_left(state: State, node: Node) -> Iterator[Place]:
    """Of a node that has no items."""
    plan = node.plan
    goes_round = isinstance(plan, Loop) and node.iteration < plan.max_iterations
    for lane, requests in enumerate(plan.lanes):
        if isinstance(plan, Condition) and node.lanes and lane not in node.lanes:
            continue
        places = (Place(node.id, lane, step) for step in range(len(requests)))
        yield from (each for each in places if goes_round or _is_ahead(state, each))


def items_left(state: State, node: Node, batch: ForEach, step: int) -> list[int]:
    """`node` is that for_each, or an undo of its items."""
    if isinstance(node.plan, Compensation) and state.the_run().ending:
        done = (each.place for each in undoing.changes(state, node.plan))
        items = list(dict.fromkeys(place.lane for place in done if place))
    else:
        items = sorted(set(range(len(batch.items))).difference(batch.dropped))
    return [at for at in items if _is_ahead(state, Place(node.id, at, step))]


def unstarted_task(state: State, place: Place) -> Task | None:
    lane = state.nodes[place.node].lanes.get(place.lane)
    task = state.tasks[lane.task_id] if lane and lane.task_id else None
    return task if task and task.place == place and task.status in UNSTARTED else None


def _is_ahead(state: State, place: Place) -> bool:
    if (lane := state.nodes[place.node].lanes.get(place.lane)) is None:
        return True
    if lane.status in (TaskStatus.VERIFIED_SUCCESS, TaskStatus.FAILED):
        return False
    is_unstarted = lane.task_id is None or unstarted_task(state, place) is not None
    return place.step > lane.step or (place.step == lane.step and is_unstarted)
