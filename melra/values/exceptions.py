"""Exceptions as plain data, so that a body meets the same one the first time and on replay.

A copy has exactly the original's class if it can hold all that the original did. Otherwise it has
a subclass of that, or of its nearest bases, which says what is missing.
"""

import inspect
import reprlib
from contextlib import suppress
from traceback import walk_tb
from typing import Any

from msgspec import json

from melra.errors import MelraError, StepFailed, UsageError
from melra.evidence.quotations import CUT
from melra.values import annotations, codec, lineage
from melra.values.classes import Classes
from melra.values.copies import Approximate, Lost, class_for_copies, is_for_copies
from melra.values.libraries import errors, messages
from melra.values.objects import slots

Described = dict[str, Any]
Part = dict[str, Any]  # an argument or an attribute, or something within one

_MAX_BYTES = 32 * 1024 * 1024
_MAX_EXCEPTIONS = 10_000
_MAX_MESSAGE_CHARS = 100_000
_MAX_SUMMARY_CHARS = 500
_MAX_NESTING = 32
_PART_BYTES = 32
_TOO_LARGE = f"only {_MAX_BYTES >> 20} MiB of an exception are stored"
_RECORD = "__record__"
_CONTAINERS: dict[str, Any] = {"list": list, "tuple": tuple, "dict": dict}
# A group's own are made from its `args`, and `obj` is whatever lacked the attribute.
_SLOTS_LEFT_OUT = {BaseExceptionGroup: ("message", "exceptions"), AttributeError: ("obj",)}


class _StandIn(str):
    """Text that prints as an unstorable value did, so that the message stays the same."""

    shown: str

    def __new__(cls, text: str, shown: str = "") -> "_StandIn":
        made = super().__new__(cls, text)
        made.shown = shown
        return made

    def __repr__(self) -> str:
        return self.shown


class _NotStorable(Exception):
    """Its argument says why."""


def describe(error: BaseException, home_module: str) -> Described:
    """`home_module` is that of the code that raised it, which may have another name next time.

    Which class can be rebuilt is settled here, once, so that every replay agrees.
    """
    return _Describer(home_module).describe(error, ())


def rebuild(described: Described, home_module: str, known: tuple[type, ...] = ()) -> Exception:
    """`known` are classes to try first, such as those in `fails_on`."""
    home = described.get("home", home_module)
    names = [described, *described.get("bases", ())] if "args" in described else []
    for at in range(described.get("skipped", 0), len(names)):
        # The class itself brings its bases with it.
        kinds = [lineage.find(each, home, known) for each in (names[at:] if at else names[:1])]
        with suppress(Exception):
            if kinds[0]:
                return _make([*filter(None, kinds)], {**described, "skipped": at}, home, known)
    return StepFailed(_named_message(described))


def summary(error: BaseException) -> str:
    text = _text(error).encode(errors="replace").decode()
    text = text[:_MAX_SUMMARY_CHARS] + CUT * (len(text) > _MAX_SUMMARY_CHARS)
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def located(error: BaseException) -> str:
    """Its summary, and the line that raised it."""
    lines = [f" at {frame.f_code.co_filename}:{n}" for frame, n in walk_tb(error.__traceback__)]
    return summary(error) + "".join(lines[-1:]).encode(errors="replace").decode()


class _Describer:
    """One exception and all that it holds share the limits."""

    def __init__(self, home_module: str) -> None:
        self._home = home_module
        self._bytes_left = _MAX_BYTES
        self._exceptions_left = _MAX_EXCEPTIONS

    def describe(self, error: BaseException, within: tuple[object, ...]) -> Described:
        if is_for_copies(type(error)):
            return dict(getattr(error, _RECORD))
        kinds, within = lineage.lineage_of(type(error)), (*within, error)
        own, *bases = (lineage.name_of(kind, self._home) for kind in kinds)
        message, classes = self._cut(_text(error)), _classes_of(type(error))
        args = [self._part(each, classes, within, True) for each in _args(error)]
        attributes, lost = {}, {}
        for name, value in errors.attributes_of(error, _attributes(error)).items():
            try:
                attributes[name] = self._part(value, classes, within)
            except _NotStorable as refusal:
                lost[name] = refusal.args[0]
        named = {**own, "message": _tree(message)}
        whole = {**named, "bases": bases, "args": args, "attributes": attributes, "lost": lost}
        for at, kind in enumerate(kinds):
            for is_pinned in () if lineage.is_made_by_the_call(kind, error) else (False, True):
                trial = {**whole, "skipped": at, "pinned": is_pinned}
                with suppress(Exception):
                    copy = _make(kinds[at:] if at else [kind], trial, self._home, ())
                    getattr(copy, "__notes__", None)  # as printing it will
                    # In any order, since a copy of a set may print in another.
                    if sorted(_text(copy)[: len(message) or None]) == sorted(message):
                        return trial
        return named

    def _part(
        self, value: Any, classes: Classes, within: tuple[object, ...], may_stand_in: bool = False
    ) -> Part:
        """Raises `_NotStorable`, unless text may stand in for the value."""
        if isinstance(value, Approximate):
            # These may each repeat one large value, and so get only the first half of the room.
            if self._bytes_left < _MAX_BYTES // 2:
                return self._stand_in(value.value, reprlib.repr, reprlib.repr)
            return self._part(value.value, classes, within, True)
        try:
            return self._exact(value, classes, within)
        except _NotStorable:
            if may_stand_in:
                return self._stand_in(value, str, repr)
            raise

    def _exact(self, value: Any, classes: Classes, within: tuple[object, ...]) -> Part:
        if isinstance(value, Lost):
            raise _NotStorable(value.why)
        if len(within) >= _MAX_NESTING or any(value is outer for outer in within):
            raise _NotStorable("it contains itself, or is nested too deep")
        if isinstance(value, Exception):
            if (left := self._exceptions_left) == 0:
                raise _NotStorable(f"only {_MAX_EXCEPTIONS:,} exceptions are stored with one")
            self._exceptions_left = left - 1
            return {"errors": [self.describe(value, within)], "as": "one"}
        with suppress(UsageError):
            tree = _tree(value, classes)
            self._spend(len(json.encode(tree)))
            return {"value": tree}
        kind, within = type(value), (*within, value)
        if kind in _CONTAINERS.values():
            items = value.items() if kind is dict else value
            if not all(isinstance(item, Exception) for item in items):
                self._spend(_PART_BYTES * len(value))
            parts = [self._part(item, classes, within) for item in items]
            return {"items": parts, "as": kind.__name__}
        with suppress(AttributeError, TypeError, ValueError):  # it is a mock, or half made
            if found := messages.take_apart(value):
                return {"message": found[0], "parts": self._exact(found[1], classes, within)}
        if kind in (str, bytes):
            raise _NotStorable(_TOO_LARGE)
        raise _NotStorable(f"a {kind.__module__}.{kind.__qualname__} cannot be stored")

    def _stand_in(self, value: Any, *shows: Any) -> Part:
        return {"shown": _tree([self._cut(_text(value, show)) for show in shows])}

    def _cut(self, text: str) -> str:
        kept = text[: max(self._bytes_left, _MAX_SUMMARY_CHARS)]
        self._bytes_left -= len(kept)
        return kept

    def _spend(self, size: int) -> None:
        if size > max(self._bytes_left, _PART_BYTES):
            raise _NotStorable(_TOO_LARGE)
        self._bytes_left -= size


def _make(kinds: list[Any], described: Described, home: str, known: tuple[type, ...]) -> Exception:
    classes = _classes_of(kinds[0])

    def value_of(part: Part) -> Any:
        if "value" in part:
            return codec.decode(part["value"], classes, "")
        if "message" in part:
            return messages.put_together(part["message"], value_of(part["parts"]))
        if "shown" in part:
            return _StandIn(*codec.decode(part["shown"], None, ""))
        items = [rebuild(each, home, known) for each in part.get("errors", ())]
        items += map(value_of, part.get("items", ()))
        return items[0] if part["as"] == "one" else _CONTAINERS[part["as"]](items)

    args = tuple(map(value_of, described["args"]))
    attributes = {name: value_of(part) for name, part in described["attributes"].items()}
    kind = _class_of_copy(kinds, described, home)
    made = errors.construct(kind, attributes)
    error: Exception = _blank(kind, args) if made is None else made
    if is_for_copies(kind):
        for name in described["lost"]:
            vars(error).pop(name, None)
        attributes[_RECORD] = {**described, "home": home}
        if StepFailed in kind.__bases__ and StepFailed not in kinds:
            ours = vars(StepFailed(_named_message(described)))
            attributes = {k: v for k, v in ours.items() if not hasattr(error, k)} | attributes
    for name, value in {"args": args, **attributes}.items():
        with suppress(AttributeError):
            object.__setattr__(error, name, value)
    return error


def _class_of_copy(kinds: list[Any], described: Described, home: str) -> Any:
    lost = described.get("lost", {})
    is_pinned = described["skipped"] or described.get("pinned") or errors.is_opaque(kinds[0])
    if not is_pinned and not lost:
        return kinds[0]
    bases = [kind for kind in kinds if kind is not Exception]
    members: dict[str, Any] = {"__slots__": (_RECORD,)}
    if is_pinned:
        # Its own `__str__` is gone, or lacks what it needs.
        members["__str__"] = _recorded_message
        if not any(issubclass(kind, MelraError) for kind in kinds):
            bases.append(StepFailed)
    module, name = described["module"] or home, described["type"]
    return class_for_copies(module, name, (*bases,) or (Exception,), lost, **members)


def _recorded_message(error: Exception) -> Any:
    return codec.decode(getattr(error, _RECORD)["message"], None, "")


def _named_message(described: Described) -> str:
    return f"{described['type'].rpartition('.')[2]}: {codec.decode(described['message'], None, '')}"


def _args(error: BaseException) -> tuple[Any, ...]:
    """A group is made from these two, whatever its subclass's constructor takes."""
    if isinstance(error, BaseExceptionGroup):
        members = error.args[1] if len(error.args) == 2 else None
        is_list = type(members) is list
        return error.message, list(error.exceptions) if is_list else error.exceptions
    return error.args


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


def _blank(kind: Any, args: tuple[Any, ...]) -> Any:
    """Without its own constructor if that can be, since few take what `args` holds."""
    built_in = next(base for base in kind.__mro__ if base.__module__ == "builtins")
    with suppress(TypeError):
        return built_in.__new__(kind, *(args[:2] if issubclass(kind, BaseExceptionGroup) else ()))
    return kind.__new__(kind, *args)
