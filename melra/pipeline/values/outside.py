"""Values that come from outside Python, as JSON or as text, made to fit an annotation."""

import json
from typing import Any

from melra.errors import UsageError


def from_json(plain: Any, annotation: Any, what: str) -> Any:
    if annotation is Any:
        return plain
    import msgspec
    import pydantic

    try:
        try:
            adapter = pydantic.TypeAdapter(annotation)
        except pydantic.PydanticUserError:
            return msgspec.convert(plain, annotation, strict=False)
        return adapter.validate_json(json.dumps(plain))
    except pydantic.ValidationError as invalid:
        first = invalid.errors()[0]
        why = ": ".join(filter(None, (".".join(map(str, first["loc"])), first["msg"])))
    except (msgspec.ValidationError, pydantic.PydanticUserError, TypeError) as invalid:
        why = str(invalid)
    name = annotation.__name__ if isinstance(annotation, type) else annotation
    raise UsageError("value_invalid", f"{what} does not fit its annotation, {name}: {why}")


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
