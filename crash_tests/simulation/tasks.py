"""A task's life in a simulated process, after the engine's admission and dispatcher."""

from typing import NamedTuple

from crash_tests.simulation.world import READ, Identity
from melra.core import commands as cmd
from melra.core.due import Reconcile, examination
from melra.core.events import TaskStarted
from melra.core.machines.run import RunStatus
from melra.core.values import Cause, Fault, Ruling
from tests.core.rig import BRIEF, TTL_MS

_RESULT = b"{}"
_OPEN_CIRCUIT = Fault("circuit_open", "its target keeps failing")
_CAUSES = (Cause.ERROR, Cause.ERROR, Cause.BUG, Cause.BUDGET, Cause.INTERRUPTED)


class Admission(NamedTuple):
    task_id: str
    identity: Identity
    request: bytes
    proposal: object


def admit(process, start, *first):
    host = process.host
    task_id = start.task_id or next(host.task_ids)
    identity = Identity.at(process.stream.state, start.place)
    assessment = host.world.assess(start.request)
    ruling = assessment.decision.ruling
    asks = start.gated or ruling is Ruling.CONFIRM
    approved = process.consents or start.approved_digest == assessment.digest
    allowed = ruling is not Ruling.DENY and (approved or not asks)
    # It may count on a grant that is used up by the commit. Only the core can stop it then.
    cleared = start.dispatch and (allowed or host.choices.fault(0.2))
    changes = cleared and start.request != READ
    baseline = host.world.baseline(identity, process.stream.state.sequence) if changes else None
    obstacle = _OPEN_CIRCUIT if cleared and host.choices.fault(0.06) else None
    lasts_ms = host.choices.pick((0, 500)) if obstacle else 0

    def commands(_):
        current = host.world.assess(start.request)
        yield from first
        if start.task_id is None:
            yield cmd.PlanTask(task_id, BRIEF, current, start.place)
        yield from _reviewing(process, task_id, identity, current)
        if cleared:
            yield cmd.Dispatch(task_id, baseline, obstacle, lasts_ms)

    proposal = process.propose(commands, synced=changes or (process.consents and asks))
    return Admission(task_id, identity, start.request, proposal)


def review(process, task):
    state = process.stream.state
    assessment = process.host.world.assess(state.request_of(task))
    commands = _reviewing(process, task.id, Identity.at(state, task.place), assessment)
    process.host.committer.commit(process.propose(commands, synced=process.consents))


def _reviewing(process, task_id, identity, assessment):
    yield cmd.Review(task_id, assessment, TTL_MS)
    if process.consents:
        process.host.judge.wishes.approve(identity, assessment.digest)
        yield cmd.Consent(task_id, "someone")


def commit_intents(process, admissions, proposals):
    """Yields an attempt for each task that started."""
    process.host.committer.commit_together(proposals)
    for task_id, identity, request, proposal in admissions:
        if any(isinstance(record.event, TaskStarted) for record in proposal.records):
            process.attempts.append(attempt := process.host.world.open(task_id, identity, request))
            yield attempt
    for proposal in proposals:
        if proposal.error:
            raise proposal.error


def carry_out(process, attempt):
    host, choices = process.host, process.host.choices
    host.send(attempt)
    yield
    if choices.fault(0.8 if _is_stopped(process, attempt) else 0.3):
        yield from choices.weighted(_FAILURES)(process, attempt)
    else:
        yield from _return(process, attempt)
    yield from examine(process, attempt.task_id)


def _is_stopped(process, attempt):
    state = process.stream.catch_up(process.host.log)
    undoes = state.nodes[attempt.identity.node].is_compensation
    return state.run.ending is RunStatus.CANCELLED and not undoes


def _return(process, attempt):
    host = process.host
    host.land(attempt)
    yield
    result = None if host.choices.fault(0.1) else _RESULT
    # Evidence that does not look at the world comes with the result.
    weighed = None if host.choices.chance(0.5) else host.world.weigh(attempt.task_id)
    _report(process, attempt, cmd.ReportResult(attempt.task_id, result, weighed))


def _refuse(process, attempt):
    yield
    _report(process, attempt, _failure(process, attempt, no_effect=True))


def _decline(process, attempt):
    """As an HTTP 4xx does."""
    if not attempt.is_mutation:
        yield from _refuse(process, attempt)
        return
    yield
    attempt.declined = True
    _report(process, attempt, cmd.ReportResult(attempt.task_id, _RESULT))


def _lose_reply(process, attempt):
    if process.host.choices.chance(0.5):
        process.host.land(attempt)
    yield
    _report(process, attempt, _failure(process, attempt, no_effect=False))


def _run_on(process, attempt):
    """It is given up on, but cannot be stopped. Only a mutation's late outcome is logged."""
    yield
    report = _failure(process, attempt, no_effect=False, is_final=not attempt.is_mutation)
    if not attempt.is_mutation:
        _report(process, attempt, report)
        return
    process.testify(report)
    lands = process.host.choices.chance(0.5)
    process.spawn(attempt, (_return if lands else _refuse)(process, attempt), awaited=False)


_FAILURES = {_refuse: 1, _decline: 0.4, _lose_reply: 2, _run_on: 1}


def _failure(process, attempt, **known):
    stopped = _is_stopped(process, attempt)
    cause = Cause.CANCELLED if stopped else process.host.choices.pick(_CAUSES)
    return cmd.ReportFailure(attempt.task_id, Fault("broken", "it broke", cause), **known)


def _report(process, attempt, *reports):
    attempt.over = True
    (process.testify if attempt.is_mutation else process.commit)(*reports)


def examine(process, task_id):
    world = process.host.world
    while task_id in (state := process.stream.state).to_examine:
        work = examination(state, state.tasks[task_id])
        if isinstance(work, Reconcile) and _was_seen_to_stop(process, work):
            report = cmd.ReportFailure(task_id, work.doubt, False, _RESULT)
        elif isinstance(work, Reconcile):
            report = cmd.ReportFinding(task_id, world.finding(work))
        else:
            report = world.weigh(task_id)
        yield
        process.commit(report)


def _was_seen_to_stop(process, work):
    """As a command's supervisor tells a later owner, now and then."""
    state = process.stream.state
    is_unheard = work.partial_result is None and not state.tasks[work.task_id].settlements
    return is_unheard and state.sequence % 16 == 0


def check(process, work):
    evidence = process.host.world.test(work.result)
    yield
    process.commit(cmd.ReportCheck(work.node_id, (evidence,)))
