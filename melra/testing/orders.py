"""What the harness and a trial's processes tell each other."""

from enum import StrEnum
from typing import Any

from msgspec import Struct

from melra.core.values import CallShape, Reply
from melra.testing.points import CrashPoint

CONTINUED = "continued"  # in place of a status, for a run that went on continuing as new


class Code(Struct, frozen=True):
    """A function that a new process can find: by its module's name, or else by its file."""

    name: str
    module: str
    file: str | None = None


class Target(Struct, frozen=True):
    """The workflow under test."""

    workflow: str | Code  # text is what `workflow run` takes
    arguments: dict[str, Any]  # encoded for a `Code`; otherwise the texts of `--set`
    answers: dict[str, Reply]
    approves: bool
    setup: Code | None = None
    app: str | None = None
    shape: CallShape | None = None  # for a `Code`
    messages: tuple[tuple[str, Reply], ...] = ()  # each with its topic
    fork_at: str | None = None  # if it is a fork of the run that is under test
    repeat: tuple[str, ...] = ()
    allows_needs: bool = False


class Order(Struct, frozen=True):
    target: Target
    workspace: str  # the original
    folder: str  # the trial's own
    fatal: CrashPoint | None = None


class Recovery(StrEnum):
    """What the engine did about a task that the crash had interrupted."""

    REPEATED = "repeated"
    FOUND_APPLIED = "found applied"
    FOUND_NOT_APPLIED = "found not applied"
    PARKED = "parked"


class Interrupted(Struct, frozen=True):
    node: str
    recovery: Recovery
    is_step: bool
    is_read: bool
    why: str | None = None


class Outcome(Struct, frozen=True):
    status: str
    result: Any  # or the arguments of the next history, if it was left to continue


class Ending(Struct, frozen=True):
    """How a process that was not killed left the run."""

    status: str = ""
    result: Any = None
    error: tuple[str, str] | None = None  # a code and a message
    waits: tuple[str, ...] = ()
    interrupted: tuple[Interrupted, ...] = ()
    passed: tuple[CrashPoint, ...] = ()
    children: dict[str, Outcome] = {}  # by name
    last_driven: str = ""  # whose body has the bug, if there is one
    unsent: tuple[str, ...] = ()  # the topics of messages that no run waited for
