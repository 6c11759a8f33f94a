"""The first part of a task's life: policy, approval, the baseline, and the intent."""

from __future__ import annotations

from contextlib import suppress
from itertools import chain

from msgspec import Struct, json
from msgspec.structs import replace

from melra import notices
from melra.core import commands as cmd
from melra.core import plan
from melra.core.due import Start
from melra.core.events import TaskDeferred
from melra.core.machines.task import TaskStatus
from melra.core.plan import NodePlan
from melra.core.values import Baseline, Classification, Effect, Place, Ruling, Via
from melra.effects.adapter import NOTHING_SEEN
from melra.effects.attempt import Attempt, Tenant
from melra.engine import lazy
from melra.engine.approved import has_its_own_turn
from melra.engine.jobs import Call, Job
from melra.engine.owner import Owner
from melra.engine.permits import Permits
from melra.engine.prepared import PreparedRequest
from melra.engine.proposals import OpenReader, Proposal
from melra.errors import MelraError, OwnedElsewhere, Refused, is_shortage
from melra.evidence.redaction import without_secrets
from melra.log.projections import target_label
from melra.policy.breaker import OpenCircuit, open_circuit
from melra.policy.decision import Case

_JUST_MS = 100
_NO_BASELINE = Baseline(0, (), json.encode(NOTHING_SEEN.notes))


class Admission(Struct, frozen=True):
    """A task's way to its intent."""

    start: Start
    prepared: PreparedRequest
    proposal: Proposal
    attempt: Attempt | None  # None unless it is expected to start
    baseline: Baseline | None
    classification: Classification
    permits: Permits | None = None

    def withdraw(self) -> None:
        """For one that did not start."""
        for record in self.proposal.records:
            if isinstance(deferred := record.event, TaskDeferred):
                node_id, run_id = self.start.node_id, self.proposal.stream.id
                notices.warn(f"{node_id} waits: {deferred.error}", run_id=run_id, node_id=node_id)
        is_ousted = isinstance(self.proposal.error, OwnedElsewhere)
        if self.attempt and (
            self.proposal.records or (is_ousted and self.attempt.provably_unbegun)
        ):
            self.attempt.discard()
        elif self.attempt:
            # A commit that failed may be on disk after all. The trace then proves that it is void.
            self.attempt.close()


def admit(
    owner: Owner,
    start: Start,
    prepared: PreparedRequest,
    nodes: tuple[NodePlan, ...] = (),
    permits: Permits | None = None,
) -> Admission:
    """`nodes` are those of a body's call that have yet to be added, its own first."""
    if not prepared.called and (refusal := prepared.refusal()):
        # Another process may have what this one lacks, so the task is left as it is.
        raise Refused(refusal.code, refusal.message)
    task_id = start.task_id or next(owner.task_ids)
    case, policy = prepared.case(), prepared.checker.broker.policy
    if case.operation.replaces:
        case = _as_approved(owner, start, prepared, case)
    assessment = prepared.assess(case)
    ruling = assessment.decision.ruling
    needs_approval = start.gated or ruling is Ruling.CONFIRM
    consent = _consent(owner, task_id, start.place, prepared, case) if needs_approval else None
    approved = consent is not None or start.approved_digest == assessment.digest
    cleared = start.dispatch and ruling is not Ruling.DENY and (approved or not needs_approval)
    is_change = case.operation.effect is not Effect.READ

    attempt, baseline = None, None
    lacking = prepared.obstacle() if cleared and not prepared.called else None
    if cleared:
        if is_change:
            looks = prepared.looks_at_the_world
            baseline = _take_baseline(prepared, owner.tenant) if looks else _NO_BASELINE
        leaves_trace = is_change and prepared.adapter.leaves_trace
        if leaves_trace:
            attempt = owner.traces.open(task_id, repeats=case.operation.idempotent)
        else:
            attempt = Attempt(task_id, None, is_change)
        attempt.keys, attempt.tenant = start.keys, owner.tenant
        attempt.principal = prepared.checker.principal
        if needs_approval and owner.options.consent is None:
            prepared.adapter.note_approval()

    def commands(reader: OpenReader) -> list[cmd.Command]:
        in_force = owner.runtime.policies.current()
        if (in_force if prepared.called else owner.widen(in_force)) is not policy:
            return []
        if cleared and (owner.options.interruption.requested or owner.error):
            return []  # It came while the baseline was being taken, which can be slow.
        # Another process may have used up the grant since, so the commit asks again.
        current = prepared.assess(case, reader()) if assessment.decision.grant else assessment
        is_allowed = cleared and not needs_approval and current.decision.ruling is Ruling.ALLOW
        is_plain_call = is_allowed and prepared.called and not permits
        if is_plain_call and nodes and type(own := nodes[0]) is plan.Call:
            return [cmd.StartCall(task_id, own, prepared.brief(), current, baseline, nodes[1:])]
        steps: list[cmd.Command] = [cmd.AddNodes(nodes)] if nodes else []
        if start.task_id is None:
            resolved = None if prepared.stored == start.request else prepared.stored
            brief, gated = prepared.brief(), bool(case.approval)
            steps.append(cmd.PlanTask(task_id, brief, current, start.place, resolved, gated))
        steps.append(prepared.review(task_id, current))
        if consent is not None:
            steps.append(consent)
        if cleared:
            asks = current.classification.trips_breaker and not lacking
            asks = asks and not _has_just_worked(owner, start, current.classification)
            circuit = _open_circuit(prepared, current.classification, reader) if asks else None
            obstacle, lasts_ms = circuit or (lacking, 0)
            turn = permits.turn(reader(), task_id) if permits else None
            steps.append(cmd.Dispatch(task_id, baseline, obstacle, lasts_ms, turn))
        return steps

    synced = (cleared and is_change) or (consent is not None and needs_approval)
    proposal = Proposal(owner.stream, commands, synced, owner.epoch, owner.lease)
    proposal.counts_permits = counts = cleared and permits is not None
    # A server that crashes could otherwise forget the permits of a read that is still running.
    proposal.synced |= counts and owner.runtime.journal.is_shared
    # A power cut ends every call, but a rate must still count those that began.
    proposal.synced |= counts and permits is not None and any(d.per_ms for d in permits.demands)
    return Admission(start, prepared, proposal, attempt, baseline, case.operation, permits)


def review(owner: Owner, task_id: str, prepared: PreparedRequest) -> Job[None]:
    """Renews an expired challenge, and applies today's policy and any consent to a waiting task."""
    if prepared.refusal():
        return
    case = (yield Call(prepared.case)) if prepared.looks_at_the_world else prepared.case()
    commands: list[cmd.Command] = [prepared.review(task_id, prepared.assess(case))]
    with owner.locked as state:
        place = state.tasks[task_id].place
    if consent := _consent(owner, task_id, place, prepared, case):
        commands.append(consent)
    yield owner.commit(*commands, synced=consent is not None)


def _consent(
    owner: Owner, task_id: str, place: Place | None, prepared: PreparedRequest, case: Case
) -> cmd.Consent | None:
    """What was given before the task was there: `--yes`, or an operator's approval of its plan."""
    options = owner.options
    if options.consent is not None:
        return cmd.Consent(task_id, options.consent)
    if not (place and options.approved) or has_its_own_turn(prepared):
        return None
    with owner.locked as state:
        by = options.approved.approver(state, place, prepared.stored, case.operation)
    return cmd.Consent(task_id, by, Via.OPERATOR) if by else None


def _as_approved(owner: Owner, start: Start, prepared: PreparedRequest, case: Case) -> Case:
    """An approval of format 1 does not say whether a file was in the way. It covers replacing one
    that has been untouched since before its task.
    """
    operation = case.operation
    if not (start.task_id and start.approved_digest):
        return case
    with owner.locked as state:
        task = state.tasks[start.task_id]
        planned_at, is_old = task.created_at, task.assessment.classification.replaces is None
    with suppress(OSError):
        replaced = prepared.workspace.root / (operation.target, *operation.other_targets)[-1]
        if is_old and replaced.lstat().st_ctime_ns // 1_000_000 <= planned_at:
            return replace(case, operation=replace(operation, replaces=None))
    return case


def _take_baseline(prepared: PreparedRequest, tenant: Tenant) -> Baseline:
    request = prepared.request
    try:
        survey = prepared.adapter.survey(request.operation, prepared.workspace, tenant)
    except (MelraError, OSError) as error:
        if is_shortage(error):
            raise
        # What cannot be observed now is missing from the baseline, and so proves nothing later.
        survey = NOTHING_SEEN
    own = tuple(dict.fromkeys(map(without_secrets, survey.touches)))
    if not lazy.observes_world(request.predicates):
        return Baseline(
            0, (None,) * len(request.settling_predicates), json.encode(survey.notes), own
        )
    with prepared.journal.read() as reader:
        position = reader.position()
    looked_at = (prepared.checker.resources(each)[:1] for each in request.predicates)
    touches = chain(own, *looked_at)
    before = (prepared.checker.verify(each, None) for each in request.settling_predicates)
    held = tuple(None if item.inconclusive else item.passed for item in before)
    return Baseline(position, held, json.encode(survey.notes), tuple(dict.fromkeys(touches)))


def _has_just_worked(owner: Owner, start: Start, operation: Classification) -> bool:
    """Whether the item that ended last is like this one, and succeeded a moment ago.

    That closes the circuit. To ask the log would make each item of a commit a row of its own.
    """
    state, now = owner.stream.state, owner.runtime.journal.now()
    last = state.tasks.get(state.last_item)
    if not (last and last.place and start.place and last.place.node == start.place.node):
        return False
    is_alike = (last.assessment.exact or last.assessment).classification.target == operation.target
    return (
        is_alike
        and last.status is TaskStatus.VERIFIED_SUCCESS
        and last.updated_at >= now - _JUST_MS
    )


def _open_circuit(
    prepared: PreparedRequest, operation: Classification, reader: OpenReader
) -> OpenCircuit | None:
    breaker, target = prepared.policy.circuit_breaker, operation.target
    label = target_label(prepared.journal.keys, str(prepared.workspace.root), target)
    endings = reader().endings(label, breaker.threshold)
    return open_circuit(breaker, target, endings, prepared.journal.now())
