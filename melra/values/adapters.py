"""pydantic's validators for annotations. Each raises `PydanticUserError` if there can be none."""

from typing import TYPE_CHECKING, Any, NewType

from melra.values import annotations
from melra.values.classes import Classes

if TYPE_CHECKING:
    from pydantic import TypeAdapter

_MOST_KEPT = 1024
_KEPT: "dict[int, tuple[Any, TypeAdapter[Any]]]" = {}


def for_json(annotation: Any) -> "TypeAdapter[Any]":
    # By identity: `int | str` equals `str | int`, and some annotations cannot be hashed.
    if (known := _KEPT.get(id(annotation))) is None:
        if len(_KEPT) >= _MOST_KEPT:
            _KEPT.clear()
        known = _KEPT[id(annotation)] = (annotation, _adapter(annotation, None))
    return known[1]


def validate_object(value: Any, annotation: Any) -> Any:
    """An instance fits its class, even if pydantic does not know that."""
    # Under another name, since a class that has a configuration of its own takes no other.
    rename: Any = NewType
    adapter = _adapter(rename("It", annotation), {"arbitrary_types_allowed": True})
    return adapter.validate_python(value)


def _adapter(annotation: Any, config: Any) -> "TypeAdapter[Any]":
    from pydantic import PydanticUndefinedAnnotation, TypeAdapter

    adapter, names = TypeAdapter(annotation, config=config), dict[str, Any]()
    while not adapter.pydantic_complete:
        try:
            adapter.rebuild(force=True, _types_namespace=names)
            break
        except PydanticUndefinedAnnotation as missing:
            if not missing.name or missing.name in names:
                raise
            names[missing.name] = annotations.in_fields(missing.name, Classes(annotation))
    return adapter
