"""Finding the function for a program's node when the scheduler, and not the body, comes to it.

That is for undoing, and for settling doubt in a run that has stopped.
"""

from msgspec import json

from melra.core.plan import Compensation
from melra.core.state import Node, State
from melra.core.values import CallShape
from melra.effects.python.adapter import PythonAdapter, PythonOperation
from melra.engine.subject import Subject
from melra.errors import UsageError
from melra.pipeline import programs, requests
from melra.pipeline.callee import Callee
from melra.pipeline.declaration import DeclaredStep
from melra.pipeline.decorators import STEPS
from melra.pipeline.records import as_given, recorded_call
from melra.pipeline.replay import Replay
from melra.pipeline.signature import Given


def bind(replay: Replay, stored: bytes, node_id: str | None) -> Subject | None:
    if node_id is None or recorded_call(stored) is None:
        return None
    try:
        with replay.owner.state() as state:
            callee = _callee(replay, state, state.nodes[node_id])
    except UsageError as missing:
        return _without_code(replay, stored, missing)
    return requests.subject_of(replay.owner, callee, stored)


def _callee(replay: Replay, state: State, node: Node) -> Callee:
    call = state.nodes[node.plan.target] if isinstance(node.plan, Compensation) else node
    stored = call.plan.lanes[0][0]
    name, arguments = recorded_call(stored) or ("", {})
    step = replay.mutations.get(call.id) or _declared_step(replay, state, call.id, name)

    def copies(shape: CallShape | None) -> Given:
        if call is node:
            return step.signature.decode(arguments, node.id, shape)
        return (requests.result_of(step, state, call),), {}

    if (runs := step if call is node else step.undo) is None:
        raise UsageError("code_not_loaded", f"{call.id} was recorded with an undo; put that back")
    shape = given.shape if call is node and (given := as_given(stored)) else None
    # Not the replay's loop, which may have ended with its body.
    loop = replay.owner.runtime.loop
    return Callee(runs, node.id, copies, loop, called_by_body=True, shape=shape)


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


def _without_code(replay: Replay, stored: bytes, missing: UsageError) -> Subject:
    """It cannot be dispatched, and its doubt cannot be settled; each says why."""

    def find(operation: PythonOperation) -> Callee:
        raise missing

    owner = replay.owner
    return requests.bare_subject(owner, json.decode(stored)["goal"], stored, PythonAdapter(find))
