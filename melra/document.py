"""How the documents that people write are declared.

They are plain frozen dataclasses. `melra.spec` validates them with pydantic and generates their
JSON Schemas; declaring them here without pydantic keeps its import out of every command that
only looks.
"""

import dataclasses
from typing import Any, TypeVar, cast, dataclass_transform

T = TypeVar("T")

MAX_DURATION_MS = 24 * 60 * 60 * 1000
MAX_PATH_CHARS = 4096
MAX_TEXT_CHARS = 10_000
# Of every document's fields, those that are written otherwise in JSON.
PYTHON_NAMES: set[str] = set()
MAY_STAND_ALONE: list[type] = []


def is_unset(value: object) -> bool:
    """For `exclude_if`: a stored request is known by its bytes, so a later field is left out."""
    return not value


def camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.capitalize() for word in rest)


def about(description: str, *, default: Any = dataclasses.MISSING, **limits: Any) -> Any:
    """A documented field. `limits` are arguments of `pydantic.Field`, such as `ge`."""
    return dataclasses.field(default=default, metadata={"description": description, **limits})


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(about,))
def document(cls: type[T]) -> type[T]:
    """Declares a document with camelCase keys, strict types and no unknown keys."""
    config = {"extra": "forbid", "strict": True, "alias_generator": camel_case}
    cls.__pydantic_config__ = config  # type: ignore[attr-defined]
    made: Any = dataclasses.dataclass(frozen=True, kw_only=True, slots=True)(cls)
    PYTHON_NAMES.update([name for name in made.__dataclass_fields__ if "_" in name])
    return cast(type[T], made)


def may_stand_alone(cls: type[T]) -> type[T]:
    """Where a list of these is wanted, one may be written without the brackets."""
    MAY_STAND_ALONE.append(cls)
    return cls


@dataclasses.dataclass(frozen=True)
class TaggedBy:
    """Marks a union whose members are told apart by the value of one key."""

    key: str

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic import Discriminator

        return Discriminator(self.key).__get_pydantic_core_schema__(source, handler)


class BadFields(ValueError):
    """Raised from `__post_init__` for rules that span fields: a message for each key."""

    def __init__(self, messages: dict[str, str]) -> None:
        super().__init__("; ".join(f"{key}: {text}" for key, text in messages.items()))
        self.messages = messages
