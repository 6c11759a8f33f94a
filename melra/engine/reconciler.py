"""Finding out what became of a change whose outcome is unknown. It never guesses."""

from pathlib import Path

from msgspec import json

from melra.core.commands import Applied, Finding, NotApplied, Unknown
from melra.core.due import Reconcile
from melra.core.values import Baseline, Cause
from melra.engine.owner import Owner
from melra.engine.subject import Subject
from melra.errors import MelraError, StoreError
from melra.evidence.predicates import FilePredicate
from melra.evidence.redaction import scrub
from melra.evidence.verifiers import needs_result, path_of, verify
from melra.log.projections import resource_label


def reconcile(owner: Owner, subject: Subject, work: Reconcile) -> Finding:
    assert work.baseline is not None, "every change is dispatched with a baseline"
    try:
        finding = _ask_the_attempt(owner, subject, work, work.baseline)
        finding = finding or _ask_the_evidence(owner, subject, work, work.baseline)
    except StoreError:
        raise
    except (MelraError, OSError) as error:
        return Unknown(scrub(f"what it did could not be examined: {error}"))
    if isinstance(finding, Unknown):
        return Unknown(scrub(finding.why), finding.evidence)
    return NotApplied(scrub(finding.proof)) if isinstance(finding, NotApplied) else finding


def _ask_the_attempt(
    owner: Owner, subject: Subject, work: Reconcile, baseline: Baseline
) -> Finding | None:
    attempt = owner.traces.reopen(work.task_id)
    if attempt is None:
        return Unknown(owner.traces.describe_holder(work.task_id))
    attempt.keys = work.keys
    try:
        operation, notes = subject.request.operation, json.decode(baseline.notes)
        finding = subject.adapter.reconcile(operation, subject.workspace, notes, attempt)
        return finding or (NotApplied("it never began") if attempt.provably_unbegun else None)
    finally:
        attempt.close()


def _ask_the_evidence(
    owner: Owner, subject: Subject, work: Reconcile, baseline: Baseline
) -> Finding:
    predicates = subject.request.settling_predicates
    evidence = tuple(verify(predicate, None, subject.workspace) for predicate in predicates)
    if not predicates:
        return Unknown("neither its end state nor any evidence shows whether it took effect")
    if lost := next((each for each in predicates if needs_result(each)), None):
        remedy = "a `reconciliation` predicate could settle such a case"
        return Unknown(f"its {lost.type} evidence needs the lost result ({remedy})", evidence)
    if unmet := next((item for item in evidence if not item.passed), None):
        return Unknown(f"{unmet.summary}, which does not prove that it had no effect", evidence)

    turned_true = [
        predicate
        for predicate, held in zip(predicates, baseline.held, strict=True)
        if held is False and isinstance(predicate, FilePredicate)
    ]
    if not turned_true:
        return Unknown("its evidence was not false before dispatch, so it proves nothing", evidence)
    paths = [path_of(predicate, subject.workspace) for predicate in turned_true]
    rivals = [_rival(owner, work.task_id, path, baseline) for path in paths]
    if all(rivals):
        return Unknown(f"its evidence holds, but task {rivals[0]} may be the cause", evidence)

    seen = json.decode(work.partial_result) if work.partial_result else {}
    if seen.get("exitCode") is not None:
        # It was not lost, so it is judged like any other.
        return Applied(evidence, work.partial_result)
    crashed = seen.get("signal") and not seen.get("timedOut") and work.doubt.cause is Cause.ERROR
    if crashed and not subject.request.reconciliation:
        return Unknown("its evidence holds, but it was seen to crash before its end", evidence)
    return Applied(evidence)


def _rival(owner: Owner, task_id: str, path: Path, baseline: Baseline) -> str | None:
    # Moving or deleting a directory changes everything under it.
    journal = owner.runtime.journal
    resources = [resource_label(journal.keys, str(each)) for each in (path, *path.parents)]
    with journal.read() as reader:
        return reader.rival(task_id, resources, baseline.position)
