"""The one seam through which the engine is watched: by `-v`, and by crash tests, which die there.

An observer is given to `Runtime` in code. No request, file or environment variable can name one.
"""

from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import NamedTuple

from melra.core import events as ev
from melra.core.state import State


class Boundary(StrEnum):
    BEFORE_COMMIT = "before commit"
    AFTER_COMMIT = "after commit"
    BEFORE_DISPATCH = "before dispatch"
    AFTER_DISPATCH = "after dispatch"
    BEFORE_VERIFICATION = "before verification"  # reconciling counts as one
    AFTER_VERIFICATION = "after verification"


class Crossing(NamedTuple):
    """A commit that is shared is crossed once for each of its parts."""

    boundary: Boundary
    stream_id: str
    node_id: str | None
    records: Sequence[ev.Record] = ()


Observer = Callable[[Crossing], None]


def commit_crossing(boundary: Boundary, state: State, records: Sequence[ev.Record]) -> Crossing:
    return Crossing(boundary, state.id, _node_of(state, records[0].event), records)


def _node_of(state: State, event: ev.Event) -> str | None:
    match event:
        case ev.NodeAdded():
            return event.plan.id
        case ev.NodeEvent():
            return event.node_id
        case ev.TaskEvent() if (task := state.tasks.get(event.task_id)) and task.place:
            return task.place.node
        case _:
            return None
