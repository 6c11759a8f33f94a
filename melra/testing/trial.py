"""One process of a trial: it drives the run in the trial's folder, and may be killed on the way."""

import importlib.util
import os
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from melra.api import code, forking
from melra.api.lifespans import in_lifespans
from melra.api.planning import draft_file, plan_program, store
from melra.core import commands as cmd
from melra.core import events as ev
from melra.core.machines.run import ENDED, RunStatus
from melra.effects.python.functions import WORKFLOWS
from melra.engine.blocking import run_here
from melra.engine.boundaries import Crossing
from melra.engine.driver import BodyBug
from melra.engine.owner import traces_of
from melra.engine.runtime import Runtime
from melra.errors import MelraError, UsageError
from melra.log.stream import Stream
from melra.pipeline import programs
from melra.spec.inputs import Given
from melra.testing import endings
from melra.testing.copies import Folder
from melra.testing.orders import Code, Ending, Order, Target
from melra.testing.points import CrashPoint, Tripwire
from melra.testing.roster import BY, Roster
from melra.testing.turns import Turns
from melra.values import exceptions

# Set in a trial's processes, so that a module which starts a crash test is not obeyed again there.
IN_TRIAL = "MELRA_IN_CRASH_TRIAL"
_ORPHAN_WAIT_SECONDS = 120
_RUN_ID, _FORK_ID = "crashtest", "crashtest-fork"
_ECHOES = (ev.RunCreated, ev.ChildChanged, ev.MessageDelivered, ev.Emitted, ev.Logged)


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
    # Planning is over before any effect, so it has no crash points worth a trial.
    with Runtime(folder.settings, long_lived=True) as planning:
        stream = _plan(planning, target, order.workspace)
        if stream.state.epoch == 0:
            answers = (cmd.Answer(name, reply, BY) for name, reply in target.answers.items())
            planning.committer.append(stream, *answers)
    if target.fork_at is None:
        return _take_turns(folder, target, Roster(_RUN_ID), order.fatal)
    ending = _take_turns(folder, target, source := Roster(_RUN_ID), None)
    if ending.status not in ENDED:
        return ending
    with Runtime(folder.settings, long_lived=True) as planning:
        forking.fork(planning, _RUN_ID, target.fork_at, _FORK_ID, target.repeat, _as_its_source)
    roster = Roster(_FORK_ID)
    roster.message_keys = source.message_keys  # The fork has been given those with its inbox.
    return _take_turns(folder, target, roster, order.fatal)


def _as_its_source(subject: str, needs: object) -> None:
    """The leave for the crash test is for its forks too."""


def _take_turns(folder: Folder, target: Target, roster: Roster, fatal: CrashPoint | None) -> Ending:
    turns, bug = Turns(target, roster), None
    tripwire = Tripwire(fatal, partial(_note_result, folder, roster), roster.place)

    def observe(crossing: Crossing) -> None:
        if not _is_an_echo(crossing):
            tripwire(crossing)
        turns.observe(crossing)

    with Runtime(folder.settings, long_lived=True, observer=observe) as runtime:
        roster.read(runtime.journal)
        streams = [*turns.streams(runtime)]
        were_running = endings.running_in(roster, [each.state for each in streams])
        for stream in streams:
            _outlast_orphans(runtime, stream)
        try:
            with in_lifespans():
                turns.take_all(runtime)
        except BodyBug as raised:
            bug = raised.fault
        head, *children = states = [each.state for each in turns.streams(runtime)]
        fault = bug or head.the_run().error or head.the_run().bug
        return Ending(
            RunStatus.SUSPENDED if bug else endings.status_of(states),
            endings.outcome_of(head).result,
            (fault.code, fault.message) if fault else None,
            tuple(endings.waits_of(roster, states)),
            tuple(endings.interruptions(runtime.journal, roster, states, were_running)),
            tuple(tripwire.passed),
            {roster.names[each.id]: endings.outcome_of(each) for each in children},
            roster.place(turns.driven),
            tuple(each.message.topic for each in turns.unsent().values()),
        )


def _is_an_echo(crossing: Crossing) -> bool:
    """The part of a commit that has reached another stream is no point of its own."""
    return bool(crossing.records) and isinstance(crossing.records[0].event, _ECHOES)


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


def _plan(runtime: Runtime, target: Target, original: str) -> Stream:
    """The same run in every process of a trial, as with a user's `--id`."""
    if isinstance(named := target.workflow, Code):
        _module(named.module, named.file)
        declared = WORKFLOWS.find(named.name, named.file)
        runtime.ensure_store()
        planning = programs.plan(
            runtime, programs.draft(declared, target.arguments, _RUN_ID, target.shape)
        )
        return run_here(runtime.scheduler, planning)
    if code.is_program(path := Path(named)):
        return plan_program(runtime, path, target.arguments, _RUN_ID)
    # What it needs outside the workspace is beside the original, and has no copy.
    draft = draft_file(runtime, path, Given(texts=target.arguments), _RUN_ID, beside=original)
    return store(runtime, draft, allow_needs=target.allows_needs)


def _outlast_orphans(runtime: Runtime, stream: Stream) -> None:
    """A command that outlived the kill would write to the files while they are looked at."""
    deadline, traces = time.monotonic() + _ORPHAN_WAIT_SECONDS, traces_of(runtime, stream)
    while traces.still_running() and time.monotonic() < deadline:
        pass


def _note_result(folder: Folder, roster: Roster, crossing: Crossing) -> None:
    for record in crossing.records:
        if isinstance(record.event, ev.GraphClosed) and record.event.result:
            noted = roster.names[crossing.stream_id], msgspec.Raw(record.event.result)
            folder.unrecorded_result.write_bytes(msgspec.json.encode(noted))
