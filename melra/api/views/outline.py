"""A run's parts as they are shown: little of each for the graph, and more in a list."""

from collections import Counter

from msgspec import json

from melra.api.parts import Group, Item, Part, Single, outermost_id, parts_of
from melra.api.views.call_order import call_order
from melra.api.views.graph import declared_sources
from melra.api.views.tasks import request_view
from melra.core.machines.node import NodeStatus
from melra.core.machines.task import TaskStatus
from melra.core.plan import Call, Loop
from melra.core.state import State
from melra.shown import Json, present, timestamp

_MAX_TEXT_CHARS = 300
_UNTROUBLED = (NodeStatus.VERIFIED_COMPLETE, NodeStatus.PENDING, NodeStatus.SKIPPED)


def outline_view(state: State) -> Json:
    parts = parts_of(state)
    edges = {
        (outermost_id(source), outermost_id(node.id)): kind
        for node in state.nodes.values()
        for source, kind in declared_sources(node.plan, node.terms).items()
    }
    if state.the_run().is_program:
        edges |= dict.fromkeys(call_order(parts), "then")
    return {
        "parts": list(map(box_view, parts)),
        "edges": [(*ends, kind) for ends, kind in edges.items()],
        "nodeCount": len(state.nodes),
    }


def box_view(part: Part) -> Json:
    view: Json = {"id": part.id, "type": part.kind, "status": part.status}
    if (members := part.members()) is not None:
        view["counts"] = Counter(str(each.status) for each in members)
    elif isinstance(part, Single) and isinstance(part.node.plan, Loop):
        view["iterations"] = part.node.iteration - (not part.node.lanes_done)
    return view


def row_view(part: Part, holder_id: str) -> Json:
    view, (start, end) = box_view(part), part.stretch
    gravest = None if view["status"] in _UNTROUBLED else part.gravest()
    error = gravest and gravest.error()
    tasks = gravest.tasks() if gravest else []
    unapproved = (task.id for task in tasks if task.status is TaskStatus.AWAITING_APPROVAL)
    return view | present(
        name=part.name_in(holder_id),
        at=gravest.name_in(part.id) if gravest and gravest is not part else None,
        error=error and _cut(str(error)),
        toApprove=next(unapproved, None),
        startedAt=start and timestamp(start),
        endedAt=start and end and timestamp(end),
    )


def arguments_view(part: Part) -> Json:
    """Not redacted. A workflow's own are not recorded, so it has those of its first step."""
    if isinstance(part, Item):
        return {"arguments": _cut(part.plan.items[part.index].decode())}
    nodes = (
        part.nodes if isinstance(part, Group) else [part.node] if isinstance(part, Single) else []
    )
    for plan in (node.plan for node in nodes if isinstance(node.plan, Call)):
        operation = request_view(plan.lane(0)[0])["operation"]
        if (given := operation.get("kwargs")) is not None:
            pairs = (f"{name}={json.encode(value).decode()}" for name, value in given.items())
            return {"arguments": _cut(", ".join(pairs))}
    return {}


def _cut(text: str) -> str:
    return text if len(text) <= _MAX_TEXT_CHARS else f"{text[:_MAX_TEXT_CHARS]}…"
