"""`map`: each item in a scope of its own, and the results in order."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextvars import copy_context
from functools import partial
from threading import current_thread, main_thread
from typing import Any

from melra.core.commands import EndMap
from melra.effects.python.bugs import NoExit
from melra.effects.python.declaration import Declared, invalid
from melra.engine import jobs
from melra.engine.blocking import WaitingThread
from melra.engine.jobs import Job, Signal, Wait
from melra.engine.listeners import Listeners
from melra.errors import UsageError
from melra.pipeline.bodies import enter, enter_async
from melra.pipeline.scope import Scope, Unwind, key_text
from melra.pipeline.slots import ItemSlots, SlotWait
from melra.pipeline.task_calls import StepCall

MAX_CONCURRENCY = 1024


class Items:
    """What a map is given, and what has come of each item."""

    def __init__(
        self,
        scope: Scope,
        map_id: str,
        values: list[Any],
        key: Callable[[Any], object] | None,
        concurrency: int,
        return_exceptions: bool,
    ) -> None:
        self.scope, self.id, self.values, self.concurrency = scope, map_id, values, concurrency
        self.scopes = [scope.inner(each) for each in _item_ids(map_id, values, key)]
        recorded = [scope.match(each.path) for each in self.scopes]
        # If the items have shifted, the recorded ones show it before a new one can repeat them.
        self.rounds = [[n for n, was in enumerate(recorded) if was is x] for x in (True, False)]
        self.results: list[Any] = [None] * len(values)
        self.errors: dict[int, BaseException] = {}
        self._return_exceptions = return_exceptions

    def keep(self, index: int, function: Callable[[], Any]) -> None:
        try:
            self.results[index] = function()
            self.errors.pop(index, None)
        except BaseException as error:
            self.note(index, error)

    def note(self, index: int, error: BaseException) -> None:
        if not isinstance(error, Exception | Unwind):
            error = self.scope.abort(error)
        # Without its traceback, which would keep the item's frames alive.
        self.errors[index] = Unwind() if isinstance(error, Unwind) else error

    def unwound(self) -> list[int]:
        return [index for index, error in self.errors.items() if isinstance(error, Unwind)]

    def collect(self) -> list[Any]:
        replay, errors = self.scope.replay, dict(sorted(self.errors.items()))
        raised = [error for error in errors.values() if not isinstance(error, Unwind)]
        culprits = [replay.culprits(error) for error in raised]
        if None in culprits:
            # A bug is never returned as a value, and is not hidden by an item that waits.
            raise raised[culprits.index(None)]
        if len(raised) < len(errors):
            if not self.scope.is_async:
                replay.block_async_body()
            raise self.scope.unwind()
        if raised and not self._return_exceptions:
            # The body has seen none of them, so a retry repeats them all.
            replay.blame(raised[0], tuple(node for each in culprits for node in each or ()))
            raise raised[0]
        return [errors.get(index, result) for index, result in enumerate(self.results)]


class Map(ABC):
    """One whose items run on the scheduler. They end in no fixed order, so an async body hears
    only of the whole, whose end is logged."""

    can_run_here, ends_with_its_body, _is_awaited = True, False, False

    def __init__(self, items: Items) -> None:
        self.id, self.scope, self.ended = items.id, items.scope, False
        self._items, self._replay = items, items.scope.replay
        self._lender: WaitingThread | None = None
        # An item that waits for a limit keeps its lane, or a whole map would be in line at once.
        self._lanes_in_line = self._lanes_at_work = 0
        self._lane_stopped = Listeners()

    @property
    def is_cancelled(self) -> bool:
        return False  # Every item runs, whatever happens to the caller.

    @is_cancelled.setter
    def is_cancelled(self, value: bool) -> None:
        for scope in self._items.scopes:
            scope.is_abandoned = True

    @property
    def wake_at(self) -> int | None:
        waits = self._replay.waits.copy().items()
        ours = (wait.until for name, wait in waits if name.startswith(f"{self.id}["))
        return min(filter(None, ours), default=None)

    def run(self) -> list[Any]:
        """For plain code."""
        if mutation := self.overtaken(is_plain=True):
            raise self.scope.overtake(self.id, mutation)
        if not self.ended:
            is_alone = (
                self.can_run_here and min(self._items.concurrency, len(self._items.values)) <= 1
            )
            thread = WaitingThread(self._replay.owner.runtime.scheduler)
            # On the main thread, a signal's exception would cut an item short.
            self._lender = None if is_alone or current_thread() is main_thread() else thread
            self._replay.run(self._run_items(), self.scope, here=is_alone, thread=thread)
        return self.result()

    def follow(self) -> Job[None]:
        self._is_awaited = True
        if not self.ended:
            yield from self._run_items()
        if self.ended and not self._replay.is_dry:
            yield self._replay.owner.commit(EndMap(self.id))

    def give_up(self) -> None:
        """Its items go on."""

    def overtaken(self, *, is_plain: bool = False) -> str | None:
        return None

    @abstractmethod
    def find_end(self) -> bool: ...

    @abstractmethod
    def result(self) -> list[Any]: ...

    @abstractmethod
    def _run_items(self) -> Job[None]: ...

    def _in_lanes(
        self, lane: Callable[[Iterator[int], int], Job[None]], indices: list[int]
    ) -> Job[None]:
        """Each lane is given its number, and takes items until none is left."""
        untaken, lanes = (
            iter(indices),
            min(self._items.concurrency - self._lanes_in_line, len(indices)),
        )
        signal, replay, left = Signal(), self._replay, len(indices)

        def taken() -> Iterator[int]:
            nonlocal left
            for index in untaken:
                yield index
                left -= 1

        def note(value: None, error: BaseException | None) -> None:
            nonlocal lanes
            lanes, replay.error = lanes - 1, replay.error or error
            self._lanes_at_work -= 1
            self._lane_stopped.notify()
            signal.set()

        self._lanes_at_work = lanes
        if lanes == 1:
            return (yield from lane(untaken, 0))
        for number in range(lanes):
            replay.owner.spawn(lane(taken(), number), note)
        while lanes and left:  # A lane that has yet to get a thread is not waited for.
            yield Wait(signal)
        return None

    def _await_turn(self, item: Scope) -> Job[bool]:
        """Says whether the item is to go on. It is left in line once no other lane is at work."""
        replay, owner = self._replay, self._replay.owner
        waits = replay.waits.copy().items()
        nodes = [n for n, w in waits if w.is_in_line and f"{n}/".startswith(f"{item.path}/")]
        self._lanes_at_work -= 1
        self._lane_stopped.notify()
        try:
            with owner.listening() as signal, self._lane_stopped.including(signal.set):
                while True:
                    with owner.locked as state:
                        has_come = not all(state.is_in_line(state.nodes[each]) for each in nodes)
                        must_stop = replay.must_stop(state)
                    if must_stop or not (has_come or self._lanes_at_work):
                        self._lanes_in_line += 1
                        return False
                    if has_come:
                        return True
                    yield Wait(signal)
        finally:
            self._lanes_at_work += 1  # until it ends

    def _is_in_line(self, item: Scope) -> bool:
        waits = self._replay.waits.copy().items() if self._replay.owner.stream.state.tickets else ()
        return any(w.is_in_line and f"{n}/".startswith(f"{item.path}/") for n, w in waits)


class StepMap(Map):
    def __init__(self, items: Items, make_call: Callable[[Scope, Any], StepCall]) -> None:
        super().__init__(items)
        self._calls: dict[int, StepCall] = {}
        for index, scope in enumerate(items.scopes):
            try:
                self._calls[index] = call = make_call(scope, items.values[index])
                self.can_run_here = call.can_run_here
            except Exception as error:
                items.note(index, error)

    def overtaken(self, *, is_plain: bool = False) -> str | None:
        calls = self._calls.values() if self._replay.unmatched else ()
        return next(filter(None, (call.overtaken(is_plain=is_plain) for call in calls)), None)

    def find_end(self) -> bool:
        # An item that could not even be called is a bug, which no waiting item may hide.
        self.ended = bool(self._items.errors) or all(call.ended for call in self._calls.values())
        return self.ended

    def result(self) -> list[Any]:
        for call in self._calls.values():
            call.raise_if_withdrawn()
        for index, call in self._calls.items():
            self._items.keep(index, call.result)
        return self._items.collect()

    def _run_items(self) -> Job[None]:
        calls, self._lanes_in_line = self._calls, 0
        for indices in self._items.rounds:
            left = [index for index in indices if index in calls and not calls[index].ended]
            yield from self._in_lanes(self._lane, left)
        self.find_end()

    def _lane(self, indices: Iterator[int], number: int) -> Job[None]:
        for index in indices:
            call = self._calls[index]
            yield from call.follow(lingers=True, blocks=not self._is_awaited)
            while not call.ended and self._is_in_line(call.scope):
                if not (yield from self._await_turn(call.scope)):
                    return
                yield from call.follow(lingers=True, blocks=not self._is_awaited)


class PlainWorkflowMap(Map):
    def __init__(self, items: Items, workflow: Declared) -> None:
        super().__init__(items)
        self._workflow, self._context, self._has_run = workflow, copy_context(), False

    def find_end(self) -> bool:
        self.ended = True
        return True

    def result(self) -> list[Any]:
        if not self._has_run:  # Its end is in the record, and its items are replayed now.
            self.ended = False
            return self.run()
        return self._items.collect()

    def _run_items(self) -> Job[None]:
        items, self._lanes_in_line = self._items, 0
        rounds = [items.unwound()] if self._has_run else items.rounds
        # Until it has been run, each counts as waiting.
        items.errors |= dict.fromkeys((index for each in rounds for index in each), Unwind())
        for indices in rounds:
            yield from self._in_lanes(self._lane, indices)
        has_bug = any(
            self._replay.culprits(e) is None
            for e in items.errors.values()
            if isinstance(e, Exception)
        )
        self._has_run, self.ended = True, has_bug or not items.unwound()

    def _lane(self, indices: Iterator[int], number: int) -> Job[None]:
        # With few threads, all could be bodies that wait for their items, so those lend theirs.
        lender = self._lender if number == 0 else None
        if not lender:
            yield jobs.Call(None, jobs.Kind.BODY)
        for index in indices:
            while True:
                item = self._item(index)
                yield from lender.call(item) if lender else _called(item)
                if not ((scope := self._items.scopes[index]).closed and self._is_in_line(scope)):
                    break
                if not (yield from self._await_turn(scope)):
                    return

    def _item(self, index: int) -> Callable[[], None]:
        scopes = self._items.scopes
        scope, was = self.scope.inner(scopes[index].path), scopes[index]
        scopes[index], scope.is_abandoned = scope, was.is_abandoned
        if was.closed:
            for name in [n for n in self._replay.waits.copy() if n.startswith(f"{scope.path}/")]:
                del self._replay.waits[name]

        def body() -> Any:
            with NoExit(scope.path):
                return enter(self._workflow, scope, (self._items.values[index],), {})

        return partial(self._context.copy().run, self._items.keep, index, body)


def _called(function: Callable[[], None]) -> Job[None]:
    yield jobs.Call(function, jobs.Kind.BODY)


async def map_async_workflow(items: Items, workflow: Declared) -> list[Any]:
    """Its items are part of the body, and so replay in their first order."""
    import asyncio

    body, slots = items.scope.replay.async_body, ItemSlots(items.concurrency)
    assert body
    recorded = [items.scopes[index].path for index in items.rounds[0]]
    for each in items.scopes:
        each.siblings = recorded

    async def run_item(index: int) -> None:
        scope, given = items.scopes[index], (items.values[index],)
        try:
            if len(items.values) > items.concurrency:
                scope.slots, body.has_slots = slots, True
                await body.result_of(SlotWait(scope))
            with NoExit(scope.path):
                items.results[index] = await enter_async(workflow, scope, given, {})
        except asyncio.CancelledError:
            raise
        except BaseException as error:
            items.note(index, error)
        finally:
            slots.holders.discard(scope)
            scope.slots = None

    await asyncio.gather(*map(run_item, range(len(items.values))))
    return items.collect()


def checked_items(name: str, items: Iterable[Any], concurrency: object) -> list[Any]:
    if type(concurrency) is not int or not 1 <= concurrency <= MAX_CONCURRENCY:
        raise invalid(f"the concurrency of {name}.map must be from 1 to {MAX_CONCURRENCY}")
    if isinstance(items, set | frozenset):
        raise invalid(f"{name}.map was given a set, whose order changes between runs; sort it")
    return list(items)


def _item_ids(map_id: str, items: list[Any], key: Callable[[Any], object] | None) -> list[str]:
    if key is None:
        return [f"{map_id}[{index}]" for index in range(len(items))]
    if not callable(key):
        raise invalid(f"the key of {map_id} must be a function of an item, not {key!r:.80}")
    ids: dict[str, None] = {}
    for item in items:
        if (item_id := f"{map_id}[{key_text(key(item), map_id)}]") in ids:
            raise UsageError(
                "key_duplicate", f"two items are {item_id}; `key` must tell them apart"
            )
        ids[item_id] = None
    return list(ids)
