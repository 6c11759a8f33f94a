"""The `Run` that Python is given."""

from typing import Any

from melra.core.machines.node import WAITING
from melra.core.state import State
from melra.core.talking import awaited_children
from melra.engine.runtime import Runtime
from melra.pipeline.programs import loaded_workflow
from melra.pipeline.run import Run


def snapshot_of(runtime: Runtime, state: State) -> Run[Any]:
    """With the children that it waits for and that need a person, as they are now."""
    joins = awaited_children(state) if state.the_run().live_children else {}
    waiting = (runtime.journal.stream(c) for c, node in joins.items() if node.status in WAITING)
    awaited = {each.id: snapshot_of(runtime, each.state) for each in waiting if each.state.run}
    return Run(state, loaded_workflow(runtime, state), awaited)
