"""Calling a step's function or its check, and saying what came of it."""

import inspect
import sys
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import Context, copy_context
from functools import partial
from traceback import walk_stack
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import TYPE_CHECKING, Any

from msgspec import Struct, json

from melra.core import commands as cmd
from melra.core.values import CallShape, Cause, Evidence, Fault, Strength
from melra.effects.adapter import NoResult, UnstorableResult
from melra.effects.attempt import Attempt
from melra.effects.python import bugs, findings, retrying
from melra.effects.python.checks import arguments_for
from melra.effects.python.context import ATTEMPT, STAND_IN, InStep, Kind, call_context, enter_step
from melra.effects.python.declaration import DeclaredStep, a_generator
from melra.effects.python.signature import Given
from melra.errors import UsageError
from melra.evidence.lookup import Result
from melra.functions import Function, is_generator, layers
from melra.loops import is_stray_cancellation, resolved
from melra.tracebacks import stack_within, traceback_of
from melra.values import exceptions
from melra.values.plain import as_plain

if TYPE_CHECKING:
    from melra.log.sealing import Keys

RAISED = "step_raised"
_GENERATORS = (GeneratorType, AsyncGeneratorType)
_CHECKED = Evidence("step_check", True, "its check found that it took effect", Strength.STATE)


class Callee(Struct):
    """A step with its arguments."""

    step: DeclaredStep
    label: str
    arguments: Callable[[CallShape | None], Given]  # gives fresh copies each time
    called_by_body: bool
    shape: CallShape | None = None
    on_loop: bool = False  # it is called there, and not on a thread
    context: Context | None = None  # by default, that of its run
    keys: "Keys | None" = None  # of its store
    unrecorded: Mapping[str, Any] | None = None  # the arguments that its request has by digest
    place: InStep | None = None  # of its latest attempt
    # What cannot go into the log, kept for a body that is waiting on this very attempt.
    raised: BaseException | None = None
    unstorable: UsageError | None = None
    awaits_retry: bool = False  # it is in doubt, over an exception that is in `retry_on`

    @classmethod
    def from_json(
        cls, step: DeclaredStep, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> "Callee":
        """For a step that a request names. Raises if the arguments do not fit."""
        step.refuse_unless_callable_by_name()
        arguments = step.signature.from_json(args, kwargs, step.name)
        copies = partial(step.signature.decode, arguments, step.name)
        return cls(step, step.name, copies, False, step.shape_of(args, kwargs), step.is_coroutine)

    @property
    def approval(self) -> bool | None:
        return self.step.approval if self.called_by_body else self.step.approval or None

    def perform(self, attempt: Attempt) -> Result | Awaitable[Any]:
        """Call it in a context of its own, as `perform_async` too.

        An awaitable, as from `undo=lambda id: client.refund(id)`, is for that to go on with.
        """
        args, kwargs = self._arguments()
        enter_step(
            InStep(self.step.kind, attempt.keys, attempt.task_id, attempt.tenant.run_id, self.keys)
        )
        ATTEMPT.set(attempt)
        function = self.step.function
        if stand_in := STAND_IN.get():
            function = stand_in(function, self.step.name)
        try:
            with bugs.NoExit(self.label):
                value = function(*args, **kwargs)
        except Exception as error:
            attempt.traceback = _traceback_of(error)
            raise self._failed(error) from None
        is_awaitable = hasattr(type(value), "__await__") or type(value) is GeneratorType
        return value if is_awaitable and inspect.isawaitable(value) else self._returned(value)

    async def perform_async(self, attempt: Attempt, given: Awaitable[Any] | None = None) -> Result:
        args, kwargs = ((), {}) if given else self._arguments()
        self.place = self._place(self.step.kind, attempt)
        enter_step(self.place)
        ATTEMPT.set(attempt)
        function = self.step.function
        if stand_in := STAND_IN.get():
            function = stand_in(function, self.step.name)
        try:
            with bugs.NoExit(self.label):
                value = given or function(*args, **kwargs)
                value = await (value if type(value) is CoroutineType else resolved(value))
        except Exception as error:
            attempt.traceback = _traceback_of(error)
            raise self._failed(error) from None
        except BaseException as error:
            attempt.traceback = traceback_of(error)  # After a timeout, it says what was awaited.
            if not is_stray_cancellation(error):
                raise
            raise self._failed(RuntimeError("something that it awaited was cancelled")) from None
        return self._returned(value)

    def note_where_it_is(self, attempt: Attempt) -> None:
        """For a plain step that has to be left running."""
        for innermost in sys._current_frames().values():
            for frame, _ in walk_stack(innermost):
                if frame.f_code is Callee.perform.__code__ and frame.f_locals["attempt"] is attempt:
                    attempt.traceback = stack_within(frame, innermost)

    def check(self, attempt: Attempt) -> cmd.Finding | None:
        if self.step.check is None:
            return cmd.Unknown(f"{self.step.name} has no `check` to tell whether it took effect")
        is_transient, self.awaits_retry = self.awaits_retry, False
        call = arguments_for(self.step.check, self.step.signature, self.arguments, self.shape)
        try:
            context = self.context.copy() if self.context else copy_context()
            answer = context.run(self._ask, self.step.check, call, attempt)
        except Exception as error:
            attempt.traceback = traceback_of(error)
            return cmd.Unknown(f"its check raised {exceptions.located(error)}")
        match answer:
            case findings.Applied(value):
                try:
                    return cmd.Applied((_CHECKED,), json.encode(self._result(value)))
                except UsageError as error:
                    self.unstorable = error
                    return cmd.Applied((_CHECKED,))
            case findings.NotApplied(fenced=is_fenced):
                return cmd.NotApplied("its check says so", is_fenced is True, is_transient)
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

        if stand_in := STAND_IN.get():
            check = stand_in(check, None)
        ATTEMPT.set(attempt)
        with call_context(self._place(Kind.READ, attempt)):
            with bugs.NoExit(self.label):
                answer = check(*given[0], **given[1])
            if not inspect.isawaitable(answer):
                return answer
            assert attempt.loop
            return attempt.loop.run(awaited)

    def _place(self, kind: Kind, attempt: Attempt) -> InStep:
        return InStep(kind, attempt.keys, attempt.task_id, attempt.tenant.run_id, self.keys)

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
        if self.step.kind is Kind.MUTATION:
            raise UnstorableResult
        # For a body this is a bug to mend, after which the step runs again.
        cause = Cause.INTERRUPTED if self.called_by_body else Cause.ERROR
        raise NoResult(Fault.of(self.unstorable, cause), no_effect=True)

    def _failed(self, error: Exception, *, has_not_run: bool = False) -> NoResult:
        is_carried = isinstance(error, retrying.InDoubt)
        self.raised = error = error.error if isinstance(error, retrying.InDoubt) else error
        described = {"exception": exceptions.describe(error, self.step.module)}
        is_doubt = is_carried or isinstance(error, bugs.Exited)
        is_listed = retrying.is_transient(self.step, error)
        is_transient, self.awaits_retry = is_listed and not is_doubt, is_listed and is_carried
        is_refusal = is_transient or (isinstance(error, self.step.fails_on) and not is_doubt)
        no_effect = has_not_run or is_refusal or self.step.kind is not Kind.MUTATION
        cause = Cause.BUG if bugs.is_bug(error) else Cause.ERROR
        # A failure is raised in the body with its traceback. Doubt and bugs have only these words.
        is_plain = no_effect and cause is Cause.ERROR
        said = exceptions.summary(error) if is_plain else exceptions.located(error)
        return NoResult(
            Fault(RAISED, said, cause),
            no_effect=no_effect,
            partial=described,
            is_final=retrying.is_final(self.step, error),
            is_transient=is_transient,
            retry_after_ms=retrying.after_ms(error),
        )


def _traceback_of(error: Exception) -> list[str]:
    return traceback_of(error.error if isinstance(error, retrying.InDoubt) else error)
