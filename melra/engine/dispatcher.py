"""The rest of a task's life: call, record the outcome, verify.

These functions block and may run on any thread. The scheduler only decides where and when.
"""

from msgspec import json

from melra.core import commands as cmd
from melra.core.due import Check, Reconcile, Verify, examination
from melra.core.values import Baseline, Evidence, Fault, Observation, Strength
from melra.effects.adapter import NoResult, Notes
from melra.effects.attempt import Attempt
from melra.engine.owner import Owner
from melra.engine.reconciler import reconcile
from melra.engine.subject import Subject
from melra.errors import MelraError
from melra.evidence.redaction import redact, scrub
from melra.evidence.verifiers import Result, needs_result, observes_world, verify
from melra.spec.request import decode_predicates

_COMPLETED = Evidence("operation_completed", True, "the read returned", Strength.EXECUTION)


def carry_out(owner: Owner, subject: Subject, attempt: Attempt, baseline: Baseline | None) -> None:
    """Takes a task whose intent is committed as far as it can go."""
    try:
        outcome, result = _call(subject, attempt)
        reports: list[cmd.Command] = [outcome]
        # Looking at the world takes time, so the result goes into the log before that.
        looks = attempt.is_change or observes_world(subject.request.required_evidence)
        if result is not None and not looks:
            reports.append(_weigh(subject, attempt.task_id, result, baseline))
        (owner.testify if attempt.is_change else owner.commit)(*reports)
        if isinstance(outcome, cmd.ReportResult) or outcome.no_effect:
            attempt.discard()
    finally:
        attempt.close()
    examine(owner, attempt.task_id, subject)


def examine(owner: Owner, task_id: str, subject: Subject | None = None) -> None:
    """Reconciles and verifies a task for as long as the core finds that due."""
    while work := _due_for(owner, task_id):
        subject = subject or Subject.of(owner.runtime, work.request, owner.workspace)
        if isinstance(work, Reconcile):
            owner.commit(cmd.ReportFinding(task_id, reconcile(owner, subject, work)))
        else:
            result = None if work.result is None else json.decode(work.result)
            owner.commit(_weigh(subject, task_id, result, work.baseline))


def check(owner: Owner, work: Check) -> None:
    policies = owner.runtime.policies
    workspace = policies.workspace(owner.workspace, policies.current())
    result = None if work.result is None else json.decode(work.result)
    evidence = (verify(each, result, workspace) for each in decode_predicates(work.predicates))
    owner.commit(cmd.ReportCheck(work.node_id, tuple(evidence)))


def _due_for(owner: Owner, task_id: str) -> Verify | Reconcile | None:
    with owner.runtime.journal.lock:
        state = owner.stream.state
        return examination(state, state.tasks[task_id]) if task_id in state.to_examine else None


def _call(
    subject: Subject, attempt: Attempt
) -> tuple[cmd.ReportResult | cmd.ReportFailure, Result | None]:
    task_id, partial = attempt.task_id, None
    try:
        result = subject.adapter.perform(subject.request.operation, subject.workspace, attempt)
        # A trace that still said "not begun" after a crash would license a second dispatch.
        assert not attempt.provably_unbegun, "the adapter made a change without attempt.begin()"
        return cmd.ReportResult(task_id, json.encode(result)), result
    except NoResult as ended:
        fault, no_effect = ended.fault, ended.no_effect
        partial = None if ended.partial is None else json.encode(ended.partial)
    except (MelraError, OSError) as error:
        fault, no_effect = _fault_of(error), attempt.provably_unbegun
    except Exception as error:
        fault, no_effect = _fault_of(error), False
    fault = Fault(fault.code, scrub(fault.message), fault.cause)
    return cmd.ReportFailure(task_id, fault, no_effect, partial), None


def _fault_of(error: Exception) -> Fault:
    if isinstance(error, MelraError):
        return Fault(error.code, error.message)
    return Fault("adapter_error", repr(error))


def _weigh(
    subject: Subject, task_id: str, result: Result | None, baseline: Baseline | None
) -> cmd.ReportEvidence:
    request, workspace = subject.request, subject.workspace
    # With the result lost, reconciliation has stood in for the predicates that need it.
    declared = [p for p in request.required_evidence if result is not None or not needs_result(p)]
    evidence = [verify(predicate, result, workspace) for predicate in declared]
    notes: Notes = json.decode(baseline.notes) if baseline else {}
    try:
        evidence += subject.adapter.own_evidence(
            request.operation, workspace, notes, result, declared
        )
    except (MelraError, OSError) as error:
        summary = scrub(f"its end state could not be examined: {error}")
        evidence.append(Evidence("end_state", False, summary, Strength.STATE, inconclusive=True))
    if baseline is None and not evidence:
        evidence.append(_COMPLETED)
    shown, hidden = redact(result or {})
    return cmd.ReportEvidence(
        task_id, tuple(evidence), Observation(json.encode(shown), tuple(hidden))
    )
