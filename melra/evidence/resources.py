"""`http_resource_matches`: asking a provider what it holds now."""

import json
from collections.abc import Callable
from re import Match

from melra.core.values import Evidence, Strength
from melra.errors import MelraError
from melra.evidence.lookup import MISSING, Result, equal, look_up
from melra.evidence.predicates import RESULT_FIELD, ResourceMatches
from melra.evidence.redaction import scrub
from melra.urls import as_component, without_query

# Takes a method, a URL and a timeout. It raises a MelraError if there is no reply.
Probe = Callable[[str, str, int], Result]


def says_try_later(status: int) -> bool:
    return status >= 500 or status in (408, 429)


def verify(predicate: ResourceMatches, result: Result, probe: Probe) -> Evidence:
    source = scrub(without_query(predicate.url).replace("%7B", "{").replace("%7D", "}"))

    def found(passed: bool, summary: str, *, inconclusive: bool = False) -> Evidence:
        strength = Strength.INDEPENDENT
        return Evidence(
            predicate.type, passed, scrub(summary), strength, source, None, inconclusive
        )

    try:
        url = RESULT_FIELD.sub(lambda field: _component(field, result), predicate.url)
        reply = probe(predicate.method, url, predicate.timeout_ms)
    except LookupError as lacking:
        return found(False, f"{source} cannot be asked: {lacking.args[0]}")
    except MelraError as error:
        return found(False, f"{source} gave no answer: {error.message}", inconclusive=True)
    status, value = reply["status"], look_up(reply, predicate.path)
    if says_try_later(status):
        return found(False, f"{source} answered {status}", inconclusive=True)
    if value is MISSING:
        summary = f"{source} answered {status}, with no {predicate.path}"
        return found(False, summary, inconclusive=reply["truncated"])
    same = equal(value, predicate.value)
    return found(
        same,
        f"at {source}, {predicate.path} {'has' if same else 'does not have'} the expected value",
    )


def _component(field: Match[str], result: Result) -> str:
    value = look_up(result, field[1])
    if not isinstance(value, str | int | float) or value == "":
        raise LookupError(f"the result has no text or number at {field[1]}")
    try:
        return as_component(value if isinstance(value, str) else json.dumps(value))
    except ValueError:
        raise LookupError(f"{field[1]} in the result cannot go into a URL") from None
