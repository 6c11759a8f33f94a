"""What a call gives an async body: a coroutine that notices if it is never awaited."""

from collections.abc import Callable, Coroutine, Generator
from typing import Any

from melra.errors import UsageError

Work = Callable[[], Coroutine[Any, Any, Any]]


def not_awaited(call_id: str) -> UsageError:
    return UsageError("call_not_awaited", f"{call_id} was called and not awaited; add `await`")


class Pending(Coroutine[Any, Any, Any]):
    """`unawaited` has its id until it is begun, and `dropped` gets that if it never can be."""

    def __init__(
        self, call_id: str, work: Work, unawaited: dict[str, None], dropped: list[str]
    ) -> None:
        self.__qualname__ = self._id = call_id
        self._work, self._unawaited, self._dropped = work, unawaited, dropped
        self._coroutine: Coroutine[Any, Any, Any] | None = None
        unawaited[call_id] = None

    def __del__(self) -> None:
        if self._id in self._unawaited:
            self._dropped.append(self._id)

    def send(self, value: Any, /) -> Any:
        return self._begun().send(value)

    def throw(self, *error: Any) -> Any:
        return self._begun().throw(*error)

    def close(self) -> None:
        self._begun().close()

    def __await__(self) -> Generator[Any, Any, Any]:
        return self._begun().__await__()

    def __bool__(self) -> bool:
        # `if melra.ask(...)` would otherwise be a yes that nobody gave.
        raise not_awaited(self._id)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Pending):
            raise not_awaited(self._id)
        return self is other

    __hash__ = object.__hash__

    def _begun(self) -> Coroutine[Any, Any, Any]:
        if self._coroutine is None:
            self._unawaited.pop(self._id, None)
            self._coroutine = self._work()
        return self._coroutine
