"""Every error that MELRA raises on purpose.

An error has a stable `code` for programs, and a message for people that says what is wrong,
where, and what to do.
"""

import errno
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

E = TypeVar("E", bound=type[Exception])


def exported(kind: E) -> E:
    """Tracebacks and the log then know it as `melra.Name`, wherever its code may move."""
    kind.__module__ = "melra"
    return kind


@exported
class MelraError(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"

    def __reduce__(self) -> tuple[Any, ...]:
        # Subclasses take other arguments than `args` holds, which would break copy and pickle.
        return _rebuild, (type(self), self.args), self.__dict__


def _rebuild(kind: type[MelraError], args: tuple[Any, ...]) -> MelraError:
    return kind.__new__(kind, *args)


class Problem(NamedTuple):
    """One fault in a document. `path` reads like `nodes[2].request.goal`."""

    code: str
    path: str
    message: str
    line: int | None = None

    def __str__(self) -> str:
        line = f"line {self.line}" if self.line else ""
        return ": ".join(part for part in (line, self.path, self.message) if part)


class InvalidDocument(MelraError):
    """A definition, request or policy has problems. All of them are listed."""

    MAX_PROBLEMS_SHOWN = 100

    def __init__(self, source: str, problems: Sequence[Problem]) -> None:
        self.source = source
        self.problems = tuple(problems)
        if len(problems) == 1:
            message = f"{source}: {problems[0]}"
        else:
            lines = [f"  {each.code}: {each}" for each in problems[: self.MAX_PROBLEMS_SHOWN]]
            if len(problems) > len(lines):
                lines.append(f"  and {len(problems) - len(lines)} more")
            message = "\n".join([f"{source} has {len(problems)} problems", *lines])
        super().__init__(problems[0].code, message)


@exported
class NotFound(MelraError):
    """No run, task or node has that id."""


@exported
class Refused(MelraError):
    """The command does not apply to the run or task as it is now. Nothing was recorded."""


@exported
class Conflict(Refused):
    """An id, key or answer was already used for something else."""


class OwnedElsewhere(Refused):
    """Another live process is driving the run or task."""


class ConfigurationError(MelraError):
    """The environment names something that cannot be used."""


class StoreError(MelraError):
    """The store cannot be opened, read or written."""


class LogDamaged(StoreError):
    """Stored events are missing or are not what was written."""

    def __init__(self, message: str) -> None:
        super().__init__("log_damaged", message)


class IllegalMove(MelraError):
    """An event does not fit the state that it meets. This is a bug, never bad input."""

    def __init__(self, message: str) -> None:
        super().__init__("illegal_move", message)


@exported
class UsageError(MelraError):
    """The Python API was used in a way that would lose a guarantee, or a value."""


class Unusable(UsageError):
    """A body cannot take a node's answer or result. A person can give it another."""

    def __init__(self, code: str, message: str, node_id: str) -> None:
        super().__init__(code, message)
        self.node_id = node_id


@exported
class Diverged(MelraError):
    """A workflow's body no longer makes the calls that its run recorded."""

    def __init__(self, message: str) -> None:
        super().__init__("workflow_diverged", message)


@exported
class StepFailed(MelraError):
    """A step failed, and has no exception of its own that could be raised in its place."""

    def __init__(self, message: str, *, code: str = "step_failed") -> None:
        super().__init__(code, message)


@exported
class Rejected(MelraError):
    """A person refused a step's approval."""

    def __init__(self, message: str = "its approval was refused") -> None:
        super().__init__("approval_rejected", message)


@exported
class TimedOut(MelraError):
    """A step, a question or a wait ran out of time."""

    def __init__(self, message: str = "it ran out of time", *, code: str = "timed_out") -> None:
        super().__init__(code, message)


class WaitTimedOut(TimedOut, TimeoutError):
    """The caller stopped waiting. The run goes on."""


@exported
class Fail(MelraError):
    """Raise it in a workflow's body to fail the run, and undo its work."""

    def __init__(self, message: str = "the workflow failed itself") -> None:
        super().__init__("workflow_failed", str(message))


def is_shortage(error: BaseException | None) -> bool:
    """Whether it comes of the system having no more threads or descriptors, for now."""
    for _ in range(10):
        if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE):
            return True
        if isinstance(error, RuntimeError) and "can't start new thread" in str(error):
            return True
        error = error and (error.__cause__ or error.__context__)
    return False
