"""What a server's caller may set going, and which of its real results that caller is given.

Everything else that a caller is shown is redacted.
"""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from melra.api import runs, tasks
from melra.api.abridging import abridged
from melra.api.caller_scope import CallerScope
from melra.api.views.runs import wave_view
from melra.api.views.tasks import approval_view, callers_task_view, execution_view
from melra.core.commands import Judge
from melra.core.machines.task import OPEN, UNSTARTED, TaskStatus
from melra.engine.definitions import plan_run
from melra.engine.jobs import Job
from melra.engine.options import Options
from melra.engine.planner import id_for_key
from melra.engine.results import output_of
from melra.errors import Conflict
from melra.evidence.receipts import policy_decision
from melra.log.stream import Stream
from melra.shown import Json, present
from melra.spec.inputs import Given

# A wave of 10,000 nodes would otherwise answer with 64 MB.
MAX_WAVE_EVENTS = 1000
MAX_FAILURES_EXPLAINED = 3


def plan(caller_scope: CallerScope, definition: Any, inputs: Json, key: str | None) -> Stream:
    runtime, caller = caller_scope.runtime, caller_scope.caller
    run_id = key and id_for_key(runtime, "run key", key, caller.client, caller_scope.workspace)
    try:
        return plan_run(runtime, definition, "definition", run_id, Given(inputs), caller)
    except Conflict:
        message = f"that requestKey already belongs to run {run_id}. For other work, use a new key"
        raise Conflict("request_key_conflict", message) from None


def advance(
    caller_scope: CallerScope,
    stream: Stream,
    replies: runs.Replies,
    options: Options,
    paced: Callable[[Job[Any]], Job[Any]],
) -> Json:
    before, had_ended = stream.state.sequence, stream.state.the_run().has_ended
    advancing = runs.Action(lambda *given: paced(runs.advance.job(*given)))
    advancing(caller_scope.runtime, stream, replies, options)
    planned_it = caller_scope.planned(stream)
    after = max(before, stream.state.sequence - MAX_WAVE_EVENTS)
    outputs = planned_it or not had_ended
    wave = wave_view(caller_scope.runtime.journal, stream, after, outputs=outputs, exact=planned_it)
    if planned_it:
        _explain_failures(stream, wave["tasks"])
    return wave | {"truncated": True} if after > before else wave


def execute(
    caller_scope: CallerScope,
    stream: Stream,
    replies: runs.Replies,
    options: Options,
    was_withdrawn: Callable[[], bool],
) -> bool:
    """A call that is withdrawn before its task has begun takes the task with it.

    Says whether the outcome is the caller's own, to be shown as it is.
    """
    was = stream.state.task(stream.id).status
    tasks.execute(caller_scope.runtime, stream, replies, options)
    if was_withdrawn() and stream.state.task(stream.id).status is TaskStatus.PLANNED:
        tasks.cancel(caller_scope.runtime, stream, caller_scope.name, Options())
    # Or this would be a way to reveal what an operator's own commands have read.
    return was in (*UNSTARTED, *OPEN) or caller_scope.planned(stream)


def outcome_in_full(stream: Stream, *, is_own: bool) -> Json:
    view = execution_view(stream.state, stream.state.task(stream.id), is_own=is_own)
    if output := view.get("output"):
        view["output"] = abridged(stream.state.request_of(stream.state.task(stream.id)), output)
    return view


def outcome_in_brief(stream: Stream, *, is_own: bool) -> Json:
    """What the whole has for these keys, with no request or receipt to redact and render."""
    task = stream.state.task(stream.id)
    told = task.revealed() if is_own else task
    return present(
        status=task.status.value,
        approval=approval_view(task),
        policyDecision=policy_decision(told.assessment),
        error=told.error and str(told.error),
    ) | (_output(stream, task.id) if is_own else {})


def judge(caller_scope: CallerScope, stream: Stream, judgement: Judge) -> None:
    """Only the client is known. The rest of the judge's chain is the caller's own word."""
    by = "/".join(filter(None, (caller_scope.caller.client, judgement.by)))
    tasks.judge(caller_scope.runtime, stream, replace(judgement, by=by))


def _explain_failures(stream: Stream, views: list[Json]) -> None:
    """A run that fails has no `outputs`, so nothing else could tell its author what went wrong."""
    failed = [each for each in views if each["status"] in (TaskStatus.PARTIAL, TaskStatus.FAILED)]
    for view in failed[:MAX_FAILURES_EXPLAINED]:
        view |= callers_task_view(stream.state, stream.state.task(view["id"]))
        view |= _output(stream, view["id"])


def _output(stream: Stream, task_id: str) -> Json:
    output = output_of(task := stream.state.task(task_id))
    return present(output=output and abridged(stream.state.request_of(task), output))
