"""What the decorators return: functions that know whether they are being called in a run."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from dataclasses import replace
from functools import partial
from inspect import isawaitable
from types import MethodType
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    Literal,
    ParamSpec,
    Self,
    TypeVar,
    overload,
)

from melra.core.limits import Launch
from melra.effects.python import context, methods
from melra.effects.python.context import InStep, Kind, call_context
from melra.effects.python.declaration import Declared, DeclaredStep, Duration
from melra.effects.python.retrying import note_leaving_inner_step
from melra.effects.python.signature import ArgumentsMismatch
from melra.errors import UsageError
from melra.loops import resolved
from melra.pipeline.bodies import enter, enter_async
from melra.pipeline.launching import Labels, with_options
from melra.pipeline.scope import Key, Scope, key_text

if TYPE_CHECKING:
    from melra.pipeline.maps import Items
    from melra.pipeline.task_calls import StepCall

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R", covariant=True)
T = TypeVar("T")

_ItemKey = Callable[[Any], Key] | None


@functools.cache
def _step_calls() -> "type[StepCall]":
    """Declaring a step needs no engine, and an import in every call would be slow."""
    from melra.pipeline.task_calls import StepCall

    return StepCall


class _as_inner_step:
    # Not a @contextmanager, which assigns to a passing exception and so breaks a frozen one.
    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        note_leaving_inner_step(error)


async def _any_coroutine(*args: Any, **kwargs: Any) -> None:
    """Lends its attributes to a step or a workflow that is async."""


class Durable(ABC, Generic[P, R]):
    """A step or a workflow. `fn` is the bare function, for unit tests."""

    __name__: str
    __qualname__: str

    def __init__(
        self, declared: Declared, key: str | None = None, launch: Launch | None = None
    ) -> None:
        functools.update_wrapper(self, declared.function, updated=())
        self.fn: Callable[P, R] = declared.function
        self._declared = declared
        self._key, self._launch = key, launch
        if declared.is_coroutine:
            # By these, a decorator above this one sees that it should await.
            for name in ("__code__", "__defaults__", "__kwdefaults__"):
                setattr(self, name, getattr(_any_coroutine, name))

    def __repr__(self) -> str:
        return f"<melra {type(self).__name__.lower()} {self._declared.name}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        """By name, as a function or a method is, so that a process pool can be given it."""
        if self._declared.unbound and isinstance(self.fn, MethodType):
            return getattr, (self.fn.__self__, self.__name__)
        return self.__qualname__

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: "Durable[Concatenate[Any, Q], T]", instance: object, owner: type | None = None
    ) -> "Durable[Q, T]": ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        declared = self._declared
        if instance is None or methods.class_of(declared.function) is None:
            return self
        return type(self)(self._bound_to(instance), self._key, self._launch)

    def named(self, key: Key) -> Self:
        """Identifies the next call by `key`, in place of its position among this name's calls."""
        return type(self)(self._declared, key_text(key, self._declared.name), self._launch)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        place, declared = context.here(), self._declared
        result: R
        if declared.needs_self:
            # As in `Till.refund(till, 5)`, or from a decorator above this one.
            if not (args and methods.is_receiver(args[0], declared.function)):
                raise self._lacks_self()
            result = type(self)(self._bound_to(args[0]), self._key)(*args[1:], **kwargs)  # type: ignore[arg-type]
        elif not isinstance(place, Scope):
            result = self._call_plainly(place, args, kwargs)
        elif not place.is_async and self._must_be_awaited:
            message = "is async, and a plain body cannot await it; make the body async too"
            raise UsageError("async_in_plain_body", f"{declared.name} {message}")
        else:
            result = self._call(place, self._identify(place), args, kwargs)
        return result

    @overload
    def map(  # type: ignore[overload-overlap]
        self: "Durable[..., Coroutine[Any, Any, T]]",
        items: Iterable[Any],
        *,
        concurrency: int = 8,
        key: _ItemKey = None,
        return_exceptions: Literal[False] = False,
    ) -> Coroutine[Any, Any, list[T]]: ...
    @overload
    def map(  # type: ignore[overload-overlap]
        self: "Durable[..., Coroutine[Any, Any, T]]",
        items: Iterable[Any],
        *,
        concurrency: int = 8,
        key: _ItemKey = None,
        return_exceptions: bool,
    ) -> Coroutine[Any, Any, list[T | Exception]]: ...
    @overload
    def map(
        self,
        items: Iterable[Any],
        *,
        concurrency: int = 8,
        key: _ItemKey = None,
        return_exceptions: Literal[False] = False,
    ) -> list[R]: ...
    @overload
    def map(
        self,
        items: Iterable[Any],
        *,
        concurrency: int = 8,
        key: _ItemKey = None,
        return_exceptions: bool,
    ) -> list[R | Exception]: ...
    def map(
        self,
        items: Iterable[Any],
        *,
        concurrency: int = 8,
        key: _ItemKey = None,
        return_exceptions: bool = False,
    ) -> Any:
        """Calls it for each item, several at a time, and gives the results in order.

        Every item runs whatever happens to the others. Then the first failure is raised, or with
        `return_exceptions` each is given in its place. `key(item)` identifies an item, by default
        its index. In an async body, await it.
        """
        if self._declared.needs_self:
            raise self._lacks_self()
        from melra.pipeline import maps  # Declaring a step needs no engine.

        listed, place = maps.checked_items(self._declared.name, items, concurrency), context.here()
        if not isinstance(place, Scope):
            return self._map_plainly(place, listed, return_exceptions)
        map_id = self._identify(place)
        return self._map(maps.Items(place, map_id, listed, key, concurrency, return_exceptions))

    def _identify(self, scope: Scope) -> str:
        scope.replay.meet(self._declared.unbound or self._declared)
        return scope.identify(self._declared.name, self._key)

    def _bound_to(self, instance: object) -> Declared:
        declared = self._declared
        return replace(declared, function=MethodType(declared.function, instance), unbound=declared)

    def _lacks_self(self) -> UsageError:
        message = f"{self._declared.name} is a method, so call it on an instance of its class"
        return ArgumentsMismatch("arguments_invalid", message)

    @property
    @abstractmethod
    def _must_be_awaited(self) -> bool: ...

    @abstractmethod
    def _call(self, scope: Scope, call_id: str, args: Any, kwargs: Any) -> Any: ...

    @abstractmethod
    def _map(self, items: "Items") -> Any: ...

    def _call_plainly(self, place: Any, args: Any, kwargs: Any) -> Any:
        raise context.outside_workflow(f"the workflow {self._declared.name}")

    def _map_plainly(self, place: Any, items: list[Any], return_exceptions: bool) -> Any:
        raise context.outside_workflow(f"{self._declared.name}.map")


class Step(Durable[P, R]):
    """A function that is recorded when a workflow calls it."""

    _declared: DeclaredStep

    @property
    def _must_be_awaited(self) -> bool:
        # A plain decorator around an async function may well run it to its end itself.
        return self._declared.is_coroutine

    def _bound_to(self, instance: object) -> Declared:
        step = self._declared
        check, undo = step.check, step.undo
        if check and methods.takes_self(check, step.function):
            check = methods.bind(check, instance)
        if undo and methods.takes_self(undo.function, step.function):
            found = methods.bind(undo.function, instance)
            is_step = isinstance(found, Step)
            undo = found._declared if is_step else replace(undo, function=found, unbound=undo)
        function = MethodType(step.function, instance)
        return replace(step, function=function, check=check, undo=undo, unbound=step)

    def _call(self, scope: Scope, call_id: str, args: Any, kwargs: Any) -> Any:
        is_awaited = scope.is_async and self._declared.is_async
        call = self._step_call(scope, call_id, args, kwargs, is_awaited)
        return scope.awaitable(call) if is_awaited else call.run()

    def _map(self, items: "Items") -> Any:
        from melra.pipeline.maps import StepMap

        whole = StepMap(items, lambda its, item: self._step_call(its, its.path, (item,), {}, False))
        return items.scope.awaitable(whole) if items.scope.is_async else whole.run()

    def _step_call(
        self, scope: Scope, call_id: str, args: Any, kwargs: Any, is_awaited: bool
    ) -> "StepCall":
        step = self._declared
        arguments, shape = step.signature.encode(args, kwargs, call_id), step.shape_of(args, kwargs)
        return _step_calls()(scope, call_id, step, arguments, shape, is_awaited=is_awaited)

    def _call_plainly(self, place: InStep | None, args: Any, kwargs: Any) -> Any:
        inside = self._within(place)

        async def awaited(call: Awaitable[Any]) -> Any:
            with call_context(inside), _as_inner_step():
                return await call

        function = self.fn
        if stand_in := context.STAND_IN.get():
            function = stand_in(function, self._declared.name)
        with call_context(inside), _as_inner_step():
            result = function(*args, **kwargs)
        return awaited(result) if self._declared.is_async and isawaitable(result) else result

    def _map_plainly(self, place: InStep | None, items: list[Any], return_exceptions: bool) -> Any:
        self._within(place)
        caught = Exception if return_exceptions else ()

        def one(item: Any) -> Any:
            try:
                return self._call_plainly(place, (item,), {})
            except caught as error:
                return error

        async def awaited() -> list[Any]:
            results = []
            for item in items:
                try:
                    results.append(await resolved(one(item)))
                except caught as error:
                    results.append(error)
            return results

        return awaited() if self._declared.is_async else [one(item) for item in items]

    def _within(self, place: InStep | None) -> InStep:
        """Refuses unless the step is an ordinary function here."""
        step = self._declared
        allowed = place.kind if place else Kind.READ
        if step.limits and place and place.keys:
            message = f"{step.name} has a limit, which another step could not wait for"
            raise UsageError("step_inside_step", f"{message}; call it from the body")
        if step.kind <= allowed and not step.approval:
            return (
                InStep(step.kind, place.keys, place.task_id) if place else InStep(step.kind, None)
            )
        if place is None:
            raise context.outside_workflow(f"the {step.kind} {step.name}")
        why = "needs approval" if step.approval else f"is stronger than the {allowed} calling it"
        raise UsageError(
            "step_inside_step",
            f"{step.name} {why}, so it cannot run inside another step; call it from the body",
        )


class Workflow(Durable[P, R]):
    """A function whose calls to steps are recorded. Called from another, it joins that run."""

    def options(
        self,
        *,
        delay: Duration | None = None,
        priority: int | None = None,
        timeout: Duration | None = None,
        labels: Labels | None = None,
        detached: bool | None = None,
    ) -> Self:
        """The same workflow, for a run that begins after `delay`, goes before those of a lower
        `priority`, fails once it has gone on for `timeout`, and can be found by its `labels`.
        A `detached` child is not cancelled with its parent.
        """
        launch = with_options(self._launch, delay, priority, timeout, labels, detached)
        return type(self)(self._declared, self._key, launch)

    def _refuse_unless_it_can_join(self) -> None:
        if self._declared.limits or self._launch:
            what = "a limit" if self._declared.limits else "options"
            raise UsageError(
                "workflow_inside_workflow",
                f"{self._declared.name} has {what}, which only a run of its own can have; use "
                "melra.spawn, or put the limit on its steps",
            )

    @property
    def _must_be_awaited(self) -> bool:
        return self._declared.is_async

    def _bound_to(self, instance: object) -> Declared:
        bound, method = super()._bound_to(instance), self._declared.function
        if bound.name != methods.name_with_class(method):
            return bound
        # Classes that inherit one workflow are different jobs, whose runs must not be confused.
        return replace(bound, name=methods.name_with_class(method, instance))

    def _call(self, scope: Scope, call_id: str, args: Any, kwargs: Any) -> Any:
        self._refuse_unless_it_can_join()
        inner = scope.inner(call_id)
        if not self._declared.is_async:
            return enter(self._declared, inner, args, kwargs, scope)
        return scope.task(
            call_id, partial(enter_async, self._declared, inner, args, kwargs, scope), inner
        )

    def _map(self, items: "Items") -> Any:
        from melra.pipeline.maps import PlainWorkflowMap, map_async_workflow

        self._refuse_unless_it_can_join()
        scope, workflow = items.scope, self._declared
        if not workflow.is_async:
            whole = PlainWorkflowMap(items, workflow)
            return scope.awaitable(whole) if scope.is_async else whole.run()
        if not scope.is_async:
            message = f"{workflow.name} is async; map it from an async body"
            raise UsageError("async_in_plain_body", message)
        return scope.task(items.id, partial(map_async_workflow, items, workflow), *items.scopes)
