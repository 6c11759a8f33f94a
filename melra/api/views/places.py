"""What people call the place of a task."""

from melra.core.batches import name_of
from melra.core.plan import Parallel
from melra.core.state import State
from melra.core.task import Task
from melra.core.values import Place
from melra.engine.approved import batch_of


def lane_name(state: State, place: Place, *, exact: bool) -> str | None:
    """Its item or its branch, if its node has those."""
    if place.node not in state.nodes:
        return None
    if (batch := batch_of(state, place.node)) and place.lane < len(batch.items):
        return name_of(batch, place.lane, exact=exact)
    return str(place.lane) if isinstance(state.nodes[place.node].plan, Parallel) else None


def place_of(state: State, task: Task, *, exact: bool) -> str:
    """Its node, with its item or branch if it has one."""
    if (place := task.place) is None:
        return ""
    return place_name(place.node, lane_name(state, place, exact=exact))


def place_name(node_id: str, lane: str | None) -> str:
    return node_id if lane is None else f"{node_id}[{lane}]"
