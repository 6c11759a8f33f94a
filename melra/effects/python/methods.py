"""Telling a method from a function, and binding a step's check and undo to its instance."""

import inspect
from contextlib import suppress
from types import MethodType
from typing import Any

from melra.functions import Function, layers


def class_of(function: Function) -> str | None:
    """The qualified name of the class that defines it, if an instance would bind it."""
    if isinstance(function, staticmethod | MethodType):
        return None
    owner = getattr(layers(function)[-1], "__qualname__", "").rpartition(".")[0]
    return owner if owner and not owner.endswith("<locals>") else None


def name_with_class(method: Function, instance: object = None) -> str:
    """As `Billing.run`: by the instance's class, or with none by the class that defines it."""
    kind = instance if isinstance(instance, type) else type(instance)
    owner = (class_of(method) or "").rpartition(".")[2] if instance is None else kind.__name__
    return f"{owner}.{layers(method)[-1].__name__}"


def takes_self(function: Function, beside: Function | None = None) -> bool:
    """By the name of its first parameter: the usual ones, or that of the method `beside` it."""
    if isinstance(function, staticmethod | MethodType):
        return False
    first = _first_parameter(function)
    return first in ("self", "cls") or bool(first and beside and first == _first_parameter(beside))


def is_receiver(candidate: object, function: Function) -> bool:
    """Whether it is an instance of the method's class, or that class itself."""
    kind = candidate if isinstance(candidate, type) else type(candidate)
    owner = class_of(function)
    return any(each.__qualname__ == owner for each in kind.__mro__)


def bind(function: Function, instance: object) -> Any:
    """As `instance.function` would, so that a subclass's override is the one that is used."""
    name = getattr(function, "__name__", "")
    if is_receiver(instance, function) and hasattr(instance, name):
        return getattr(instance, name)
    return MethodType(function, instance)


def _first_parameter(function: Function) -> str | None:
    with suppress(TypeError, ValueError):
        return next(iter(inspect.signature(layers(function)[-1]).parameters), None)
    return None
