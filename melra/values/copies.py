"""Copies that lack some of the original's attributes, and say why when one is read."""

from functools import lru_cache
from typing import Any, NamedTuple, NoReturn

Reasons = dict[str, str]  # by attribute


class Lost(NamedTuple):
    """In place of a value that cannot be kept."""

    why: str


class Approximate(NamedTuple):
    """A value for which, if it cannot be kept, text that prints as it does is good enough."""

    value: Any


class _NotKept:
    def __init__(self, name: str, why: str) -> None:
        self._message = (
            f"{name} was not kept in this copy of a step's exception: {why}. Read it in the step, "
            "and put what the body needs into an exception of your own"
        )

    def __get__(self, instance: object, owner: type | None = None) -> "_NotKept":
        return self if instance is None else self.fail()

    def fail(self) -> NoReturn:
        raise AttributeError(self._message)


def is_for_copies(kind: type) -> bool:
    return "__not_kept__" in vars(kind)


def class_for_copies(
    module: str, qualname: str, bases: tuple[type, ...], lost: Reasons, **members: Any
) -> Any:
    """A subclass that goes by the original's name."""
    return _subclass(module, qualname, bases, tuple(lost.items()), tuple(members.items()))


@lru_cache(maxsize=1024)
def _subclass(module: str, qualname: str, bases: tuple[type, ...], lost: Any, members: Any) -> type:
    name = qualname.rpartition(".")[2]
    not_kept = {attribute: _NotKept(f"{name}.{attribute}", why) for attribute, why in lost}
    body: dict[str, Any] = {
        "__module__": module,
        "__qualname__": qualname,
        "__not_kept__": not_kept,
    }
    if inherited := getattr(bases[0], "__getattr__", None):
        # Python asks this next, and would hide the reason behind its answer.
        body["__getattr__"] = lambda self, attribute: (
            not_kept[attribute].fail() if attribute in not_kept else inherited(self, attribute)
        )
    return type(name, bases, {**body, **not_kept, **dict(members)})


def without(copy: Any, lost: Reasons) -> Any:
    """The same object, with these attributes taken from it."""
    if lost:
        kind = type(copy)
        copy.__class__ = class_for_copies(kind.__module__, kind.__qualname__, (kind,), lost)
        for name in lost:
            vars(copy).pop(name, None)
    return copy
