"""Values that come from outside a run, converted to an annotation or else refused."""

import json
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from functools import lru_cache
from numbers import Number
from typing import Any

import msgspec

from melra.errors import UsageError
from melra.values import adapters, codec, factories, scalars
from melra.values.classes import Classes
from melra.values.digits import Written, read_keeping_digits
from melra.values.libraries.fields import MASK, SECRET

# A float no longer has the digits that were written. It is given this many, so that they show in
# any `Decimal` that is made from it.
_PADDED_DIGITS = 400
_PADDING = "0" * (_PADDED_DIGITS - 20)
_AS_WRITTEN = msgspec.json.Encoder(enc_hook=lambda number: msgspec.Raw(str(number)))


def from_text(text: str, annotation: Any, what: str) -> Any:
    """Text stays text if the annotation takes it or there is none. Otherwise it is read as JSON."""
    try:
        return from_json(text, annotation, what)
    except UsageError as refusal:
        try:
            plain = read_keeping_digits(text)
        except (ValueError, RecursionError):
            raise refusal from None
    return from_json(plain, annotation, what)


def from_json(plain: Any, annotation: Any, what: str) -> Any:
    """A number with a fraction becomes a `Decimal` only if it is `Written`."""
    if annotation is Any or (type(plain) is annotation and codec.is_its_own_tree(plain)):
        return plain
    with _fitting(annotation, what):
        factories.note(Classes(annotation))
        value = _convert(plain, annotation)
        is_masked = MASK in repr(plain) and _holds(plain, lambda part: part == MASK)
        if is_masked and _holds(_tree(value), _has(codec.TAG, SECRET)):
            raise ValueError(f"{MASK} is only how a secret is shown; give the secret itself")
        return _unless_miscounted(plain, value)


def from_tree(tree: codec.Tree, annotation: Any, what: str) -> Any:
    """For a stored value whose numbers are `Written`. It was given as JSON or from Python."""
    value = codec.decode(tree, Classes(annotation), what)
    if annotation is Any or type(value) is annotation:
        return _with_floats(value, annotation)
    if codec.is_plain(tree):
        return from_json(value, annotation, what)
    import pydantic

    with _fitting(annotation, what):
        factories.note(Classes(annotation))
        try:
            converted = adapters.validate_object(value, annotation)
        except (pydantic.PydanticUserError, pydantic.ValidationError) as misfit:
            converted = _by_msgspec(value, annotation, misfit)
        return _unless_miscounted(value, _with_floats(converted, annotation))


@contextmanager
def _fitting(annotation: Any, what: str) -> Iterator[None]:
    import pydantic
    from pydantic_core import SchemaError

    try:
        yield
        return
    except pydantic.ValidationError as invalid:
        first = invalid.errors()[0]
        why = ": ".join(filter(None, (".".join(map(str, first["loc"])), first["msg"])))
    except UsageError as unstorable:
        why = unstorable.message
    except RecursionError:
        why = "it is nested too deep"
    except (pydantic.PydanticUserError, SchemaError, NameError, TypeError, ValueError) as invalid:
        why = str(invalid)
    name = annotation.__name__ if isinstance(annotation, type) else annotation
    raise UsageError("value_invalid", f"{what} does not fit its annotation, {name}: {why}")


def _convert(plain: Any, annotation: Any) -> Any:
    import pydantic

    has_floats = _holds(plain, lambda each: isinstance(each, float))
    try:
        adapter = adapters.for_json(annotation)
    except pydantic.PydanticUserError:
        text = _AS_WRITTEN.encode(_padded(plain))
        value = msgspec.json.decode(text, type=annotation, strict=False, dec_hook=_by_class)
        return _unless_rounded(value) if has_floats else value
    value = adapter.validate_json(json.dumps(plain))
    if has_floats and _takes_decimals(adapter):
        # pydantic reads a number in JSON as a float, but asks one from Python for its text.
        value = adapter.validate_python(_padded(plain), strict=False)
        return _with_floats(_unless_rounded(value), annotation)
    return value


@lru_cache(maxsize=1024)
def _takes_decimals(adapter: Any) -> bool:
    return _holds(adapter.core_schema, _has("type", "decimal"))


def _by_msgspec(value: Any, annotation: Any, misfit: Exception) -> Any:
    """It knows structs, and every kind of typed dict."""
    import pydantic

    try:
        return msgspec.convert(_with_floats(value, annotation), annotation)
    except (ValueError, TypeError):
        if isinstance(misfit, pydantic.ValidationError):
            raise misfit from None
        raise


def _by_class(kind: type, plain: Any) -> Any:
    """For the classes that msgspec does not know."""
    import pydantic

    if registered := scalars.BY_TYPE.get(kind):
        try:
            return registered.decode(plain)
        except Exception as error:
            raise ValueError(f"its codec raised {error!r}") from None
    with suppress(pydantic.PydanticUserError):
        return adapters.for_json(kind).validate_json(json.dumps(plain))
    raise TypeError(f"{kind.__name__} cannot be made from JSON; give it from Python")


def _padded(plain: Any) -> Any:
    if isinstance(plain, dict):
        return {key: _padded(item) for key, item in plain.items()}
    if isinstance(plain, list | tuple):
        return [_padded(item) for item in plain]
    if type(plain) is float and math.isfinite(plain):
        # Zero has no digits to lose but trailing ones, and would keep none of the padding.
        return Written(f"{Decimal(repr(plain)):.{_PADDED_DIGITS}e}" if plain else repr(plain))
    return plain


def _unless_rounded(value: Any) -> Any:
    if _holds(_tree(value), lambda part: isinstance(part, str) and _PADDING in part):
        raise ValueError('a number may have lost digits on its way; write it as text, as "10.50"')
    return value


def _unless_miscounted(given: Any, value: Any) -> Any:
    """pydantic takes true for 1, and false for 0."""
    if type(given) is bool and type(value) is not bool and isinstance(value, Number):
        raise ValueError(f"{json.dumps(given)} is not a number")
    if isinstance(given, list | tuple) and isinstance(value, list | tuple):
        for pair in zip(given, value, strict=False):
            _unless_miscounted(*pair)
    elif isinstance(given, dict):
        for key, item in given.items():
            made = value.get(key) if isinstance(value, dict) else getattr(value, str(key), None)
            _unless_miscounted(item, made)
    return value


def _with_floats(value: Any, annotation: Any) -> Any:
    """A copy in which each `Written` is a float."""
    return codec.decode(_tree(value), Classes(annotation), "it")


def _tree(value: Any) -> codec.Tree:
    return codec.encode(value, codec.ANY_CLASS, "it")


def _holds(data: Any, is_wanted: Callable[[Any], bool]) -> bool:
    if (found := is_wanted(data)) or not isinstance(data, dict | list | tuple):
        return found
    parts = data.values() if isinstance(data, dict) else data
    return any(_holds(part, is_wanted) for part in parts)


def _has(key: str, value: str) -> Callable[[Any], bool]:
    return lambda data: isinstance(data, dict) and data.get(key) == value
