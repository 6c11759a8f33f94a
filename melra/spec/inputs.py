"""A definition's inputs: what it declares, and the values that one run is given."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from melra.core.values import Secret
from melra.errors import InvalidDocument, Problem
from melra.evidence.lookup import type_of
from melra.spec.definition import Input
from melra.spec.shapes import children
from melra.spec.source import parse
from melra.spec.suggestions import suggest
from melra.spec.written import as_text_where_wanted, as_whole

_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "string": ((str,), "text"),
    "integer": ((int,), "a whole number"),
    "number": ((int, float), "a number, such as 2.5"),
    "boolean": ((bool,), "true or false"),
    "array": ((list,), 'a list in JSON, such as ["a", "b"]'),
    "object": ((dict,), 'an object in JSON, such as {"a": 1}'),
    "null": ((type(None),), "null"),
}
_INVALID = "workflow_inputs_invalid"


@dataclass(frozen=True)
class Given:
    """`texts` come from a command line, and are read by their input's type."""

    values: Mapping[str, Any] = field(default_factory=dict)
    texts: Mapping[str, str] = field(default_factory=dict)


def tidied(raw: Any) -> Any:
    """A bare name declares a string, and a number as a string's default is its text."""
    if not isinstance(raw, dict):
        return raw
    declared: dict[str, Any] = {name: {} if each is None else each for name, each in raw.items()}
    for name, each in declared.items():
        is_text = isinstance(each, dict) and each.get("type", "string") == "string"
        if is_text and not isinstance(each.get("default", False), bool):
            declared[name] = {**each, "default": as_text_where_wanted(str, each["default"])}
        elif isinstance(each, dict) and each.get("type") == "integer" and "default" in each:
            declared[name] = {**each, "default": as_whole(each["default"])}
    return declared


def types_of(raw: Any) -> dict[str, str | None]:
    """Read from the JSON, so that expressions are checked even if a declaration has a fault."""
    declared = tidied(raw) if isinstance(raw, dict) else {}
    return {
        name: str(each.get("type", "string")) if isinstance(each, dict) else None
        for name, each in declared.items()
    }


def secrets_in(definition: dict[str, Any]) -> frozenset[tuple[str, str]]:
    """The path of each, as an expression reads it. This too is read from the JSON."""
    named = [("secrets", str(name)) for _, name in children(definition.get("secrets"))]
    declared = children(definition.get("inputs"))
    given = [("inputs", name) for name, each in declared if dict(children(each)).get("secret")]
    return frozenset(named + given)


def apart_from_secrets(
    paths: Collection[tuple[str, ...]], values: dict[str, Any] | None
) -> tuple[tuple[Secret, ...], dict[str, Any] | None]:
    """A run's secrets, and the rest of its inputs."""
    given = {name: value for name, value in (values or {}).items() if ("inputs", name) in paths}
    secrets = (Secret(n, given.get(n) if root == "inputs" else None) for root, n in sorted(paths))
    return tuple(secrets), values and {k: v for k, v in values.items() if k not in given}


def faults_of_defaults(declared: Mapping[str, Input]) -> Iterator[Problem]:
    for name, each in declared.items():
        if each.default is not None and not _fits(each.default, each.type):
            fitting = next(kind for kind in _TYPES if _fits(each.default, kind))
            message = (
                f"is {type_of(each.default)}, but the type is {each.type}; "
                f"make it {_TYPES[each.type][1]}, or declare `type: {fitting}`"
            )
            yield Problem("definition_invalid", f"inputs.{name}.default", message)


def bind(
    declared: Mapping[str, Input], optional: set[str], given: Given
) -> tuple[dict[str, Any], list[Problem]]:
    """`optional` names those with a default, which may be null."""
    values, problems = {}, []
    for name in (each for each in (*given.values, *given.texts) if each not in declared):
        remedy = suggest(name, declared) if declared else "It declares none"
        problems.append(Problem(_INVALID, "inputs", f"there is no input {name!r}. {remedy}"))
    for name, each in declared.items():
        value = given.values.get(name, each.default)
        if name in given.texts:
            value = _from_text(given.texts[name], each.type)
        elif name not in given.values and name not in optional:
            message = f"is required; give it (on the command line, --set {name}=VALUE) or a default"
            problems.append(Problem(_INVALID, f"inputs.{name}", message))
            continue
        if each.type == "integer":
            value = as_whole(value)
        if not _fits(value, each.type) and not (value is each.default is None and name in optional):
            message = f"the value given must be {_TYPES[each.type][1]}"
            problems.append(Problem(_INVALID, f"inputs.{name}", message))
        elif each.secret and not value:
            problems.append(Problem(_INVALID, f"inputs.{name}", "is secret, and may not be empty"))
        values[name] = value
    return values, problems


def _from_text(text: str, kind: str) -> Any:
    if kind == "string":
        return text
    try:
        return parse(text.lower() if kind == "boolean" else text, "--set")
    except InvalidDocument:
        return text


def _fits(value: Any, kind: str) -> bool:
    return isinstance(value, _TYPES[kind][0]) and isinstance(value, bool) == (kind == "boolean")
