"""A `for_each` whose items fail alone: when it has ended, and what went wrong in it."""

from typing import NamedTuple

from melra.core.machines.task import TaskStatus
from melra.core.plan import ForEach
from melra.core.state import Node, State
from melra.core.values import Fault

# As for any other value that an expression has put into a text.
_MAX_SHOWN_KEY_CHARS = 7
_MAX_CAUSES, _MAX_NAMES = 5, 10


class Failures(NamedTuple):
    cause: Fault
    items: list[int]


def is_under_way(node: Node) -> bool:
    """Whether it is to finish its items, and has some left."""
    if not (isinstance(node.plan, ForEach) and node.plan.finishes):
        return False
    ended = node.tally.get(TaskStatus.VERIFIED_SUCCESS, 0) + node.tally.get(TaskStatus.FAILED, 0)
    return node.unprepared or ended < len(node.plan.items)


def name_of(plan: ForEach, index: int, *, exact: bool) -> str:
    """Its key, or else its line in a table, or its position."""
    key = plan.keys[index] if plan.keys else ""
    if key and (exact or len(key) <= _MAX_SHOWN_KEY_CHARS):
        return key
    return f"line {plan.lines[index]}" if plan.lines else f"item {index}"


def failures(state: State, node: Node) -> list[Failures]:
    """By cause, the commonest first."""
    by_cause: dict[str, Failures] = {}
    for index, lane in node.lanes.items():
        if lane.status is TaskStatus.FAILED and (error := state.task(lane.task_id or "").error):
            # What follows a semicolon is a remedy or a proof, and may differ from item to item.
            cause = error.reworded(lambda said: said.partition("; ")[0])
            by_cause.setdefault(cause.message, Failures(cause, [])).items.append(index)
    return sorted(by_cause.values(), key=lambda each: -len(each.items))


def summary(state: State, node: Node, plan: ForEach) -> Fault:
    found = failures(state, node)

    def told(*, exact: bool) -> str:
        causes = []
        for cause, items in found[:_MAX_CAUSES]:
            names = [name_of(plan, index, exact=exact) for index in items[:_MAX_NAMES]]
            listed = ", ".join(names + ["..."] * (len(items) > _MAX_NAMES))
            causes.append(f"{(cause.revealed() if exact else cause).message} ({listed})")
        causes += ["other causes"] * (len(found) > _MAX_CAUSES)
        total = len(plan.items) - len(plan.dropped)
        return f"{node.tally[TaskStatus.FAILED]:,} of {total:,} items failed: {'; '.join(causes)}"

    shown, exact = told(exact=False), told(exact=True)
    return Fault("items_failed", shown, exact=exact if exact != shown else None)
