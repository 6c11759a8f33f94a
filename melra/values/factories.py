"""Noticing when a field that a record lacks is filled by a factory, such as `uuid4`."""

import dataclasses
from collections.abc import Container, Iterable
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

from msgspec import NODEFAULT, Struct

from melra.values.objects import is_model

Filled = set[tuple[str, str]]  # each is the name of a class, and that of its field

_CONSTANT = (None, dataclasses.MISSING, NODEFAULT, list, dict, set, tuple, frozenset, bytearray)
_FILLED: ContextVar[Filled | None] = ContextVar("melra filled fields", default=None)


class Noting:
    """Gives the fields that were filled within it, and that another try might fill otherwise."""

    __slots__ = ("_token",)

    def __enter__(self) -> Filled:
        filled: Filled = set()
        self._token = _FILLED.set(filled)
        return filled

    def __exit__(self, *error: object) -> None:
        _FILLED.reset(self._token)


def note(kinds: Iterable[type], given: Container[str] = ()) -> None:
    """These classes are being made from only the `given` fields."""
    if (filled := _FILLED.get()) is not None:
        for kind in kinds:
            filled.update((kind.__name__, name) for name in _varying(kind) if name not in given)


@lru_cache(maxsize=1024)
def _varying(kind: Any) -> tuple[str, ...]:
    factories: dict[str, Any] = {}
    if is_model(kind):
        factories = {name: field.default_factory for name, field in kind.model_fields.items()}
    elif dataclasses.is_dataclass(kind):
        factories = {field.name: field.default_factory for field in dataclasses.fields(kind)}
    elif issubclass(kind, Struct):
        # Not by `structs.fields`, which needs every annotation to be defined.
        defaults = zip(kind.__struct_fields__[::-1], kind.__struct_defaults__[::-1], strict=False)
        factories = {name: getattr(default, "factory", None) for name, default in defaults}
    return tuple(name for name, factory in factories.items() if factory not in _CONSTANT)
