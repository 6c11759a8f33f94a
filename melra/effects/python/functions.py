"""What this process has declared, by name. Declaring a step or a workflow registers it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Generic, TypeVar

from melra.errors import UsageError
from melra.loops import Loop

if TYPE_CHECKING:
    from melra.effects.python.adapter import Callee, PythonOperation

T = TypeVar("T")


class Declarations(Generic[T]):
    """A later declaration replaces one of the same name from the same file, as in a notebook."""

    def __init__(self, noun: str) -> None:
        self._noun = noun
        self._by_name: dict[str, dict[str, T]] = {}

    def add(self, name: str, source: str, declared: T) -> None:
        self._by_name.setdefault(name, {})[source] = declared

    def find(self, name: str, preferred_source: str | None = None) -> T:
        by_source = self._by_name.get(name, {})
        if preferred_source in by_source:
            return by_source[preferred_source]
        if len(by_source) > 1:
            raise UsageError(
                "code_ambiguous",
                f"more than one {self._noun} is named {name!r}, in {', '.join(by_source)}; give "
                "each a name= of its own",
            )
        if not by_source:
            raise UsageError(
                "code_not_loaded",
                f"no {self._noun} named {name!r} is loaded; import its module, or on the command "
                f"line add --app {preferred_source or 'FILE'}",
            )
        return next(iter(by_source.values()))


# Each binds a step to an operation's arguments, or raises if they do not fit.
BINDERS: "Declarations[Callable[[PythonOperation, Loop], Callee]]" = Declarations("step")


def find_registered(operation: "PythonOperation", loop: Loop) -> "Callee":
    return BINDERS.find(operation.function)(operation, loop)
