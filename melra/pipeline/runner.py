"""Driving a program: pass through its body, record how that ended, and wind the run down."""

import sys
from functools import partial
from typing import Any

from msgspec import json
from msgspec.structs import replace

from melra import notices
from melra.core import commands as cmd
from melra.core.machines.node import NodeStatus
from melra.core.values import Fault
from melra.effects.python.bugs import NoExit
from melra.effects.python.callee import RAISED
from melra.effects.python.context import enter_run, hold
from melra.effects.python.declaration import Declared
from melra.effects.python.signature import Given
from melra.engine import transcripts
from melra.engine.driver import BodyBug, Driver, has_work
from melra.engine.jobs import Call, Job, Kind, Wait
from melra.engine.owner import Owner
from melra.errors import Diverged, MelraError, Unusable, UsageError, is_shortage
from melra.evidence.redaction import scrub
from melra.pipeline import binding, programs
from melra.pipeline.bodies import enter, enter_async
from melra.pipeline.defaults import settled_arguments
from melra.pipeline.replay import Replay
from melra.pipeline.scope import Continuing, Scope, Unwind
from melra.pipeline.versions import code_digest
from melra.tracebacks import users_frames
from melra.values import exceptions
from melra.values.copies import is_for_copies

_Outcome = tuple[Any, BaseException | None]
_SHORTAGE_SECONDS = 0.5


class Runner:
    """One run's. An async body that waits stays in it from one drive to the next, until `close`."""

    def __init__(self) -> None:
        self.failure: Exception | None = None  # that has failed the run
        self._waiting: Replay | None = None

    @property
    def holds_a_body(self) -> bool:
        return self._waiting is not None

    def drive(self, owner: Owner) -> Job[None]:
        run, context = owner.stream.state.the_run(), owner.options.context
        context.run(enter_run, owner.origin.trace_id)
        if run.launch:
            context.run(hold, run.launch.demands)
        if run.live_children and owner.options.adopt and not run.ending:
            for name in [*run.live_children]:
                owner.options.adopt(name, run.children[name].is_detached)
        while (yield from self._drive_history(owner)):
            yield from self.close()

    def _drive_history(self, owner: Owner) -> Job[bool]:
        """Says whether the body is to begin again now."""
        with owner.locked as state:
            history = state.the_run().history
        # A run that has stopped can wind down without its code, unless it has something to undo.
        find = programs.workflow_of if state.the_run().follows_body else programs.loaded_workflow
        workflow = find(owner.runtime, state)
        last = self._waiting and self._waiting.owner
        if last and (last.epoch + 1 != owner.epoch or last.error or last.lease is not owner.lease):
            # Somebody else has driven it since, or the log may have lost what the body has heard.
            yield from self.close()
        replay = self._waiting or Replay(owner)
        replay.owner = owner
        while workflow and (yield from self._pass_through(replay, workflow)):
            replay = self._waiting or Replay(owner, replay.come_to())
        with owner.locked as state:
            run = state.the_run()
            winding_down = not run.follows_body and not run.has_ended
            unsettled = bool(state.to_examine) or run.active or run.tally.get(NodeStatus.PENDING)
        if winding_down and unsettled:
            options = replace(owner.options, wave=None)
            yield from Driver(owner, options, partial(binding.prepare, replay)).run()
        if run.successor and not run.has_ended:
            yield owner.commit(cmd.Continue())
        with owner.locked as state:
            is_anew = state.the_run().history > history
        return is_anew and owner.options.wave is None and not owner.options.interruption.requested

    def close(self) -> Job[None]:
        replay, self._waiting = self._waiting, None
        if replay and replay.async_body:
            yield from replay.async_body.close()

    def _pass_through(self, replay: Replay, workflow: Declared) -> Job[bool]:
        """Says whether the body is due again."""
        self._waiting, error, is_due = None, None, False
        try:
            outcome = yield from run_body(replay, workflow)
            yield from replay.owner.join()
            is_due = yield from self._conclude(replay, workflow, *outcome)
        except GeneratorExit:
            raise
        except BaseException as raised:
            self._waiting, error = None, raised
        replay.newborns.hand_over()
        if self._waiting is None:
            replay.is_over = True
            if replay.async_body:
                yield from replay.async_body.close()
            replay.break_cycles()
        if error:
            raise error
        return is_due

    def _conclude(
        self, replay: Replay, workflow: Declared, value: Any, raised: BaseException | None
    ) -> Job[bool]:
        owner = replay.owner
        unblamed = raised if raised and replay.culprits(raised) is None else None
        if is_shortage(error := replay.error or unblamed):
            notices.warn(f"run {owner.stream.id} waits: {error}", run_id=owner.stream.id)
            yield Wait(None, _SHORTAGE_SECONDS)
            if replay.error:
                raise replay.error  # Only a new claim can settle what that has left running.
            return not owner.options.interruption.requested
        if replay.error is not None and not isinstance(replay.error, Diverged | UsageError):
            raise replay.error
        if raised is not None and not isinstance(raised, Exception | Unwind):
            raise raised
        with owner.locked as state:
            if not state.the_run().follows_body:
                # It was replayed only to meet its steps, whose checks and undos are needed.
                return False
        if isinstance(bug := replay.error, Exception):
            transcripts.keep_traceback_of_body(owner.outlet, bug)
            raise (yield from _suspend(replay, bug))
        if replay.overtaken:
            if missing := sorted(replay.overtaken.keys() - replay.come_to()):
                raise (yield from _suspend(replay, replay.overtaken[missing[0]]))
            return True
        if isinstance(raised, Exception):
            raised.with_traceback(users_frames(raised.__traceback__))
            transcripts.keep_traceback_of_body(owner.outlet, raised)
            yield from self._fail(raised, replay, workflow)
        elif replay.is_cut_short:
            # The pause that stopped it may have been lifted since.
            return not (replay.must_stop(state) or owner.options.wave is not None)
        elif replay.wanted_waits() or (replay.async_body and replay.async_body.deadlines):
            return (yield from self._wait(replay, is_unwound=bool(raised or replay.is_closed)))
        elif raised is None:
            yield from _close(replay, workflow, value)
        return False

    def _wait(self, replay: Replay, *, is_unwound: bool) -> Job[bool]:
        owner, waits, interruption = (
            replay.owner,
            replay.wanted_waits(),
            replay.owner.options.interruption,
        )
        deadlines = replay.async_body.deadlines if replay.async_body else {}
        now = owner.runtime.journal.now
        with owner.listening() as signal:
            yield owner.commit(cmd.ReportWaiting(tuple(waits), tuple(deadlines.items())))
            self._waiting = None if is_unwound else replay
            timed = [each for each in waits.values() if not each.is_in_line]
            rests = replay.next_wake(timed, deadlines.values()) is not None
            while not interruption.requested:
                with owner.locked as state:
                    run = state.the_run()
                    if not run.follows_body or has_work(state, owner.options, now()):
                        return True
                    turn_at = replay.next_look_at_a_line(state, waits.values())
                if run.halt or not (turn_at or (rests and run.wake_at)):
                    break
                if run.wake_at and run.wake_at <= now():
                    return True
                yield from owner.rest(signal, min(filter(None, (turn_at, run.wake_at))))
        return False

    def _fail(self, error: Exception, replay: Replay, workflow: Declared) -> Job[None]:
        owner, culprits = replay.owner, replay.culprits(error)
        if culprits is None:
            raise (yield from _suspend(replay, error))
        with owner.locked as state:
            to_repeat = replay.calls_to_repeat(error, state)
            bug = state.nodes[to_repeat[0]].error if to_repeat else None
        if bug:
            fault = Fault("workflow_bug", f"{to_repeat[0]}: {bug.revealed().message}")
            yield owner.commit(cmd.ReportBug(fault, to_repeat=to_repeat, code=code_digest()))
            raise BodyBug(error, fault)
        described = json.encode(exceptions.describe(error, workflow.module))
        fault, acted_on = fault_of(error, RAISED), replay.has_acted_on(culprits)
        yield owner.commit(cmd.FailRun(fault, culprits, described, acted_on))
        if error.__cause__ is None and culprits and culprits[0] in replay.root_causes:
            # Kept from the body, which would not see it on replay, but worth having in a traceback.
            object.__setattr__(error, "__cause__", replay.root_causes[culprits[0]])
        self.failure = error


def run_body(replay: Replay, workflow: Declared) -> Job[_Outcome]:
    return (_run_async if workflow.is_async else _run_plain)(replay, workflow)


def _run_plain(replay: Replay, workflow: Declared) -> Job[_Outcome]:
    def run() -> _Outcome:
        replay.exception_at_start = sys.exception()
        try:
            with NoExit(workflow.name):
                return enter(workflow, Scope(replay), *_arguments(replay, workflow)), None
        except BaseException as error:
            return None, error

    options = replay.owner.options
    body = partial(options.context.copy().run, run)
    if options.thread:
        return (yield from options.thread.call(body))
    outcome: _Outcome = yield Call(body, Kind.BODY)
    return outcome


def _run_async(replay: Replay, workflow: Declared) -> Job[_Outcome]:
    async def run() -> Any:
        with NoExit(workflow.name):
            return await enter_async(workflow, Scope(replay), *_arguments(replay, workflow))

    if replay.async_body is None:
        from melra.pipeline.async_body import AsyncBody  # A plain body needs no asyncio.

        replay.async_body = AsyncBody(replay, run, workflow.source)
    yield from replay.async_body.advance()
    return replay.async_body.outcome or (None, None)


def _arguments(replay: Replay, workflow: Declared) -> Given:
    program, replay.workflow = replay.state.the_run().program, workflow
    assert program is not None
    arguments = settled_arguments(Scope(replay), workflow, json.decode(program.arguments))
    shape = program.shape if workflow.signature.is_decorated else None
    given = workflow.signature.decode(arguments, workflow.name, shape)
    replay.meet(workflow.unbound or workflow)
    return given


def _close(replay: Replay, workflow: Declared, value: Any) -> Job[None]:
    if isinstance(value, Continuing):
        yield replay.owner.commit(cmd.CloseGraph(None, value.program), cmd.Continue())
        return
    try:
        result = workflow.signature.encode_result(value, workflow.name)
    except UsageError as unstorable:
        raise (yield from _suspend(replay, unstorable)) from None
    yield replay.owner.commit(cmd.CloseGraph(json.encode(result)), synced=True)


def _suspend(replay: Replay, error: Exception) -> Job[BodyBug]:
    fault = fault_of(error, "workflow_bug")
    unusable = error.node_id if isinstance(error, Unusable) else None
    # Replayed as it was, a timeout that nothing catches would suspend the run for ever.
    timer = replay.timer_to_set_anew() if isinstance(error, TimeoutError) else None
    yield replay.owner.commit(cmd.ReportBug(fault, unusable, timer=timer, code=code_digest()))
    return BodyBug(error, fault)


def fault_of(error: BaseException, code: str) -> Fault:
    if isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        # A task group's own words say nothing of what went wrong in it.
        return fault_of(error.exceptions[0], code)
    # A copy of a step's exception may be a `StepFailed` with the original's `code`.
    if isinstance(error, MelraError) and not is_for_copies(type(error)):
        return Fault(error.code, scrub(error.message.encode(errors="replace").decode()))
    return Fault(code, scrub(exceptions.located(error)))
