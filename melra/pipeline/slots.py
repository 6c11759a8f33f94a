"""The concurrency of a map of an async workflow.

Its items are coroutines of the body, which must not see what a replay could not. So the limit is
kept outside the body, on their calls, and an item hears from the log when it may begin.
"""

from collections import deque
from typing import TYPE_CHECKING

from melra.core.commands import EndMap
from melra.engine.jobs import Job

if TYPE_CHECKING:
    from melra.pipeline.async_body import Awaited
    from melra.pipeline.scope import Scope


class ItemSlots:
    """An item holds one from its first call until it ends, or waits for a person or for long."""

    def __init__(self, count: int) -> None:
        self.holders: set[Scope] = set()
        self.count = count
        self.resuming, self.beginning = deque["Awaited"](), deque["Awaited"]()

    def next_call(self) -> "Awaited | None":
        queue = self.resuming or self.beginning
        return queue.popleft() if queue and len(self.holders) < self.count else None


class SlotWait:
    """What an item awaits before it begins."""

    is_cancelled, wake_at = False, None

    ends_with_its_body = False

    def __init__(self, item: "Scope") -> None:
        self.id, self.scope, self.ended = f"{item.path}/(wait for a slot)", item, False

    def find_end(self) -> bool:
        self.ended = True
        return True

    def give_up(self) -> None:
        pass

    def overtaken(self) -> None:
        pass

    def follow(self) -> Job[None]:
        self.ended = bool((yield self.scope.replay.owner.commit(EndMap(self.id))))

    def result(self) -> None:
        pass


class SlotQueues:
    """The calls of one body that wait for slots."""

    def __init__(self) -> None:
        self._crowded: dict[ItemSlots, None] = {}

    def admit(self, calls: list["Awaited"]) -> list["Awaited"]:
        """Gives those that may start now, among these and the ones that have waited."""
        admitted = [call for call in calls if self._take(call, is_next=False)]
        while call := next(filter(None, map(ItemSlots.next_call, self._crowded)), None):
            if self._take(call, is_next=True):
                admitted.append(call)
        self._crowded = {each: None for each in self._crowded if each.resuming or each.beginning}
        return admitted

    def break_deadlock(self) -> list["Awaited"]:
        """For a body at rest, whose holders may be waiting for a lock that a queued item has."""
        queue = next((each.resuming for each in self._crowded if each.resuming), None)
        return [queue.popleft()] if queue else []

    def _take(self, call: "Awaited", *, is_next: bool) -> bool:
        for item in () if call.ended else reversed([*call.scope.outwards()]):
            if (slots := item.slots) and item not in slots.holders:
                # An item that is under way goes ahead of those that have not begun.
                begins = isinstance(call, SlotWait) and item is call.scope
                if len(slots.holders) >= slots.count or (begins and not is_next):
                    (slots.beginning if begins else slots.resuming).append(call)
                    self._crowded[slots] = None
                    return False
                slots.holders.add(item)
        return True


def take_free_slots(scope: "Scope") -> None:
    for item in scope.outwards():
        if item.slots and len(item.slots.holders) < item.slots.count:
            item.slots.holders.add(item)


def give_up_slots(scope: "Scope") -> None:
    for item in scope.outwards():
        if item.slots:
            item.slots.holders.discard(item)
