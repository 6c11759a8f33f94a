"""The rest of a task's life: call, record the outcome, verify.

These functions block and may run on any thread. The scheduler only decides where and when.
"""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import TypeVar

from msgspec import json
from msgspec.structs import replace

from melra.core import commands as cmd
from melra.core.due import Check, Reconcile, Verify, examination
from melra.core.events import Record, TaskSettled
from melra.core.values import Effect, Fault
from melra.disk import NamedLock, store_error
from melra.effects.adapter import NoResult, UnstorableResult
from melra.effects.attempt import Attempt
from melra.engine.admission import Admission
from melra.engine.boundaries import Boundary
from melra.engine.owner import Owner
from melra.engine.reconciler import reconcile
from melra.engine.resending import insist_on_baseline, outcome_of
from melra.engine.subject import Subject
from melra.engine.weighing import objection_to, weigh
from melra.engine.witness import Witness
from melra.errors import MelraError, Refused
from melra.evidence.custom import missing_verifier
from melra.evidence.lookup import Result
from melra.evidence.redaction import scrub
from melra.evidence.verifiers import observes_world
from melra.spec.request import decode_predicates

Outcome = Result | Exception
T = TypeVar("T")


def carry_out(owner: Owner, admission: Admission) -> None:
    """Takes a task whose intent is committed as far as it can go."""
    subject, attempt = admission.subject, admission.attempt
    assert attempt is not None
    owner.cross(Boundary.BEFORE_DISPATCH, admission.start.node_id)
    try:
        insist_on_baseline(admission)
        result = subject.adapter.perform(subject.request.operation, subject.workspace, attempt)
        # A trace that still said "not begun" after a crash would license a second dispatch.
        assert not attempt.provably_unbegun, "the adapter made a change without attempt.begin()"
        outcome: Outcome = outcome_of(owner, admission, result)
    except Exception as error:
        outcome = error
    conclude(owner, admission, outcome)


def conclude(owner: Owner, admission: Admission, outcome: Outcome) -> None:
    """All that follows the call. Whoever awaits a call on an event loop comes in here."""
    attempt = admission.attempt
    assert attempt is not None
    owner.cross(Boundary.AFTER_DISPATCH, admission.start.node_id)
    late = outcome.late if isinstance(outcome, NoResult) and attempt.is_change else None
    # For as long as it runs on, it is held, and nobody can call it not applied.
    lingering = owner.traces.hold(attempt.task_id) if late else None
    try:
        is_settled = _record(owner, admission, attempt, outcome)
    finally:
        attempt.close()
        if late and lingering:
            late.add_done_callback(partial(_record_late, owner, admission, lingering))
    if not is_settled:
        examine(owner, attempt.task_id, admission.subject)


def _record(owner: Owner, admission: Admission, attempt: Attempt, outcome: Outcome) -> bool:
    """Says whether that has settled the task."""
    subject, report = admission.subject, _report(attempt, outcome)
    # Looking at the world takes time, so the result goes into the log before that.
    looks = admission.classification.checks_end_state or observes_world(
        subject.request.required_evidence
    )
    # An outcome on disk is removed between the two commits: after the last, nobody would sweep it.
    is_kept = attempt.outcome_path is not None
    if isinstance(report, cmd.ReportResult) and not looks and not is_kept:
        result = None if isinstance(outcome, Exception) else outcome
        weighing = partial(weigh, subject, attempt.task_id, result, admission.baseline)
        report = replace(report, weighed=_verifying(owner, admission.start.node_id, weighing))
    if isinstance(report, cmd.ReportResult) and not is_kept:
        # Its trace has nothing left to prove, and nobody would sweep it if this ends the run.
        attempt.discard()
    records = _commit_outcome(owner, admission, report)
    attempt.drop_outcome() if _is_doubt(report) else attempt.discard()
    return bool(records) and isinstance(records[0].event, TaskSettled)


def _is_doubt(report: cmd.ReportResult | cmd.ReportFailure) -> bool:
    return isinstance(report, cmd.ReportFailure) and not report.no_effect


def _commit_outcome(
    owner: Owner, admission: Admission, report: cmd.ReportResult | cmd.ReportFailure
) -> list[Record]:
    if admission.classification.effect is Effect.READ:
        return owner.commit(report)
    return owner.testify(
        cmd.ReportRepeatable(report, owner.epoch) if admission.is_repeatable else report
    )


def _record_late(
    owner: Owner, admission: Admission, held: NamedLock, ended: Future[Result]
) -> None:
    assert admission.attempt is not None
    error = ended.exception()
    try:
        outcome = error if isinstance(error, Exception) else ended.result()
        _record(owner, admission, admission.attempt, outcome)
    except MelraError:
        pass  # The engine has closed. The task stays in doubt, which is the truth for the log.
    finally:
        held.remove()


def examine(owner: Owner, task_id: str, subject: Subject | None = None) -> None:
    """Reconciles and verifies a task for as long as the core finds that due."""
    has_waited = False
    while work := _due_for(owner, task_id):
        subject = subject or owner.subject(work.request, work.node_id)
        if isinstance(work, Reconcile) and subject.adapter.spawns and not has_waited:
            has_waited = True
            _collect(owner, subject, task_id)
        elif isinstance(work, Reconcile):
            finding = _verifying(owner, work.node_id, partial(reconcile, owner, subject, work))
            owner.commit(cmd.ReportFinding(task_id, finding))
        else:
            result = None if work.result is None else json.decode(work.result)
            weighing = partial(weigh, subject, task_id, result, work.baseline)
            owner.commit(_verifying(owner, work.node_id, weighing))


def _collect(owner: Owner, subject: Subject, task_id: str) -> None:
    """Records the outcome of an attempt that has outlived its engine, once there is one."""
    attempt = owner.traces.follow(task_id)
    attempt.stop_when(partial(owner.reason_to_stop, attempt))
    try:
        result = subject.adapter.collect(subject.request.operation, subject.workspace, attempt)
        if result is None:
            return
        report = _report(attempt, objection_to(subject, result) or result)
    except NoResult as ended:
        report = _report(attempt, ended)
    except OSError as error:
        raise store_error(error, owner.runtime.settings.home) from error
    owner.testify(report)
    attempt.drop_outcome()
    if not _is_doubt(report):
        owner.traces.forget(task_id)


def check(owner: Owner, work: Check) -> None:
    witness = Witness.of(owner.runtime, owner.workspace)
    result = None if work.result is None else json.decode(work.result)
    predicates = decode_predicates(work.predicates)
    if missing := next(filter(None, map(missing_verifier, predicates)), None):
        raise Refused(missing.code, missing.message)
    evidence = _verifying(
        owner, work.node_id, lambda: tuple(witness.verify(each, result) for each in predicates)
    )
    owner.commit(cmd.ReportCheck(work.node_id, evidence))


def _verifying(owner: Owner, node_id: str | None, look: Callable[[], T]) -> T:
    owner.cross(Boundary.BEFORE_VERIFICATION, node_id)
    seen = look()
    owner.cross(Boundary.AFTER_VERIFICATION, node_id)
    return seen


def _due_for(owner: Owner, task_id: str) -> Verify | Reconcile | None:
    with owner.state() as state:
        return examination(state, state.tasks[task_id]) if task_id in state.to_examine else None


def _report(attempt: Attempt, outcome: Outcome) -> cmd.ReportResult | cmd.ReportFailure:
    partial_result = None
    match outcome:
        case UnstorableResult():
            return cmd.ReportResult(attempt.task_id, None)
        case NoResult():
            fault, no_effect = outcome.fault, outcome.no_effect
            partial_result = None if outcome.partial is None else json.encode(outcome.partial)
        case Exception():
            expected = isinstance(outcome, MelraError | OSError)
            fault, no_effect = _fault_of(outcome), expected and attempt.provably_unbegun
        case _:
            return cmd.ReportResult(attempt.task_id, json.encode(outcome))
    fault = Fault(fault.code, scrub(fault.message), fault.cause)
    is_final = isinstance(outcome, NoResult) and outcome.is_final
    return cmd.ReportFailure(attempt.task_id, fault, no_effect, partial_result, is_final)


def _fault_of(error: Exception) -> Fault:
    if isinstance(error, MelraError):
        return Fault.of(error)
    return Fault("adapter_error", repr(error))
