"""Finding out what became of a change whose outcome is unknown. It never guesses."""

from msgspec import json
from msgspec.structs import replace

from melra.core.commands import Applied, Finding, NotApplied, Unknown
from melra.core.due import Reconcile
from melra.core.values import Baseline
from melra.engine import lazy, transcripts
from melra.engine.owner import Owner
from melra.engine.prepared import PreparedRequest
from melra.engine.refusals import finding_on_refusal
from melra.errors import MelraError, StoreError, is_shortage
from melra.evidence.redaction import scrub
from melra.log.journal import Journal
from melra.log.projections import resource_label

_REMEDY = "a `check` or a `reconciliation` predicate could settle such a case"


def reconcile(owner: Owner, prepared: PreparedRequest, work: Reconcile) -> Finding:
    assert work.baseline is not None, "every change is dispatched with a baseline"
    try:
        finding = _ask_the_attempt(owner, prepared, work, work.baseline)
        if finding is None:
            finding = _ask_the_evidence(prepared, work, work.baseline)
            if isinstance(finding, Unknown) and prepared.is_repeatable:
                finding = NotApplied("it is over, and may be repeated", is_unproven=True)
    except StoreError:
        raise
    except (MelraError, OSError) as error:
        if is_shortage(error):
            raise
        return Unknown(scrub(f"what it did could not be examined: {error}"))
    if isinstance(finding, Unknown):
        return Unknown(scrub(finding.why), finding.evidence)
    if isinstance(finding, NotApplied):
        return replace(finding, proof=scrub(finding.proof))
    return finding


def _ask_the_attempt(
    owner: Owner, prepared: PreparedRequest, work: Reconcile, baseline: Baseline
) -> Finding | None:
    attempt = owner.traces.reopen(work.task_id)
    if attempt is None:
        return Unknown(owner.traces.describe_holder(work.task_id))
    attempt.keys, attempt.tenant, attempt.loop = work.keys, owner.tenant, owner.options.loop
    attempt.is_being_checked, attempt.secrets = True, prepared.checker.secrets
    try:
        # After `rehost`, a person has said that the host which has the trace is gone.
        with owner.locked as state:
            attempt.state = state
            was_here = state.tasks[work.task_id].host == owner.runtime.journal.host
        if prepared.adapter.spawns and was_here and attempt.has_lost_its_trace:
            return Unknown("its trace is not in the home's attempts/, so it may still be running")
        if attempt.was_refused:
            return finding_on_refusal(prepared, baseline, json.decode(work.partial_result or b"{}"))
        operation, notes = prepared.request.operation, json.decode(baseline.notes)
        finding = prepared.adapter.reconcile(operation, prepared.workspace, notes, attempt)
        return finding or (NotApplied("it never began") if attempt.provably_unbegun else None)
    finally:
        attempt.is_over = True
        if attempt.transcript or attempt.traceback:
            transcripts.finish(owner.outlet, attempt)
        attempt.close()


def _ask_the_evidence(prepared: PreparedRequest, work: Reconcile, baseline: Baseline) -> Finding:
    shown = shown_by_the_world(prepared, work.task_id, baseline, is_lost=not work.partial_result)
    ending = work.partial_result and prepared.adapter.ending_of(json.decode(work.partial_result))
    if not ending or not isinstance(shown, Applied):
        return shown
    if not prepared.request.reconciliation:
        why = f"its evidence holds, but it was seen to stop before its end ({_REMEDY})"
        return Unknown(why, shown.evidence)
    # An exit code that was seen can still count against it.
    return Applied(shown.evidence, work.partial_result) if ending == "exited" else shown


def shown_by_the_world(
    prepared: PreparedRequest, task_id: str, baseline: Baseline, *, is_lost: bool = False
) -> Applied | Unknown:
    """Applied if its evidence has come true since the baseline, through no other task."""
    predicates = prepared.request.settling_predicates
    if any(isinstance(each, lazy.Semantic) for each in predicates):
        return Unknown("only `reconciliation` evidence can stand in for a judge who has no result")
    evidence = tuple(prepared.checker.verify(predicate, None) for predicate in predicates)
    if not predicates:
        return Unknown("neither its end state nor any evidence shows whether it took effect")
    if of_result := next((each for each in predicates if lazy.needs_result(each)), None):
        lack = "needs the lost result" if is_lost else "is not met by what came back"
        return Unknown(f"its {of_result.type} evidence {lack} ({_REMEDY})", evidence)
    if unmet := next((item for item in evidence if not item.passed), None):
        return Unknown(f"{unmet.summary}, which does not prove that it had no effect", evidence)

    turned_true = [
        predicate
        for predicate, held in zip(predicates, baseline.held, strict=True)
        if held is False
    ]
    if not turned_true:
        return Unknown("its evidence was not false before dispatch, so it proves nothing", evidence)
    looked_at = map(prepared.checker.resources, turned_true)
    rivals = [_rival(prepared.journal, task_id, resources, baseline) for resources in looked_at]
    if all(rivals):
        return Unknown(f"its evidence holds, but {rivals[0]} may be the cause", evidence)
    return Applied(evidence)


def _rival(journal: Journal, task_id: str, resources: list[str], baseline: Baseline) -> str | None:
    labels = [resource_label(journal.keys, each) for each in resources]
    with journal.read() as reader:
        return reader.rival(task_id, labels, baseline.position)
