"""Entering the user's lifespans before any of their steps runs, and leaving them after the last."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import Context
from functools import partial
from traceback import walk_tb
from typing import Any

from melra import notices
from melra.effects.python.lifespans import Lifespan, declared
from melra.engine.interruption import Interruption
from melra.engine.jobs import Job, Signal, Wait
from melra.engine.options import Options
from melra.errors import ConfigurationError
from melra.evidence.redaction import scrub
from melra.loops import (
    Cancelled,
    EventLoop,
    Promise,
    complete,
    context_for_a_thread,
    own_loop,
    start_thread,
)
from melra.tracebacks import users_frames
from melra.values import exceptions

# A signal that another thread receives is handled only when the main one wakes.
_WAKE_SECONDS = 0.1


@contextmanager
def in_lifespans(stop: Interruption | None = None, loop: EventLoop | None = None) -> Iterator[None]:
    """Plain ones are entered and left on this thread, and async ones on the loop of async steps.

    None is told of an exception, so what follows its `yield` runs with no `finally`. `stop`
    cancels an async one that is still being entered, as while its database does not answer.
    """
    with ExitStack() as stack:
        for each in declared():
            try:
                leave = _enter_async(each, stop, loop) if each.is_async else _enter(each)
            except (Exception, SystemExit) as error:
                raise ConfigurationError(
                    "lifespan_failed",
                    f"the lifespan {each.name} failed as it was entered, so nothing was run: "
                    f"{in_words(error)}. Mend that, and start again",
                ) from error
            stack.callback(_leave, each, leave)
        yield


class HeldLifespans:
    """For jobs, which cannot block. A thread of its own enters them, waits, and leaves them."""

    def __init__(self) -> None:
        self._is_entered = False
        self._may_leave, self._signal = threading.Event(), Signal()
        self._ended: Promise[None] = Promise()
        self._ended.add_done_callback(self._signal.set)

    def enter(self, options: Options) -> Job[None]:
        holding = partial(options.context.copy().run, self._hold, options)
        start_thread(partial(complete, self._ended, holding), "melra-lifespans")
        while not (self._is_entered or self._ended.is_done):
            yield Wait(self._signal)
        if not self._is_entered:
            self._ended.result()

    def leave(self) -> Job[None]:
        self._may_leave.set()
        while not self._ended.is_done:
            yield Wait(self._signal)

    def _hold(self, options: Options) -> None:
        with in_lifespans(options.interruption, options.loop):
            self._is_entered = True
            self._signal.set()
            self._may_leave.wait()


def _enter(lifespan: Lifespan) -> Callable[[], object]:
    manager = lifespan.make()
    manager.__enter__()
    return partial(manager.__exit__, None, None, None)


def _enter_async(
    lifespan: Lifespan, stop: Interruption | None, loop: EventLoop | None
) -> Callable[[], object]:
    context = context_for_a_thread()
    task = _Task(lifespan, loop or own_loop(context), context)
    task.enter(stop)
    return task.leave


class _Task:
    """One task both enters and leaves, as a task group or a cancel scope in it requires."""

    def __init__(self, lifespan: Lifespan, loop: EventLoop, context: Context) -> None:
        self._lifespan, self._loop = lifespan, loop
        self._let_go: Callable[[], object] | None = None  # once it is entered
        self._is_held = False
        self._has_moved, self._has_ended = threading.Event(), threading.Event()
        loop.prepare()
        self._running = loop.start(self._hold, context)
        self._running.add_done_callback(self._end)

    def enter(self, stop: Interruption | None) -> None:
        try:
            while not self._has_moved.wait(_WAKE_SECONDS):
                if stop and stop.requested:
                    raise Cancelled
        except BaseException:  # or Ctrl-C
            self._is_held = False
            self._ask(lambda: self._running.interrupt())
            raise
        if not self._let_go:
            self._running.result()

    def leave(self) -> None:
        if self._is_held and self._let_go:
            self._is_held = False
            self._ask(self._let_go)
            self._running.result()

    def _ask(self, callback: Callable[[], object]) -> None:
        with suppress(RuntimeError):  # The loop has ended, and this task with it.
            self._loop.call_soon(callback)
            while not self._has_ended.wait(_WAKE_SECONDS):
                pass

    async def _hold(self) -> None:
        import anyio

        may_leave = anyio.Event()
        async with self._lifespan.make():
            self._let_go, self._is_held = may_leave.set, True
            self._has_moved.set()
            await may_leave.wait()

    def _end(self, running: Promise[Any]) -> None:
        if self._is_held:  # A task of its own has failed, or the loop is ending.
            self._is_held, why = False, in_words(running.error or Cancelled())
            notices.error(f"the lifespan {self._lifespan.name} has ended before its time: {why}")
        self._has_moved.set()
        self._has_ended.set()


def _leave(lifespan: Lifespan, leave: Callable[[], object]) -> None:
    try:
        leave()
    except (Exception, SystemExit) as error:
        notices.error(f"the lifespan {lifespan.name} failed as it was left: {in_words(error)}")


def in_words(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        return in_words(error.exceptions[0])
    if isinstance(error, Cancelled):
        return "it was cancelled, as by a request to stop"
    # The line that helps is the user's, and not one deep in their database's driver.
    frames = walk_tb(users_frames(error.__traceback__))
    lines = (
        f" at {frame.f_code.co_filename}:{number}"
        for frame, number in frames
        if frame.f_globals.get("__name__") != "contextlib"
    )
    return scrub(exceptions.summary(error) + next(lines, ""))
