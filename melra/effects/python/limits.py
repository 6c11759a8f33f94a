"""`Limit`, as an author declares it, and the key that it gives a call."""

from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any
from uuid import UUID

from melra import clock
from melra.core.limits import MAX_KEY_CHARS, MAX_LIMITS, MAX_SIZE, LimitTerms, LimitUse
from melra.core.values import is_text
from melra.effects.python.declaration import Duration, checked_name, invalid, milliseconds
from melra.effects.python.signature import Given
from melra.errors import UsageError
from melra.functions import is_coroutine


class Limit:
    """At most `concurrency` at a time, and at most `rate` starts in any `per` seconds.

    It holds across all processes that share the store, and is known there by its name. `key` takes
    the call's arguments, and each key gets an allowance of its own.
    """

    def __init__(
        self,
        name: str,
        concurrency: int | None = None,
        rate: int | None = None,
        per: Duration = 1,
        key: Callable[..., object] | None = None,
    ) -> None:
        self.name = checked_name(name)
        for option, size in (("concurrency", concurrency), ("rate", rate)):
            if size is not None and (type(size) is not int or not 1 <= size <= MAX_SIZE):
                wanted = f"a whole number from 1 to {MAX_SIZE:,}"
                raise invalid(
                    f"the {option} of the limit {name} must be {wanted}, not {size!r:.80}"
                )
        if concurrency is None and rate is None:
            raise invalid(f"the limit {name} limits nothing; give it a concurrency, a rate or both")
        if not (per_ms := milliseconds(per, f"per, in the limit {name},")):
            raise invalid(f"per, in the limit {name}, must be more than 0")
        if rate is None and per_ms != 1000:
            raise invalid(f"the limit {name} has a per and no rate; say how many, as in rate=10")
        if key is not None and (not callable(key) or is_coroutine(key)):
            wanted = "a plain function of the call's arguments"
            raise invalid(f"the key of the limit {name} must be {wanted}, not {key!r:.80}")
        self._terms, self._key = LimitTerms(name, concurrency, rate, per_ms, clock.now()), key

    def __repr__(self) -> str:
        return f"<melra limit {self.name}>"


Limits = Limit | Sequence[Limit] | None


def checked_limits(given: object) -> tuple[Limit, ...]:
    limits = () if given is None else tuple(given) if isinstance(given, list | tuple) else (given,)
    if len(limits) > MAX_LIMITS or not all(isinstance(each, Limit) for each in limits):
        wanted = f"a melra.Limit, or a list of up to {MAX_LIMITS}"
        raise invalid(f"limit must be {wanted}, not {given!r:.80}")
    return limits


def terms_of(limits: Sequence[Limit]) -> list[LimitTerms]:
    return [limit._terms for limit in limits]


def has_keys(limits: Sequence[Limit]) -> bool:
    return any(limit._key for limit in limits)


def uses_of(limits: Sequence[Limit], arguments: Callable[[], Given], label: str) -> list[LimitUse]:
    """It calls the author's `key`, which may block."""
    return [LimitUse(each._terms, _key_of(each, arguments, label)) for each in limits]


def _key_of(limit: Limit, arguments: Callable[[], Given], label: str) -> str | None:
    if limit._key is None:
        return None
    (args, kwargs), what = arguments(), f"the key of the limit {limit.name}, for {label},"
    try:
        key = limit._key(*args, **kwargs)
    except Exception as error:
        remedy = "It is given the same arguments as the call"
        raise UsageError("key_invalid", f"{what} raised {error!r:.200}. {remedy}") from error
    parts = key if isinstance(key, tuple) else (key,)
    parts = tuple(each.value if isinstance(each, Enum) else each for each in parts)
    if all(isinstance(each, str | int | UUID | None) for each in parts):
        text = str(parts[0]) if len(parts) == 1 else repr(tuple(map(str, parts)))
        if len(text) <= MAX_KEY_CHARS and is_text(text):
            return text
    wanted = f"a str, an int, a UUID, an enum or a tuple of those, in {MAX_KEY_CHARS} characters"
    raise UsageError("key_invalid", f"{what} must be {wanted}; it is a {_kind_of(key)}")


def _kind_of(key: Any) -> str:
    return f"str of {len(key)}" if isinstance(key, str) else type(key).__name__
