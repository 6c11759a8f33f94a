"""Finding the function for a program's node when the driver, and not the body, comes to it.

That is for undoing, and for settling doubt in a run that has stopped.
"""

from msgspec import json
from msgspec.structs import replace

from melra.core.plan import Compensation
from melra.core.state import Node, State
from melra.core.values import CallShape
from melra.effects.python.adapter import PythonAdapter
from melra.effects.python.callee import Callee
from melra.effects.python.declaration import DeclaredStep
from melra.effects.python.functions import STEPS
from melra.effects.python.signature import Given
from melra.engine.prepared import PreparedRequest, PreparedStep, request_naming
from melra.errors import UsageError
from melra.pipeline import programs
from melra.pipeline.records import as_given, recorded_call, result_of
from melra.pipeline.replay import Replay


def prepare(replay: Replay, stored: bytes, node_id: str | None) -> PreparedRequest:
    if node_id is None or recorded_call(stored) is None:
        return PreparedRequest.at_node(replay.owner, stored, node_id)
    try:
        with replay.owner.locked as state:
            callee = _callee(replay, state, state.nodes[node_id])
    except UsageError as missing:
        # It cannot be dispatched, and its doubt cannot be settled; each says why.
        request, owner = request_naming(json.decode(stored)["goal"]), replay.owner
        prepared = PreparedRequest.of(owner.runtime, request, owner.workspace)
        return replace(prepared, stored=stored, adapter=PythonAdapter(missing))
    return PreparedStep.of_call(replay.owner, callee, stored)


def _callee(replay: Replay, state: State, node: Node) -> Callee:
    call = state.nodes[node.plan.target] if isinstance(node.plan, Compensation) else node
    stored = call.plan.lanes[0][0]
    name, arguments = recorded_call(stored) or ("", {})
    step = replay.mutations.get(call.id) or _declared_step(replay, state, call.id, name)

    def copies(shape: CallShape | None) -> Given:
        if call is node:
            return step.signature.decode(arguments, node.id, shape)
        return (result_of(step, state, call),), {}

    if (runs := step if call is node else step.undo) is None:
        raise UsageError("code_not_loaded", f"{call.id} was recorded with an undo; put that back")
    shape = given.shape if call is node and (given := as_given(stored)) else None
    keys = replay.owner.runtime.journal.keys
    return Callee(runs, node.id, copies, True, shape, runs.is_coroutine, keys=keys)


def _declared_step(replay: Replay, state: State, call_id: str, name: str) -> DeclaredStep:
    """For a call that the body no longer makes, or whose body is not loaded."""
    runtime, recorded = replay.owner.runtime, state.sources[0]
    beside = programs.own_file(runtime, state, STEPS.by_file(name))
    if beside is None and programs.loaded_workflow(runtime, state) is None:
        # With no sign of the run's own code, a step of that name may be any project's.
        message = f"the code of {call_id} is not loaded; add --app {recorded.path}"
        raise UsageError("code_not_loaded", message)
    step = STEPS.find(name, beside)
    declared_again = any(
        each.name == name and each is not step for each in replay.mutations.values()
    )
    if declared_again or step.needs_self:
        why = "a method" if step.needs_self else "declared more than once"
        message = f"{name} is {why}, and the body no longer calls {call_id}; restore that call"
        raise UsageError("code_ambiguous", message)
    return step
