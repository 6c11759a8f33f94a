"""A run's secrets: read at the moment of use, and taken out of whatever comes back."""

import os
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote

from msgspec.structs import replace

from melra.core.values import Fault, Secret, is_text
from melra.effects.adapter import NoResult
from melra.effects.masking import Mask
from melra.errors import Refused
from melra.evidence.inexact import INEXACT, MASKED
from melra.evidence.lookup import Result
from melra.evidence.redaction import keep_secret
from melra.urls import as_sent, fault_in, without_query


def values_of(secrets: Iterable[Secret]) -> dict[str, str]:
    """By name. From now on, redaction knows them."""
    values = {each.name: each.value or os.environ.get(each.name, "") for each in secrets}
    if missing := [name for name, value in values.items() if not (value and is_text(value))]:
        raise Refused(
            "secret_missing",
            f"no value is set for the secret {', '.join(missing)}; put it, as text, in the "
            "environment of the process that drives the run",
        )
    for value in values.values():
        is_url = "://" in value and not fault_in(value)
        as_a_url = (as_sent(value), without_query(value)) if is_url else ()
        for form in (value, quote(value, safe=""), *as_a_url):
            keep_secret(form)
    return values


def concealed(outcome: Result | Exception, secrets: tuple[str, ...]) -> Result | Exception:
    """An adapter masks what it may cut or show. This is for all else, such as a file's text."""
    mask = Mask(secrets)
    if isinstance(outcome, NoResult):
        outcome.fault = replace(outcome.fault, message=mask.apply(outcome.fault.message))
        outcome.partial = outcome.partial and _in_result(outcome.partial, mask)
    if isinstance(outcome, Exception):
        return outcome
    result = _in_result(outcome, mask)
    if "saved" in result.get(INEXACT, ()):
        message = "the file holds one of the run's secrets, so it cannot be kept to be restored"
        return NoResult(Fault("file_error", message), no_effect=True, is_final=True)
    return result


def _in_result(result: Result, mask: Mask) -> Result:
    fields = {name: _in_value(value, mask) for name, value in result.items() if name != INEXACT}
    marks = {name: MASKED for name, value in fields.items() if value != result[name]}
    return {**fields, INEXACT: marks | result.get(INEXACT, {})} if marks else result


def _in_value(value: Any, mask: Mask) -> Any:
    if isinstance(value, Mapping):
        return {_in_value(key, mask): _in_value(item, mask) for key, item in value.items()}
    if isinstance(value, list):
        return [_in_value(item, mask) for item in value]
    return mask.apply(value) if isinstance(value, str) else value
