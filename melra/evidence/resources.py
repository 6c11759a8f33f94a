"""`http_resource_matches`: asking a provider what it holds now."""

import json
from collections.abc import Callable
from re import Match

from melra.core.values import Evidence, Strength
from melra.errors import MelraError
from melra.evidence.caches import sign_of_a_cache
from melra.evidence.inexact import InexactField
from melra.evidence.lookup import MISSING, Result, equal, look_up, parsed_body
from melra.evidence.predicates import RESULT_FIELD, ResourceMatches
from melra.evidence.redaction import scrub
from melra.evidence.statuses import says_try_later, turns_away
from melra.urls import as_component, without_query

# Takes a method, a URL and a timeout. It raises a MelraError if there is no reply.
Probe = Callable[[str, str, int], Result]


def verify(predicate: ResourceMatches, result: Result | None, probe: Probe) -> Evidence:
    """`result` is None for a baseline, and while settling doubt."""
    source = scrub(without_query(predicate.url).replace("%7B", "{").replace("%7D", "}"))

    def found(passed: bool, summary: str, *, inconclusive: bool = False) -> Evidence:
        strength = Strength.INDEPENDENT
        return Evidence(
            predicate.type, passed, scrub(summary), strength, source, None, inconclusive
        )

    try:
        url = RESULT_FIELD.sub(lambda field: _component(field, result or {}), predicate.url)
    except LookupError as lacking:
        return found(False, f"{source} cannot be asked: {lacking.args[0]}")
    try:
        reply = probe(predicate.method, url, predicate.timeout_ms)
    except MelraError as error:
        return found(False, f"{source} gave no answer: {error.message}", inconclusive=True)
    if says_try_later(status := reply["status"]):
        return found(False, f"{source} answered {status}", inconclusive=True)
    if header := sign_of_a_cache(reply["headers"]):
        summary = f"{source} was answered by a cache, as its {header} header shows"
        return found(False, summary, inconclusive=True)
    try:
        value = look_up(reply, predicate.path)
    except InexactField as inexact:
        # Its remedy is for a request, and a probe has no such settings.
        return found(False, f"at {source}, {inexact.message.partition(';')[0]}", inconclusive=True)
    same = equal(value, predicate.value)
    # One that was turned away saw nothing, and must not pass for one that saw "not there".
    if turns_away(status) and not same:
        return found(False, f"{source} answered {status}", inconclusive=True)
    # Such as a maintenance page, which says nothing about the resource.
    reads_json = predicate.path.partition(".")[0] == "json"
    if value is MISSING and reads_json and reply["success"] and parsed_body(reply) is MISSING:
        return found(False, f"{source} answered {status}, but not with JSON", inconclusive=True)
    if value is MISSING:
        return found(False, f"{source} answered {status}, with no {predicate.path}")
    if predicate.path == "success":
        return found(same, f"{source} answered {status}")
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
