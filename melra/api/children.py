"""Looking at a run's children, and theirs. Its cost is bounded, however many there are."""

from collections import deque
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

from melra.core.machines.node import WAITING as WAITING_NODES
from melra.core.machines.run import HALTED, WAITING, RunStatus
from melra.core.state import State
from melra.core.talking import awaited_children
from melra.errors import LogDamaged
from melra.log.journal import Journal
from melra.log.stream import Stream

MAX_CHILDREN_SHOWN = 100
_MAX_LOADED = 20
_STOPPED = (*WAITING, *HALTED)


class Children(NamedTuple):
    statuses: dict[str, str]  # of those that are shown; a parent is not told of every change
    loaded: list[Stream]  # that have begun and not ended, of any generation

    @property
    def states(self) -> list[State]:
        return [each.state for each in self.loaded]


def look_at_children(journal: Journal, state: State) -> Children:
    statuses, loaded = _statuses(journal, state), list[Stream]()
    left = deque(_under_way(state, statuses))
    for _ in range(_MAX_LOADED):
        if not left:
            break
        with suppress(LogDamaged):  # Its own `inspect` says so.
            if (stream := journal.stream(left.popleft())).state.run:
                loaded.append(stream)
                left += _under_way(stream.state, _statuses(journal, stream.state))
    return Children(statuses, loaded)


def children_shown(state: State) -> list[str]:
    """First those that it waits for, then others that have not ended."""
    run = state.the_run()
    told = (n for n in run.live_children if run.children[n].standing.status in _STOPPED)
    parts = (awaited_children(state), told, run.live_children, run.children)
    names = dict.fromkeys(chain.from_iterable(islice(p, MAX_CHILDREN_SHOWN) for p in parts))
    return list(islice(names, MAX_CHILDREN_SHOWN))


def statuses_awaited(state: State, children: Children) -> set[RunStatus]:
    """What it has stopped for: its own status, or those of the children that it waits for."""
    run, by_id = state.the_run(), {each.id: each for each in children.states}
    awaited = awaited_children(state)
    if run.halt or run.has_ended or run.can_proceed or not awaited:
        return {run.status}
    joins = {name for child in awaited for name in run.children[child].joins}
    own = (n for n in state.nodes.values() if n.status in WAITING_NODES and n.id not in joins)
    found = {RunStatus(node.status.value) for node in own}
    for name in awaited:
        told = {run.children[name].standing.status}
        found |= statuses_awaited(by_id[name], children) if name in by_id else told
    return found


def _statuses(journal: Journal, state: State) -> dict[str, str]:
    if not state.the_run().children:
        return {}
    with journal.read() as reader:
        rows = filter(None, map(reader.stream, children_shown(state)))
        return {row.id: row.status for row in rows if row.status}


def _under_way(state: State, statuses: dict[str, str]) -> list[str]:
    """Those that have stopped come first. One that runs may have a child that has."""
    run, awaited = state.the_run(), awaited_children(state)
    live = [
        name
        for name in statuses
        if name in run.live_children and (name in awaited or not run.children[name].is_detached)
    ]
    stopped = [name for name in live if statuses[name] in _STOPPED]
    return stopped + [name for name in live if statuses[name] == RunStatus.RUNNING]
