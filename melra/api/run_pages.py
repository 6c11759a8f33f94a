"""What the page of one run asks for. No answer but the outline grows with the run."""

from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import NamedTuple

from melra.api.caller_scope import ViewerScope
from melra.api.children import look_at_children
from melra.api.exits import exits_of_node, exits_of_task
from melra.api.feed import Feed
from melra.api.overview import Overview
from melra.api.parts import GRAVITY, Group, Item, Part, Single, leaves_of, parts_of, path_to
from melra.api.read_only import ReadOnlyViews
from melra.api.views.outline import arguments_view, outline_view, row_view
from melra.api.views.runs import run_view
from melra.api.views.spans import spans_view
from melra.api.views.tasks import exit_view, task_view
from melra.api.views.waits import WAITING_TASKS
from melra.core.machines.task import TaskStatus
from melra.core.state import State
from melra.core.values import Place
from melra.errors import LogDamaged, NotFound
from melra.shown import Json, present, timestamp

_TASKS_OF_A_NODE = 3


class Order(StrEnum):
    GRAVITY = "gravity"
    START = "start"
    DURATION = "duration"


class Paging(NamedTuple):
    part_id: str  # whose members are wanted; if it is empty, the run's
    is_around: bool  # it is the page with that part which is wanted, whatever the offset
    order: Order
    offset: int
    limit: int
    status: str = ""
    search: str = ""


def outline(views: ReadOnlyViews, overview: Overview, viewer: ViewerScope, run_id: str) -> Json:
    with views.state(viewer.run_row(run_id).id) as state:
        children = look_at_children(viewer.runtime.journal, state)
        run = run_view(state, phrases=False, children=children, only=())
        view = outline_view(state) | present(
            run=run | views.standing(state), interruption=views.interruption(state)
        )
    # Outside its lock, or a parent's page and its child's could each wait for the other.
    return view | {"kin": _kin_view(overview, viewer, run)}


def details(views: ReadOnlyViews, viewer: ViewerScope, run_id: str, part_id: str) -> Json:
    """With its commands, and a few of its tasks: the newest, with those that succeeded last."""
    with views.state(viewer.run_row(run_id).id) as state:
        *holders, part = path_to(state, part_id)
        tasks = part.tasks()[::-1]
        tasks.sort(key=lambda task: task.status is TaskStatus.VERIFIED_SUCCESS)
        view, exits = row_view(part, holders[-1].id if holders else ""), []
        if isinstance(part, Single):
            view |= _node_view(viewer, state, part.id) | {"status": part.status}
            exits = exits_of_node(state, part.node)
        elif isinstance(part, Item) and tasks and tasks[0].status in WAITING_TASKS:
            exits = exits_of_task(state, tasks[0])
        elif isinstance(part, Group):
            view.pop("error", None)  # It is a member's, and is listed with that.
        return {
            "node": view,
            **present(nodeId=part.node.id if isinstance(part, Single | Item) else None),
            "holders": [each.id for each in holders],
            "taskCount": len(tasks),
            "tasks": [
                task_view(state, each, phrases=False) | views.standing_of_task(state, each)
                for each in tasks[:_TASKS_OF_A_NODE]
            ],
            "next": [exit_view(each, phrases=False) for each in exits],
        }


def members(
    views: ReadOnlyViews, viewer: ViewerScope, run_id: str, paging: Paging, *, reveal: bool = False
) -> Json:
    more = arguments_view if reveal else lambda part: {}
    return _page(views, viewer, run_id, paging, more)


def timeline(views: ReadOnlyViews, viewer: ViewerScope, run_id: str, paging: Paging) -> Json:
    journal = viewer.runtime.journal
    return _page(views, viewer, run_id, paging, lambda part: {"spans": spans_view(journal, part)})


def find(views: ReadOnlyViews, viewer: ViewerScope, run_id: str, search: str = "") -> Json:
    """The first part with that in its id, however deep it lies."""
    with views.state(viewer.run_row(run_id).id) as state:
        ids = (part.id for part in leaves_of(parts_of(state)))
        return present(id=next((each for each in ids if search.lower() in each.lower()), None))


def events(viewer: ViewerScope, run_id: str, after: int, limit: int) -> Json:
    """Each with the node that it, or its task, is about, and the lane in that."""
    entries = Feed(viewer.runtime.journal, viewer.run_row(run_id).id, after=after).read(limit)
    return {"events": [it.event | _place_view(it.place) for it in entries]}


def _page(
    views: ReadOnlyViews,
    viewer: ViewerScope,
    run_id: str,
    paging: Paging,
    more: Callable[[Part], Json],
) -> Json:
    now = viewer.runtime.journal.now()
    with views.state(viewer.run_row(run_id).id) as state:
        path = path_to(state, paging.part_id) if paging.part_id else []
        path = path[:-1] if paging.is_around else path
        holder_id, held = (path[-1].id, path[-1].members()) if path else ("", parts_of(state))
        parts = _chosen(held or (), holder_id, paging, now)
        wanted = (n for n, part in enumerate(parts) if part.id == paging.part_id)
        place = next(wanted, min(paging.offset, max(0, len(parts) - 1)))
        offset = place - place % paging.limit
        return {
            "parts": [
                row_view(part, holder_id) | more(part)
                for part in parts[offset : offset + paging.limit]
            ],
            "holders": [each.id for each in path],
            "offset": offset,
            "total": len(parts),
            "now": timestamp(now),
        }


def _chosen(parts: Sequence[Part], holder_id: str, paging: Paging, now: int) -> list[Part]:
    def rank(part: Part) -> int:
        if paging.order is Order.GRAVITY:
            return GRAVITY[part.status]
        start, end = part.stretch
        if start is None:
            return now
        return start if paging.order is Order.START else start - (end or now)

    if paging.status:
        parts = [part for part in parts if part.status == paging.status]
    if search := paging.search.lower():
        parts = [part for part in parts if search in part.name_in(holder_id).lower()]
    return sorted(parts, key=rank)


def _place_view(place: Place | None) -> Json:
    return {"nodeId": place.node, "lane": place.lane} if place else {}


def _node_view(viewer: ViewerScope, state: State, node_id: str) -> Json:
    children = look_at_children(viewer.runtime.journal, state)
    view: Json = run_view(state, phrases=False, children=children, only=[node_id])["nodes"][node_id]
    return {name: value for name, value in view.items() if name not in ("taskIds", "failures")}


def _kin_view(overview: Overview, viewer: ViewerScope, run: Json) -> Json:
    """Its relatives, in lists that have one or none for a parent and a source."""
    parent, source = run.get("parentId"), run.get("forkedFrom")
    kin = {
        "parents": [_relative(viewer, parent)] if parent else [],
        "sources": [source | _relative(viewer, source["id"])] if source else [],
        "children": run.get("children", []),
        "forks": [_relative(viewer, each) for each in run.get("forkedAs", ())],
    }
    return {name: its and overview.annotated(viewer, its) for name, its in kin.items()}


def _relative(viewer: ViewerScope, run_id: str) -> Json:
    """One that was pruned, or is somebody else's, has no name and no status."""
    journal = viewer.runtime.journal
    try:
        row = viewer.run_row(run_id)
        with journal.read() as reader:
            name = journal.run_created(reader, row)[0].name
    except (NotFound, LogDamaged):
        return {"id": run_id, "status": None}
    return {"id": run_id, "name": name, "status": row.status}
