"""`custom` evidence: verifiers that the host has registered."""

from collections.abc import Callable
from copy import deepcopy
from inspect import iscoroutinefunction
from typing import Any, TypeVar

from melra.core.values import Evidence, Fault, Strength
from melra.errors import UsageError
from melra.evidence.inexact import InexactField, guarded
from melra.evidence.predicates import Custom, Predicate
from melra.evidence.redaction import scrub
from melra.functions import file_of

Verifier = Callable[[dict[str, Any], dict[str, Any]], bool]
V = TypeVar("V", bound=Verifier)

_VERIFIERS: dict[str, Verifier] = {}


def verifier(name: str) -> Callable[[V], V]:
    """Registers `function(result, params) -> bool` as `{"type": "custom", "verifier": name}`.

    If it raises, or returns anything but a bool, the evidence is inconclusive.
    """
    if not isinstance(name, str) or not name:
        raise UsageError("verifier_invalid", 'give it a name: @melra.verifier("its-name")')

    def register(function: V) -> V:
        if iscoroutinefunction(function):
            raise UsageError("verifier_invalid", f"verifier {name} must be a plain `def`")
        _VERIFIERS[name] = function
        return function

    return register


def verifier_names() -> list[str]:
    return sorted(_VERIFIERS)


def verifier_file(name: str) -> str | None:
    return file_of(_VERIFIERS[name]) if name in _VERIFIERS else None


def missing_verifier(predicate: Predicate) -> Fault | None:
    if not isinstance(predicate, Custom) or predicate.verifier in _VERIFIERS:
        return None
    message = f"no verifier is named {predicate.verifier!r}; load the code that has it with --app"
    return Fault("verifier_not_registered", message)


def verify(predicate: Custom, result: dict[str, Any]) -> Evidence:
    name = predicate.verifier
    refusals: list[str] = []
    try:
        copy = guarded(deepcopy(result), refusals.append)
        verdict: object = _VERIFIERS[name](copy, predicate.params or {})
        how = "gave no bool"
    except (Exception, SystemExit) as error:
        verdict = None
        how = f"raised {type(error).__name__}" if name in _VERIFIERS else "is not loaded"
    if refusals:  # It may have caught the error, and answered all the same.
        raise InexactField(refusals[0])
    if isinstance(verdict, bool):
        how = "holds" if verdict else "does not hold"
    summary, unclear = scrub(f"verifier {name} {how}"), not isinstance(verdict, bool)
    return Evidence("custom", verdict is True, summary, Strength.EXECUTION, name, None, unclear)
