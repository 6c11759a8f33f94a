"""Runs that come from a workflow: planning one, finding its code, and reading its end."""

from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

from msgspec import json

from melra.core.state import State
from melra.core.values import Program
from melra.engine.planner import plan_program
from melra.engine.runtime import Runtime
from melra.errors import Conflict, StepFailed, UsageError
from melra.log.stream import Stream
from melra.pipeline.declaration import Declared
from melra.pipeline.decorators import WORKFLOWS
from melra.pipeline.records import Arguments
from melra.pipeline.values import codec, exceptions

# The very function that each unfinished run was given, which matters when names are reused.
_GIVEN: WeakKeyDictionary[Runtime, dict[str, Declared]] = WeakKeyDictionary()


def plan(
    runtime: Runtime,
    workflow: Declared,
    arguments: Arguments,
    run_id: str | None,
    *,
    unattended: bool = False,
) -> Stream:
    """A known `run_id` with the same workflow and arguments gives that run, as it now stands."""
    program = Program(json.encode(arguments), workflow.source)
    stream = plan_program(runtime, workflow.name, program, run_id, unattended=unattended)
    run = stream.state.run
    if run is None or run.created.program is None or run.created.name != workflow.name:
        other = f"a run of {run.created.name}" if run else "a task"
        raise Conflict("workflow_id_conflict", f"{stream.id} is the id of {other}; choose another")
    recorded = json.decode(run.created.program.arguments)
    if argument := workflow.signature.difference(recorded, arguments):
        raise Conflict(
            "workflow_id_conflict",
            f"run {stream.id} of {workflow.name} was begun with a different argument `{argument}`. "
            "Give the same arguments to continue it, or choose another id",
        )
    _GIVEN.setdefault(runtime, {})[stream.id] = workflow
    return stream


def workflow_of(runtime: Runtime, state: State) -> Declared:
    created = state.the_run().created
    assert created.program is not None
    given = _GIVEN.get(runtime, {}).get(state.id)
    return given or WORKFLOWS.find(created.name, created.program.source)


def loaded_workflow(runtime: Runtime, state: State) -> Declared | None:
    with suppress(UsageError):
        return workflow_of(runtime, state) if state.the_run().is_program else None
    return None


def forget(runtime: Runtime, run_id: str) -> None:
    _GIVEN.get(runtime, {}).pop(run_id, None)


def result_of(state: State, workflow: Declared | None) -> Any:
    stored = state.the_run().result
    tree, label = None if stored is None else json.decode(stored), state.the_run().created.name
    if workflow:
        return workflow.signature.decode_result(tree, label)
    return codec.decode(tree, codec.NO_CLASSES, f"the result of {label}, whose code is not loaded,")


def failure_of(state: State, workflow: Declared | None) -> Exception:
    """The exception that failed the run, rebuilt from the log."""
    run = state.the_run()
    if run.failure and run.failure.exception:
        return exceptions.rebuild(
            json.decode(run.failure.exception), workflow.module if workflow else ""
        )
    assert run.error is not None
    return StepFailed(run.error.message, code=run.error.code)
