"""Calling a Python step, on a thread or on the loop, and stopping it in time."""

import math
from collections.abc import Awaitable
from functools import partial
from typing import TYPE_CHECKING, Any

from melra import notices
from melra.core.values import Fault
from melra.effects.adapter import NoResult
from melra.effects.attempt import INTERRUPTED, Attempt
from melra.effects.patience import TIMED_OUT
from melra.effects.python import context, retrying
from melra.engine.jobs import MOVE_TO_SCHEDULER, Call, Job, Kind, Wait, despite_shortage
from melra.engine.owner import Owner
from melra.engine.prepared import PreparedRequest
from melra.errors import UsageError, WaitTimedOut
from melra.evidence.lookup import Result
from melra.functions import is_coroutine, layers
from melra.loops import Cancelled, Promise

if TYPE_CHECKING:
    from melra.effects.python.callee import Callee

# A step may catch its cancellation, and go on.
_CANCEL_AGAIN_SECONDS = 1
_LOOK_AGAIN_SECONDS = 0.05


class StillRunning(NoResult):
    """A thread cannot be stopped, so it runs on, and a mutation's outcome comes late."""

    def __init__(self, fault: Fault, late: Promise[Result], *, is_final: bool) -> None:
        super().__init__(fault, no_effect=False, is_final=is_final)
        self.late = late


def reserve_loop(owner: Owner) -> Job[None]:
    assert owner.options.loop
    if not owner.options.loop.is_prepared:
        yield from despite_shortage(owner.options.loop.prepare)


def has_async_check(prepared: PreparedRequest) -> bool:
    check = step.check if (step := prepared.step) else None
    return check is not None and any(map(is_coroutine, layers(check)))


def call(owner: Owner, callee: "Callee", attempt: Attempt) -> Job[Result]:
    timeout_ms, awaitable = callee.step.timeout_ms, None
    attempt.unrecorded = callee.unrecorded
    deadline = owner.runtime.scheduler.monotonic() + timeout_ms / 1000 if timeout_ms else math.inf
    if not callee.on_loop:
        its_context = (callee.context or owner.options.context).copy()
        if owner.runtime.monitors.all:
            owner.runtime.monitors.enter(its_context, owner.stream.state, attempt.task_id)
        perform = partial(its_context.run, callee.perform, attempt)
        if callee.called_by_body and timeout_ms is None:
            result = yield Call(perform)
        else:
            result = yield from _on_a_thread(owner, callee, attempt, perform, deadline)
        if isinstance(result, dict):
            return result
        awaitable = result
        yield MOVE_TO_SCHEDULER
        yield from reserve_loop(owner)
    return (yield from _on_the_loop(owner, callee, attempt, awaitable, deadline))


def _on_a_thread(
    owner: Owner, callee: "Callee", attempt: Attempt, perform: partial[Any], deadline: float
) -> Job[Any]:
    running = yield Call(perform, Kind.DETACHED)
    if not (fault := (yield from _within_limits(owner, callee, attempt, running, deadline))):
        return running.result()
    callee.note_where_it_is(attempt)
    if callee.step.kind is not context.Kind.IDEMPOTENT:
        raise StillRunning(fault, running, is_final=_ends_its_retries(callee, fault))
    # No doubt holds the run back for this one, and it could overwrite what comes after it.
    _say_why_it_waits(owner, callee, fault)
    while not running.is_done:
        yield Wait(None, _LOOK_AGAIN_SECONDS)
    raise NoResult(fault, no_effect=False, is_final=True)


def _on_the_loop(
    owner: Owner, callee: "Callee", attempt: Attempt, given: Awaitable[Any] | None, deadline: float
) -> Job[Result]:
    loop, its_context = owner.options.loop, (callee.context or owner.options.context).copy()
    assert loop
    if owner.runtime.monitors.all:
        owner.runtime.monitors.enter(its_context, owner.stream.state, attempt.task_id)
    running = loop.start(partial(callee.perform_async, attempt, given), its_context)
    fault = yield from _within_limits(owner, callee, attempt, running, deadline)
    while not running.is_done:
        with owner.listening() as signal:
            running.add_done_callback(signal.set)
            try:
                loop.call_soon(lambda: running.interrupt())
            except RuntimeError:  # The loop has ended under it.
                running.end()
            yield Wait(signal, _CANCEL_AGAIN_SECONDS)
    if type(running.error) is not Cancelled:
        return running.result()
    if fault is None:
        fault = Fault("step_cancelled", "its task was cancelled, and not by its engine")
        if loop.can_end:
            # If that is why, every further attempt would fail too, and with them the run.
            advice = "If its event loop is ending, close the engine first. Run it again to go on"
            stop = UsageError(fault.code, f"{callee.label} stopped: {fault.message}. {advice}")
            fault, owner.error = INTERRUPTED, owner.error or stop
    if attempt.is_change and callee.place:
        # Cancelling `asyncio.to_thread` leaves its thread running, and it may yet take effect.
        if copies := [*filter(context.is_entered, context.contexts_within(callee.place))]:
            _say_why_it_waits(owner, callee, fault)
        while any(map(context.is_entered, copies)):
            yield Wait(None, _LOOK_AGAIN_SECONDS)
    no_effect = callee.place is None and given is None
    raise NoResult(fault, no_effect=no_effect, is_final=_ends_its_retries(callee, fault))


def _ends_its_retries(callee: "Callee", fault: Fault) -> bool:
    """To `retry_on`, a timeout is both MELRA's `TimedOut` and Python's `TimeoutError`."""
    return fault.code == TIMED_OUT and retrying.is_final(callee.step, WaitTimedOut())


def _within_limits(
    owner: Owner, callee: "Callee", attempt: Attempt, running: Promise[Any], deadline: float
) -> Job[Fault | None]:
    """Waits for its end, or else gives the reason why it is to stop."""
    interruption, monotonic = owner.options.interruption, owner.runtime.scheduler.monotonic
    with owner.listening() as signal:
        running.add_done_callback(signal.set)
        while not running.is_done:
            grace_left = interruption.grace_left if interruption.requested else math.inf
            if fault := attempt.reason_to_stop():
                return fault
            if grace_left <= 0 and callee.on_loop:
                return INTERRUPTED
            if (left := deadline - monotonic()) <= 0:
                seconds = (callee.step.timeout_ms or 0) / 1000
                return Fault(TIMED_OUT, f"it ran past its timeout of {seconds:g} s")
            left = min(left, attempt.seconds_left, grace_left if grace_left > 0 else math.inf)
            yield Wait(signal, None if left == math.inf else left)
    return None


def _say_why_it_waits(owner: Owner, callee: "Callee", fault: Fault) -> None:
    message = f"waiting for {callee.label}, which cannot be stopped ({fault})"
    notices.warn(message, run_id=owner.stream.id, node_id=callee.label)
