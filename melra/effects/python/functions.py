"""What this process has declared, by name. Declaring a step or a workflow registers it."""

import math
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from melra.effects.python.declaration import Declared, DeclaredStep
from melra.errors import UsageError

T = TypeVar("T")


class Declarations(Generic[T]):
    """A later declaration replaces one of the same name from the same file, as in a notebook."""

    def __init__(self, noun: str) -> None:
        self.first_added_ns = math.inf
        self._noun = noun
        self._by_name: dict[str, dict[str, T]] = {}

    def add(self, name: str, source: str, declared: T) -> None:
        self.first_added_ns = min(self.first_added_ns, time.time_ns())
        self._by_name.setdefault(name, {})[source] = declared

    def unambiguous(self) -> dict[str, T]:
        found = list(self._by_name.items())
        return {name: next(iter(each.values())) for name, each in found if len(each) == 1}

    def all(self) -> list[T]:
        return [each for found in list(self._by_name.values()) for each in list(found.values())]

    def by_file(self, name: str) -> dict[str, T]:
        return dict(self._by_name.get(name, {}))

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
            message = f"no {self._noun} named {name!r} is loaded"
            raise UsageError(
                "code_not_loaded", f"{message}; {self._remedy(name, preferred_source)}"
            )
        return next(iter(by_source.values()))

    def _remedy(self, name: str, source: str | None) -> str:
        if others := [each for each, sources in list(self._by_name.items()) if source in sources]:
            return f"{source} has {', '.join(others)}. If it was renamed, give it name={name!r}"
        return f"import its module, or on the command line add --app {source or 'FILE'}"


WORKFLOWS: Declarations[Declared] = Declarations("workflow")
STEPS: Declarations[DeclaredStep] = Declarations("step")
# Those that a request can name. Here a method never takes the place of a function.
REGISTERED: Declarations[DeclaredStep] = Declarations("step")


def exposed_steps() -> dict[str, Callable[[], dict[str, str]]]:
    return {name: step.describe for name, step in REGISTERED.unambiguous().items() if step.exposed}
