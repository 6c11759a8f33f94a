"""Exceptions as plain data, so that a body meets the same one the first time and on replay."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import TracebackType
from typing import Any

from melra.errors import StepFailed, UsageError
from melra.pipeline.values import codec

_MAX_MESSAGE_CHARS = 100_000
_MAX_SUMMARY_CHARS = 500
# These live outside an exception's __dict__.
_SLOTS = ("errno", "strerror", "filename", "filename2", "name")


def describe(error: BaseException, home_module: str) -> dict[str, Any]:
    """`home_module` is that of the code that raised it, which may have another name next time."""
    kind, message = type(error), _message(error)
    slots = {
        name: getattr(error, name) for name in _SLOTS if getattr(error, name, None) is not None
    }
    return {
        "module": "" if kind.__module__ == home_module else kind.__module__,
        "type": kind.__qualname__,
        "message": _storable(message)[0],
        "args": (_storable(error.args) or _storable((message,)))[0],
        "attributes": {
            name: tree
            for name, value in {**slots, **vars(error)}.items()
            for tree in _storable(value)
        },
    }


def summary(error: BaseException) -> str:
    text = _message(error)[:_MAX_SUMMARY_CHARS].encode(errors="replace").decode()
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def rebuild(described: dict[str, Any], home_module: str, known: tuple[type, ...] = ()) -> Exception:
    """`known` are classes to try first, such as those in `fails_on`."""
    message = codec.decode(described["message"], None, "")
    kind = _find_class(described["module"] or home_module, described["type"], home_module, known)
    if kind is not None:
        # Most constructors do not take what `args` holds, but a few built-in ones insist on it.
        for make in (lambda args: kind.__new__(kind, *args), lambda args: kind(*args)):
            with suppress(Exception):
                args = codec.decode(described["args"], codec.NO_CLASSES, "")
                error: Exception = make(args)  # type: ignore[no-untyped-call]
                error.args = args
                for name, tree in described["attributes"].items():
                    with suppress(AttributeError):
                        object.__setattr__(error, name, codec.decode(tree, codec.NO_CLASSES, ""))
                if type(error) is kind and _message(error) == message:
                    return error
    return StepFailed("step_failed", f"{described['type'].rpartition('.')[2]}: {message}")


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


def _message(error: BaseException) -> str:
    try:
        return str(error)[:_MAX_MESSAGE_CHARS]
    except Exception:
        return "(its __str__ failed)"


def _storable(value: Any) -> list[codec.Tree]:
    try:
        return [codec.encode(value, codec.NO_CLASSES, "")]
    except UsageError:
        return []


def _find_class(
    module: str, qualname: str, home_module: str, known: tuple[type, ...]
) -> type[Exception] | None:
    for kind in (each for base in known for each in _family(base)):
        if kind.__qualname__ == qualname and kind.__module__ in (module, home_module):
            return kind
    if "<locals>" in qualname:
        made = [
            k for k in _family(Exception) if (k.__module__, k.__qualname__) == (module, qualname)
        ]
        return made[-1] if made else None
    with suppress(Exception):
        # A step may have imported it lazily. The name comes from the log, which is authenticated.
        found: Any = sys.modules.get(module) or importlib.import_module(module)
        for part in qualname.split("."):
            found = getattr(found, part)
        return found if issubclass(found, Exception) else None
    return None


def _family(base: type) -> Iterator[type[Any]]:
    yield base
    children: list[type] = type.__subclasses__(base)
    for child in children:
        yield from _family(child)
