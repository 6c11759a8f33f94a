"""A task's life, for a definition and a body alike: intent, call, outcome, evidence."""

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import TypeVar

from msgspec import json
from msgspec.structs import replace

from melra import notices
from melra.core import commands as cmd
from melra.core.budget import time_left_ms
from melra.core.decide.hosts import belongs_elsewhere
from melra.core.due import Check, Reconcile, Start, examination
from melra.core.events import Record, TaskSettled, TaskStarted
from melra.core.values import Effect, Fault
from melra.disk import NamedLock, store_error
from melra.effects.adapter import NoResult, UnstorableResult
from melra.effects.attempt import Attempt
from melra.engine import steps
from melra.engine.admission import Admission, admit
from melra.engine.boundaries import Boundary
from melra.engine.checker import EvidenceChecker
from melra.engine.committer import OpenReader, Proposal
from melra.engine.interruption import STOP_GRACE_SECONDS
from melra.engine.jobs import (
    RESERVE_THREAD,
    SHORTAGE_WAIT_SECONDS,
    Call,
    Commit,
    Job,
    Wait,
    despite_shortage,
    is_shortage,
)
from melra.engine.owner import Owner
from melra.engine.prepared import PreparedRequest
from melra.engine.provenance import workspace_is_gone
from melra.engine.reconciler import reconcile
from melra.engine.resending import insist_on_baseline, outcome_of
from melra.engine.verifying import objection_to, verify_result
from melra.errors import MelraError, OwnedElsewhere, Refused, StoreError
from melra.evidence.custom import missing_verifier
from melra.evidence.lookup import Result
from melra.evidence.redaction import scrub
from melra.evidence.verifiers import observes_world
from melra.log.store import UNREACHABLE, EventRow
from melra.spec.request import decode_predicates

T = TypeVar("T")
Outcome = Result | Exception
Report = cmd.ReportResult | cmd.ReportFailure
_RETRY_SECONDS = 0.25
_MAY_PASS = (UNREACHABLE, "store_busy")


def run_task(
    owner: Owner,
    start: Start,
    prepared: PreparedRequest,
    first: Sequence[cmd.Command] = (),
    ready: Job[None] | None = None,
) -> Job[None]:
    """Takes a task as far as it can go. `first` shares its intent's commit, after `ready`."""
    if prepared.is_local:
        yield from _refuse_unless_at_home(owner)
    looks = prepared.looks_at_the_world
    if looks:
        admitting = partial(admit, owner, start, prepared, first)
        admission = yield from despite_shortage(admitting, blocks=True)
    else:
        admission = admit(owner, start, prepared, first)
    records: list[Record] = []
    try:
        if ready:
            yield from ready
        # With all that the call needs in hand, a shortage can never leave an intent in doubt.
        if (attempt := admission.attempt) and (callee := prepared.callee) and callee.on_loop:
            yield from steps.reserve_loop(owner)
        elif attempt:
            yield RESERVE_THREAD
        if not owner.lease.lock.is_held:
            raise _lease_lost(owner)
        records = yield Commit((admission.proposal,))
    finally:
        if not (is_started := TaskStarted in [type(record.event) for record in records]):
            admission.withdraw()
    if not (is_started and attempt):
        return

    owner.cross(Boundary.BEFORE_DISPATCH, start.node_id)
    if not (callee and callee.called_by_body):
        _limit(owner, admission, attempt)
    try:
        outcome: Outcome = yield from (
            steps.call(owner, callee, attempt) if callee else _perform(owner, admission, attempt)
        )
    except Exception as error:
        outcome = error
    owner.cross(Boundary.AFTER_DISPATCH, start.node_id)

    if not (yield from _record(owner, admission, attempt, outcome)):
        yield from examine(owner, attempt.task_id, prepared)


def _refuse_unless_at_home(owner: Owner) -> Job[None]:
    with owner.locked as state:
        is_away = state.host != owner.runtime.journal.host
    if is_away:
        yield owner.commit(cmd.Pin())
        raise belongs_elsewhere(owner.stream.state)
    if not os.path.isdir(owner.workspace):
        # The task would fail, and undo the run, over a folder that was only moved.
        raise workspace_is_gone(owner.runtime, state)


def _lease_lost(owner: Owner) -> OwnedElsewhere:
    # Another host could take the run over at any moment, and find the new task in doubt.
    return OwnedElsewhere(
        "workflow_lease_lost",
        f"the connection that held the lock on {owner.stream.id} was lost, so nothing more was "
        "started. Resume it, or leave it to a worker",
    )


def _limit(owner: Owner, admission: Admission, attempt: Attempt) -> None:
    """A body's step has none but its timeout, since stopping it could only bring doubt."""
    state, node_id = admission.proposal.state, admission.start.node_id
    assert state is not None  # The one that the commit left, even if a later one has dropped it.
    attempt.allow(time_left_ms(state, state.tasks[attempt.task_id], owner.runtime.journal.now()))
    attempt.stop_when(partial(owner.reason_to_stop, node_id, is_change=attempt.is_change))


def _perform(owner: Owner, admission: Admission, attempt: Attempt) -> Job[Outcome]:
    prepared = admission.prepared

    def perform() -> Outcome:
        insist_on_baseline(admission)
        result = prepared.adapter.perform(prepared.request.operation, prepared.workspace, attempt)
        # A trace that still said "not begun" after a crash would license a second dispatch.
        assert not attempt.provably_unbegun, "the adapter made a change without attempt.begin()"
        return outcome_of(owner, admission, result)

    while True:
        try:
            outcome: Outcome = yield Call(perform)
            return outcome
        except Exception as error:
            has_begun = attempt.is_change and not attempt.provably_unbegun
            if has_begun or not is_shortage(error):
                raise
        if fault := attempt.reason_to_stop():
            return NoResult(fault, no_effect=True)
        yield Wait(None, SHORTAGE_WAIT_SECONDS)


def _record(
    owner: Owner, admission: Admission, attempt: Attempt, outcome: Outcome, *, is_late: bool = False
) -> Job[bool]:
    """Says whether that has settled the task."""
    late = outcome.late if isinstance(outcome, steps.StillRunning) and attempt.is_change else None
    if late:
        # For as long as it runs on, it is held, and nobody can call it not applied.
        hold = yield from despite_shortage(partial(owner.traces.hold, attempt.task_id))
    try:
        if admission.prepared.looks_at_the_world:
            report = yield _in_context(owner, partial(_weighed, owner, admission, attempt, outcome))
        else:
            report = _weighed(owner, admission, attempt, outcome)
        if admission.classification.effect is Effect.READ:
            records = yield owner.commit(report)
        else:
            repeats = admission.classification.idempotent
            command = cmd.ReportRepeatable(report, owner.epoch) if repeats else report
            records = yield from commit_outcome(owner, command, synced=is_late)
        attempt.drop_outcome() if _is_doubt(report) else attempt.discard()
        return bool(records) and isinstance(records[0].event, TaskSettled)
    finally:
        attempt.close()
        if late and hold:
            recording = _record_late(owner, admission, attempt, hold, late)
            late.add_done_callback(lambda _: owner.runtime.scheduler.spawn(recording))


def _record_late(
    owner: Owner, admission: Admission, attempt: Attempt, hold: NamedLock, ended: Future[Result]
) -> Job[None]:
    try:
        error = ended.exception()
        if error is None or isinstance(error, Exception):
            yield from _record(owner, admission, attempt, error or ended.result(), is_late=True)
    except MelraError:
        pass  # The engine has closed. The task stays in doubt, which is the truth for the log.
    finally:
        hold.remove()


def _weighed(owner: Owner, admission: Admission, attempt: Attempt, outcome: Outcome) -> Report:
    """Its report, with the verdict too if that takes no look at the world."""
    prepared, report = admission.prepared, _report(attempt, outcome)
    # An outcome on disk is removed between the two commits: after the last, nobody would sweep it.
    if not isinstance(report, cmd.ReportResult) or attempt.outcome_path is not None:
        return report
    # Looking at the world takes time, so the result goes into the log before that.
    declared = prepared.request.required_evidence
    if not (admission.classification.checks_end_state or (declared and observes_world(declared))):
        result = None if isinstance(outcome, Exception) else outcome
        weighing = partial(verify_result, prepared, attempt.task_id, result, admission.baseline)
        report = replace(report, weighed=_verifying(owner, admission.start.node_id, weighing))
    # Its trace has nothing left to prove, and nobody would sweep it if this ends the run.
    attempt.discard()
    return report


def commit_outcome(owner: Owner, report: cmd.Command, *, synced: bool = False) -> Job[list[Record]]:
    """Nobody else knows it. So it is recorded even if the stream has a new owner, and however long
    the database is away, until a little while after this process has been asked to stop.
    """
    stream, unconfirmed, gives_up_at = owner.stream, list[EventRow](), None

    def unless_recorded(reader: OpenReader) -> list[cmd.Command]:
        # A commit whose answer was lost may have landed, and a second report would be a conflict.
        stored = (reader().events(stream.id, row.sequence - 1, 1) == [row] for row in unconfirmed)
        return [] if any(stored) else [report]

    while True:
        proposal = Proposal(stream, unless_recorded if unconfirmed else [report], synced)
        try:
            records: list[Record] = yield Commit((proposal,))
            return records
        except StoreError as error:
            now = owner.runtime.scheduler.monotonic()
            if not (error.code in _MAY_PASS or is_shortage(error)) or now >= (
                gives_up_at or math.inf
            ):
                raise
            if gives_up_at is None:
                gives_up_at = math.inf
                waiting = f"waiting for the database, to record an outcome in {stream.id}"
                notices.warn(f"{waiting} ({error.code})", run_id=stream.id)
        if owner.options.interruption.requested:
            gives_up_at = min(gives_up_at, now + STOP_GRACE_SECONDS)
        if proposal.last_row:
            unconfirmed.append(proposal.last_row)
        yield Wait(None, _RETRY_SECONDS)


def examine(owner: Owner, task_id: str, prepared: PreparedRequest) -> Job[None]:
    """Reconciles and verifies a task for as long as the core finds that due."""
    has_waited = False
    while True:
        with owner.locked as state:
            if task_id not in state.to_examine:
                return
            work = examination(state, state.tasks[task_id])
        if isinstance(work, Reconcile) and prepared.adapter.spawns and not has_waited:
            has_waited = True
            yield from _collect(owner, prepared, work)
        elif isinstance(work, Reconcile):
            if steps.has_async_check(prepared):
                yield from steps.reserve_loop(owner)
            finding = yield from _look(
                owner, work.node_id, partial(reconcile, owner, prepared, work)
            )
            yield owner.commit(cmd.ReportFinding(task_id, finding))
        else:
            result = None if work.result is None else json.decode(work.result)
            weighing = partial(verify_result, prepared, task_id, result, work.baseline)
            yield owner.commit((yield from _look(owner, work.node_id, weighing)))


def _collect(owner: Owner, prepared: PreparedRequest, work: Reconcile) -> Job[None]:
    """Records the outcome of an attempt that has outlived its engine, once there is one."""
    attempt = owner.traces.follow(work.task_id)
    attempt.stop_when(partial(owner.reason_to_stop, work.node_id, is_change=True))

    def collect() -> Report | None:
        operation, workspace = prepared.request.operation, prepared.workspace
        try:
            result = prepared.adapter.collect(operation, workspace, attempt)
        except NoResult as ended:
            return _report(attempt, ended)
        except OSError as error:
            raise store_error(error, owner.runtime.settings.home) from error
        return (
            None if result is None else _report(attempt, objection_to(prepared, result) or result)
        )

    if report := (yield from despite_shortage(collect, blocks=True)):
        yield from commit_outcome(owner, report)
        attempt.drop_outcome()
        if not _is_doubt(report):
            owner.traces.forget(work.task_id)


def check(owner: Owner, work: Check) -> Job[None]:
    """Tests a node's own predicates."""
    checker = EvidenceChecker.of(owner.runtime, owner.workspace)
    result = None if work.result is None else json.decode(work.result)
    predicates = decode_predicates(work.predicates)
    if missing := next(filter(None, map(missing_verifier, predicates)), None):
        raise Refused(missing.code, missing.message)
    evidence = yield from _look(
        owner, work.node_id, lambda: tuple(checker.verify(each, result) for each in predicates)
    )
    yield owner.commit(cmd.ReportCheck(work.node_id, evidence))


def _look(owner: Owner, node_id: str | None, look: Callable[[], T]) -> Job[T]:
    looking = partial(owner.options.context.copy().run, _verifying, owner, node_id, look)
    return despite_shortage(looking, blocks=True)


def _in_context(owner: Owner, function: Callable[[], T]) -> Call:
    return Call(partial(owner.options.context.copy().run, function))


def _verifying(owner: Owner, node_id: str | None, look: Callable[[], T]) -> T:
    owner.cross(Boundary.BEFORE_VERIFICATION, node_id)
    seen = look()
    owner.cross(Boundary.AFTER_VERIFICATION, node_id)
    return seen


def _is_doubt(report: Report) -> bool:
    return isinstance(report, cmd.ReportFailure) and not report.no_effect


def _report(attempt: Attempt, outcome: Outcome) -> Report:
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
