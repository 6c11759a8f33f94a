"""Replaying a run against the code that is loaded, with nothing executed and nothing written."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, cast

from msgspec import json

from melra.core.commands import Command
from melra.core.defaults import is_for_defaults
from melra.core.machines.node import NodeStatus
from melra.core.state import State
from melra.core.values import Fault, Program
from melra.effects.python.bugs import NoExit
from melra.effects.python.context import enter_run
from melra.effects.python.declaration import Declared
from melra.engine.jobs import Call, Commit, Job, Kind
from melra.engine.options import Options
from melra.engine.owner import Owner
from melra.engine.runtime import Runtime
from melra.errors import Diverged
from melra.log.stream import Stream
from melra.pipeline import references
from melra.pipeline.replay import Replay
from melra.pipeline.runner import fault_of, run_body
from melra.pipeline.scope import Continuing, Unwind


class Rehearsed(NamedTuple):
    fault: Fault | None = None  # that would suspend the run
    unreached: str | None = None  # a recorded call that lies beyond one which has yet to be made


class _Onlooker(Owner):
    def commit(self, *commands: Command, synced: bool = False) -> Commit:
        """Nothing comes of it, as if the run were paused. An item of a map may ask for a slot."""
        return cast("Commit", Call(list, Kind.BRIEF))


def rehearse(
    runtime: Runtime, stream: Stream, workflow: Declared, options: Options
) -> Job[Rehearsed]:
    """The stream must be the caller's own copy, since its state may be changed."""
    run = stream.state.the_run()
    is_to_begin = run.is_unbound or run.successor
    if is_to_begin and (misfit := (yield from _error_of(partial(_begin, stream.state, workflow)))):
        return _failed(misfit)
    if not run.follows_body:
        return Rehearsed()  # It is winding down, whatever its body does.
    owner = _Onlooker(runtime, stream.state, stream, None, options)  # type: ignore[arg-type]
    owner.options.context.run(enter_run, owner.origin.trace_id)
    replay = Replay(owner)
    replay.is_dry = True
    value, raised = yield from run_body(replay, workflow)
    yield from owner.join()
    error = replay.error or _bug_in(replay, raised) or _overtaken(replay)
    replay.is_over = True
    if replay.async_body:
        yield from replay.async_body.close()
    replay.break_cycles()
    if not (error or raised or replay.is_cut_short):
        error = yield from _error_of(partial(_store, workflow, value))
    if error:
        return _failed(error)
    return Rehearsed(None, _unreached(replay) if replay.is_cut_short else None)


def _begin(state: State, workflow: Declared) -> None:
    """Fits the arguments of a run that was enqueued by name, or of its next history."""
    run = state.the_run()
    if program := run.successor:
        shape = program.shape if workflow.signature.is_decorated else None
        workflow.signature.decode(json.decode(program.arguments), workflow.name, shape)
    else:
        arguments, shape = references.arguments_for(workflow, state)
        run.program = Program(json.encode(arguments), shape=shape)


def _store(workflow: Declared, value: Any) -> None:
    if not isinstance(value, Continuing):
        workflow.signature.encode_result(value, workflow.name)


def _error_of(function: Callable[[], None]) -> Job[Exception | None]:
    """For what may call the user's validators."""

    def call() -> Exception | None:
        try:
            with NoExit("a validator"):
                function()
        except Exception as error:
            return error
        return None

    error: Exception | None = yield Call(call)
    return error


def _failed(error: BaseException) -> Rehearsed:
    if isinstance(error, KeyboardInterrupt):
        raise error
    return Rehearsed(fault_of(error, "workflow_bug"))


def _unreached(replay: Replay) -> str | None:
    unmet = (node for node in replay.recorded.values() if node.id not in replay.met)
    calls = (node for node in unmet if not (node.is_compensation or is_for_defaults(node)))
    return next((node.id for node in calls if node.status is not NodeStatus.CANCELLED), None)


def _bug_in(replay: Replay, raised: BaseException | None) -> BaseException | None:
    """A recorded failure that the body lets go is none."""
    is_bug = raised and not isinstance(raised, Unwind) and replay.culprits(raised) is None
    return raised if is_bug else None


def _overtaken(replay: Replay) -> Diverged | None:
    missing = sorted(replay.overtaken.keys() - replay.come_to())
    return replay.overtaken[missing[0]] if missing else None
