"""Running a coroutine from blocking code, whatever is going on in the calling thread."""

import contextvars
import math
import sys
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from anyio import CapacityLimiter
    from anyio.lowlevel import EventLoopToken, RunVar

T = TypeVar("T")

# Commits queue for one lock, so more threads would only wait.
_THREADS_FOR_COMMITS = 64
_BLOCKED = contextvars.ContextVar[object]("melra blocked loop", default=None)


@dataclass(frozen=True)
class EventLoop:
    """The host's event loop. With no token, each coroutine gets a loop of its own."""

    token: "EventLoopToken | None" = None

    @classmethod
    def current(cls) -> "EventLoop":
        from anyio.lowlevel import current_token

        return cls(current_token())

    def run(
        self,
        function: Callable[[], Coroutine[Any, Any, T]],
        on_interrupt: Callable[[], None] | None = None,
    ) -> T:
        import anyio

        if _is_inside_a_loop():
            # As in a notebook: this thread's loop cannot run while we block it.
            ended = in_thread(lambda: anyio.run(function))
            wait_for(ended, on_interrupt)
            return ended.result()
        if self.token and _BLOCKED.get() is not self:
            return anyio.from_thread.run(function, token=self.token)
        return anyio.run(function)

    def aside(self, function: Callable[[], T]) -> Future[T]:
        """`in_thread`, for a caller that blocks until it ends, and so may block this loop."""
        if not _is_inside_a_loop():
            return in_thread(function)

        def without_this_loop() -> T:
            _BLOCKED.set(self)
            return function()

        return in_thread(without_this_loop)


async def resolved(value: Any) -> Any:
    """What it comes to, whether or not it has to be awaited."""
    return await value if isinstance(value, Awaitable) else value


async def off_loop(blocking: Callable[[], T], *, for_long: bool = False) -> T:
    """Runs it on a worker, without using up the threads of the host's own `to_thread`.

    What blocks `for_long` may be waiting for other work of ours, so it never queues behind that.
    """
    import anyio

    limiter = anyio.CapacityLimiter(1) if for_long else _commit_limiter().get(None)
    if limiter is None:
        _commit_limiter().set(limiter := anyio.CapacityLimiter(_THREADS_FOR_COMMITS))
    return await anyio.to_thread.run_sync(blocking, limiter=limiter)


@cache
def _commit_limiter() -> "RunVar[CapacityLimiter]":
    from anyio.lowlevel import RunVar

    return RunVar("melra")


def in_thread(function: Callable[[], T]) -> Future[T]:
    """Runs it in a copy of this context, on a thread that never holds up the process's exit."""
    ended: Future[T] = Future()

    def run() -> None:
        try:
            ended.set_result(function())
        except BaseException as error:
            ended.set_exception(error)

    context = context_for_a_thread()
    threading.Thread(target=context.run, args=(run,), name="melra", daemon=True).start()
    return ended


def context_for_a_thread() -> contextvars.Context:
    """A copy of this one."""
    context = contextvars.copy_context()
    if in_loop := getattr(sys.modules.get("sniffio"), "current_async_library_cvar", None):
        # Or anyio would take the new thread for this one's loop, and refuse to start another.
        context.run(in_loop.set, None)
    return context


def wait_for(work: Future[T], on_interrupt: Callable[[], None] | None) -> None:
    """Waits through Ctrl-C and raises it afterwards.

    To leave sooner would let go of a run while its steps are still running.
    """
    interrupt = None
    while not work.done():
        try:
            # A signal that another thread receives is handled only when this one wakes.
            work.exception(timeout=0.1)
        except TimeoutError:
            pass
        except KeyboardInterrupt as pressed:
            interrupt = pressed
            if on_interrupt:
                on_interrupt()
    if interrupt:
        raise interrupt


def is_being_cancelled() -> bool:
    import asyncio

    import anyio

    with suppress(RuntimeError):
        if (task := asyncio.current_task()) and task.cancelling():
            return True
    return anyio.current_effective_deadline() == -math.inf


def _is_inside_a_loop() -> bool:
    if trio := sys.modules.get("trio"):
        # Trio is the user's own, of any version, and `in_trio_run` is new in 0.29.
        with suppress(RuntimeError):
            return bool(trio.lowlevel.current_trio_token())
    if "asyncio" not in sys.modules:
        return False
    # An import waits for another thread that is still in the middle of it.
    import asyncio

    try:
        return bool(asyncio.get_running_loop())
    except RuntimeError:
        return False
