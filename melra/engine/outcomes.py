"""From what a call gave or raised, to that being in the log."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from msgspec import json
from msgspec.structs import replace

from melra.core import commands as cmd
from melra.core.events import Record
from melra.core.values import Evidence, Fault, Observation, Strength
from melra.effects.adapter import NoResult, UnstorableResult
from melra.effects.attempt import Attempt
from melra.engine import lazy
from melra.engine.admission import Admission
from melra.engine.boundaries import Boundary
from melra.engine.jobs import (
    Commit,
    Job,
)
from melra.engine.owner import Owner, may_pass
from melra.engine.proposals import Proposal
from melra.engine.secrets import ARGUMENTS, Secrets
from melra.engine.verifying import verify_result
from melra.errors import MelraError, StoreError
from melra.evidence.lookup import Result
from melra.evidence.redaction import scrub
from melra.log.stream import KeptOutcome

T = TypeVar("T")
Outcome = Result | Exception
Report = cmd.ReportResult | cmd.ReportFailure


class NothingToUndo(Exception):
    """The outcome of an undo that was not dispatched."""

    evidence = (Evidence("nothing_to_undo", True, "its check held already", Strength.STATE),)


def verified_report(
    owner: Owner, admission: Admission, attempt: Attempt, outcome: Outcome
) -> Report:
    """Its report, with the verdict too if that takes no look at the world."""
    if type(outcome) is NothingToUndo:
        found = cmd.ReportEvidence(attempt.task_id, outcome.evidence, Observation())
        return cmd.ReportResult(attempt.task_id, b"{}", found)
    prepared, report = admission.prepared, report_of(attempt, outcome)
    if type(report) is cmd.ReportFailure and prepared.called and prepared.called.unrecorded:
        return _with_arguments(owner, report, prepared.called.unrecorded)
    # An outcome on disk is removed between the two commits: after the last, nobody would sweep it.
    if not isinstance(report, cmd.ReportResult) or attempt.outcome_path is not None:
        return report
    # Looking at the world takes time, so the result goes into the log before that.
    declared = () if prepared.called else prepared.request.required_evidence
    if not (
        admission.classification.checks_end_state or (declared and lazy.observes_world(declared))
    ):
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


def _with_arguments(owner: Owner, report: cmd.ReportFailure, arguments: object) -> Report:
    """An error may quote arguments that its request has only by digest, so it keeps them."""
    with owner.locked as state:
        said = Secrets(state).for_values(arguments)(exact := report.error.message)
    error = replace(report.error, message=said, exact=exact) if said != exact else report.error
    kept = json.decode(report.partial_result or b"{}") | {ARGUMENTS: arguments}
    return replace(report, error=error, partial_result=json.encode(kept))


def commit_outcome(
    owner: Owner, report: cmd.Command, *with_it: cmd.Command, synced: bool = False
) -> Job[list[Record]]:
    """Nobody else knows it. So it is recorded even if the stream has a new owner, and is kept for
    as long as the log may lack it. The records are given only if the first commit goes well.
    """
    stream = owner.stream
    proposal = Proposal(stream, (report, *with_it), synced)
    try:
        records: list[Record] = yield Commit((proposal,))
    except StoreError as error:
        if not (may_pass(error) or stream.unsent.has_shed_lines):
            raise
        stream.kept.append(KeptOutcome(report, (proposal.tried or [])[:1], None))
        yield from owner.commit_kept_outcomes()
        return []
    # A server can crash and leave this process running.
    if owner.runtime.journal.is_shared and records and not synced:
        stream.kept.append(KeptOutcome(report, records[:1], proposal.state))
    return records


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
    report = cmd.ReportFailure(attempt.task_id, fault, no_effect, partial_result)
    if not isinstance(outcome, NoResult):
        return report
    return replace(
        report,
        is_final=outcome.is_final,
        is_transient=outcome.is_transient,
        retry_after_ms=outcome.retry_after_ms,
    )


def _fault_of(error: Exception) -> Fault:
    if isinstance(error, MelraError):
        return Fault.of(error)
    return Fault("adapter_error", repr(error))
