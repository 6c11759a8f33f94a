"""Exceptions as plain data, so that a body meets the same one the first time and on replay."""

import importlib
import inspect
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from traceback import walk_tb
from types import TracebackType
from typing import Any

from melra.errors import StepFailed, UsageError
from melra.pipeline.values import annotations, codec
from melra.pipeline.values.classes import Classes, subclasses
from melra.pipeline.values.objects import slots

Described = dict[str, Any]
Part = dict[str, Any]  # an argument or an attribute: a value, errors, or how it was shown

_MAX_MESSAGE_CHARS = 100_000
_MAX_SUMMARY_CHARS = 500
_MAX_NESTING = 8
# A group's own are made from its `args`, and `obj` is whatever lacked the attribute.
_SLOTS_LEFT_OUT = {BaseExceptionGroup: ("message", "exceptions"), AttributeError: ("obj",)}


class _StandIn(str):
    """Text that prints as an unstorable value did, so that the message stays the same."""

    shown: str

    def __repr__(self) -> str:
        return self.shown


def describe(
    error: BaseException, home_module: str, within: tuple[BaseException, ...] = ()
) -> Described:
    """`home_module` is that of the code that raised it, which may have another name next time.

    Whether its type can be rebuilt is settled here, once, so that every replay agrees.
    """
    kind, message, within = type(error), _text(error), (*within, error)
    described = {
        "module": "" if kind.__module__ == home_module else kind.__module__,
        "file": _file_of(sys.modules.get(kind.__module__)),
        "type": kind.__qualname__,
        "message": _tree(message),
    }
    if _is_made_by_the_call(error):
        return described
    classes = _classes_of(kind)
    args = [_part(each, classes, home_module, within) for each in error.args]
    every = {name: _part(v, classes, home_module, within) for name, v in _attributes(error).items()}
    storable = {name: part for name, part in every.items() if "shown" not in part}
    for attributes in (storable, every):
        whole = {**described, "args": args, "attributes": attributes}
        with suppress(Exception):
            copy = _make(kind, whole, home_module, ())
            getattr(copy, "__notes__", None)  # as printing it will; a `__getattr__` may fail
            # In any order, since a copy of a set may print in another.
            if sorted(_text(copy)) == sorted(message):
                return whole
    return described


def summary(error: BaseException) -> str:
    text = _text(error)[:_MAX_SUMMARY_CHARS].encode(errors="replace").decode()
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def located(error: BaseException) -> str:
    """Its summary, and the line that raised it."""
    lines = [f" at {frame.f_code.co_filename}:{n}" for frame, n in walk_tb(error.__traceback__)]
    return summary(error) + "".join(lines[-1:]).encode(errors="replace").decode()


def rebuild(described: Described, home_module: str, known: tuple[type, ...] = ()) -> Exception:
    """`known` are classes to try first, such as those in `fails_on`."""
    with suppress(Exception):
        if "args" in described and (kind := _find_class(described, home_module, known)):
            made: Exception = _make(kind, described, home_module, known)
            return made
    message = codec.decode(described["message"], None, "")
    return StepFailed(f"{described['type'].rpartition('.')[2]}: {message}")


def users_frames(traceback: TracebackType | None) -> TracebackType | None:
    """The traceback without MELRA's own frames, or those of what runs its threads and loops."""
    kept: list[TracebackType] = []
    while traceback:
        package = traceback.tb_frame.f_globals.get("__name__", "").partition(".")[0]
        if package != "melra" and (kept or package not in ("anyio", "asyncio", "concurrent")):
            kept.append(traceback)
        traceback = traceback.tb_next
    for each in reversed(kept):
        traceback = TracebackType(traceback, each.tb_frame, each.tb_lasti, each.tb_lineno)
    return traceback


def _text(value: object, show: Any = str) -> str:
    try:
        return str(show(value))[:_MAX_MESSAGE_CHARS]
    except Exception:
        return f"(its __{show.__name__}__ failed)"


def _tree(value: Any, classes: Classes = codec.NO_CLASSES) -> codec.Tree:
    return codec.encode(value, classes, "")


def _attributes(error: BaseException) -> dict[str, Any]:
    found = {}
    for name, slot in slots(type(error)).items():
        owner = slot.__objclass__
        with suppress(AttributeError):
            value = slot.__get__(error)
            # A built-in's empty slot reads as None, but prints otherwise once it is set to that.
            is_empty = value is None and owner.__module__ == "builtins"
            if not is_empty and name not in _SLOTS_LEFT_OUT.get(owner, ()):
                found[name] = value
    named = {k: v for k, v in vars(error).items() if type(k) is str and k.isprintable()}
    return {**found, **named}


def _classes_of(kind: type[BaseException]) -> Classes:
    """Those named by the annotations of its attributes and of its constructors."""
    found = annotations.of_class(kind)
    for base in kind.__mro__:
        if inspect.isfunction(init := vars(base).get("__init__")):
            with suppress(NameError):
                found += [annotations.of_function(init, a) for a in init.__annotations__.values()]
    return Classes(*found)


def _part(value: Any, classes: Classes, home: str, within: tuple[BaseException, ...]) -> Part:
    with suppress(UsageError):
        return {"value": _tree(value, classes)}
    many = type(value) in (list, tuple)
    errors = value if many else [value]
    if len(within) < _MAX_NESTING and all(
        isinstance(each, Exception) and not any(each is outer for outer in within)
        for each in errors
    ):
        shape = type(value).__name__ if many else "one"
        return {"errors": [describe(each, home, within) for each in errors], "as": shape}
    return {"shown": _tree([_text(value), _text(value, repr)])}


def _make(kind: Any, described: Described, home: str, known: tuple[type, ...]) -> Any:
    classes = _classes_of(kind)

    def value_of(part: Part) -> Any:
        if "value" in part:
            return codec.decode(part["value"], classes, "")
        if "errors" in part:
            errors = [rebuild(each, home, known) for each in part["errors"]]
            return {"one": errors[0], "list": errors, "tuple": tuple(errors)}[part["as"]]
        text, shown = codec.decode(part["shown"], None, "")
        stand_in = _StandIn(text)
        stand_in.shown = shown
        return stand_in

    args = tuple(map(value_of, described["args"]))
    error = _blank(kind, args)
    object.__setattr__(error, "args", args)
    for name, part in described["attributes"].items():
        with suppress(AttributeError):
            object.__setattr__(error, name, value_of(part))
    return error


def _blank(kind: Any, args: tuple[Any, ...]) -> Any:
    """Without its own constructor if that can be, since few take what `args` holds."""
    built_in = next(base for base in kind.__mro__ if base.__module__ == "builtins")
    with suppress(TypeError):
        return built_in.__new__(kind, *(args[:2] if issubclass(kind, BaseExceptionGroup) else ()))
    return kind.__new__(kind, *args)


def _is_made_by_the_call(error: BaseException) -> bool:
    """Whether its class is local to a function that it has left, which a replay will not enter."""
    kind = type(error)
    return any(
        kind.__qualname__.startswith(f"{frame.f_code.co_qualname}.<locals>.")
        and kind.__module__ == frame.f_globals.get("__name__")
        for frame, _ in walk_tb(error.__traceback__)
    )


def _find_class(described: Described, home_module: str, known: tuple[type, ...]) -> Any:
    module, qualname = described["module"] or home_module, described["type"]
    for bases in (known, (Exception,) if "<locals>" in qualname else ()):
        for kind in (each for base in bases for each in _family(base)):
            if (kind.__module__, kind.__qualname__) == (module, qualname):
                return kind
    found = _module(module, described["file"])
    for part in qualname.split("."):
        found = getattr(found, part)
    return found if issubclass(found, Exception) else None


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
