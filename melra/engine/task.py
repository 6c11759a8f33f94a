"""A task's life, for a definition and a body alike: intent, call, outcome, evidence."""

import os
from functools import partial

from melra.core import commands as cmd
from melra.core.budget import time_left_ms
from melra.core.compounds import CallCompleted, CallStarted
from melra.core.decide.hosts import belongs_elsewhere
from melra.core.due import Start
from melra.core.events import TaskSettled, TaskStarted
from melra.core.plan import NodePlan
from melra.core.undoing import undoes_a_failure
from melra.core.values import Effect
from melra.disk import NamedLock
from melra.effects.adapter import NoResult, UnstorableResult
from melra.effects.attempt import Attempt
from melra.engine import lazy, steps, transcripts
from melra.engine.admission import Admission, admit
from melra.engine.boundaries import Boundary
from melra.engine.examination import examine
from melra.engine.jobs import (
    RESERVE_THREAD,
    SHORTAGE_WAIT_SECONDS,
    Call,
    Commit,
    Job,
    Wait,
    despite_shortage,
)
from melra.engine.outcomes import NothingToUndo, Outcome, commit_outcome, is_doubt, verified_report
from melra.engine.owner import Owner
from melra.engine.permits import Permits
from melra.engine.prepared import PreparedRequest
from melra.engine.provenance import workspace_is_gone
from melra.engine.resending import insist_on_baseline, outcome_of
from melra.errors import MelraError, is_shortage
from melra.evidence.lookup import Result
from melra.loops import Promise
from melra.tracebacks import traceback_of


def run_task(
    owner: Owner,
    start: Start,
    prepared: PreparedRequest,
    nodes: tuple[NodePlan, ...] = (),
    ready: Job[None] | None = None,
    permits: Permits | None = None,
) -> Job[None]:
    """Takes a task as far as it can go. `nodes` are added with its intent, after `ready`."""
    if prepared.is_local:
        yield from refuse_unless_at_home(owner)
    if prepared.called:
        admission = admit(owner, start, prepared, nodes, permits)
    else:
        admitting = partial(admit, owner, start, prepared, nodes, permits)
        admission = yield from despite_shortage(admitting, blocks=prepared.may_block)
    is_started = False
    try:
        if ready:
            yield from ready
        # With all that the call needs in hand, a shortage can never leave an intent in doubt.
        if (
            (attempt := admission.attempt)
            and (callee := prepared.called or prepared.callee)
            and callee.on_loop
        ):
            yield from steps.reserve_loop(owner)
        elif attempt:
            yield RESERVE_THREAD
        for record in (yield Commit((admission.proposal,))):
            is_started |= type(record.event) in (CallStarted, TaskStarted)
    finally:
        if not is_started:
            admission.withdraw()
    if not (is_started and attempt):
        return

    assert admission.proposal.state
    attempt.state = admission.proposal.state
    if observer := owner.runtime.observer:
        owner.cross(Boundary.BEFORE_DISPATCH, start.node_id)
    if not (callee and callee.called_by_body):
        _bound(owner, admission, attempt)
    try:
        outcome: Outcome = yield from (
            steps.call(owner, callee, attempt) if callee else _perform(owner, admission, attempt)
        )
    except Exception as error:
        outcome = error.with_traceback(None)  # which would hold this frame, and so itself
    if observer:
        owner.cross(Boundary.AFTER_DISPATCH, start.node_id)

    if not (yield from _record(owner, admission, attempt, outcome)):
        yield from examine(owner, attempt.task_id, prepared)


def run_limited_task(
    owner: Owner,
    start: Start,
    prepared: PreparedRequest,
    nodes: tuple[NodePlan, ...] = (),
    ready: Job[None] | None = None,
) -> Job[None]:
    """As `run_task`, but the task gets in line, with no intent, if one of its limits is full."""
    with (yield from Permits.wanted_by(owner, prepared)) as permits:
        yield from run_task(owner, start, prepared, nodes, ready, permits)
    permits.refuse_deadlock(prepared.brief().goal)


def refuse_unless_at_home(owner: Owner) -> Job[None]:
    with owner.locked as state:
        is_away = state.host != owner.runtime.journal.host
    if is_away:
        yield owner.commit(cmd.Pin())
        raise belongs_elsewhere(owner.stream.state)
    if not os.path.isdir(owner.workspace):
        # The task would fail, and undo the run, over a folder that was only moved.
        raise workspace_is_gone(owner.runtime, state)


def _bound(owner: Owner, admission: Admission, attempt: Attempt) -> None:
    """A body's step has no bound but its timeout, since stopping it could only bring doubt."""
    state, node_id = attempt.state, admission.start.node_id
    task = state.tasks[attempt.task_id]
    attempt.number, attempt.repeats = task.attempts, admission.classification.idempotent
    attempt.secrets = admission.prepared.checker.secrets
    attempt.allow(time_left_ms(state, task, owner.runtime.journal.now()))
    attempt.stop_when(partial(owner.reason_to_stop, node_id, is_change=attempt.is_change))


def _perform(owner: Owner, admission: Admission, attempt: Attempt) -> Job[Outcome]:
    prepared = admission.prepared

    if _has_nothing_to_undo(admission):
        return NothingToUndo()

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
                if not isinstance(error, NoResult | UnstorableResult | MelraError):
                    attempt.traceback = traceback_of(error, whole=True)  # The fault may be ours.
                raise
        if fault := attempt.reason_to_stop():
            return NoResult(fault, no_effect=True)
        yield Wait(None, SHORTAGE_WAIT_SECONDS)


def _has_nothing_to_undo(admission: Admission) -> bool:
    """Its change has failed, and its own check says that things are as they should be."""
    place, state, baseline = admission.start.place, admission.proposal.state, admission.baseline
    is_met = baseline is not None and bool(baseline.held) and all(baseline.held)
    return is_met and bool(place and state and undoes_a_failure(state, place))


def _record(
    owner: Owner, admission: Admission, attempt: Attempt, outcome: Outcome, *, is_late: bool = False
) -> Job[bool]:
    """Says whether that has settled the task."""
    attempt.is_over = not isinstance(outcome, steps.StillRunning)
    if attempt.transcript or attempt.traceback:
        transcripts.finish(owner.outlet, attempt)
    if attempt.secrets:
        outcome = lazy.concealed(outcome, attempt.secrets)
    runs_on = outcome.late if isinstance(outcome, steps.StillRunning) else None
    late, permits = runs_on if attempt.is_change else None, admission.permits
    returning = permits.returning(admission.proposal.records, runs_on) if permits else ()
    if late:
        # For as long as it runs on, it is held, and nobody can call it not applied.
        hold = yield from despite_shortage(partial(owner.traces.hold, attempt.task_id))
    try:
        if admission.prepared.may_block:
            verifying = partial(verified_report, owner, admission, attempt, outcome)
            in_context = partial(owner.options.context.copy().run, verifying)
            report = yield from despite_shortage(in_context, blocks=True)
        else:
            report = verified_report(owner, admission, attempt, outcome)
        if admission.classification.effect is Effect.READ:
            records = yield owner.commit(report, *returning)
        else:
            repeats = admission.classification.idempotent
            command = cmd.ReportRepeatable(report, owner.epoch) if repeats else report
            records = yield from commit_outcome(owner, command, *returning, synced=is_late)
        if attempt.has_trace:
            attempt.drop_outcome() if is_doubt(report) else attempt.discard()
        return bool(records) and type(records[0].event) in (CallCompleted, TaskSettled)
    finally:
        attempt.close()
        if late and hold:
            recording = _record_late(owner, admission, attempt, hold, late)
            late.add_done_callback(lambda _: owner.runtime.scheduler.spawn(recording))


def _record_late(
    owner: Owner, admission: Admission, attempt: Attempt, hold: NamedLock, ended: Promise[Result]
) -> Job[None]:
    try:
        error = ended.error
        if error is None or isinstance(error, Exception):
            yield from _record(owner, admission, attempt, error or ended.result(), is_late=True)
    except MelraError:
        pass  # The engine has closed. The task stays in doubt, which is the truth for the log.
    finally:
        hold.remove()
