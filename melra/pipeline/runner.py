"""Driving a program: pass through its body, record how that ended, and wind the run down."""

import threading
from dataclasses import replace
from functools import partial
from typing import Any

from msgspec import json

from melra.core import commands as cmd
from melra.core.machines.node import NodeStatus
from melra.core.values import Fault
from melra.engine import driving
from melra.engine.driving import BodyBug
from melra.engine.options import POLL_SECONDS, Options
from melra.engine.owner import Owner
from melra.engine.runtime import Runtime
from melra.errors import Diverged, MelraError, Unusable, UsageError
from melra.evidence.redaction import scrub
from melra.log.stream import Stream
from melra.loops import EventLoop
from melra.pipeline import binding, programs
from melra.pipeline.bodies import enter, enter_async
from melra.pipeline.bugs import NoExit
from melra.pipeline.callee import RAISED
from melra.pipeline.context import within_run
from melra.pipeline.declaration import Declared
from melra.pipeline.defaults import settled_arguments
from melra.pipeline.pending import not_awaited
from melra.pipeline.replay import Replay
from melra.pipeline.scope import Scope, Unwind
from melra.pipeline.values import exceptions
from melra.pipeline.values.copies import is_for_copies


def drive(runtime: Runtime, stream: Stream, options: Options) -> Exception | None:
    """Gives the exception that failed the run, if that happened just now."""
    run = stream.state.the_run()
    # A run that has stopped can wind down without its code, unless it has something to undo.
    find = programs.workflow_of if run.follows_body else programs.loaded_workflow
    runner = _Runner(find(runtime, stream.state))
    work = partial(driving.drive, runtime, stream, options, runner.work)
    within_run(stream.state.the_origin().trace_id, work)
    return runner.failure


class _Runner:
    def __init__(self, workflow: Declared | None) -> None:
        self._workflow = workflow
        self.failure: Exception | None = None

    def work(self, owner: Owner, options: Options) -> None:
        replay = Replay(owner, options)
        while self._workflow and self._pass_through(replay, self._workflow):
            replay = Replay(owner, options, replay.come_to())
        with owner.state() as state:
            run = state.the_run()
            winding_down = not run.follows_body and not run.has_ended
            unsettled = bool(state.to_examine) or run.active or run.tally.get(NodeStatus.PENDING)
        if winding_down and unsettled:
            from melra.engine.scheduler import schedule

            bound = replace(owner, bind=partial(binding.bind, replay))
            schedule(bound, replace(options, wave=None))

    def _pass_through(self, replay: Replay, workflow: Declared) -> bool:
        """Says whether the body is due again, as when a wait ended while it was unwinding."""
        owner, value, raised = replay.owner, None, None
        try:
            with NoExit(workflow.name):
                value = _run_body(replay, workflow)
        except (Exception, Unwind) as error:
            raised = error
        finally:
            replay.over = True
        if replay.error is not None and not isinstance(replay.error, Diverged | UsageError):
            raise replay.error
        with owner.state() as state:
            if not state.the_run().follows_body:
                # It was replayed only to meet its steps, whose checks and undos are needed.
                return False

        if isinstance(bug := replay.error, Exception):
            raise _suspend(owner, bug)
        if replay.overtaken:
            if missing := sorted(replay.overtaken.keys() - replay.come_to()):
                raise _suspend(owner, replay.overtaken[missing[0]])
            return True
        if isinstance(raised, Exception):
            raised.with_traceback(exceptions.users_frames(raised.__traceback__))
            self._end_with(raised, replay, workflow)
        elif raised is None and not replay.waits:
            try:
                result = workflow.signature.encode_result(value, workflow.name)
            except UsageError as unstorable:
                raise _suspend(owner, unstorable) from None
            owner.commit(cmd.CloseGraph(json.encode(result)), is_last=True)
        elif replay.waits and not (replay.cut_short or replay.options.interruption.requested):
            if replay.missed_a_failure:
                # Nobody should be asked to approve a run that is about to fail.
                return True
            owner.commit(cmd.ReportWaiting(tuple(replay.waits)), is_last=True)
            with owner.state() as state:
                return driving.has_work(state, replay.options, owner.runtime.journal.now())
        return False

    def _end_with(self, error: Exception, replay: Replay, workflow: Declared) -> None:
        culprits = replay.culprits(error)
        if culprits is None:
            raise _suspend(replay.owner, error)
        with replay.owner.state() as state:
            to_repeat = replay.calls_to_repeat(error, state)
            bug = state.nodes[to_repeat[0]].error if to_repeat else None
        if bug:
            fault = Fault("workflow_bug", f"{to_repeat[0]}: {bug.revealed().message}")
            replay.owner.commit(cmd.ReportBug(fault, to_repeat=to_repeat))
            raise BodyBug(error, fault)
        described = json.encode(exceptions.describe(error, workflow.module))
        fault, acted_on = _fault(error, RAISED), replay.has_acted_on(culprits)
        replay.owner.commit(cmd.FailRun(fault, culprits, described, acted_on))
        if error.__cause__ is None and culprits and culprits[0] in replay.root_causes:
            # Kept from the body, which would not see it on replay, but worth having in a traceback.
            object.__setattr__(error, "__cause__", replay.root_causes[culprits[0]])
        self.failure = error


def _run_body(replay: Replay, workflow: Declared) -> Any:
    program = replay.recorded.the_run().created.program
    assert program is not None
    arguments = settled_arguments(Scope(replay), workflow, json.decode(program.arguments))
    shape = program.shape if workflow.signature.is_decorated else None
    args, kwargs = workflow.signature.decode(arguments, workflow.name, shape)
    replay.meet(workflow.unbound or workflow)
    if not workflow.is_async:
        return enter(workflow, Scope(replay), args, kwargs)
    body = partial(_run_async_body, replay, workflow, args, kwargs)
    value, raised = replay.owner.runtime.loop.run(body, replay.options.interruption.request)
    if isinstance(raised, Unwind) and not (replay.error or replay.waits or _was_stopped(replay)):
        replay.error = MelraError("interrupted", "the body was cancelled; run it again to go on")
    if raised:
        raise raised
    return value


async def _run_async_body(
    replay: Replay, workflow: Declared, args: Any, kwargs: Any
) -> tuple[Any, BaseException | None]:
    """An exception is returned, since one that is no `Exception` does not cross a loop well."""
    import anyio
    from anyio.lowlevel import checkpoint

    value: Any = None
    raised: BaseException | None = Unwind()

    async def cut_short_after_grace() -> None:
        while not replay.options.interruption.grace_is_over:
            await anyio.sleep(POLL_SECONDS)
        outer.cancel_scope.cancel()

    async def body() -> None:
        nonlocal value, raised
        try:
            value, raised = await enter_async(workflow, Scope(replay), args, kwargs), None
            # A call that it handed to the loop just before returning gets its chance to begin.
            await checkpoint()
            if replay.unawaited:
                raised = not_awaited(next(iter(replay.unawaited)))
        except Unwind:
            pass
        except (Exception, KeyboardInterrupt, SystemExit) as error:
            raised, replay.over = error, True

    replay.loop, replay.loop_thread = EventLoop.current(), threading.get_ident()
    async with anyio.create_task_group() as outer:
        outer.start_soon(cut_short_after_grace)
        try:
            # Leaving this group waits for the calls that are still under way. The body has a task
            # of its own, since an asyncio.TaskGroup can leave its host marked as cancelled.
            async with anyio.create_task_group() as replay.turns.tasks:
                replay.turns.tasks.start_soon(body)
        finally:
            replay.turns.tasks = None
        outer.cancel_scope.cancel()
    if isinstance(replay.error, anyio.get_cancelled_exc_class()):
        replay.error, raised = None, Unwind()
    return value, raised


def _was_stopped(replay: Replay) -> bool:
    with replay.owner.state() as state:
        return replay.must_stop(state)


def _suspend(owner: Owner, error: Exception) -> BodyBug:
    fault = _fault(error, "workflow_bug")
    owner.commit(cmd.ReportBug(fault, error.node_id if isinstance(error, Unusable) else None))
    return BodyBug(error, fault)


def _fault(error: BaseException, code: str) -> Fault:
    if isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        # A task group's own words say nothing of what went wrong in it.
        return _fault(error.exceptions[0], code)
    # A copy of a step's exception may be a `StepFailed` with the original's `code`.
    if isinstance(error, MelraError) and not is_for_copies(type(error)):
        return Fault(error.code, scrub(error.message.encode(errors="replace").decode()))
    return Fault(code, scrub(exceptions.located(error)))
