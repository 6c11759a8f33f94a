"""Libraries' exceptions whose attributes alone would not bring them back."""

import io
import sys
import threading
from contextlib import suppress
from typing import Any

from melra.values.copies import Approximate, Lost
from melra.values.libraries.messages import MAX_BODY_BYTES, bounded

Attributes = dict[str, Any]

_MAX_READ_SECONDS = 5
# What urllib's error keeps of its open reply.
_OF_THE_STREAM = ("fp", "file", "name", "delete", "_closer")


def attributes_of(error: Any, found: Attributes) -> Attributes:
    """`found` are those that it holds in the usual way."""
    if _is(type(error), "pydantic_core", "ValidationError"):
        details = [_loosened(each) for each in error.errors(include_url=False)]
        return {**found, "title": error.title, "errors": details}
    if _is(type(error), "urllib.error", "HTTPError") and "file" in found:
        own = {k: v for k, v in found.items() if k not in _OF_THE_STREAM and not callable(v)}
        return {**own, "read": _unread(error)}
    if _is(type(error), "psycopg", "Error") and (result := error.pgresult) is not None:
        fields = sys.modules["psycopg.pq"].DiagnosticField
        # `diag` reads this in place of the server's result.
        info = {int(each): result.error_field(each) for each in fields}
        return {**found, "_info": info}
    return found


def is_opaque(kind: type) -> bool:
    """Whether it holds more than it tells, such as how to word its message."""
    return _is(kind, "pydantic_core", "ValidationError")


def construct(kind: Any, attributes: Attributes) -> Any:
    """None for a class that needs no constructor. It takes out the attributes that it has used."""
    if _is(kind, "pydantic_core", "ValidationError"):
        details = [*map(_error_detail, attributes.pop("errors", ()))]
        return kind.from_exception_data(attributes.pop("title"), details)
    if _is(kind, "urllib.error", "HTTPError"):
        error, body = OSError.__new__(kind), attributes.pop("read", None)
        sys.modules["urllib.error"].HTTPError.__init__(
            error, "", 0, "", None, io.BytesIO(body or b"")
        )
        if body is None:
            error.close()
        return error
    return None


def _is(kind: type, module: str, name: str) -> bool:
    base = getattr(sys.modules.get(module), name, None)
    return base is not None and issubclass(kind, base)


def _loosened(detail: dict[str, Any]) -> dict[str, Any]:
    context = {name: Approximate(each) for name, each in detail.get("ctx", {}).items()}
    return {
        **detail,
        "input": Approximate(detail["input"]),
        **({"ctx": context} if context else {}),
    }


def _error_detail(detail: Any) -> Any:
    from pydantic_core import PydanticCustomError, PydanticKnownError

    with suppress(KeyError, TypeError, ValueError):
        if PydanticKnownError(detail["type"], detail.get("ctx")).message() == detail["msg"]:
            return detail
    return {**detail, "type": PydanticCustomError(detail["type"], detail["msg"], detail.get("ctx"))}


def _unread(error: Any) -> bytes | Lost:
    """The rest of a reply, which the body could not read later."""
    read: list[bytes] = []

    def read_it() -> None:
        # It holds the error, whose finaliser would otherwise wait for this read.
        stream = error.file
        with suppress(Exception):
            is_held = isinstance(stream, io.BytesIO)
            read.append(
                stream.getvalue()[stream.tell() :] if is_held else stream.read(MAX_BODY_BYTES + 1)
            )

    # On a thread, since the socket may have no timeout.
    reader = threading.Thread(target=read_it, daemon=True)
    reader.start()
    reader.join(_MAX_READ_SECONDS)
    return bounded(read[0]) if read else Lost(f"it could not be read in {_MAX_READ_SECONDS} s")
