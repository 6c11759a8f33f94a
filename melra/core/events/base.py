"""What every event has, and its place in a stream."""

from typing import ClassVar

from melra.core.values import (
    Value,
)

BY_TYPE: dict[str, type["Event"]] = {}


class Event(Value):
    type: ClassVar[str]
    size: ClassVar[int] = 1  # how many sequences it takes

    def __init_subclass__(cls) -> None:
        if "type" in vars(cls):
            BY_TYPE[cls.type] = cls


class Record(Value):
    """An event at its place in a stream. Times are milliseconds since the Unix epoch."""

    sequence: int
    at: int
    event: Event
