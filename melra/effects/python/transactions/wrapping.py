"""Turning a function of a connection into a mutation's function and its check."""

import functools
import inspect
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from msgspec import json

from melra.effects.python import context, findings
from melra.effects.python.declaration import Declared, invalid
from melra.effects.python.retrying import InDoubt
from melra.effects.python.signature import Signature
from melra.effects.python.transactions import protocol
from melra.effects.python.transactions.link import Link, at_once
from melra.effects.python.transactions.source import Source
from melra.effects.python.transactions.table import Entry
from melra.errors import UsageError
from melra.functions import Function
from melra.log.sealing import Keys


class Transactional:
    def __init__(self, function: Function, name: str, source: Source) -> None:
        declared = Declared(function, name)
        self._function, self._name, self._source = function, name, source
        self._signature, self._is_async = Signature(function), declared.is_async
        # Where the connection goes among its arguments.
        self._at = int(declared.needs_self)
        if source.takes_self and not self._at:
            raise invalid(f"the `connect` of {name} takes self, so {name} must be a method")

    def step(self) -> Function:
        signature = inspect.signature(self._function)
        parameters = list(signature.parameters.values())
        its_own = parameters[self._at : self._at + 1]
        if not its_own or its_own[0].kind > inspect.Parameter.POSITIONAL_OR_KEYWORD:
            example = f"def {self._name}({'self, ' * self._at}db, ...)"
            raise invalid(f"{self._name} must take the connection first, as in: {example}")
        step: Function = functools.wraps(self._function)(self._in_its_kind(self._land))
        vars(step)["__signature__"] = signature.replace(
            parameters=[each for each in parameters if each is not its_own[0]]
        )
        return step

    def check(self) -> Function:
        settle = self._in_its_kind(self._settle)

        def of_a_method(self: object, /, *args: Any, **kwargs: Any) -> Any:
            return settle(self)

        async def of_an_async_method(self: object, /, *args: Any, **kwargs: Any) -> Any:
            return await settle(self)

        return (of_an_async_method if self._is_async else of_a_method) if self._at else settle

    def _in_its_kind(self, work: Callable[[Any, Any], Coroutine[Any, Any, Any]]) -> Function:
        def plain(*args: Any, **kwargs: Any) -> Any:
            return at_once(work(args, kwargs))

        async def awaited(*args: Any, **kwargs: Any) -> Any:
            return await work(args, kwargs)

        return awaited if self._is_async else plain

    async def _land(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        entry, keys = self._attempt()
        results: list[Any] = []

        async def step(link: Link) -> bytes:
            value = self._function(*args[: self._at], link.db, *args[self._at :], **kwargs)
            if self._is_async and inspect.isawaitable(value):
                value = await value
            await link.flush()
            tree = self._signature.encode_result(value, self._name)
            # A copy, made while a failure can still roll back, and which no commit can expire.
            results.append(self._signature.decode_result(tree, self._name))
            return keys.seal(json.encode(tree), entry.stream, 0, _purpose(entry))

        sealed = await self._use(lambda link: protocol.land(link, entry, lambda: step(link)), args)
        if results:
            return results[0]
        try:
            return self._result(sealed, entry, keys)
        except UsageError as error:  # An earlier attempt has landed, so this is no failure.
            raise InDoubt(error) from None

    async def _settle(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
        entry, keys = self._attempt()
        found = await self._use(lambda link: protocol.settle(link, entry), args)
        return (
            findings.Applied(self._result(found, entry, keys))
            if isinstance(found, bytes)
            else found
        )

    def _use(self, work: Callable[[Link], Awaitable[Any]], args: tuple[Any, ...]) -> Awaitable[Any]:
        instance = args[0] if self._at else None
        return self._source.use(work, is_async=self._is_async, instance=instance)

    def _result(self, sealed: bytes, entry: Entry, keys: Keys) -> Any:
        if (plain := keys.unseal(sealed, entry.stream, 0, _purpose(entry))) is None:
            raise UsageError(
                "result_lost",
                f"{self._name} has landed, and its row has been changed since. Supply its result "
                f"with: melra resolve {entry.attempt} --as applied --result JSON",
            )
        return self._signature.decode_result(json.decode(plain), self._name)

    def _attempt(self) -> tuple[Entry, Keys]:
        place = context.here()
        assert isinstance(place, context.InStep), "only the engine calls it"
        assert place.store_keys
        assert place.keys
        assert place.task_id
        return Entry(place.task_id, place.keys.own, place.run_id or place.task_id), place.store_keys


def _purpose(entry: Entry) -> tuple[str, str]:
    return "transaction", entry.step_key
