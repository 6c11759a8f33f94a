"""What a step's `check` may answer, and what a person may say in its place."""

from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar, cast

T = TypeVar("T", covariant=True)


@dataclass(frozen=True)
class Applied(Generic[T]):
    """It took effect, and this is the result that the step would have returned."""

    value: T = cast(Any, None)  # noqa: RUF009 (it is only None)


@dataclass(frozen=True)
class NotApplied:
    """It did not take effect, and the attempt can no longer do so.

    `fenced` says that the provider will refuse that attempt, even if it is still on its way. Any
    host may then act on this, and not only the one that made the attempt.
    """

    fenced: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class Unknown:
    """There is no telling yet."""

    reason: str = "it cannot tell"
