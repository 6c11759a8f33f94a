"""Seeing through the decorators around a user's function."""

import inspect
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

Function = Callable[..., Any]

_TAKES_ANYTHING = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS


def layers(function: Function) -> list[Function]:
    """The function and those that it wraps, outermost first."""
    found = [function]
    while (inner := wrapped_by(found[-1])) and not any(inner is each for each in found):
        found.append(inner)
    return found


def is_decorated(function: Function) -> bool:
    """Whether it shows the signature of another, which need not be its own."""
    return any(hasattr(each, "__wrapped__") for each in layers(function))


def is_coroutine(function: Function) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


def is_generator(function: Function) -> bool:
    return inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)


def file_of(function: Function) -> str:
    """The same whether it is run as a script or imported.

    Code with no file, as in a notebook, is known by its module's name in the current folder.
    """
    inner = layers(function)[-1]
    module = getattr(inner, "__module__", None) or "__main__"
    names = getattr(inner, "__globals__", None) or getattr(sys.modules.get(module), "__dict__", {})
    return os.fsencode(os.path.abspath(names.get("__file__") or module)).decode(errors="replace")


def wrapped_by(function: Any) -> Function | None:
    inner: Function | None = getattr(function, "__wrapped__", None)
    if isinstance(function, partial):
        return function.func
    if inner or not inspect.isfunction(function):
        return inner
    # A wrapper made without functools.wraps takes anything, and holds one function.
    code, held = function.__code__, []
    if code.co_flags & _TAKES_ANYTHING == _TAKES_ANYTHING and not code.co_argcount:
        with suppress(ValueError):  # a cell that has not been assigned yet
            held = [cell.cell_contents for cell in function.__closure__ or ()]
    held = list(filter(inspect.isfunction, held))
    return held[0] if len(held) == 1 else None
