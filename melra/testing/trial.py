"""One process of a trial: it drives the run in the trial's folder, and may be killed on the way."""

import importlib.util
import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from melra import clock
from melra.api import code, runs
from melra.api.lifespans import in_lifespans
from melra.api.planning import plan_named
from melra.core import commands as cmd
from melra.core.due import next_wake
from melra.core.events import GraphClosed
from melra.core.launching import holdup
from melra.core.machines.node import WAITING
from melra.core.machines.task import TaskStatus
from melra.core.state import State, Task
from melra.effects.python.functions import WORKFLOWS
from melra.engine.blocking import run_here
from melra.engine.boundaries import Crossing
from melra.engine.driver import BodyBug
from melra.engine.options import Options
from melra.engine.owner import traces_of
from melra.engine.results import outputs_of
from melra.engine.runtime import Runtime
from melra.errors import MelraError, UsageError
from melra.log.stream import Stream
from melra.pipeline import programs
from melra.testing.copies import Folder
from melra.testing.orders import Code, Ending, Interrupted, Order, Recovery, Target
from melra.testing.points import Tripwire
from melra.values import exceptions

# Set in a trial's processes, so that a module which starts a crash test is not obeyed again there.
IN_TRIAL = "MELRA_IN_CRASH_TRIAL"
LONGEST_REAL_WAIT_MS = 1000
_ORPHAN_WAIT_SECONDS = 120
_RUN_ID = "crashtest"
_BY = "crashtest"


def perform(raw_order: Any) -> None:
    order = msgspec.convert(raw_order, Order)
    folder = Folder(Path(order.folder))
    try:
        ending = _drive(order, folder)
    except MelraError as error:
        ending = Ending(error=(error.code, error.message))
    folder.ending.write_bytes(msgspec.json.encode(ending))


def _drive(order: Order, folder: Folder) -> Ending:
    target = _move_in(order, folder)
    tripwire, bug = Tripwire(order.fatal, partial(_note_result, folder)), None
    # Planning is over before any effect, so it has no crash points worth a trial.
    with Runtime(folder.settings, long_lived=True) as planning:
        stream = _plan(planning, target)
        if stream.state.epoch == 0:
            answers = (cmd.Answer(name, reply, _BY) for name, reply in target.answers.items())
            planning.committer.append(stream, *answers)
    with Runtime(folder.settings, long_lived=True, observer=tripwire) as runtime:
        stream = runtime.journal.stream(_RUN_ID)
        were_running = list(stream.state.running)
        _outlast_orphans(runtime, stream)
        try:
            with in_lifespans():
                _drive_through_timers(runtime, stream, target)
        except BodyBug as raised:
            bug = raised.fault
        state = stream.state
        fault = bug or state.the_run().error
        return Ending(
            state.the_run().status,
            _result(state),
            (fault.code, fault.message) if fault else None,
            tuple(node.id for node in state.nodes.values() if node.status in WAITING),
            tuple(_interruptions(state, were_running)),
            tuple(tripwire.passed),
        )


def _move_in(order: Order, folder: Folder) -> Target:
    """Makes the copy this process's workspace, and the source of any code that is in it."""
    target, here = order.target, partial(folder.counterpart, workspace=Path(order.workspace))
    settings = folder.settings
    places = {"HOME": settings.home, "WORKSPACE": settings.workspace, "POLICY": settings.policy}
    os.environ.update({f"MELRA_{name}": str(path) for name, path in places.items()})
    os.environ[IN_TRIAL] = "1"
    sys.dont_write_bytecode = True
    os.chdir(folder.work)
    workflow, file = target.workflow, ""
    if isinstance(workflow, Code):
        workflow = replace(workflow, file=(file := here(workflow.file or "")) or None)
    elif code.is_program(Path(workflow)):
        app, name = code.split(Path(workflow))
        workflow = f"{(file := here(app))}:{name}"
    beside = [os.path.dirname(file)] if os.path.isabs(file) else []
    sys.path[:] = [*map(here, sys.path), *beside, str(folder.work)]
    if setup := target.setup:
        _set_up(setup.name, _module(here(setup.module), setup.file and here(setup.file)))
    if target.app:
        code.load(here(target.app))
    return replace(target, workflow=workflow)


def _set_up(name: str, module: Any) -> None:
    if not callable(function := getattr(module, name, None)):
        message = f"{module.__name__} has no function {name!r}; name one as module:function"
        raise UsageError("crashtest_setup_failed", message)
    try:
        function()
    except Exception as error:
        message = f"the setup function {name} raised {exceptions.summary(error)}; mend it"
        raise UsageError("crashtest_setup_failed", message) from None


def _module(name: str, file: str | None) -> Any:
    with suppress(ImportError, ValueError, AttributeError):
        if file and (spec := importlib.util.find_spec(name)) and spec.origin == file:
            return code.load(name)
    return code.load(file or name)


def _plan(runtime: Runtime, target: Target) -> Stream:
    """The same run in every process of a trial, as with a user's `--id`."""
    if isinstance(named := target.workflow, Code):
        _module(named.module, named.file)
        declared = WORKFLOWS.find(named.name, named.file)
        runtime.ensure_store()
        planning = programs.plan(
            runtime, programs.draft(declared, target.arguments, _RUN_ID, target.shape)
        )
        return run_here(runtime.scheduler, planning)
    return plan_named(runtime, Path(named), target.arguments, _RUN_ID)


def _outlast_orphans(runtime: Runtime, stream: Stream) -> None:
    """A command that outlived the kill would write to the files while they are looked at."""
    deadline, traces = time.monotonic() + _ORPHAN_WAIT_SECONDS, traces_of(runtime, stream)
    while traces.still_running() and time.monotonic() < deadline:
        pass


def _drive_through_timers(runtime: Runtime, stream: Stream, target: Target) -> None:
    options = Options(
        consent=_BY if target.approves else None, longest_wait_ms=LONGEST_REAL_WAIT_MS
    )
    wake_at: int | None = stream.state.updated_at
    while wake_at is not None:
        clock.skip_to(wake_at)
        runs.proceed(runtime, stream, runs.Replies(_BY), options)
        wake_at = next_wake(stream.state) or _next_turn(runtime, stream)


def _next_turn(runtime: Runtime, stream: Stream) -> int | None:
    """A trial has its store to itself, so it waits only for a rate, or for a dead process."""
    if not (stream.state.in_line or holdup(stream.state)) or stream.state.the_run().halt:
        return None
    with runtime.journal.read() as reader:
        turns = reader.next_turns(1)
    return turns[0].at if turns and turns[0].at > runtime.journal.now() else runtime.journal.now()


def _note_result(folder: Folder, crossing: Crossing) -> None:
    for record in crossing.records:
        if isinstance(record.event, GraphClosed) and record.event.result:
            folder.unrecorded_result.write_bytes(record.event.result)


def _result(state: State) -> Any:
    run = state.the_run()
    if run.is_program:
        return run.result and msgspec.json.decode(run.result)
    return {
        "nodes": {node.id: node.status for node in state.nodes.values()},
        "outputs": outputs_of(state)[0],
    }


def _interruptions(state: State, were_running: list[str]) -> Iterator[Interrupted]:
    parked = (t.id for t in state.tasks.values() if t.status is TaskStatus.RECOVERY_REQUIRED)
    for task in map(state.task, dict.fromkeys((*were_running, *parked))):
        assert task.place is not None
        why = task.error.message if task.error else None
        yield Interrupted(task.place.node, _recovery_of(task), task.is_step, task.is_read, why)


def _recovery_of(task: Task) -> Recovery:
    if task.is_repeatable:
        return Recovery.REPEATED
    if task.status is TaskStatus.RECOVERY_REQUIRED:
        return Recovery.PARKED
    return Recovery.FOUND_NOT_APPLIED if task.proof is None else Recovery.FOUND_APPLIED
