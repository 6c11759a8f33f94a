"""Runs that come from a workflow: planning one, finding its code, and reading its end."""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from msgspec import json

from melra.core.events import RunCreated
from melra.core.machines.run import RunStatus
from melra.core.state import State
from melra.core.values import CallShape, Program, Source
from melra.effects.python.declaration import Declared
from melra.effects.python.functions import WORKFLOWS
from melra.effects.python.signature import Arguments
from melra.engine import provenance
from melra.engine.jobs import Job
from melra.engine.planner import plan_program
from melra.engine.repeats import Unfinished, unfinished_runs
from melra.engine.runtime import Runtime
from melra.errors import Conflict, StepFailed, UsageError
from melra.log.stream import Stream
from melra.pipeline import namesakes
from melra.values import codec, exceptions

# The very function that each unfinished run was given, which matters when names are reused.
_GIVEN: WeakKeyDictionary[Runtime, dict[str, Declared]] = WeakKeyDictionary()
_FAILED: WeakKeyDictionary[Runtime, dict[str, Declared]] = WeakKeyDictionary()
_FAILURES_KEPT = 256


def plan(
    runtime: Runtime,
    workflow: Declared,
    arguments: Arguments,
    run_id: str | None,
    *,
    shape: CallShape | None = None,
    unattended: bool = False,
) -> Job[Stream]:
    """A known `run_id` with the same workflow and arguments gives that run, as it now stands."""
    program = Program(json.encode(arguments), shape=shape)
    source = provenance.located(Source("workflow", workflow.name, ""), workflow.source)
    stream = yield from plan_program(runtime, source, program, run_id, unattended=unattended)
    if not ((run := stream.state.run) and run.created.program is program):
        _refuse_another_run(runtime, stream.state, workflow, arguments)
    _GIVEN.setdefault(runtime, {})[stream.id] = workflow
    return stream


def _refuse_another_run(
    runtime: Runtime, state: State, workflow: Declared, arguments: Arguments
) -> None:
    run = state.run
    if run is None or run.created.program is None or run.created.name != workflow.name:
        other = f"a run of {run.created.name}" if run else "a task"
        raise Conflict("workflow_id_conflict", f"{state.id} is the id of {other}; choose another")
    _refuse_another_projects(runtime, state, workflow.source)
    recorded = json.decode(run.created.program.arguments)
    if argument := workflow.signature.difference(recorded, arguments):
        raise Conflict(
            "workflow_id_conflict",
            f"run {state.id} of {workflow.name} was begun with a different argument `{argument}`. "
            "Give the same arguments to continue it, or choose another id",
        )


def refuse_if_unfinished(runtime: Runtime, workflow: Declared, arguments: Arguments) -> None:
    def is_same(created: RunCreated) -> bool:
        if created.program is None or created.name != workflow.name:
            return False
        return not workflow.signature.difference(json.decode(created.program.arguments), arguments)

    for state in unfinished_runs(runtime, is_same):
        try:
            _refuse_another_projects(runtime, state, workflow.source)
        except Conflict:
            continue
        raise Unfinished(state)


def _refuse_another_projects(runtime: Runtime, state: State, file: str) -> None:
    if own_file(runtime, state, [file]) is None:
        raise provenance.OtherCode(state, state.sources[0], file).as_conflict()
    root = runtime.policies.root_for_new_work()
    if root != state.workspace and not runtime.settings.is_store_chosen:
        # A script belongs to the folder that holds it. A tool from outside works on either.
        folders = Path(os.path.realpath(file)).parents
        if Path(root) not in folders and Path(state.workspace) not in folders:
            raise provenance.begun_in_other_folder(state, root)


def own_file(runtime: Runtime, state: State, files: Collection[str]) -> str | None:
    """The one of these that declares the run's workflow."""
    recorded = state.sources[0]
    likeliest_first = sorted(files, key=lambda file: file != recorded.path)
    own = (file for file in likeliest_first if provenance.is_own(runtime, state, recorded, file))
    return next(own, None)


def workflow_of(runtime: Runtime, state: State) -> Declared:
    if given := _GIVEN.get(runtime, {}).get(state.id) or _FAILED.get(runtime, {}).get(state.id):
        return given
    recorded = state.sources[0]
    loaded = WORKFLOWS.by_file(recorded.name)
    if (file := own_file(runtime, state, loaded)) is None and loaded:
        raise provenance.OtherCode(state, recorded, next(iter(loaded)))
    workflow = WORKFLOWS.find(recorded.name, file or recorded.path)
    workflow.refuse_unless_callable_by_name()
    namesakes.refuse_if_one_of_several(workflow)
    return workflow


def loaded_workflow(runtime: Runtime, state: State) -> Declared | None:
    with suppress(UsageError):
        return workflow_of(runtime, state) if state.the_run().is_program else None
    return None


def forget(runtime: Runtime, state: State) -> None:
    """For a run that has ended. The last few that failed are remembered, for `retry`."""
    workflow, failed = _GIVEN.get(runtime, {}).pop(state.id, None), _FAILED.setdefault(runtime, {})
    if workflow and state.the_run().status is RunStatus.FAILED:
        failed[state.id] = workflow
    for run_id in list(failed)[:-_FAILURES_KEPT]:
        failed.pop(run_id, None)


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
    return StepFailed(run.error.revealed().message, code=run.error.code)
