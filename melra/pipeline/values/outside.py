"""Values that come from outside Python, as JSON or as text, made to fit an annotation."""

import json
from typing import TYPE_CHECKING, Any

from melra.errors import UsageError
from melra.pipeline.values import scalars

if TYPE_CHECKING:
    from pydantic import TypeAdapter

_MOST_ADAPTERS_KEPT = 1024
_ADAPTERS: "dict[int, tuple[Any, TypeAdapter[Any]]]" = {}


def from_json(plain: Any, annotation: Any, what: str) -> Any:
    if annotation is Any:
        return plain
    import msgspec
    import pydantic

    try:
        try:
            adapter = _adapter_for(annotation)
        except pydantic.PydanticUserError:
            return msgspec.convert(plain, annotation, strict=False, dec_hook=_by_codec)
        return adapter.validate_json(json.dumps(plain))
    except pydantic.ValidationError as invalid:
        first = invalid.errors()[0]
        why = ": ".join(filter(None, (".".join(map(str, first["loc"])), first["msg"])))
    except (msgspec.ValidationError, pydantic.PydanticUserError, NameError, TypeError) as invalid:
        why = str(invalid)
    name = annotation.__name__ if isinstance(annotation, type) else annotation
    raise UsageError("value_invalid", f"{what} does not fit its annotation, {name}: {why}")


def _adapter_for(annotation: Any) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter

    # By identity: `int | str` equals `str | int`, and some annotations cannot be hashed.
    if (known := _ADAPTERS.get(id(annotation))) is None:
        if len(_ADAPTERS) >= _MOST_ADAPTERS_KEPT:
            _ADAPTERS.clear()
        known = _ADAPTERS[id(annotation)] = (annotation, TypeAdapter(annotation))
    return known[1]


def from_text(text: str, annotation: Any, what: str) -> Any:
    """Text stays text if the annotation takes it or there is none. Otherwise it is read as JSON."""
    try:
        return from_json(text, annotation, what)
    except UsageError as refusal:
        try:
            plain = json.loads(text)
        except (ValueError, RecursionError):
            raise refusal from None
    return from_json(plain, annotation, what)


def _by_codec(kind: type, plain: Any) -> Any:
    if (codec := scalars.BY_TYPE.get(kind)) is None:
        raise TypeError(f"{kind.__name__} cannot be made from JSON")
    try:
        return codec.decode(plain)
    except Exception as error:
        raise ValueError(f"its codec raised {error!r}") from None
