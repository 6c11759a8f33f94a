"""`@melra.lifespan`, and those that this process has declared."""

import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    asynccontextmanager,
    contextmanager,
)
from typing import Any, NamedTuple, TypeVar, overload

from melra.effects.python.declaration import invalid
from melra.functions import Function, file_of, is_generator, layers

T = TypeVar("T")


class Lifespan(NamedTuple):
    name: str
    make: Function  # gives a context manager
    is_async: bool


# A later declaration replaces one of the same name from the same file, as in a notebook.
_DECLARED: dict[tuple[str, str], Lifespan] = {}


def declared() -> list[Lifespan]:
    return list(_DECLARED.values())


@overload
def lifespan(
    function: Callable[[], AbstractAsyncContextManager[T] | AsyncIterator[T]], /
) -> Callable[[], AbstractAsyncContextManager[T]]: ...
@overload
def lifespan(
    function: Callable[[], AbstractContextManager[T] | Iterator[T]], /
) -> Callable[[], AbstractContextManager[T]]: ...
def lifespan(function: Function, /) -> Any:
    """Marks what a worker enters before its first run, and leaves after its last.

    It is a function with one `yield`, plain or async. It comes back as a context manager, so that
    a program with no worker can enter it too.
    """
    written = layers(function)[-1] if callable(function) else function
    name = getattr(written, "__qualname__", None) or f"{function!r:.80}"
    if not is_generator(written):
        raise invalid(
            f"{name} cannot be a lifespan; decorate a function that sets up, yields once, and "
            "then cleans up"
        )
    is_async = inspect.isasyncgenfunction(written)
    if not any(map(_makes_a_context_manager, layers(function))):
        function = asynccontextmanager(function) if is_async else contextmanager(function)
    _refuse_arguments(name, function)
    _DECLARED[file_of(function), name] = Lifespan(name, function, is_async)
    return function


def _makes_a_context_manager(function: Function) -> bool:
    """Its name and its module are copied from what it wraps, but its globals are not."""
    return getattr(function, "__globals__", {}).get("__name__") == "contextlib"


def _refuse_arguments(name: str, function: Function) -> None:
    own = [each for each in layers(function) if not _makes_a_context_manager(each)]
    try:
        # Another decorator may supply arguments, so only what it takes itself can be known.
        inspect.signature(own[0], follow_wrapped=False).bind()
    except TypeError as error:
        raise invalid(
            f"the lifespan {name} is called with no arguments ({error}); write a function that "
            "takes none, and enter this one in it"
        ) from None
