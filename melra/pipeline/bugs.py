"""Telling a mistake in code from a failure of the work. Only a failure may undo a run."""

from itertools import pairwise
from traceback import walk_tb
from types import TracebackType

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


class NoExit:
    """A context in which only a signal handler may end the process."""

    __slots__ = ("_what",)

    def __init__(self, what: str) -> None:
        self._what = what

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        if isinstance(error, SystemExit) and not _is_from_a_signal_handler(traceback):
            remedy = "return or raise instead, and catch SystemExit around a program's main()"
            message = f"{self._what} called sys.exit({error.code!r:.200}); {remedy}"
            raise Exited("step_exited", message).with_traceback(traceback) from None


def _is_from_a_signal_handler(traceback: TracebackType | None) -> bool:
    """Python gives a handler the frame that it interrupts, which is then its caller's."""
    for caller, frame in pairwise(frame for frame, _ in walk_tb(traceback)):
        values = list(frame.f_locals.values())
        values += [item for each in values if type(each) is tuple for item in each]
        if any(each is caller for each in values):
            return True
    return False
