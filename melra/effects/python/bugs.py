"""Telling a mistake in code from a failure of the work. Only a failure may undo a run."""

import inspect
import os
import sys
from itertools import pairwise
from traceback import walk_tb
from types import FrameType, TracebackType
from typing import NoReturn

from msgspec import Struct

from melra.errors import UsageError

_MISTAKES = (
    AttributeError,
    ImportError,
    NameError,
    NotImplementedError,
    RecursionError,
    TypeError,
    UsageError,
)
# Not their subclasses, which parsers raise for bad data.
_BAD_SOURCE = (SyntaxError, IndentationError, TabError)


def is_bug(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return any(map(is_bug, error.exceptions))
    return isinstance(error, _MISTAKES) or type(error) in _BAD_SOURCE


class Exited(UsageError):
    """Raised in place of `sys.exit`, which would pass for the success of the whole run."""


class NoExit(Struct):
    """A context in which only a signal handler may end the process."""

    _what: str
    _pid: int = 0

    def __enter__(self) -> None:
        self._pid = os.getpid()

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        if not isinstance(error, SystemExit):
            return
        if os.getpid() != self._pid:
            _end_forked_child(error.code)
        if not _is_from_a_signal_handler(traceback):
            remedy = "return or raise instead, and catch SystemExit around a program's main()"
            message = f"{self._what} called sys.exit({error.code!r:.200}); {remedy}"
            raise Exited("step_exited", message).with_traceback(traceback) from None


def _end_forked_child(code: object) -> NoReturn:
    """At once, since what is above it on the stack is its parent's to clean up."""
    is_status = isinstance(code, int | None)
    if not is_status:
        print(code, file=sys.stderr)
    sys.stdout.flush()
    os._exit(code if isinstance(code, int) else int(not is_status))


def _is_from_a_signal_handler(traceback: TracebackType | None) -> bool:
    """Python gives a handler a number and the frame that it interrupts, which is its caller's."""
    return any(
        isinstance(number, int) and interrupted is caller
        for caller, frame in pairwise(frame for frame, _ in walk_tb(traceback))
        for number, interrupted in pairwise(_arguments_of(frame))
    )


def _arguments_of(frame: FrameType) -> list[object]:
    names, rest, _, values = inspect.getargvalues(frame)
    by_position = names[: frame.f_code.co_argcount]
    return [*map(values.get, by_position), *values.get(rest or "", ())]
