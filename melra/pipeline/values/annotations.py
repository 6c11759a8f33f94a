"""Annotations that were written as text, as under `from __future__ import annotations`."""

import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, get_type_hints


def of_function(function: Callable[..., Any], annotation: Any) -> Any:
    """Resolves one of the function's annotations."""
    inner: Any = inspect.unwrap(function)
    while isinstance(inner, partial):
        inner = inspect.unwrap(inner.func)
    if not inspect.isroutine(inner):
        inner = inspect.unwrap(type(inner).__call__)
    names = _type_parameters(inner)
    if cells := getattr(inner, "__closure__", None):
        for name, cell in zip(inner.__code__.co_freevars, cells, strict=True):
            with suppress(ValueError):  # it has not been assigned yet
                names[name] = cell.cell_contents
    return _resolve(annotation, getattr(inner, "__globals__", {}), names)


def of_class(kind: type) -> list[Any]:
    """Those of its attributes, inherited ones included."""
    resolved = []
    for base in kind.__mro__:
        module = getattr(sys.modules.get(base.__module__), "__dict__", {})
        nested = {name: each for name, each in vars(base).items() if isinstance(each, type)}
        names = {base.__name__: base, **_type_parameters(base), **nested}
        resolved += [_resolve(each, module, names) for each in _written(base)]
    return resolved


def _written(kind: type) -> list[Any]:
    try:
        return list(inspect.get_annotations(kind).values())
    except (NameError, ValueError):
        return []


def _type_parameters(owner: Any) -> dict[str, Any]:
    parameters = getattr(owner, "__type_params__", ())
    return {each.__name__: each for each in parameters} if isinstance(parameters, tuple) else {}


def _resolve(annotation: Any, module: dict[str, Any], names: dict[str, Any]) -> Any:
    """A name that is not defined, such as one imported only for type checkers, stands for Any."""
    holder, names = type("Holder", (), {"__annotations__": {"it": annotation}}), dict(names)
    while True:
        try:
            return get_type_hints(holder, module, names, include_extras=True)["it"]
        except NameError as missing:
            if missing.name is None or missing.name in names:
                return Any
            names[missing.name] = Any
        except Exception:
            return Any
