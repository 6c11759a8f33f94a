"""What follows from an attempt's outcome, and from the evidence about it."""

from itertools import filterfalse
from operator import attrgetter

from msgspec.structs import replace

from melra.core import commands as cmd
from melra.core import events as ev
from melra.core.budget import next_backoff_ms
from melra.core.compounds import USUAL_FINDINGS, CallCompleted
from melra.core.decide.judging import question
from melra.core.decide.settling import end_without_effect, park, retry_or_end, settle
from melra.core.machines.node import NodeStatus
from melra.core.machines.task import TOOK_EFFECT, UNDER_REVIEW, TaskStatus
from melra.core.plan import Call, ForEach, Operation
from melra.core.state import Node, State
from melra.core.task import Task
from melra.core.values import UNPROVEN, Cause, Evidence, Fault, Strength


def report_result(state: State, command: cmd.ReportResult, now: int) -> list[ev.Event]:
    if command.task_id not in state.tasks and _has_forgotten(state):
        return []
    task = state.task(command.task_id)
    if task.status is TaskStatus.RUNNING and command.weighed:
        verdict = _verdict(state, task, command.weighed, now)
        if isinstance(verdict, ev.TaskSettled) and verdict.status in TOOK_EFFECT:
            return [_with_result(state, task, verdict, command.result)]
    if task.status is TaskStatus.RUNNING or task.doubt:
        return [ev.TaskReturned(task.id, command.result)]
    return [ev.TaskConflicted(task.id, result=command.result)]


def _with_result(
    state: State, task: Task, verdict: ev.TaskSettled, result: bytes | None
) -> ev.Event:
    node = state.nodes[task.place.node] if task.place else None
    has_succeeded = verdict.status is TaskStatus.VERIFIED_SUCCESS
    if not (node and result and has_succeeded and _ends_with_its_task(node)):
        return replace(verdict, result=result)
    if (found := (verdict.evidence, verdict.observation)) == USUAL_FINDINGS:
        return CallCompleted(task.id, node.id, verdict.receipt_format, result)
    return CallCompleted(task.id, node.id, verdict.receipt_format, result, *found)


def _ends_with_its_task(node: Node) -> bool:
    """And with no other node that follows that task, as an approval node does."""
    plan = node.plan
    is_single = type(plan) is Call or (type(plan) is Operation and plan.gate is None)
    return is_single and node.status is NodeStatus.RUNNING and not (node.fault or node.lacks)


def report_failure(state: State, command: cmd.ReportFailure, now: int) -> list[ev.Event]:
    if command.task_id not in state.tasks and _has_forgotten(state):
        return []
    task, error = state.task(command.task_id), command.error
    running = task.status is TaskStatus.RUNNING
    if not running and task.doubt is None:
        return [ev.TaskConflicted(task.id, error=error)]
    if task.is_repeatable and running:
        return _fail_repeatable(state, task, command, now)
    if task.is_repeatable:  # A command that has outlived its engine.
        ending = retry_or_end if error.cause is Cause.ERROR else end_without_effect
        evidence = () if command.no_effect else (UNPROVEN,)
        return ending(state, task, error, partial_result=command.partial_result, evidence=evidence)
    if command.no_effect and command.is_transient:
        after_ms, partial_result = command.retry_after_ms, command.partial_result
        return retry_or_end(state, task, error, after_ms, partial_result=partial_result)
    if command.no_effect:
        return end_without_effect(state, task, error, partial_result=command.partial_result)
    # A new owner knew only that it was interrupted, and now learns how it ended.
    is_news = task.status is TaskStatus.VERIFYING and task.partial_result is None
    is_heard = running or (is_news and command.partial_result is not None)
    return [ev.TaskDoubted(task.id, error, command.partial_result)] if is_heard else []


def report_repeatable(state: State, command: cmd.ReportRepeatable, now: int) -> list[ev.Event]:
    report, is_late = command.report, command.epoch != state.epoch
    if report.task_id not in state.tasks and _has_forgotten(state):
        return []
    if isinstance(report, cmd.ReportResult):
        late = ev.TaskConflicted(report.task_id, result=report.result)
        return [late] if is_late else report_result(state, report, now)
    late = ev.TaskConflicted(report.task_id, error=report.error)
    return [late] if is_late else report_failure(state, report, now)


def _has_forgotten(state: State) -> bool:
    """An ousted owner's call may end after the history in which its task was settled."""
    return bool(state.run and state.run.history)


def report_evidence(state: State, command: cmd.ReportEvidence, now: int) -> list[ev.Event]:
    task = state.task(command.task_id)
    is_awaited = task.status in UNDER_REVIEW and not task.doubt
    return [_verdict(state, task, command, now)] if is_awaited else []


def _verdict(state: State, task: Task, report: cmd.ReportEvidence, now: int) -> ev.Event:
    evidence = tuple(dict.fromkeys((*(task.proof or ()), *report.evidence)))
    unmet = [*filterfalse(attrgetter("passed"), evidence)]
    if report.questions and not unmet:
        return question(task, report, evidence, now)
    if evidence and not unmet:
        status, error = TaskStatus.VERIFIED_SUCCESS, None
    elif report.refusal:
        status, error = TaskStatus.FAILED, report.refusal
    elif report.doubt and not task.is_read:
        doubt = replace(report.doubt, message=f"{report.doubt.message}; {summarise(unmet)}")
        return park(task, doubt, evidence, asks_again=_has_a_probe(unmet))
    elif task.is_read or not all(item.inconclusive for item in unmet):
        # An item that ran to its end and fell short says more of itself than of its target.
        is_item = (node := state.node_of(task)) is not None and isinstance(node.plan, ForEach)
        cause = Cause.DECLINED if is_item and not report.doubt else Cause.ERROR
        status, error = TaskStatus.PARTIAL, Fault("evidence_not_met", summarise(unmet), cause)
    else:
        doubt = Fault("evidence_inconclusive", summarise(unmet))
        return park(task, doubt, evidence, asks_again=_has_a_probe(unmet))
    return settle(
        task,
        status,
        error=error,
        evidence=evidence,
        observation=report.observation,
        reconciled=task.proof is not None,
    )


def _has_a_probe(evidence: list[Evidence]) -> bool:
    return any(item.strength is Strength.INDEPENDENT for item in evidence)


def summarise(unmet: list[Evidence]) -> str:
    return "; ".join(item.summary for item in unmet) or "there is no evidence"


def _fail_repeatable(
    state: State, task: Task, command: cmd.ReportFailure, now: int
) -> list[ev.Event]:
    error, failures = command.error, task.failures + 1
    is_unproven = task.is_repeatable_request and not command.no_effect
    if error.cause is Cause.INTERRUPTED:
        return [ev.TaskAttemptFailed(task.id, error, 0, is_unproven)]
    may_retry = error.cause in (Cause.ERROR, Cause.BUG) and not command.is_final
    if may_retry and failures <= task.brief.max_retries:
        asked_ms = command.retry_after_ms
        backoff_ms = next_backoff_ms(task, task.failures) if asked_ms is None else asked_ms
        spent_ms = task.spent_ms + max(0, now - task.updated_at) + backoff_ms
        if failures < task.brief.max_steps and spent_ms < task.brief.max_duration_ms:
            return [ev.TaskAttemptFailed(task.id, error, backoff_ms, is_unproven)]
        error = Fault("budget_exhausted", f"no budget is left to retry after {error}", Cause.BUDGET)
    if is_unproven:  # Its check may yet show that it has landed.
        return [ev.TaskDoubted(task.id, error, command.partial_result)]
    return end_without_effect(state, task, error, partial_result=command.partial_result)
