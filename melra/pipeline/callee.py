"""Calling a step's function or its check, and saying what came of it."""

import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import partial
from time import monotonic
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from msgspec import json

from melra.core import commands as cmd
from melra.core.values import CallShape, Cause, Evidence, Fault, Strength
from melra.effects.adapter import NoResult, UnstorableResult
from melra.effects.attempt import Attempt
from melra.effects.patience import TIMED_OUT
from melra.engine.options import POLL_SECONDS
from melra.errors import UsageError
from melra.evidence.lookup import Result
from melra.functions import Function, is_generator, layers
from melra.loops import EventLoop, is_being_cancelled, resolved, wait_for
from melra.notices import LOG
from melra.pipeline import bugs, findings
from melra.pipeline.checks import arguments_for
from melra.pipeline.context import Being, InStep, Kind, contexts_within, is_entered
from melra.pipeline.declaration import DeclaredStep, a_generator
from melra.pipeline.signature import Given
from melra.pipeline.values import exceptions
from melra.pipeline.values.plain import as_plain

RAISED = "step_raised"
_WAITING = "melra: waiting for %s, which cannot be stopped (%s)"
_GENERATORS = (GeneratorType, AsyncGeneratorType)
_CHECKED = Evidence("step_check", True, "its check found that it took effect", Strength.STATE)


@dataclass(slots=True)
class Callee:
    step: DeclaredStep
    label: str
    arguments: Callable[[CallShape | None], Given]  # gives fresh copies each time
    loop: EventLoop
    called_by_body: bool
    shape: CallShape | None = None
    # What cannot go into the log, kept for a body that is waiting on this very attempt.
    raised: BaseException | None = None
    unstorable: UsageError | None = None

    @property
    def is_read(self) -> bool:
        return self.step.kind is Kind.READ

    @property
    def is_mutation(self) -> bool:
        return self.step.kind is Kind.MUTATION

    @property
    def approval(self) -> bool | None:
        return self.step.approval if self.called_by_body else self.step.approval or None

    def perform(self, attempt: Attempt) -> Result:
        if self.step.is_coroutine:
            return self.loop.run(partial(self.perform_async, attempt))
        if self.called_by_body and self.step.timeout_ms is None:
            return self._call(attempt)
        running, limit = self.loop.aside(partial(self._call, attempt)), self._limit(attempt)
        try:
            while not wait([running], min(POLL_SECONDS, self._seconds)).done:
                if fault := limit():
                    raise self._given_up(running, fault)
        except KeyboardInterrupt:
            wait_for(running, None)
            raise
        return running.result()

    def _given_up(self, running: Future[Result], fault: Fault) -> NoResult:
        """A thread cannot be stopped, so it runs on, and a mutation's outcome comes late."""
        if self.step.kind is not Kind.IDEMPOTENT:
            return NoResult(fault, no_effect=False, late=running)
        # No doubt holds the run back for this one, and it could overwrite what comes after it.
        LOG.warning(_WAITING, self.label, fault)
        wait([running])
        return NoResult(fault, no_effect=False, is_final=True)

    async def perform_async(self, attempt: Attempt) -> Result:
        args, kwargs = self._arguments()
        return await self._await(partial(self.step.function, *args, **kwargs), attempt)

    async def _await(self, begin: Callable[[], Any], attempt: Attempt) -> Result:
        import anyio

        value, place = None, InStep(self.step.kind, attempt.keys)

        async def call() -> Any:
            with bugs.NoExit(self.label):
                return await resolved(begin())

        try:
            with Being(place):
                if self.called_by_body:
                    with anyio.move_on_after(self._seconds) as scope:
                        value = await call()
                    fault = self._timeout() if scope.cancelled_caught else None
                else:
                    value, fault = await _within(call, self._limit(attempt))
        except Exception as error:
            raise self._failed(error) from None
        except anyio.get_cancelled_exc_class():
            if is_being_cancelled():
                raise
            # It awaited something that had been cancelled. That is its own error, not ours.
            raise self._failed(RuntimeError("something that it awaited was cancelled")) from None
        if fault is None:
            return self._returned(value)
        if not self.is_read and (copies := [*filter(is_entered, contexts_within(place))]):
            # Cancelling `asyncio.to_thread` leaves its thread running, and it may yet take effect.
            LOG.warning(_WAITING, self.label, fault)
            while any(map(is_entered, copies)):
                await anyio.sleep(POLL_SECONDS)
        raise NoResult(fault, no_effect=False)

    def check(self, attempt: Attempt) -> cmd.Finding | None:
        if self.step.check is None:
            return cmd.Unknown(f"{self.step.name} has no `check` to tell whether it took effect")
        call = arguments_for(self.step.check, self.step.signature, self.arguments, self.shape)
        try:
            answer = self._ask(self.step.check, call, attempt)
        except Exception as error:
            return cmd.Unknown(f"its check raised {exceptions.located(error)}")
        match answer:
            case findings.Applied(value):
                try:
                    return cmd.Applied((_CHECKED,), json.encode(self._result(value)))
                except UsageError as error:
                    self.unstorable = error
                    return cmd.Applied((_CHECKED,))
            case findings.NotApplied():
                return cmd.NotApplied("its check says so")
            case findings.Unknown(reason):
                return cmd.Unknown(f"its check says: {reason}")
            case _:
                wanted = "Applied(value), NotApplied() or Unknown()"
                is_class = isinstance(answer, type)
                given = "a class, without its ()" if is_class else f"a {type(answer).__name__}"
                return cmd.Unknown(f"its check returned {given}, not {wanted}")

    def _ask(self, check: Function, given: Given, attempt: Attempt) -> object:
        async def awaited() -> object:
            with bugs.NoExit(self.label):
                return await answer

        with Being(InStep(Kind.READ, attempt.keys)):
            with bugs.NoExit(self.label):
                answer = check(*given[0], **given[1])
            return self.loop.run(awaited) if inspect.isawaitable(answer) else answer

    def _call(self, attempt: Attempt) -> Result:
        args, kwargs = self._arguments()
        try:
            with Being(InStep(self.step.kind, attempt.keys)), bugs.NoExit(self.label):
                value = self.step.function(*args, **kwargs)
        except Exception as error:
            raise self._failed(error) from None
        if inspect.isawaitable(value):
            # As from `undo=lambda charge: client.refund(charge)`: nothing has happened yet.
            return self.loop.run(partial(self._await, lambda: value, attempt))
        return self._returned(value)

    def _arguments(self) -> Given:
        try:
            return self.arguments(self.shape)
        except UsageError as error:
            raise NoResult(Fault.of(error), no_effect=True) from None

    def _result(self, value: Any) -> Result:
        tree = self.step.signature.encode_result(value, self.label)
        # Only a body can rebuild a value. Expressions, evidence and clients read JSON.
        return {"value": tree if self.called_by_body else as_plain(tree)}

    def _returned(self, value: Any) -> Result:
        if isinstance(value, _GENERATORS) and is_generator(layers(self.step.function)[-1]):
            # A decorator has handed it on, so none of it has run.
            raise self._failed(a_generator(self.step.name), has_not_run=True)
        try:
            # Nobody reads what an undo returns, so it need not be storable.
            return self._result(None if self.step.undoes else value)
        except UsageError as error:
            self.unstorable = error
        if self.is_mutation:
            raise UnstorableResult
        # For a body this is a bug to mend, after which the step runs again.
        cause = Cause.INTERRUPTED if self.called_by_body else Cause.ERROR
        raise NoResult(Fault.of(self.unstorable, cause), no_effect=True)

    def _failed(self, error: Exception, *, has_not_run: bool = False) -> NoResult:
        self.raised = error
        described = {"exception": exceptions.describe(error, self.step.module)}
        is_refusal = isinstance(error, self.step.fails_on) and not isinstance(error, bugs.Exited)
        no_effect = has_not_run or is_refusal or not self.is_mutation
        cause = Cause.BUG if bugs.is_bug(error) else Cause.ERROR
        # A failure is raised in the body with its traceback. Doubt and bugs have only these words.
        is_plain = no_effect and cause is Cause.ERROR
        said = exceptions.summary(error) if is_plain else exceptions.located(error)
        return NoResult(Fault(RAISED, said, cause), no_effect=no_effect, partial=described)

    @property
    def _seconds(self) -> float:
        return float("inf") if self.step.timeout_ms is None else self.step.timeout_ms / 1000

    def _timeout(self) -> Fault:
        return Fault(TIMED_OUT, f"it ran past its timeout of {self._seconds:g} s")

    def _limit(self, attempt: Attempt) -> Callable[[], Fault | None]:
        deadline = monotonic() + self._seconds

        def reached() -> Fault | None:
            # A body's step is left to end by itself, since stopping it could only bring doubt.
            stop = None if self.called_by_body else attempt.reason_to_stop()
            return stop or (self._timeout() if monotonic() >= deadline else None)

        return reached


async def _within(
    call: Callable[[], Awaitable[Any]], limit: Callable[[], Fault | None]
) -> tuple[Any, Fault | None]:
    """Its value, or else the fault for which it was cancelled."""
    import anyio

    value, error, fault = None, None, None

    async def watch() -> None:
        nonlocal fault
        while (fault := limit()) is None:
            await anyio.sleep(POLL_SECONDS)
        group.cancel_scope.cancel()

    async with anyio.create_task_group() as group:
        group.start_soon(watch)
        try:
            value, fault = await call(), None
        except Exception as raised:
            # Raised here, it would reach the caller inside an exception group.
            error = raised
        group.cancel_scope.cancel()
    if error:
        raise error
    return value, fault
