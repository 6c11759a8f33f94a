"""`map`: each item in a scope of its own, and the results in order."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from functools import partial
from typing import Any

from melra.errors import UsageError
from melra.loops import wait_for
from melra.pipeline.declaration import invalid
from melra.pipeline.scope import Scope, Unwind, key_text

MAX_CONCURRENCY = 1024


class FanOut:
    def __init__(
        self,
        scope: Scope,
        map_id: str,
        items: list[Any],
        key: Callable[[Any], object] | None,
        concurrency: int,
        return_exceptions: bool,
    ) -> None:
        self._scope = scope
        self._items = items
        self._concurrency = concurrency
        self._return_exceptions = return_exceptions
        self._ids = _item_ids(map_id, items, key)
        recorded = [scope.match(item_id) for item_id in self._ids]
        # If the items have shifted, the recorded ones show it before a new one can repeat them.
        rounds = ([n for n, was in enumerate(recorded) if was is first] for first in (True, False))
        self._rounds = [indices for indices in rounds if indices]
        self._results: list[Any] = [None] * len(items)
        self._errors: dict[int, BaseException] = {}

    def run(self, call: Callable[[Scope, Any], Any]) -> list[Any]:
        def work(untaken: Iterator[int]) -> None:
            for index in untaken:
                try:
                    scope = self._scope.inner(self._ids[index])
                    self._results[index] = call(scope, self._items[index])
                except BaseException as error:
                    self._note(index, error)

        for indices in self._rounds:
            self._share(partial(work, iter(indices)), min(self._concurrency, len(indices)))
        return self._collect()

    async def run_async(self, call: Callable[[Scope, Any], Awaitable[Any]]) -> list[Any]:
        import anyio

        async def work(untaken: Iterator[int]) -> None:
            for index in untaken:
                try:
                    scope = self._scope.inner(self._ids[index])
                    self._results[index] = await call(scope, self._items[index])
                except anyio.get_cancelled_exc_class():
                    raise
                except BaseException as error:
                    self._note(index, error)

        for indices in self._rounds:
            untaken = iter(indices)
            async with anyio.create_task_group() as group:
                for _ in range(min(self._concurrency, len(indices))):
                    group.start_soon(work, untaken)
        return self._collect()

    def _share(self, work: Callable[[], None], threads: int) -> None:
        if threads == 1:
            work()
            return
        interrupt = None
        for worker in [self._scope.replay.loop.aside(work) for _ in range(threads)]:
            try:
                wait_for(worker, self._scope.replay.options.interruption.request)
            except KeyboardInterrupt as pressed:
                interrupt = pressed
        if interrupt:
            raise self._scope.abort(interrupt)

    def _note(self, index: int, error: BaseException) -> None:
        if not isinstance(error, Exception | Unwind):
            error = self._scope.abort(error)
        # Without its traceback, which would keep the item's frames alive.
        self._errors[index] = Unwind() if isinstance(error, Unwind) else error

    def _collect(self) -> list[Any]:
        replay, errors = self._scope.replay, dict(sorted(self._errors.items()))
        raised = [error for error in errors.values() if not isinstance(error, Unwind)]
        culprits = [replay.culprits(error) for error in raised]
        if None in culprits:
            # A bug is never returned as a value, and is not hidden by an item that waits.
            raise raised[culprits.index(None)]
        if len(raised) < len(errors):
            raise self._scope.unwind()
        if raised and not self._return_exceptions:
            # The body has seen none of them, so a retry repeats them all.
            replay.blame(raised[0], tuple(node for each in culprits for node in each or ()))
            raise raised[0]
        return [errors.get(index, result) for index, result in enumerate(self._results)]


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
