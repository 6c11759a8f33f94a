"""Runs that come from a workflow: planning one, finding its code, and reading its end."""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from msgspec import json
from msgspec.structs import replace

from melra.core import commands as cmd
from melra.core.decide.launching import TIMED_OUT
from melra.core.events import RunBound, RunCreated
from melra.core.limits import Launch, LimitTerms, demands_of
from melra.core.machines.run import RunStatus
from melra.core.state import State
from melra.core.values import CallShape, Fault, Program, Source
from melra.effects.python.declaration import Declared
from melra.effects.python.functions import WORKFLOWS
from melra.effects.python.limits import terms_of, uses_of
from melra.effects.python.signature import Arguments
from melra.engine import provenance
from melra.engine.jobs import Call, Commit, Job
from melra.engine.monitors import callers_trace
from melra.engine.planner import NewRun, check_run_id, plan_programs
from melra.engine.proposals import Proposal
from melra.engine.repeats import Unfinished, unfinished_runs
from melra.engine.runtime import Runtime
from melra.errors import Conflict, StepFailed, TimedOut, UsageError
from melra.evidence.redaction import scrub
from melra.log.stream import Stream
from melra.pipeline import namesakes, references
from melra.values import codec, exceptions

# The very function that each unfinished run was given, which matters when names are reused.
_GIVEN: WeakKeyDictionary[Runtime, dict[str, Declared]] = WeakKeyDictionary()
_FAILED: WeakKeyDictionary[Runtime, dict[str, Declared]] = WeakKeyDictionary()
_FAILURES_KEPT = 256


class Draft(NamedTuple):
    """A run that is yet to be recorded. With no `workflow`, its launch has a reference to one."""

    workflow: Declared | None
    new: NewRun
    limits: Sequence[LimitTerms] = ()


def draft(
    workflow: Declared,
    arguments: Arguments,
    run_id: str | None,
    shape: CallShape | None = None,
    launch: Launch | None = None,
) -> Draft:
    """It may call the `key` of a limit, so it is not for the scheduler's thread."""
    check_run_id(run_id)
    source = provenance.located(Source("workflow", workflow.name, ""), workflow.source)
    if workflow.limits:
        given = partial(workflow.signature.decode, arguments, workflow.name, shape)
        demands = demands_of(uses_of(workflow.limits, given, workflow.name))
        launch = replace(launch or Launch(), demands=demands)
    new = NewRun(
        source, Program(json.encode(arguments), shape=shape), run_id, launch, callers_trace()
    )
    return Draft(workflow, new, terms_of(workflow.limits))


def plan(runtime: Runtime, wanted: Draft, *, unattended: bool = False) -> Job[Stream]:
    """For a run that this process is to drive."""
    (stream,) = yield from plan_all(runtime, [wanted], unattended=unattended)
    stream.state.refuse_if_pruned()
    if wanted.workflow:
        _GIVEN.setdefault(runtime, {})[stream.id] = wanted.workflow
    return stream


def plan_all(runtime: Runtime, drafts: Sequence[Draft], *, unattended: bool) -> Job[list[Stream]]:
    """A known id with the same workflow and arguments gives that run, as it now stands."""
    if limits := [terms for each in drafts for terms in each.limits]:
        yield from runtime.granter.declare(limits)
    news = [each.new for each in drafts]
    streams = yield from plan_programs(runtime, news, unattended=unattended)
    for stream, (workflow, new, _) in zip(streams, drafts, strict=True):
        state = stream.state
        if state.tombstone or (state.run and state.run.created.program is new.program):
            continue
        if workflow is None or (state.run and state.run.is_unbound):
            references.refuse_another_run(state, workflow, new)
        else:
            _refuse_another_run(runtime, state, workflow, json.decode(new.program.arguments))
    return streams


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


def bind(runtime: Runtime, streams: Sequence[Stream]) -> Job[None]:
    """Gives runs that were enqueued by name their code, and puts them in line in this order."""
    workflows = [workflow_of(runtime, stream.state) for stream in streams]
    yield from runtime.granter.declare(t for each in workflows for t in terms_of(each.limits))
    states = [stream.state for stream in streams]
    bindings = yield Call(lambda: [*map(_binding, states, workflows)])
    pairs = zip(streams, bindings, strict=True)
    # Holding the limits makes it all or nothing, so that no later run is in line first.
    yield Commit(tuple(Proposal(*each, synced=True, counts_permits=True) for each in pairs))


def _binding(state: State, workflow: Declared) -> list[cmd.Command]:
    try:
        arguments, shape = references.arguments_for(workflow, state)
        source, program, _, launch, _ = draft(workflow, arguments, None, shape).new
        demands = launch.demands if launch else ()
        return [cmd.Bind(RunBound(workflow.name, source, program, demands))]
    except UsageError as unfit:
        return [cmd.ReportBug(Fault(unfit.code, scrub(unfit.message)))]
    except (Exception, SystemExit) as error:  # from a validator, which must not stop the worker
        message = f"the arguments of {workflow.name} raised {exceptions.located(error)}"
        return [cmd.ReportBug(Fault("value_invalid", scrub(message)))]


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
    if (run := state.the_run()).is_unbound and run.launch and run.launch.reference:
        return references.find(run.launch.reference)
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
    return decoded_result(tree, label, workflow)


def decoded_result(tree: codec.Tree, label: str, workflow: Declared | None) -> Any:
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
    kind = TimedOut if run.error.code == TIMED_OUT else StepFailed
    return kind(run.error.revealed().message, code=run.error.code)
