"""Running a workflow's body in a scope."""

import threading
from typing import Any

from msgspec import Struct

from melra.effects.python.context import call_context
from melra.effects.python.declaration import Declared
from melra.loops import resolved
from melra.pipeline.scope import Continuing, Scope, Unwind


def enter(body: Declared, scope: Scope, args: Any, kwargs: Any, caller: Scope | None = None) -> Any:
    scope.thread = threading.get_ident()
    with _Ending(scope, caller), call_context(scope):
        try:
            return body.function(*args, **kwargs)
        except Continuing as continuing:
            return continuing.with_traceback(None)


async def enter_async(
    body: Declared, scope: Scope, args: Any, kwargs: Any, caller: Scope | None = None
) -> Any:
    scope.is_async = True
    with _Ending(scope, caller), call_context(scope):
        try:
            return await resolved(body.function(*args, **kwargs))
        except Continuing as continuing:
            return continuing.with_traceback(None)
        except BaseExceptionGroup as group:  # as from a task group
            if len(group.exceptions) > 1 or not isinstance(group.exceptions[0], Continuing):
                raise
            return group.exceptions[0]


class _Ending(Struct, frozen=True):
    """Checks how a body ends, and passes an unwinding on to the scope that called it."""

    scope: Scope
    caller: Scope | None

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        scope = self.scope
        try:
            if error is not None and not isinstance(error, Exception | BaseExceptionGroup | Unwind):
                return
            if error is not None and (scope.closed or _holds_unwind(error)):
                # Whatever a `finally` or a task group made of the unwinding, it is still that.
                raise scope.unwind() from None
            if error is not None:
                scope.replay.excuse_unawaited()
            if error is None or scope.replay.culprits(error) is not None:
                # A failure is as much an end as a result is. A bug is not: it will be mended.
                scope.end()
        finally:
            if self.caller and scope.closed:
                self.caller.closed = True


def _holds_unwind(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return error.subgroup(Unwind) is not None
    return isinstance(error, Unwind)
