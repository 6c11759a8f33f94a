"""The classes that an annotation leads to, which are the only ones that are rebuilt."""

from collections import deque
from collections.abc import Iterator
from enum import Enum
from typing import Annotated, Any, get_args, get_origin, is_typeddict

from melra.values import annotations
from melra.values.copies import is_for_copies
from melra.values.libraries import form_of
from melra.values.objects import is_model, is_rebuildable

_INDIRECTIONS = ("__value__", "__supertype__", "__bound__")
# Annotating with a class from one of these says nothing about which subclass to rebuild.
_TOO_GENERAL = {"abc", "builtins", "collections", "enum", "msgspec", "pydantic", "typing"}


class Classes:
    """The classes that some annotations lead to, by name."""

    def __init__(self, *annotations: Any, accepts_any: bool = False) -> None:
        self._annotations = annotations
        self._accepts_any = accepts_any
        self._by_name: dict[str, type] = {}

    def find(self, name: str) -> type | None:
        if name not in self._by_name:
            self._look_again()
        return self._by_name.get(name)

    def rebuilds(self, kind: type) -> bool:
        if not self._accepts_any and self._by_name.get(kind.__name__) is not kind:
            self._look_again()
        return self._accepts_any or self._by_name.get(kind.__name__) is kind

    def __iter__(self) -> Iterator[type]:
        return _reachable(self._annotations)

    def _look_again(self) -> None:
        """A subclass may have been defined, or defined anew, since the last look."""
        found: dict[str, type] = {}
        for kind in self:
            found.setdefault(kind.__name__, kind)
        self._by_name = found


def subclasses(kind: type) -> list[type]:
    """Without those that were defined again, as by a notebook or by `dataclass(slots=True)`."""
    every: list[type] = type.__subclasses__(kind)
    children = [each for each in every if not is_for_copies(each)]
    # The class that `slots=True` replaces has the same qualified name, so the last one stands.
    return list({(each.__module__, each.__qualname__): each for each in children}.values())


def _reachable(start: tuple[Any, ...]) -> Iterator[type]:
    # Kept by id, since not every annotation can be hashed; the dict keeps each id in use.
    seen: dict[int, Any] = {}
    waiting = deque(start)
    while waiting:
        if id(each := waiting.popleft()) not in seen:
            seen[id(each)] = each
            if isinstance(each, type) and (is_rebuildable(each) or form_of(each)):
                yield each
            waiting += _leads_to(each)


def _leads_to(annotation: Any) -> list[Any]:
    if isinstance(annotation, Enum):
        return [type(annotation)]  # from Literal[Colour.RED]
    if get_origin(annotation) is Annotated:
        return [get_args(annotation)[0]]
    if not isinstance(annotation, type):
        # Behind an alias made by `type`, a NewType, and a TypeVar.
        behind = (getattr(annotation, name, None) for name in _INDIRECTIONS)
        choices = getattr(annotation, "__constraints__", ())
        return [get_origin(annotation), *get_args(annotation), *behind, *choices]
    has_fields = is_rebuildable(annotation) or is_typeddict(annotation)
    general = annotation.__module__.partition(".")[0] in _TOO_GENERAL
    return [
        *(_field_annotations(annotation) if has_fields else ()),
        *(() if general else subclasses(annotation)),
    ]


def _field_annotations(kind: Any) -> list[Any]:
    # The Order in `class Crate(Box[Order])`.
    bases = (base for each in kind.__mro__ for base in vars(each).get("__orig_bases__", ()))
    found = [*annotations.of_class(kind), *(arg for base in bases for arg in get_args(base))]
    if is_model(kind):
        # Its `Box[Order]` is a class of its own, but a plain `Box(...)` fits that annotation.
        generic = getattr(kind, "__pydantic_generic_metadata__", {})
        found += [generic.get("origin"), *(f.annotation for f in kind.model_fields.values())]
    return found
