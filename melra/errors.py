"""Every error that MELRA raises on purpose.

An error has a stable `code` for programs, and a message for people that says what is wrong,
where, and what to do.
"""

from collections.abc import Sequence
from typing import NamedTuple


class MelraError(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class Problem(NamedTuple):
    """One fault in a document. `path` reads like `nodes[2].request.goal`."""

    code: str
    path: str
    message: str

    def __str__(self) -> str:
        return f"{self.path}: {self.message}" if self.path else self.message


class InvalidDocument(MelraError):
    """A definition, request or policy has problems. All of them are listed."""

    MAX_PROBLEMS_SHOWN = 100

    def __init__(self, source: str, problems: Sequence[Problem]) -> None:
        self.problems = tuple(problems)
        if len(problems) == 1:
            message = f"{source}: {problems[0]}"
        else:
            lines = [f"  {each.code}: {each}" for each in problems[: self.MAX_PROBLEMS_SHOWN]]
            if len(problems) > len(lines):
                lines.append(f"  and {len(problems) - len(lines)} more")
            message = "\n".join([f"{source} has {len(problems)} problems", *lines])
        super().__init__(problems[0].code, message)


class NotFound(MelraError):
    """No run, task or node has that id."""


class Refused(MelraError):
    """The command does not apply to the run or task as it is now. Nothing was recorded."""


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
