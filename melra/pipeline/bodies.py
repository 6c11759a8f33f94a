"""Running a workflow's body in a scope."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from melra.pipeline.context import InBody, being
from melra.pipeline.declaration import Declared
from melra.pipeline.scope import Scope, Unwind


def enter(body: Declared, scope: Scope, args: Any, kwargs: Any, caller: Scope | None = None) -> Any:
    with _inside(scope, caller, is_async=False):
        return body.function(*args, **kwargs)


async def enter_async(
    body: Declared, scope: Scope, args: Any, kwargs: Any, caller: Scope | None = None
) -> Any:
    with _inside(scope, caller, is_async=True):
        return await body.function(*args, **kwargs)


@contextmanager
def _inside(scope: Scope, caller: Scope | None, *, is_async: bool) -> Iterator[None]:
    try:
        with being(InBody(scope, is_async, threading.get_ident())):
            yield
        scope.end()
    except (Exception, BaseExceptionGroup, Unwind) as error:
        if scope.closed or _holds_unwind(error):
            # Whatever a `finally` or a task group made of the unwinding, it is still that.
            raise scope.unwind() from None
        raise
    finally:
        if caller and scope.closed:
            caller.closed = True


def _holds_unwind(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return error.subgroup(Unwind) is not None
    return isinstance(error, Unwind)
