"""From what a call gave or raised, to that being in the log."""

import math
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from msgspec import json
from msgspec.structs import replace

from melra import notices
from melra.core import commands as cmd
from melra.core.events import Record
from melra.core.values import Fault
from melra.effects.adapter import NoResult, UnstorableResult
from melra.effects.attempt import Attempt
from melra.engine.admission import Admission
from melra.engine.boundaries import Boundary
from melra.engine.committer import OpenReader, Proposal
from melra.engine.interruption import STOP_GRACE_SECONDS
from melra.engine.jobs import (
    Commit,
    Job,
    Wait,
)
from melra.engine.owner import Owner
from melra.engine.verifying import verify_result
from melra.errors import MelraError, StoreError, is_shortage
from melra.evidence.lookup import Result
from melra.evidence.redaction import scrub
from melra.evidence.verifiers import observes_world
from melra.log.store import UNREACHABLE, EventRow

T = TypeVar("T")
Outcome = Result | Exception
Report = cmd.ReportResult | cmd.ReportFailure
_RETRY_SECONDS = 0.25
_MAY_PASS = (UNREACHABLE, "store_busy")


def verified_report(
    owner: Owner, admission: Admission, attempt: Attempt, outcome: Outcome
) -> Report:
    """Its report, with the verdict too if that takes no look at the world."""
    prepared, report = admission.prepared, report_of(attempt, outcome)
    # An outcome on disk is removed between the two commits: after the last, nobody would sweep it.
    if not isinstance(report, cmd.ReportResult) or attempt.outcome_path is not None:
        return report
    # Looking at the world takes time, so the result goes into the log before that.
    declared = prepared.request.required_evidence
    if not (admission.classification.checks_end_state or (declared and observes_world(declared))):
        result = None if isinstance(outcome, Exception) else outcome
        verifying = partial(verify_result, prepared, attempt.task_id, result, admission.baseline)
        node_id, is_watched = admission.start.node_id, owner.runtime.observer
        report = replace(
            report, weighed=observed(owner, node_id, verifying) if is_watched else verifying()
        )
    # Its trace has nothing left to prove, and nobody would sweep it if this ends the run.
    if attempt.has_trace:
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


def observed(owner: Owner, node_id: str | None, look: Callable[[], T]) -> T:
    owner.cross(Boundary.BEFORE_VERIFICATION, node_id)
    seen = look()
    owner.cross(Boundary.AFTER_VERIFICATION, node_id)
    return seen


def is_doubt(report: Report) -> bool:
    return isinstance(report, cmd.ReportFailure) and not report.no_effect


def report_of(attempt: Attempt, outcome: Outcome) -> Report:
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
