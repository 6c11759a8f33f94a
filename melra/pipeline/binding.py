"""Finding the function for a program's node when the scheduler, and not the body, comes to it.

That is for undoing, and for settling doubt in a run that has stopped.
"""

from msgspec import json

from melra.core.plan import Compensation
from melra.core.state import Node, State
from melra.effects.python.adapter import PythonAdapter, PythonOperation
from melra.engine.subject import Subject
from melra.errors import UsageError
from melra.pipeline import requests
from melra.pipeline.callee import Callee, Given
from melra.pipeline.decorators import STEPS
from melra.pipeline.records import recorded_call
from melra.pipeline.replay import Replay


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
    name, arguments = recorded_call(call.plan.lanes[0][0]) or ("", {})
    step, program = replay.mutations.get(call.id), state.the_run().created.program
    if step is None:
        step = STEPS.find(name, program.source if program else None)
        if any(each.name == name and each is not step for each in replay.mutations.values()):
            message = f"{name} is declared more than once, and the body no longer calls {call.id}"
            raise UsageError("code_ambiguous", f"{message}; restore that call")

    def copies() -> Given:
        if call is node:
            return step.signature.decode(arguments, node.id)
        return (requests.result_of(step, state, call),), {}

    if (runs := step if call is node else step.undo) is None:
        raise UsageError("code_not_loaded", f"{call.id} was recorded with an undo; put that back")
    return Callee(runs, node.id, copies, replay.owner.runtime.loop, called_by_body=True)


def _without_code(replay: Replay, stored: bytes, missing: UsageError) -> Subject:
    """It cannot be dispatched, and its doubt cannot be settled; each says why."""

    def find(operation: PythonOperation) -> Callee:
        raise missing

    owner = replay.owner
    return requests.bare_subject(owner, json.decode(stored)["goal"], stored, PythonAdapter(find))
