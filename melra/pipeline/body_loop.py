"""The event loop of one async body. It has no clock and no I/O: only its caller moves it."""

import asyncio
import sys
import sysconfig
import threading
from bisect import bisect, insort
from collections import deque
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import Context
from itertools import chain, count
from operator import itemgetter
from pathlib import Path
from traceback import walk_stack, walk_tb
from types import FrameType
from typing import TYPE_CHECKING, Any, Protocol

from melra.errors import UsageError

_NOT_THE_USERS = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    str(Path(__file__).parents[1]),
    "<frozen",
)
_USE_A_STEP = "A replay could not repeat that, so do it in a step"
_Line = tuple[FrameType, int]
# The function that makes its tasks, before and since Python 3.13, and its parameter.
_AS_COMPLETED = {"as_completed": "fs", "_AsCompletedIterator.__init__": "aws"}
# A body that spins on `asyncio.sleep(0)` until a step ends would never hear of that.
MAX_CALLBACKS_UNTIL_IDLE = 2_000_000


class Host(Protocol):
    def set_timer(self, timer: asyncio.TimerHandle, delay: float) -> None: ...

    def cancel_timer(self, timer: asyncio.TimerHandle) -> None: ...

    def abort(self, error: BaseException) -> None: ...


class _Future(asyncio.Future[Any]):
    """Its hash is not its address, so the sets that `asyncio.wait` gives keep one order."""

    def __init__(self, number: int, *args: Any, **kwargs: Any) -> None:
        self.number = number
        super().__init__(*args, **kwargs)

    def __hash__(self) -> int:
        return self.number


class _Task(asyncio.Task[Any]):
    __hash__ = _Future.__hash__

    def __init__(self, number: int, *args: Any, **kwargs: Any) -> None:
        self.number = number
        super().__init__(*args, **kwargs)
        self._log_destroy_pending = False

    def cancel(self, msg: Any = None) -> bool:
        loop: Any = self.get_loop()
        outer, loop.cancelling = loop.cancelling, loop.cancelling or self
        try:
            return super().cancel(msg)
        finally:
            loop.cancelling = outer


# For the type checker alone, since what this loop lacks is filled in below.
_Loop: Any = object if TYPE_CHECKING else asyncio.AbstractEventLoop


class BodyLoop(_Loop):  # type: ignore[misc]
    def __init__(self, host: Host, now: float, seed: int, source: str) -> None:
        self.now = now  # the log's time, as of the last thing that the body has heard
        self.thread: int | None = None  # while it runs
        self.tasks: dict[asyncio.Task[Any], None] = {}
        self._host, self._source = host, source
        self._ready: deque[asyncio.Handle] = deque()
        self.cancelling: _Task | None = None
        # anyio cancels tasks in the order of their addresses, so they are woken in another.
        self._woken_by_cancels: list[tuple[int, asyncio.Handle]] = []
        self._from_outside: list[asyncio.Handle] = []
        self._numbers = count(seed)
        self._starting: tuple[FrameType, dict[int, int], list[int]] | None = None

    def run_until_idle(self, first: Callable[[], object]) -> None:
        self.thread = threading.get_ident()
        asyncio._set_running_loop(self)
        try:
            first()
            for _ in range(MAX_CALLBACKS_UNTIL_IDLE):
                if woken := self._woken_by_cancels:
                    self._ready += (handle for _, handle in sorted(woken, key=itemgetter(0)))
                    woken.clear()
                if not self._ready:
                    return
                if not (handle := self._ready.popleft()).cancelled():
                    handle._run()
            self._ready.clear()
            self._host.abort(self.misuse("keeps yielding, and never awaits a step"))
        except (KeyboardInterrupt, SystemExit) as error:
            self._host.abort(error)
        finally:
            asyncio._set_running_loop(None)
            self.thread = self._starting = None

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """From a plain step. A replay skips that, and so would lack whatever it put on the loop."""
        thread, self.thread = self.thread, None
        asyncio._set_running_loop(None)
        try:
            yield
        finally:
            asyncio._set_running_loop(self)
            self.thread = thread

    def cancel_tasks(self) -> None:
        self._ready += self._from_outside
        self._from_outside.clear()
        for task in list(self.tasks):
            task.cancel()

    def misuse(self, what: str, remedy: str = _USE_A_STEP) -> UsageError:
        """It names the line of the user's that is nearest to what the body is doing."""
        lines = chain(
            walk_stack(None) if self.thread else (), *map(_lines_of, reversed(self.tasks))
        )
        return self._error(what, lines, remedy)

    def explained(self, error: BaseException) -> BaseException:
        """Away from their own loops, Trio and locks fail with words that say nothing of why."""
        lines = list(walk_tb(error.__traceback__))[::-1]
        if isinstance(error, asyncio.CancelledError):  # Nothing outside can cancel a body.
            return self._error("awaits something that was cancelled", lines, "Catch that")
        if lines and lines[0][0].f_globals.get("__name__") == "asyncio.mixins":
            return self._error("awaits something from outside itself", lines, _USE_A_STEP)
        if lines and lines[0][0].f_globals.get("__name__", "").startswith("trio."):
            return self._error(
                "uses Trio", lines, "There, use asyncio or anyio; a step may use Trio"
            )
        return error

    def _error(self, what: str, lines: Iterable[_Line], remedy: str) -> UsageError:
        users = (f"{f.f_code.co_filename}:{line}" for f, line in lines if self._is_users(f))
        where = next(users, self._source)
        return UsageError("body_not_replayable", f"the body {what}, at {where}. {remedy}")

    def _is_users(self, frame: FrameType) -> bool:
        file = frame.f_code.co_filename
        return file == self._source or not file.startswith(_NOT_THE_USERS)

    def call_soon(
        self, callback: Callable[..., object], *args: Any, context: Context | None = None
    ) -> asyncio.Handle:
        handle = asyncio.Handle(callback, args, self, context)
        if self.thread != threading.get_ident():
            # It would come at a moment that the log knows nothing of.
            self._from_outside.append(handle)
        elif self.cancelling:
            self._woken_by_cancels.append((self.cancelling.number, handle))
        else:
            self._ready.append(handle)
        return handle

    call_soon_threadsafe = call_soon

    def call_later(
        self, delay: float, callback: Callable[..., object], *args: Any, context: Any = None
    ) -> asyncio.TimerHandle:
        timer = asyncio.TimerHandle(self.now + delay, callback, args, self, context)
        self._host.set_timer(timer, delay)
        return timer

    def call_at(
        self, when: float, callback: Callable[..., object], *args: Any, context: Any = None
    ) -> asyncio.TimerHandle:
        timer = asyncio.TimerHandle(when, callback, args, self, context)
        self._host.set_timer(timer, when - self.now)
        return timer

    def fire(self, timer: asyncio.TimerHandle) -> None:
        self.now = max(self.now, timer.when())
        self._ready.append(timer)

    def _timer_handle_cancelled(self, timer: asyncio.TimerHandle) -> None:
        if self.thread:  # and not as a coroutine is collected, when its host may be gone
            self._host.cancel_timer(timer)

    def create_task(self, coro: Coroutine[Any, Any, Any], **options: Any) -> asyncio.Task[Any]:
        position = self._position_in_as_completed(coro)
        task = _Task(next(self._numbers), coro, loop=self, **options)
        if position:
            # It starts its coroutines in the order of their addresses, which no replay repeats.
            first_step = self._ready.pop()
            self._ready.insert(len(self._ready) - position, first_step)
        self.tasks[task] = None
        task.add_done_callback(self.tasks.pop)
        return task

    def _position_in_as_completed(self, coro: object) -> int | None:
        """How many tasks that `asyncio.as_completed` has just made belong after this one."""
        frame: FrameType | None = sys._getframe(2)
        while frame and frame.f_globals is vars(asyncio.tasks):
            if name := _AS_COMPLETED.get(frame.f_code.co_qualname):
                if self._starting is None or self._starting[0] is not frame:
                    if not isinstance(given := frame.f_locals[name], Sequence | Mapping):
                        what = "gives as_completed coroutines in no fixed order"
                        self._host.abort(error := self.misuse(what, "Give it a list"))
                        raise error
                    self._starting = frame, {id(each): at for at, each in enumerate(given)}, []
                _, places, started = self._starting
                insort(started, place := places[id(coro)])
                return len(started) - bisect(started, place)
            frame = frame.f_back
        return None

    def create_future(self) -> asyncio.Future[Any]:
        return _Future(next(self._numbers), loop=self)

    def time(self) -> float:
        return self.now

    def is_running(self) -> bool:
        return self.thread is not None

    def is_closed(self) -> bool:
        return False

    def get_debug(self) -> bool:
        return False

    def get_task_factory(self) -> None:
        return None

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        """A callback that raises is a bug. A task that nobody looks at is the body's own affair."""
        if "handle" in context:
            self._host.abort(context["exception"])


def _refusing(name: str) -> Callable[..., Any]:
    def refuse(self: BodyLoop, *args: Any, **kwargs: Any) -> Any:
        self._host.abort(error := self.misuse(f"awaits real I/O or a thread ({name})"))
        raise error

    return refuse


for _name in vars(asyncio.AbstractEventLoop).keys() - vars(BodyLoop).keys():
    if not _name.startswith("_"):
        setattr(BodyLoop, _name, _refusing(_name))


def _lines_of(task: asyncio.Task[Any]) -> Iterator[_Line]:
    """Innermost first."""
    frames, awaited = list[_Line](), task.get_coro()
    while frame := getattr(awaited, "cr_frame", None):
        frames.append((frame, frame.f_lineno))
        awaited = awaited.cr_await  # type: ignore[union-attr]
    return reversed(frames)
