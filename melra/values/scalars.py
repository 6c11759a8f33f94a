"""The types that need no annotation, and those that the host has registered."""

import base64
from collections.abc import Callable
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from functools import cache
from pathlib import PosixPath, PurePosixPath, PureWindowsPath
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar
from uuid import UUID

from melra.errors import UsageError

if TYPE_CHECKING:
    from zoneinfo import ZoneInfo

T = TypeVar("T")


class Codec(NamedTuple):
    """`encode` gives any storable value, and `decode` gets that back."""

    tag: str
    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]


@cache
def _named_zone() -> "type[ZoneInfo]":
    from zoneinfo import ZoneInfo  # It is slow to import, and few values have a zone.

    return ZoneInfo


def zone_of(zone: tzinfo | None) -> Any:
    if zone is None:
        return None
    if type(zone) is not timezone and isinstance(zone, _named_zone()) and zone.key:
        return zone.key
    if (offset := zone.utcoffset(None)) is None:
        raise ValueError(f"its zone is a {type(zone).__name__}; use zoneinfo.ZoneInfo")
    named = isinstance(zone, timezone) and zone.tzname(None) != timezone(offset).tzname(None)
    return [offset, zone.tzname(None)] if named else [offset]


def zone_from(stored: Any) -> Any:
    return _named_zone()(stored) if isinstance(stored, str) else stored and timezone(*stored)


def _clock(value: datetime | time) -> list[Any]:
    return [value.replace(tzinfo=None).isoformat(), zone_of(value.tzinfo), value.fold]


def _unclock(kind: Any) -> Callable[[list[Any]], Any]:
    def decode(stored: list[Any]) -> Any:
        text, zone, fold = stored
        return kind.fromisoformat(text).replace(tzinfo=zone_from(zone), fold=fold)

    return decode


BY_TYPE: dict[type, Codec] = {
    bytearray: Codec("bytearray", bytes, bytearray),
    Decimal: Codec("decimal", str, Decimal),
    UUID: Codec("uuid", str, UUID),
    PosixPath: Codec("path", str, PosixPath),
    PurePosixPath: Codec("posix path", str, PurePosixPath),
    PureWindowsPath: Codec("windows path", str, PureWindowsPath),
    date: Codec("date", date.isoformat, date.fromisoformat),
    datetime: Codec("datetime", _clock, _unclock(datetime)),
    time: Codec("time", _clock, _unclock(time)),
    timedelta: Codec(
        "timedelta",
        lambda span: [span.days, span.seconds, span.microseconds],
        lambda v: timedelta(*v),
    ),
}
BY_TAG: dict[str, Codec] = {codec.tag: codec for codec in BY_TYPE.values()}
BUILT_IN_TAGS = frozenset(BY_TAG)

# What JSON has a type for, but cannot always spell. Their content is a string as it stands.
SPELLED_OUT: dict[str, Callable[[str], Any]] = {
    "bytes": base64.b64decode,
    "int": lambda text: int(text, 16),
    "float": float,
    "str": lambda text: base64.b64decode(text).decode(errors="surrogatepass"),
}

_REGISTERED = "codec "
_BUILT_IN = {*BY_TYPE, type(None), bool, int, float, str, bytes, list, tuple, dict, set, frozenset}


def register_codec(
    kind: type[T], encode: Callable[[T], Any], decode: Callable[[Any], T], /
) -> None:
    """Makes instances of exactly `kind` storable. `encode` must give a storable value."""
    if not isinstance(kind, type) or kind in _BUILT_IN:
        raise UsageError("codec_invalid", f"register_codec takes a class of your own, not {kind!r}")
    if not callable(encode) or not callable(decode):
        raise UsageError("codec_invalid", "register_codec takes a class, then two functions")
    # Without its module, which is `__main__` in a script and something else under --app.
    codec = Codec(_REGISTERED + kind.__qualname__, encode, decode)
    for other, known in list(BY_TYPE.items()):
        if known.tag == codec.tag and other.__module__ != kind.__module__:
            raise UsageError(
                "codec_invalid",
                f"{other.__module__} has already registered a class named {kind.__qualname__}; "
                "rename one of them",
            )
    BY_TYPE[kind] = BY_TAG[codec.tag] = codec
