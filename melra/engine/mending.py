"""Matching a second reading of a table with the first, for a retry."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from melra.core.batches import name_of
from melra.core.machines.task import TaskStatus
from melra.core.plan import Earlier, ForEach, Rewind
from melra.core.state import Node, State
from melra.core.task import Task
from melra.errors import MelraError


class Item(NamedTuple):
    line: int  # 0 unless it is from a file
    value: bytes
    key: str

    @property
    def identity(self) -> str | bytes:
        return self.key or self.value


_Identity = tuple[str | bytes, int]  # with how many equal ones have come so far


class Mending:
    """Each item keeps its lane, and one that is new gets the next."""

    def __init__(self, state: State, node: Node, plan: ForEach, reading: list[Item]) -> None:
        self._node, self._plan, self._were_dropped = node, plan, set(plan.dropped)
        self._changes = _changes_by_lane(state, node)
        self._fresh = dict(zip(_identities(reading), reading, strict=True))
        before = list(_items_in(plan))
        self.items, not_begun = before[: len(node.lanes)], before[len(node.lanes) :]
        self.dropped, self.earlier, self.rewinds = list[int](), list(plan.earlier), list[Rewind]()

        # Of equal rows with no key, those that are still there stand for those that have landed.
        lanes = sorted(
            node.lanes, key=lambda at: (not self._has_landed(at), at in self._were_dropped)
        )
        identities = list(_identities([self.items[at] for at in lanes]))
        pairs = list(zip(lanes, identities, strict=True))
        gone = [at for at, each in pairs if self._has_landed(at) and each not in self._fresh]
        known = {*identities, *((item.identity, 1) for item in not_begun)}
        if gone and (new := next((v for k, v in self._fresh.items() if k not in known), None)):
            raise _may_be_a_repeat(plan, gone[0], new)
        for index, identity in pairs:
            if self._keeps_its_lane(index, self._fresh.get(identity)):
                self._fresh.pop(identity, None)
            else:
                self.dropped.append(index)
        self.items += self._fresh.values()

    def _keeps_its_lane(self, index: int, now: Item | None) -> bool:
        lane, old = self._node.lanes[index], self.items[index]
        is_same = now is not None and now.value == old.value
        if lane.status is TaskStatus.VERIFIED_SUCCESS:
            # One that was skipped or dropped needs a lane that has not ended.
            return self._has_landed(index) or (is_same and index not in self._were_dropped)
        if now is None or lane.task_id:  # A change that fell short stays as it was made.
            return now is not None
        changes = self._changes.get(index, [])
        last = next((t for t in reversed(changes) if t.status is TaskStatus.VERIFIED_SUCCESS), None)
        if last is None and (not self._plan.finishes or (changes and not is_same)):
            # A new lane takes its place in the table's order, and leaves an undo the old row.
            return False
        if lane.step and not is_same:
            # What was read since its last change may have been read for the old row.
            step = last.place.step + 1 if last and last.place else 0
            self.rewinds.append(Rewind(index, step, last.id if last else None))
            self.earlier += [Earlier(index, step, old.value)] * bool(step)
        self.items[index] = now
        return True

    def _has_landed(self, index: int) -> bool:
        """In whole or in part."""
        lane = self._node.lanes[index]
        if lane.status is TaskStatus.VERIFIED_SUCCESS and index not in self._were_dropped:
            return lane.last_success is not None
        statuses = [task.status for task in self._changes.get(index, ())]
        return bool(lane.task_id) or TaskStatus.VERIFIED_SUCCESS in statuses


def _changes_by_lane(state: State, node: Node) -> dict[int, list[Task]]:
    """Those that may have had an effect, in the lanes that did not come to their end."""
    assert isinstance(node.plan, ForEach)
    done = {at for at, lane in node.lanes.items() if lane.status is TaskStatus.VERIFIED_SUCCESS}
    done.difference_update(node.plan.dropped)
    changes: dict[int, list[Task]] = {}
    for task in map(state.task, node.task_ids):
        if task.place and task.place.lane not in done and not task.is_read and task.may_have_acted:
            changes.setdefault(task.place.lane, []).append(task)
    return changes


def _items_in(plan: ForEach) -> Iterator[Item]:
    for index, value in enumerate(plan.items):
        line, key = plan.lines[index] if plan.lines else 0, plan.keys[index] if plan.keys else ""
        yield Item(line, value, key)


def _identities(items: list[Item]) -> Iterator[_Identity]:
    seen = Counter[str | bytes]()
    for item in items:
        seen[item.identity] += 1
        yield item.identity, seen[item.identity]


def _may_be_a_repeat(plan: ForEach, gone: int, new: Item) -> MelraError:
    what = "its key" if plan.keys else "it"
    return MelraError(
        "table_changed",
        f"the row that was {name_of(plan, gone, exact=False)} has landed, and is no longer there "
        f"as it was. {f'Line {new.line}' if new.line else 'Another item'} is new, and could be the "
        f"same, so nothing was sent. Put {what} back as it was, and retry",
    )
