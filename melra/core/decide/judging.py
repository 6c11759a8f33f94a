"""`semantic` evidence: questions about a result, which somebody other than its actor answers."""

from melra.core import commands as cmd
from melra.core import events as ev
from melra.core.decide.settling import settle
from melra.core.machines.task import TaskStatus
from melra.core.state import State
from melra.core.task import Task
from melra.core.values import Evidence, Fault, Judgement, Strength, derive_id
from melra.errors import Conflict, NotFound, Refused


def question(
    task: Task, report: cmd.ReportEvidence, evidence: tuple[Evidence, ...], now: int
) -> ev.Event:
    judgements = tuple(
        Judgement(derive_id(task.id, f"judgement {task.last_sequence} {number}"), text)
        for number, text in enumerate(report.questions)
    )
    expires_at = now + report.judgement_ttl_ms
    return ev.TaskQuestioned(task.id, judgements, expires_at, evidence, report.observation)


def open_judgements(task: Task) -> list[Judgement]:
    if task.status is not TaskStatus.WAITING_USER or task.questioned is None:
        return []
    judged = {each.judgement_id for each in task.judged}
    return [each for each in task.questioned.judgements if each.id not in judged]


def judge(state: State, command: cmd.Judge, now: int) -> list[ev.Event]:
    task = state.task(command.task_id)
    judgement = _awaited(task, command.judgement_id)
    # An operator is the person of that name, whichever way they came in.
    actor, who = (chain.rpartition("/")[2] for chain in (task.brief.principal, command.by))
    if actor in (who, who.replace("cli:", "human:", 1)):
        message = f"{who} planned task {task.id}, so somebody else must judge it"
        raise Refused("semantic_judge_is_actor", message)
    if lapsed := lapse(state, cmd.Lapse(task.id), now):
        return lapsed
    summary = f"{command.by} answered {command.verdict} to: {judgement.question}"
    summary += f" ({command.rationale})" if command.rationale else ""
    passed, unclear = command.verdict is cmd.Verdict.YES, command.verdict is cmd.Verdict.CANNOT_TELL
    verdict = Evidence("semantic", passed, summary, Strength.SEMANTIC, command.by, None, unclear)
    judged = ev.TaskJudged(task.id, judgement.id, verdict)
    return (
        [judged] if passed and len(open_judgements(task)) > 1 else [judged, _close(task, verdict)]
    )


def lapse(state: State, command: cmd.Lapse, now: int) -> list[ev.Event]:
    task = state.task(command.task_id)
    if not (unjudged := open_judgements(task)) or not task.questioned:
        return []
    summary = f"nobody answered in time: {unjudged[0].question}"
    silence = Evidence("semantic", False, summary, Strength.SEMANTIC, inconclusive=True)
    return [_close(task, silence)] if now >= task.questioned.expires_at else []


def _awaited(task: Task, judgement_id: str) -> Judgement:
    awaited = {each.id: each for each in open_judgements(task)}
    if any(each.judgement_id == judgement_id for each in task.judged):
        raise Conflict("judgement_conflict", f"{judgement_id} has been judged, and that stands")
    if not awaited:
        raise Refused(
            "task_not_awaiting_judgement",
            f"task {task.id} is {task.status}, so there is nothing to judge. To see what waits: "
            "melra tasks --status waiting_user",
        )
    if judgement_id not in awaited:
        message = f"task {task.id} has no judgement {judgement_id!r}; use {' or '.join(awaited)}"
        raise NotFound("judgement_id_mismatch", message)
    return awaited[judgement_id]


def _close(task: Task, last: Evidence) -> ev.Event:
    assert task.questioned is not None
    if last.passed:
        status, error = TaskStatus.VERIFIED_SUCCESS, None
    elif last.inconclusive and not task.is_read:
        status, error = TaskStatus.RECOVERY_REQUIRED, Fault("evidence_inconclusive", last.summary)
    else:
        status, error = TaskStatus.PARTIAL, Fault("evidence_not_met", last.summary)
    return settle(
        task,
        status,
        error=error,
        evidence=(*task.questioned.evidence, *(each.verdict for each in task.judged), last),
        observation=task.questioned.observation,
        reconciled=task.proof is not None,
    )
