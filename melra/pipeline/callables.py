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

from melra.errors import UsageError
from melra.loops import off_loop, resolved
from melra.pipeline import context, methods
from melra.pipeline.bodies import enter, enter_async
from melra.pipeline.context import Being, InBody, InStep, Kind
from melra.pipeline.declaration import Declared, DeclaredStep
from melra.pipeline.fanout import FanOut, checked_items
from melra.pipeline.maps import AwaitedMap
from melra.pipeline.pending import Work
from melra.pipeline.scope import Key, Scope, key_text
from melra.pipeline.signature import ArgumentsMismatch

if TYPE_CHECKING:
    from melra.pipeline.calls import StepVisit

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R", covariant=True)
T = TypeVar("T")

_ItemKey = Callable[[Any], Key] | None


async def _any_coroutine(*args: Any, **kwargs: Any) -> None:
    """Lends its attributes to a step or a workflow that is async."""


class Durable(ABC, Generic[P, R]):
    """A step or a workflow. `fn` is the bare function, for unit tests."""

    __name__: str
    __qualname__: str

    def __init__(self, declared: Declared, key: str | None = None) -> None:
        functools.update_wrapper(self, declared.function, updated=())
        self.fn: Callable[P, R] = declared.function
        self._declared = declared
        self._key = key
        if declared.is_coroutine:
            # By these, a decorator above this one sees that it should await.
            for name in ("__code__", "__defaults__", "__kwdefaults__", "__annotations__"):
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
        return type(self)(self._bound_to(instance), self._key)

    def named(self, key: Key) -> Self:
        """Identifies the next call by `key`, in place of its position among this name's calls."""
        return type(self)(self._declared, key_text(key, self._declared.name))

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        place, declared = context.here(), self._declared
        result: R
        if declared.needs_self:
            # As in `Till.refund(till, 5)`, or from a decorator above this one.
            if not (args and methods.is_receiver(args[0], declared.function)):
                raise self._lacks_self()
            result = type(self)(self._bound_to(args[0]), self._key)(*args[1:], **kwargs)  # type: ignore[arg-type]
        elif not isinstance(place, InBody):
            result = self._call_plainly(place, args, kwargs)
        elif not place.is_async and self._must_be_awaited:
            message = "is async, and a plain body cannot await it; make the body async too"
            raise UsageError("async_in_plain_body", f"{declared.name} {message}")
        else:
            result = self._call(place, self._identify(place.scope), args, kwargs)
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
        listed, place = checked_items(self._declared.name, items, concurrency), context.here()
        if not isinstance(place, InBody):
            return self._map_plainly(place, listed, return_exceptions)
        scope = place.scope
        map_id = self._identify(scope)
        fan_out = FanOut(scope, map_id, listed, key, concurrency, return_exceptions)
        if not place.is_async:
            return fan_out.run(self._item)
        if self._must_be_awaited:
            return scope.pending(map_id, self._mapping(scope, map_id, fan_out))
        on_threads = partial(off_loop, partial(fan_out.run, self._item), for_long=True)
        return scope.pending(map_id, AwaitedMap(scope, map_id, on_threads).in_turn)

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
    def _call(self, body: InBody, call_id: str, args: Any, kwargs: Any) -> Any: ...

    @abstractmethod
    def _item(self, scope: Scope, item: Any) -> Any: ...

    @abstractmethod
    def _mapping(self, scope: Scope, map_id: str, fan_out: FanOut) -> Work:
        """The `map` of an async function, in an async body."""

    def _call_plainly(self, place: InStep | None, args: Any, kwargs: Any) -> Any:
        context.body(f"the workflow {self._declared.name}")

    def _map_plainly(self, place: InStep | None, items: list[Any], return_exceptions: bool) -> Any:
        context.body(f"{self._declared.name}.map")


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

    def _call(self, body: InBody, call_id: str, args: Any, kwargs: Any) -> Any:
        visit = self._visit(body.scope, call_id, args, kwargs)
        return visit.pending() if body.is_async and self._declared.is_async else visit.run()

    def _item(self, scope: Scope, item: Any) -> Any:
        return self._visit(scope, scope.path, (item,), {}).run()

    def _mapping(self, scope: Scope, map_id: str, fan_out: FanOut) -> Work:
        def call(its_scope: Scope, item: Any) -> Awaitable[Any]:
            return self._visit(its_scope, its_scope.path, (item,), {}).run_async()

        return AwaitedMap(scope, map_id, partial(fan_out.run_async, call)).in_turn

    def _visit(self, scope: Scope, call_id: str, args: Any, kwargs: Any) -> "StepVisit":
        from melra.pipeline.calls import StepVisit

        arguments = self._declared.signature.encode(args, kwargs, call_id)
        return StepVisit(
            scope, call_id, self._declared, arguments, self._declared.shape_of(args, kwargs)
        )

    def _call_plainly(self, place: InStep | None, args: Any, kwargs: Any) -> Any:
        inside = self._within(place)

        async def awaited(call: Awaitable[Any]) -> Any:
            with Being(inside):
                return await call

        with Being(inside):
            result = self.fn(*args, **kwargs)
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
        if step.kind <= allowed and not step.approval:
            return InStep(step.kind, place.keys if place else None)
        if place is None:
            context.body(f"the {step.kind} {step.name}")
        why = "needs approval" if step.approval else f"is stronger than the {allowed} calling it"
        raise UsageError(
            "step_inside_step",
            f"{step.name} {why}, so it cannot run inside another step; call it from the body",
        )


class Workflow(Durable[P, R]):
    """A function whose calls to steps are recorded. Called from another, it joins that run."""

    @property
    def _must_be_awaited(self) -> bool:
        return self._declared.is_async

    def _bound_to(self, instance: object) -> Declared:
        bound, method = super()._bound_to(instance), self._declared.function
        if bound.name != methods.name_with_class(method):
            return bound
        # Classes that inherit one workflow are different jobs, whose runs must not be confused.
        return replace(bound, name=methods.name_with_class(method, instance))

    def _call(self, body: InBody, call_id: str, args: Any, kwargs: Any) -> Any:
        inner = (scope := body.scope).inner(call_id)
        if self._declared.is_async:
            work = partial(enter_async, self._declared, inner, args, kwargs, scope)
            return scope.pending(call_id, partial(scope.replay.detached, work))
        return enter(self._declared, inner, args, kwargs, scope)

    def _item(self, scope: Scope, item: Any) -> Any:
        if self._declared.is_async:
            name = self._declared.name
            raise UsageError("async_in_plain_body", f"{name} is async; map it from an async body")
        return enter(self._declared, scope, (item,), {})

    def _mapping(self, scope: Scope, map_id: str, fan_out: FanOut) -> Work:
        def call(its_scope: Scope, item: Any) -> Awaitable[Any]:
            return enter_async(self._declared, its_scope, (item,), {})

        return partial(scope.replay.detached, partial(fan_out.run_async, call))
