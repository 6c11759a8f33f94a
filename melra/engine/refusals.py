"""A refusal shows that a change did not happen only if its declared probes agree.

A proxy may have sent the request twice, and handed on the reply to the second.
"""

from typing import TYPE_CHECKING

from melra.core.commands import NotApplied, Unknown
from melra.core.values import Baseline, Evidence
from melra.engine import lazy
from melra.engine.prepared import PreparedRequest
from melra.evidence.lookup import Result

if TYPE_CHECKING:
    from melra.evidence.predicates import Predicate


def probes_of(prepared: PreparedRequest, baseline: Baseline | None) -> "list[Predicate]":
    """Those that could show the change. One that held before it was sent cannot."""
    if baseline is None:
        return []
    pairs = zip(prepared.request.settling_predicates, baseline.held, strict=True)
    return [
        predicate
        for predicate, held in pairs
        if isinstance(predicate, lazy.ResourceMatches | lazy.FilePredicate | lazy.CommandSucceeds)
        and not held
    ]


def dissent(prepared: PreparedRequest, baseline: Baseline | None, reply: Result) -> Evidence | None:
    """What the first probe that is true, or that cannot answer, has found."""
    found = (prepared.checker.verify(each, reply) for each in probes_of(prepared, baseline))
    return next((item for item in found if item.passed or item.inconclusive), None)


def finding_on_refusal(
    prepared: PreparedRequest, baseline: Baseline, reply: Result
) -> NotApplied | Unknown | None:
    """None if a probe is true: the change is then reconciled like any other."""
    proofs = ["it was refused"]
    for probe in probes_of(prepared, baseline):
        if (item := prepared.checker.verify(probe, reply)).passed:
            return None
        if item.inconclusive:
            return Unknown(f"{item.summary}, so it cannot be ruled out", (item,))
        proofs.append(item.summary)
    return NotApplied(", and ".join(proofs))
