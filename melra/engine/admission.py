"""The first part of a task's life: policy, approval, the baseline, and the intent."""

from contextlib import suppress
from dataclasses import dataclass
from uuid import uuid4

from msgspec import json

from melra.core import commands as cmd
from melra.core.due import Start
from melra.core.events import TaskStarted
from melra.core.values import Baseline, Classification, Effect, Fault, Ruling
from melra.effects.adapter import Survey
from melra.effects.attempt import Attempt
from melra.engine import clock
from melra.engine.committer import Proposal
from melra.engine.owner import Owner
from melra.engine.subject import Subject
from melra.errors import MelraError, Refused
from melra.evidence.predicates import FilePredicate
from melra.evidence.verifiers import path_of, verify
from melra.log.projections import target_label
from melra.log.store import Reader
from melra.policy.breaker import open_circuit
from melra.workspace import OutsideWorkspace


@dataclass(frozen=True, slots=True)
class Admission:
    """A task's way to its intent, ready to share a commit with others."""

    start: Start
    subject: Subject
    proposal: Proposal
    attempt: Attempt | None  # None unless it is expected to start
    baseline: Baseline | None
    classification: Classification

    @property
    def is_repeatable(self) -> bool:
        return self.classification.effect is Effect.READ or self.classification.idempotent

    @property
    def started(self) -> bool:
        return any(isinstance(record.event, TaskStarted) for record in self.proposal.records)

    def withdraw(self) -> None:
        """For one that did not start."""
        if self.attempt and self.proposal.error:
            # A commit that failed may be on disk after all. The trace then proves that it is void.
            self.attempt.close()
        elif self.attempt:
            self.attempt.discard()


def admit(
    owner: Owner, start: Start, subject: Subject, consent: str | None, *first: cmd.Command
) -> Admission:
    """`consent` names whoever gave `--yes`. `first` goes ahead of the task, in its commit."""
    if refusal := subject.refusal():
        # Another process may have what this one lacks, so the task is left as it is.
        raise Refused(refusal.code, refusal.message)
    task_id, case = start.task_id or str(uuid4()), subject.case()
    with owner.runtime.journal.read() as reader:
        assessment, position = subject.assess(case, reader), reader.position()

    ruling = assessment.decision.ruling
    needs_approval = start.gated or ruling is Ruling.CONFIRM
    approved = consent is not None or start.approved_digest == assessment.digest
    cleared = start.dispatch and ruling is not Ruling.DENY and (approved or not needs_approval)
    is_change = case.operation.effect is not Effect.READ

    attempt, baseline = None, None
    if cleared:
        baseline = _take_baseline(subject, position) if is_change else None
        attempt = Attempt(task_id, is_change=is_change)
        if is_change and subject.adapter.leaves_trace:
            attempt = owner.traces.open(task_id)
        attempt.keys = start.keys

    def commands(reader: Reader) -> list[cmd.Command]:
        # Another process may have used up the grant since, so the commit asks again.
        current = subject.assess(case, reader) if assessment.decision.grant else assessment
        steps = [*first]
        if start.task_id is None:
            steps.append(cmd.PlanTask(task_id, subject.brief(), current, start.place))
        steps.append(cmd.Review(task_id, current, subject.policy.approval_ttl_ms))
        if consent is not None:
            steps.append(cmd.Consent(task_id, consent))
        if cleared:
            obstacle = _open_circuit(subject, current.classification.target, reader)
            steps.append(cmd.Dispatch(task_id, baseline, obstacle))
        return steps

    synced = (cleared and is_change) or (consent is not None and needs_approval)
    proposal = Proposal(owner.stream, commands, synced, owner.epoch)
    return Admission(start, subject, proposal, attempt, baseline, case.operation)


def _take_baseline(subject: Subject, position: int) -> Baseline:
    request, workspace = subject.request, subject.workspace
    survey = Survey()
    # What cannot be observed now is missing from the baseline, and so proves nothing later.
    with suppress(OSError, MelraError):
        survey = subject.adapter.survey(request.operation, workspace)
    touches = list(survey.touches)
    for predicate in (*request.required_evidence, *request.reconciliation):
        if isinstance(predicate, FilePredicate):
            with suppress(OutsideWorkspace):
                touches.append(str(path_of(predicate, workspace)))
    before = (verify(predicate, None, workspace) for predicate in request.settling_predicates)
    held = tuple(None if item.inconclusive else item.passed for item in before)
    return Baseline(position, held, json.encode(survey.notes), tuple(dict.fromkeys(touches)))


def _open_circuit(subject: Subject, target: str, reader: Reader) -> Fault | None:
    if not subject.adapter.trips_breaker:
        return None
    breaker = subject.policy.circuit_breaker
    label = target_label(subject.keys, str(subject.workspace.root), target)
    return open_circuit(breaker, target, reader.trials(label, breaker.threshold), clock.now())
