"""Which of a Python workflow's calls came after which, as far as its log tells."""

from collections.abc import Iterator, Sequence
from heapq import heappop, heappush

from melra.api.parts import Group, Single
from melra.core.machines.node import ACTIVE
from melra.core.state import Node


def call_order(parts: Sequence[Single | Group]) -> Iterator[tuple[str, str]]:
    """Pairs of ids, of which the first had ended when the second began.

    A call follows those that have ended with nothing after them yet, as it does after a `gather`.
    If there are none, it follows the last to end, which is what woke the body. So calls that
    overlap are never joined, and there are at most two pairs for each call.
    """
    under_way: list[tuple[int, str]] = []
    last_in: dict[str, str] = {}  # by scope, the call that ended last
    unfollowed: dict[str, list[str]] = {}  # by scope
    last = None
    for part in parts:
        nodes = part.nodes if isinstance(part, Group) else [part.node]
        if nodes[0].is_compensation:
            continue
        while under_way and under_way[0][0] < nodes[0].added_sequence:
            _, last = heappop(under_way)
            last_in[_scope_of(last)] = last
            unfollowed.setdefault(_scope_of(last), []).append(last)
        if (scope := _scope_of(part.id)) and scope in last_in:
            # Workflows that run side by side each have a line of their own.
            within = [each for each in unfollowed if f"{each}/".startswith(f"{scope}/")]
            earlier = [name for each in within for name in unfollowed.pop(each)] or [last_in[scope]]
        else:
            earlier = [name for names in unfollowed.values() for name in names]
            unfollowed.clear()
        yield from ((each, part.id) for each in earlier or filter(None, [last]))
        if end := _end_of(nodes):
            heappush(under_way, (end, part.id))


def _scope_of(call_id: str) -> str:
    return call_id.rpartition("/")[0]


def _end_of(nodes: Sequence[Node]) -> int | None:
    ends = [0 if node.status in ACTIVE else node.finished_sequence for node in nodes]
    return max(ends) if all(ends) else None
