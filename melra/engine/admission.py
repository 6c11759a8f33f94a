"""The first part of a task's life: policy, approval, the baseline, and the intent."""

from collections.abc import Callable
from functools import partial
from itertools import chain

from msgspec import Struct, json

from melra.core import commands as cmd
from melra.core.due import Start
from melra.core.events import TaskDeferred, TaskStarted
from melra.core.values import Baseline, Classification, Effect, Ruling
from melra.effects.adapter import NOTHING_SEEN
from melra.effects.attempt import Attempt, Tenant
from melra.engine.committer import OpenReader, Proposal
from melra.engine.old_approvals import as_approved
from melra.engine.owner import Owner
from melra.engine.subject import Subject
from melra.errors import MelraError, Refused
from melra.evidence.predicates import ResourceMatches
from melra.log.projections import target_label
from melra.loops import in_thread
from melra.notices import LOG
from melra.policy.breaker import OpenCircuit, open_circuit


class Admission(Struct, frozen=True):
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
        return TaskStarted in [type(record.event) for record in self.proposal.records]

    def withdraw(self) -> None:
        """For one that did not start."""
        for record in self.proposal.records:
            if isinstance(deferred := record.event, TaskDeferred):
                LOG.warning("melra: %s waits: %s", self.start.node_id, deferred.error)
        if self.attempt and self.proposal.error:
            # A commit that failed may be on disk after all. The trace then proves that it is void.
            self.attempt.close()
        elif self.attempt:
            self.attempt.discard()


def admit(
    owner: Owner, start: Start, subject: Subject, consent: str | None, *first: cmd.Command
) -> Admission:
    """`consent` names whoever gave `--yes`. `first` goes ahead of the task, in its commit."""
    owner.refuse_unless_free_to_start(subject)
    if refusal := subject.refusal():
        # Another process may have what this one lacks, so the task is left as it is.
        raise Refused(refusal.code, refusal.message)
    task_id = start.task_id or owner.new_task_id()
    case = as_approved(owner, start, subject, subject.case())
    assessment = subject.assess(case)

    ruling = assessment.decision.ruling
    needs_approval = start.gated or ruling is Ruling.CONFIRM
    approved = consent is not None or start.approved_digest == assessment.digest
    cleared = start.dispatch and ruling is not Ruling.DENY and (approved or not needs_approval)
    is_change = case.operation.effect is not Effect.READ

    attempt, baseline = None, None
    lacking = subject.obstacle() if cleared else None
    if cleared:
        baseline = _take_baseline(subject, owner.tenant) if is_change else None
        attempt = Attempt(task_id, is_change=is_change)
        if is_change and subject.adapter.leaves_trace:
            attempt = owner.traces.open(task_id)
        attempt.keys, attempt.tenant = start.keys, owner.tenant
        attempt.principal = subject.witness.principal
        if needs_approval and consent is None:
            subject.adapter.note_approval()

    def commands(reader: OpenReader) -> list[cmd.Command]:
        if owner.runtime.policies.current() is not subject.policy:
            return []
        if cleared and owner.interruption.requested:
            return []  # It came while the baseline was being taken, which can be slow.
        # Another process may have used up the grant since, so the commit asks again.
        current = subject.assess(case, reader()) if assessment.decision.grant else assessment
        steps = [*first]
        if start.task_id is None:
            resolved = None if subject.stored == start.request else subject.stored
            brief, gated = subject.brief(), bool(case.approval)
            steps.append(cmd.PlanTask(task_id, brief, current, start.place, resolved, gated))
        steps.append(subject.review(task_id, current))
        if consent is not None:
            steps.append(cmd.Consent(task_id, consent))
        if cleared:
            circuit = None if lacking else _open_circuit(subject, current.classification, reader)
            obstacle, lasts_ms = circuit or (lacking, 0)
            steps.append(cmd.Dispatch(task_id, baseline, obstacle, lasts_ms))
        return steps

    synced = (cleared and is_change) or (consent is not None and needs_approval)
    proposal = Proposal(owner.stream, commands, synced, owner.epoch)
    return Admission(start, subject, proposal, attempt, baseline, case.operation)


def admit_together(
    owner: Owner, starts: list[tuple[Start, Subject]], consent: str | None
) -> list[Admission]:
    """All of them or none. Baselines that ask a provider are taken side by side."""
    admitting: list[Callable[[], Admission]] = [
        partial(admit, owner, *each, consent) for each in starts
    ]
    predicates = (each for _, subject in starts for each in subject.request.settling_predicates)
    if len(starts) > 1 and any(isinstance(each, ResourceMatches) for each in predicates):
        admitting = [started.result for started in map(in_thread, admitting)]
    admissions, failure = [], None
    for each in admitting:
        try:
            admissions.append(each())
        except BaseException as error:
            failure = failure or error
    if failure:
        for admission in admissions:
            admission.withdraw()
        raise failure
    return admissions


def _take_baseline(subject: Subject, tenant: Tenant) -> Baseline:
    request = subject.request
    try:
        survey = subject.adapter.survey(request.operation, subject.workspace, tenant)
    except (OSError, MelraError):
        # What cannot be observed now is missing from the baseline, and so proves nothing later.
        survey = NOTHING_SEEN
    if not request.predicates:
        return Baseline(0, (), json.encode(survey.notes), survey.touches)
    with subject.journal.read() as reader:
        position = reader.position()
    looked_at = (subject.witness.resources(each)[:1] for each in request.predicates)
    touches = chain(survey.touches, *looked_at)
    before = (subject.witness.verify(each, None) for each in request.settling_predicates)
    held = tuple(None if item.inconclusive else item.passed for item in before)
    return Baseline(position, held, json.encode(survey.notes), tuple(dict.fromkeys(touches)))


def _open_circuit(
    subject: Subject, operation: Classification, reader: OpenReader
) -> OpenCircuit | None:
    if not operation.trips_breaker:
        return None
    breaker, target = subject.policy.circuit_breaker, operation.target
    label = target_label(subject.journal.keys, str(subject.workspace.root), target)
    endings = reader().endings(label, breaker.threshold)
    return open_circuit(breaker, target, endings, subject.journal.now())
