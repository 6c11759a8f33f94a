"""Which of a Python workflow's calls came after which, as far as its log tells."""

from collections.abc import Iterator, Sequence
from heapq import heappop, heappush

from melra.api.parts import Group, Single
from melra.core.machines.node import ACTIVE
from melra.core.state import Node


def call_order(parts: Sequence[Single | Group]) -> Iterator[tuple[str, str]]:
    """Pairs of ids, of which the first had ended when the second began.

    A call follows those that have ended with nothing after them yet, as it does after a `gather`.
    If there are none, it follows the last to end, which is what woke the body. It looks in its own
    workflow first, so that workflows which run side by side each have a line of their own. Calls
    that overlap are never joined, and there are at most two pairs for each call.
    """
    under_way: list[tuple[int, str]] = []
    last_in: dict[str, str] = {}  # these two are by scope, and take in the scopes within it
    unfollowed: dict[str, dict[str, None]] = {}
    calls = {p.id: p.nodes if isinstance(p, Group) else [p.node] for p in parts}
    calls = {name: nodes for name, nodes in calls.items() if not nodes[0].is_compensation}
    last_begun = {s: its[0].added_sequence for name, its in calls.items() for s in _scopes_of(name)}
    for name, nodes in calls.items():
        while under_way and under_way[0][0] < nodes[0].added_sequence:
            at, ended = heappop(under_way)
            for scope in _scopes_of(ended):
                last_in[scope] = ended
                unfollowed.setdefault(scope, {})[ended] = None
                if last_begun[scope] > at:
                    break  # That workflow went on, so nothing outside it heard of this.
        if (nearest := next(filter(last_in.__contains__, _scopes_of(name)), None)) is not None:
            for earlier in list(unfollowed[nearest]) or [last_in[nearest]]:
                yield earlier, name
                for scope in _scopes_of(earlier):
                    unfollowed.get(scope, {}).pop(earlier, None)
        if end := _end_of(nodes):
            heappush(under_way, (end, name))


def _scopes_of(call_id: str) -> Iterator[str]:
    """From the innermost to the body's own, which is empty."""
    while call_id:
        yield (call_id := call_id.rpartition("/")[0])


def _end_of(nodes: Sequence[Node]) -> int | None:
    ends = [0 if node.status in ACTIVE else node.finished_sequence for node in nodes]
    return max(ends) if all(ends) else None
