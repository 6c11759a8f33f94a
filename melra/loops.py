"""Crossing between threads and the event loop on which async steps run."""

import contextvars
import os
import sys
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar

if TYPE_CHECKING:
    import asyncio

    from anyio import CapacityLimiter
    from anyio.lowlevel import RunVar

T = TypeVar("T")
Function = Callable[[], Coroutine[Any, Any, T]]
# What they do queues for one lock, so more threads would only wait.
_THREADS_FOR_THE_LOG = 8


class Cancelled(Exception):
    """A coroutine was cancelled, by `Running.interrupt` or by its loop's own end."""


class Promise(Generic[T]):
    """A `Future` that nobody blocks on, and that so needs no lock."""

    __slots__ = ("_callbacks", "error", "is_done", "value")

    def __init__(self) -> None:
        self.is_done = False
        self.error: BaseException | None = None
        self._callbacks: list[Callable[[Any], object]] = []

    def result(self) -> T:
        if self.error is not None:
            raise self.error
        return self.value

    def set_result(self, value: T) -> None:
        self.value, self.is_done = value, True
        self._call_back()

    def set_exception(self, error: BaseException) -> None:
        self.error, self.is_done = error, True
        self._call_back()

    def add_done_callback(self, callback: Callable[[Any], object]) -> None:
        self._callbacks.append(callback)
        if self.is_done:
            self._call_back()

    def _call_back(self) -> None:
        """Two threads may be here at once. Each callback is popped by one of them."""
        while self._callbacks:
            try:
                callback = self._callbacks.pop()
            except IndexError:
                return
            callback(self)


class Running(Promise[T]):
    """A coroutine on a loop."""

    interrupt: Callable[[], object] = bool  # Cancels it. Call it through its loop's `call_soon`.

    async def complete(self, function: Function[T]) -> None:
        try:
            value = await function()
        except (Exception, KeyboardInterrupt, SystemExit) as error:
            self.set_exception(error)
        else:
            self.set_result(value)

    def end(self) -> None:
        self.interrupt = bool
        if not self.is_done:
            self.set_exception(Cancelled())


class EventLoop(ABC):
    """Its methods are for any thread."""

    can_end = is_prepared = True

    def __init__(self) -> None:
        self._callbacks: deque[Callable[[], object]] = deque()
        self._is_woken = False

    def prepare(self) -> None:
        """Gets what it needs from the system, so that `start` cannot fail for lack of that."""

    def call_soon(self, callback: Callable[[], object]) -> None:
        """Raises RuntimeError if the loop has ended."""
        self._callbacks.append(callback)
        # Waking a loop is a system call, so all that gathers meanwhile shares one.
        if not self._is_woken:
            self._is_woken = True
            try:
                self._wake(self._run_callbacks)
            except RuntimeError:
                self._is_woken = False
                raise

    def start(self, function: Function[T], context: contextvars.Context) -> Running[T]:
        running: Running[T] = Running()
        try:
            self.call_soon(partial(self._begin, running, function, context))
        except RuntimeError:
            running.end()
        return running

    def run(self, function: Function[T]) -> T:
        """Blocks until it has ended."""
        self.prepare()
        running, ended = self.start(function, context_for_a_thread()), threading.Event()
        running.add_done_callback(lambda _: ended.set())
        ended.wait()
        return running.result()

    def _run_callbacks(self) -> None:
        self._is_woken = False
        for _ in range(len(self._callbacks)):
            self._callbacks.popleft()()

    @abstractmethod
    def _wake(self, callback: Callable[[], None]) -> None: ...

    @abstractmethod
    def _begin(self, running: Running[T], function: Function[T], context: Any) -> None: ...


class _AsyncioLoop(EventLoop):
    def __init__(self, loop: "asyncio.AbstractEventLoop | None") -> None:
        super().__init__()
        self._loop = loop
        self._tasks: dict[asyncio.Task[None], Running[Any]] = {}  # A loop holds them only weakly.

    def _wake(self, callback: Callable[[], None]) -> None:
        assert self._loop
        self._loop.call_soon_threadsafe(callback)

    def _begin(self, running: Running[T], function: Function[T], context: Any) -> None:
        assert self._loop
        task = self._loop.create_task(running.complete(function), context=context)
        self._tasks[task], running.interrupt = running, task.cancel
        task.add_done_callback(self._end)

    def _end(self, task: "asyncio.Task[None]") -> None:
        self._tasks.pop(task).end()


class _TrioLoop(EventLoop):
    def __init__(self, token: Any) -> None:
        super().__init__()
        self._trio, self._token = sys.modules["trio"], token

    def _wake(self, callback: Callable[[], None]) -> None:
        self._token.run_sync_soon(callback)

    def _begin(self, running: Running[T], function: Function[T], context: Any) -> None:
        scope = self._trio.CancelScope()
        running.interrupt = scope.cancel

        async def complete() -> None:
            try:
                with scope:
                    await running.complete(function)
            finally:
                running.end()

        try:
            self._trio.lowlevel.spawn_system_task(complete, context=context)
        except RuntimeError:  # The loop is ending.
            running.end()


class _OwnLoop(_AsyncioLoop):
    """It lasts as long as the process, since a client or a pool belongs to the first loop that
    it is used on."""

    can_end = is_prepared = False

    def __init__(self) -> None:
        super().__init__(None)
        self.thread: threading.Thread | None = None
        self.spare: _OwnLoop | None = None
        self._lock = threading.Lock()

    def prepare(self) -> None:
        with self._lock:
            if self.thread is None:
                import asyncio

                # A loop that lacks one of its three descriptors prints a traceback as it is freed.
                with open(os.devnull), open(os.devnull), open(os.devnull):
                    pass
                self._loop = self._loop or asyncio.new_event_loop()
                self.thread = start_thread(self._serve, "melra-loop")
            self.is_prepared = True

    def _serve(self) -> None:
        assert self._loop
        while True:
            # Either of these, from a task that a step has left behind, would end the loop.
            with suppress(KeyboardInterrupt, SystemExit):
                self._loop.run_forever()


def callers_loop() -> EventLoop:
    import asyncio

    if trio := sys.modules.get("trio"):
        with suppress(RuntimeError):
            return _wrapped(_TrioLoop, trio.lowlevel.current_trio_token())
    return _wrapped(_AsyncioLoop, asyncio.get_running_loop())


@lru_cache(maxsize=4)
def _wrapped(kind: Callable[[Any], EventLoop], loop: object) -> EventLoop:
    """Kept, so that all of a loop's callers share its wake-ups."""
    return kind(loop)


_first_loop = cache(_OwnLoop)
os.register_at_fork(after_in_child=_first_loop.cache_clear)
_FIRST_FREE = contextvars.ContextVar[_OwnLoop | None]("melra loop", default=None)


def own_loop(context: contextvars.Context) -> EventLoop:
    """The process's own loop, for work that will run in `context`.

    An async step that calls a blocking `Engine` holds that loop up, so its work gets the next one.
    """
    free = _FIRST_FREE.get() or _first_loop()
    if free.thread is threading.current_thread():
        free.spare = free.spare or _OwnLoop()
        context.run(_FIRST_FREE.set, free.spare)
        return free.spare
    return free


def is_stray_cancellation(error: BaseException) -> bool:
    """Whether it came from awaiting something that was cancelled, while this task was not."""
    if (asyncio := sys.modules.get("asyncio")) and isinstance(error, asyncio.CancelledError):
        with suppress(RuntimeError):
            return not asyncio.current_task().cancelling()
        return True
    return False


async def resolved(value: Any) -> Any:
    """What it comes to, whether or not it has to be awaited."""
    return await value if isinstance(value, Awaitable) else value


async def off_loop(blocking: Callable[[], T], *, for_long: bool = False) -> T:
    """Runs it on a worker, without using up the threads of the host's own `to_thread`.

    What blocks `for_long` may be waiting for other work of ours, so it never queues behind that.
    """
    import anyio

    limiter = anyio.CapacityLimiter(1) if for_long else _limiter().get(None)
    if limiter is None:
        _limiter().set(limiter := anyio.CapacityLimiter(_THREADS_FOR_THE_LOG))
    return await anyio.to_thread.run_sync(blocking, limiter=limiter)


@cache
def _limiter() -> "RunVar[CapacityLimiter]":
    from anyio.lowlevel import RunVar

    return RunVar("melra")


def start_thread(function: Callable[[], object], name: str = "melra") -> threading.Thread:
    """It never holds up the process's exit."""
    thread = threading.Thread(target=function, name=name, daemon=True)
    thread.start()
    return thread


def complete(future: Future[T] | Promise[T], function: Callable[[], T]) -> None:
    try:
        value = function()
    except BaseException as error:
        future.set_exception(error)
    else:
        future.set_result(value)


def in_thread(function: Callable[[], T]) -> Future[T]:
    """Runs it on a new thread, in a copy of this context."""
    ended: Future[T] = Future()
    start_thread(partial(context_for_a_thread().run, complete, ended, function))
    return ended


def context_for_a_thread() -> contextvars.Context:
    """A copy of this one."""
    context = contextvars.copy_context()
    if in_loop := getattr(sys.modules.get("sniffio"), "current_async_library_cvar", None):
        # Or anyio would take whatever runs in it for this thread's loop.
        context.run(in_loop.set, None)
    return context
