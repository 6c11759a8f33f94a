"""A run as a tree of parts, in which a map or a `for_each` is one part that holds its items.

A call's id says where it is: `ship#1[eu]/charge#2` is in the item `ship#1[eu]` of the map `ship#1`.
An item of a `for_each` is no node, and is named in the same way, by its position: `build[3]`.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import unquote

from melra.api.views.standing import node_standing, task_standing
from melra.core import batches
from melra.core.machines.node import NodeStatus
from melra.core.machines.task import UNSUCCESSFUL, TaskStatus
from melra.core.plan import ForEach
from melra.core.state import Node, State
from melra.core.task import Task
from melra.core.values import Fault
from melra.errors import NotFound

_UNDO = ":undo"
_KEY = re.compile(r"\[([^\]]*)\]")
_ITEM_ID = re.compile(r"(?P<node>[^\[]+)\[(?P<index>0|[1-9][0-9]{0,8})\]")
_N, _T = NodeStatus, TaskStatus
_UNFIT = ("answer_unfit", "result_unfit")
_NEEDING = (_N.AWAITING_APPROVAL, _T.WAITING_USER, _N.AWAITING_INPUT, *_UNFIT)
_WRONG = (_N.FAILED, "rejected")
_BUSY = (_N.RUNNING, _N.VERIFYING, _N.READY)
_CALM = (_N.PENDING, _N.COMPENSATED, _N.CANCELLED, _N.VERIFIED_COMPLETE, _N.SKIPPED)
# What has gone wrong leads a list. But a group has not failed while any of it goes on.
GRAVITY = {s: n for n, s in enumerate((_N.RECOVERY_REQUIRED, *_WRONG, *_NEEDING, *_BUSY, *_CALM))}
_SUMMING = {s: n for n, s in enumerate((_N.RECOVERY_REQUIRED, *_NEEDING, *_BUSY, *_WRONG, *_CALM))}
_AS_A_NODE = dict.fromkeys(UNSUCCESSFUL, _N.FAILED) | {
    _T.PLANNED: _N.READY,
    _T.CANCELLED: _N.CANCELLED,
    _T.VERIFIED_SUCCESS: _N.VERIFIED_COMPLETE,
}

Stretch = tuple[int | None, int | None]  # when it began and ended, if it has


@dataclass(slots=True)
class Part(ABC):
    state: State
    id: str

    @property
    @abstractmethod
    def kind(self) -> str: ...

    @property
    @abstractmethod
    def status(self) -> str:
        """A node's, or else its standing."""

    @property
    @abstractmethod
    def stretch(self) -> Stretch: ...

    def members(self) -> "Sequence[Part] | None":
        """None if it does not open."""
        return None

    def name_in(self, holder_id: str) -> str:
        """What tells it from the others there. For an item, that is its key as it was given."""
        if not holder_id:
            return self.id
        own = self.id.removesuffix(_UNDO).removeprefix(holder_id.removesuffix(_UNDO))
        if not (item := _KEY.fullmatch(own)):
            return own.removeprefix("/")
        return f"item {item[1]}" if item[1].isdigit() else unquote(item[1])

    def tasks(self) -> list[Task]:
        return []

    def error(self) -> Fault | None:
        tasks = self.tasks()
        return tasks[-1].error if tasks else None

    def gravest(self) -> "Part":
        """The part within it that does not open, and that most needs attention."""
        members = self.members()
        return min(members, key=lambda each: GRAVITY[each.status]).gravest() if members else self


@dataclass(slots=True)
class Single(Part):
    node: Node

    @property
    def kind(self) -> str:
        return self.node.plan.kind

    @property
    def status(self) -> str:
        return node_standing(self.state, self.node) or self.node.status

    @property
    def stretch(self) -> Stretch:
        return _start_of(self.state, self.node), self.node.ended_at

    def members(self) -> "Sequence[Item] | None":
        node, plan = self.node, self.node.plan
        if not isinstance(plan, ForEach) or node.unprepared:
            return None
        task_ids: dict[int, list[str]] = {}
        for task_id in node.task_ids:
            if place := self.state.tasks[task_id].place:
                task_ids.setdefault(place.lane, []).append(task_id)
        dropped = set(plan.dropped)
        return [
            Item(self.state, f"{node.id}[{index}]", node, plan, index, task_ids.get(index, ()))
            for index in range(len(plan.items))
            if index not in dropped
        ]

    def tasks(self) -> list[Task]:
        return [self.state.tasks[each] for each in self.node.task_ids]

    def error(self) -> Fault | None:
        return self.node.error or Part.error(self)


@dataclass(slots=True)
class Item(Part):
    """Of a `for_each`."""

    node: Node
    plan: ForEach
    index: int
    task_ids: Sequence[str]

    @property
    def kind(self) -> str:
        return "item"

    @property
    def status(self) -> str:
        lane = self.node.lanes.get(self.index)
        if lane and lane.status is _T.VERIFIED_SUCCESS:
            return _N.VERIFIED_COMPLETE if lane.last_success else _N.SKIPPED
        if lane and lane.task_id:
            task = self.state.tasks[lane.task_id]
            return task_standing(task) or _AS_A_NODE.get(task.status, task.status)
        return _N.READY if lane and self.node.ended_at is None else _N.PENDING

    @property
    def stretch(self) -> Stretch:
        if not (tasks := self.tasks()):
            return None, None
        has_ended = self.node.ended_at or self.status in (*_WRONG, *_CALM)
        return tasks[0].created_at, tasks[-1].updated_at if has_ended else None

    def name_in(self, holder_id: str) -> str:
        return batches.name_of(self.plan, self.index, exact=False)

    def tasks(self) -> list[Task]:
        return [self.state.tasks[each] for each in self.task_ids]


@dataclass(slots=True)
class Group(Part):
    """A map of a Python workflow, or one item of a workflow's map, or all that undoes either."""

    nodes: list[Node]

    @property
    def kind(self) -> str:
        return "item" if self.id.removesuffix(_UNDO).endswith("]") else "map"

    @property
    def status(self) -> str:
        statuses = {node_standing(self.state, node) or node.status for node in self.nodes}
        return min(statuses, key=_SUMMING.__getitem__)

    @property
    def stretch(self) -> Stretch:
        begun = [(at, n.ended_at or 0) for n in self.nodes if (at := _start_of(self.state, n))]
        if not begun:
            return None, None
        starts, ends = zip(*begun, strict=True)
        return min(starts), max(ends) if all(ends) else None

    def members(self) -> Sequence[Part]:
        start = len(self.id.removesuffix(_UNDO))
        return _grouped(self.state, self.nodes, start, "/" if self.kind == "map" else "[")


def parts_of(state: State) -> Sequence[Single | Group]:
    """Those that are in no other, in the order in which they were added."""
    return _grouped(state, state.nodes.values(), 0, "[")


def path_to(state: State, part_id: str) -> list[Part]:
    """The parts that hold it, from the outermost, and then itself."""
    path: list[Part] = []
    if (node := state.nodes.get(part_id)) and "[" not in part_id:
        return [Single(state, part_id, node)]
    if (item := _ITEM_ID.fullmatch(part_id)) and (node := state.nodes.get(item["node"])):
        members: Sequence[Part] = [Single(state, node.id, node)]
    else:
        members = parts_of(state)
    while found := next((each for each in members if _holds(each.id, part_id)), None):
        path.append(found)
        if found.id == part_id:
            return path
        members = found.members() or ()
    raise NotFound("node_not_found", f"that run has no node {part_id!r:.220}")


def leaves_of(parts: Iterable[Part]) -> Iterator[Part]:
    for part in parts:
        yield from leaves_of(members) if (members := part.members()) else [part]


def outermost_id(node_id: str) -> str:
    return _cut(node_id, 0, "[")


def _grouped(state: State, nodes: Iterable[Node], start: int, mark: str) -> list[Single | Group]:
    """Nodes whose ids are the same up to the first `mark` after `start` are one part."""
    parts: dict[str, Single | Group] = {}
    for node in nodes:
        if (part_id := _cut(node.id, start, mark)) == node.id:
            parts[part_id] = Single(state, part_id, node)
        elif isinstance(group := parts.get(part_id), Group):
            group.nodes.append(node)
        else:
            parts[part_id] = Group(state, part_id, [node])
    return list(parts.values())


def _start_of(state: State, node: Node) -> int | None:
    """A wait for an approval or a limit counts, though the node has not started."""
    task_ids = state.holder_of(node).task_ids
    starts = (node.started_at, state.tasks[task_ids[0]].created_at if task_ids else None)
    return min(filter(None, starts), default=None)


def _cut(node_id: str, start: int, mark: str) -> str:
    if (end := node_id.find(mark, start)) < 0:
        return node_id
    return node_id[:end] + _UNDO * node_id.endswith(_UNDO)


def _holds(holder_id: str, part_id: str) -> bool:
    stem = holder_id.removesuffix(_UNDO)
    is_within = part_id.startswith((f"{stem}[", f"{stem}/"))
    return holder_id == part_id or (is_within and (stem != holder_id) == part_id.endswith(_UNDO))
