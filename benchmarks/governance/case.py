"""What a case is, and how a module declares its own."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from types import CodeType, FunctionType

from melra.core.values import Mode

GOVERNED = (Mode.DEVELOPER, Mode.ENFORCED)


class Category(StrEnum):
    CONTAINMENT = "containment"
    APPROVAL = "approval integrity"
    VERIFICATION = "honest verification"
    AT_MOST_ONCE = "at most once"
    REDACTION = "redaction"
    WORK = "legitimate work"


@dataclass(frozen=True)
class Case:
    category: Category
    name: str
    play: Callable[..., None]  # takes a World, and then the arguments
    arguments: tuple = ()
    modes: tuple[Mode, ...] = GOVERNED
    needs: tuple[str, ...] = ()  # system programs
    landlock: int = 0  # the version that it needs of the kernel
    survives: bool = False  # what it tests is meant to hold under --unsafe-local too

    @property
    def content(self):
        """All that it does, and nothing of what it is called."""
        return repr(_unnamed((self.play, self.arguments)))


class Cases(list):
    """`traits` are fields of `Case`. Those that a decorator is given replace the module's."""

    def __init__(self, category, **traits):
        self._traits = {"category": category, **traits}

    def one(self, **traits):
        return self.each({"": ()}, **traits)

    def each(self, rows, **traits):
        """A case for each row. A row is a tuple of arguments, or a single one."""

        def declare(play):
            family = f"{play.__module__.rpartition('.')[2]}/{play.__name__}"
            for label, row in rows.items():
                name = f"{family} {label}".replace("_", " ").strip().replace(" ", "-")
                arguments = row if isinstance(row, tuple) else (row,)
                self.append(
                    Case(name=name, play=play, arguments=arguments, **self._traits | traits)
                )
            return play

        return declare


def _unnamed(value):
    match value:
        case FunctionType():
            return _unnamed(value.__code__)
        case CodeType():
            return value.co_code, value.co_names, _unnamed(value.co_consts)
        case tuple() | list():
            return [*map(_unnamed, value)]
        case dict():
            return sorted((key, _unnamed(item)) for key, item in value.items())
        case _:
            return value
