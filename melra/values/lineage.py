"""Naming an exception's classes, and finding them again in another process."""

import importlib
import inspect
import os
import sys
from collections.abc import Iterator
from traceback import walk_tb
from typing import Any

from melra.values.classes import subclasses

Name = dict[str, Any]


def lineage_of(kind: type[BaseException]) -> list[type[BaseException]]:
    """The class, and then its bases that can be caught, nearest first."""
    return [kind, *(base for base in kind.__mro__[1:] if issubclass(base, Exception))]


def name_of(kind: type, home_module: str) -> Name:
    """`home_module` is that of the code that raised it, which may have another name next time."""
    return {
        "module": "" if kind.__module__ == home_module else kind.__module__,
        "file": _file_of(sys.modules.get(kind.__module__)),
        "type": kind.__qualname__,
    }


def is_made_by_the_call(kind: type, error: BaseException) -> bool:
    """Whether it is local to a function that the error has left, which a replay will not enter."""
    return "<locals>" in kind.__qualname__ and any(
        kind.__qualname__.startswith(f"{frame.f_code.co_qualname}.<locals>.")
        and kind.__module__ == frame.f_globals.get("__name__")
        for frame, _ in walk_tb(error.__traceback__)
    )


def find(name: Name, home_module: str, known: tuple[type, ...]) -> type[Exception] | None:
    """`known` are classes to try first."""
    module, qualname = name["module"] or home_module, name["type"]
    for bases in (known, (Exception,) if "<locals>" in qualname else ()):
        for kind in (each for base in bases for each in _family(base)):
            if (kind.__module__, kind.__qualname__) == (module, qualname):
                return kind
    try:
        found = _module(module, name["file"])
        for part in qualname.split("."):
            found = getattr(found, part)
    except Exception:
        return None
    return found if isinstance(found, type) and issubclass(found, Exception) else None


def _module(name: str, file: str | None) -> Any:
    """A script is `__main__` when it is run, and has another name when it is imported."""
    if name == "__main__" or name not in sys.modules:
        for module in (sys.modules.get("__main__"), *sys.modules.copy().values()):
            if file and _file_of(module) == file:
                return module
    # A step may have imported it lazily. The name comes from the log, which is authenticated.
    return sys.modules.get(name) or importlib.import_module(name)


def _file_of(module: object) -> str | None:
    # Read statically, so that a lazy module stays unloaded.
    file = inspect.getattr_static(module, "__file__", None)
    return (
        os.fsencode(os.path.abspath(file)).decode(errors="replace") if type(file) is str else None
    )


def _family(base: type) -> Iterator[type[Any]]:
    yield base
    for child in subclasses(base):
        yield from _family(child)
