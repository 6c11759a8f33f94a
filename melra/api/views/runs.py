from collections.abc import Iterable, Iterator
from itertools import islice

from melra.api.children import Children
from melra.api.exits import exits_of_run
from melra.api.views import SCHEMA_VERSION
from melra.api.views.events import event_view
from melra.api.views.holdups import holdup_of_run, holdups_by_node, launch_view
from melra.api.views.tasks import (
    approval_view,
    exit_view,
    judgement_views,
    listed_task,
    request_view,
    result_view,
    task_view,
    with_kept_arguments,
)
from melra.api.views.ties import (
    awaited_by_node,
    awaited_by_run,
    lineage_view,
    revealed_ties,
    ties_of_node,
    ties_view,
)
from melra.core import batches
from melra.core.budget import task_wake_time
from melra.core.due import next_wake
from melra.core.events import RunCreated, TaskEvent
from melra.core.machines.node import NodeStatus
from melra.core.machines.task import TaskStatus
from melra.core.plan import (
    Call,
    Compensation,
    Condition,
    Delegation,
    ForEach,
    Join,
    Loop,
    Operation,
    Question,
    Receive,
    Send,
    Spawn,
)
from melra.core.state import Node, State
from melra.core.values import Fault
from melra.engine.results import outputs_of, result_of
from melra.engine.secrets import Secrets
from melra.evidence.redaction import scrub
from melra.log.journal import Journal
from melra.log.paging import paged
from melra.log.stream import Stream
from melra.shown import Json, present, timestamp
from melra.spec.stored import decode_expressions
from melra.values.codec import masked


def run_view(
    state: State,
    *,
    reveal: bool = False,
    outputs: bool = False,
    exact: bool = False,
    phrases: bool = True,
    children: Children | None = None,
    only: Iterable[str] | None = None,
) -> Json:
    """`outputs`, and `exact` errors and prompts, are for the caller who drives the run.

    With `only`, it has just those nodes.
    """
    run, secrets = state.the_run(), None if reveal or exact else Secrets(state)
    wake_at, error = next_wake(state), run.error or run.bug or run.warning or run.stale
    if run.not_before and not (run.halt or run.has_ended):
        wake_at = run.not_before
    holdups = {name: {"waitsFor": each} for name, each in holdups_by_node(state).items()}
    children = children or Children({}, [])
    for name in (*run.receivers, *(n for c in run.live_children for n in run.children[c].joins)):
        holdups[name] = present(waitsFor=awaited_by_node(run, state.nodes[name], children.statuses))
    values, faults = outputs_of(state) if outputs else (None, None)
    head = run_head(
        state.id, run.created, run.status, state.sequence, state.created_at, state.updated_at
    )
    return head | present(
        startedAt=run.started_at and timestamp(run.started_at),
        endedAt=run.ended_at and timestamp(run.ended_at),
        timesOutAt=timestamp(run.deadline) if run.deadline and not run.has_ended else None,
        waitsFor=holdup_of_run(state, reveal=reveal) or awaited_by_run(state, children.statuses),
        **ties_view(state, children.statuses, reveal=reveal),
        workspace=state.workspace,
        host=(state.host or None) if state.is_local else None,
        nodes={
            node.id: _node_view(state, node, secrets, reveal, phrases) | holdups.get(node.id, {})
            for node in map(state.nodes.__getitem__, state.nodes if only is None else only)
        },
        error=_told(error, secrets),
        earlyAnswers=list(map(scrub, run.kept_answers)) or None,
        outputs=values,
        outputErrors=faults or None,
        wakeAt=wake_at and timestamp(wake_at),
        next=[exit_view(each, phrases=phrases) for each in exits_of_run(state, children.states)],
    )


def run_head(
    run_id: str, created: RunCreated, status: str, sequence: int, created_at: int, updated_at: int
) -> Json:
    """A run without its nodes, as lists show it."""
    return {
        "schemaVersion": SCHEMA_VERSION,
        "id": run_id,
        "name": created.name,
        "definitionId": created.definition_id,
        "definitionVersion": created.definition_version,
        "status": str(status),
        "stateVersion": sequence,
        "traceId": created.origin.trace_id,
        "createdAt": timestamp(created_at),
        "updatedAt": timestamp(updated_at),
        **launch_view(created.launch),
        **lineage_view(created),
    }


def wave_view(
    journal: Journal, stream: Stream, after: int, *, outputs: bool = True, exact: bool = True
) -> Json:
    """What has happened since that sequence."""
    state = stream.state
    records = list(islice(stream.records(paged(journal.read), after), state.sequence - after))
    moved = {r.event.task_id: None for r in records if isinstance(r.event, TaskEvent)}
    return {
        "run": run_view(state, outputs=outputs, exact=exact),
        "tasks": list(_task_views(journal, state, moved)),
        "events": [event_view(state, record) for record in records],
    }


def _task_views(journal: Journal, state: State, task_ids: Iterable[str]) -> Iterator[Json]:
    """The run may have continued as new since, and so have forgotten them."""
    for task_id in task_ids:
        if task_id in state.tasks:
            yield task_view(state, state.tasks[task_id])
            continue
        with journal.read() as reader:
            task = (row := reader.task(task_id)) and journal.task_alone(reader, row)
        if task and task.request:
            yield listed_task(task, state.id, task.request) | {"next": []}


def _node_view(
    state: State, node: Node, secrets: Secrets | None, reveal: bool, phrases: bool
) -> Json:
    """With no `secrets`, nothing is masked."""
    plan = node.plan
    holder = state.holder_of(node)
    view = present(
        type=plan.kind,
        status=node.status.value,
        taskIds=list(holder.task_ids),
        error=_told(_error(state, node), secrets),
        wakeAt=node.wake_at and timestamp(node.wake_at),
    )
    if node.status is NodeStatus.AWAITING_APPROVAL or holder is node:
        approvals = (approval_view(task, phrases=phrases) for task in state.current_tasks(holder))
        view |= present(approval=next(filter(None, approvals), None))
    view |= ties_of_node(node)
    if isinstance(plan, Loop):
        view["iterations"] = node.iteration - (not node.lanes_done)
    if isinstance(plan, ForEach) and not node.unprepared:
        view |= _items_view(state, node, plan, exact=secrets is None)
    if state.to_judge and (
        judgements := [j for t in state.current_tasks(node) for j in judgement_views(t)]
    ):
        view["judgements"] = judgements
    if isinstance(plan, Condition) and node.lanes:
        view["choice"] = 0 in node.lanes
    if isinstance(plan, Question | Delegation):
        mask, clean = secrets.for_node(node) if secrets else str, str if reveal else scrub
        if not node.unprepared:
            view["prompt"] = clean(mask(plan.prompt))
        if isinstance(plan, Question) and plan.choices:
            view["choices"] = [clean(mask(choice)) for choice in plan.choices]
    return view | revealed_node(state, node) if reveal else view


def _items_view(state: State, node: Node, plan: ForEach, *, exact: bool) -> Json:
    dropped, success = set(plan.dropped), TaskStatus.VERIFIED_SUCCESS
    ended = [its for at, its in node.lanes.items() if its.status is success and at not in dropped]
    done = sum(lane.last_success is not None for lane in ended)
    failed = [
        {
            "error": str(cause.revealed() if exact else cause),
            "items": [batches.name_of(plan, index, exact=exact) for index in items],
        }
        for cause, items in batches.failures(state, node)
    ]
    counts = {"items": len(plan.items) - len(plan.dropped), "iterations": done}
    key = failed and decode_expressions(node.terms.expressions or b"").key
    return counts | present(
        skipped=len(ended) - done or None, failures=failed or None, key=key or None
    )


def _told(fault: Fault | None, secrets: Secrets | None) -> str | None:
    return str(fault if secrets else fault.revealed()) if fault else None


def _error(state: State, node: Node) -> Fault | None:
    if node.error is None and node.status is NodeStatus.RECOVERY_REQUIRED:
        return next((task.error for task in state.current_tasks(node) if task.error), None)
    if node.error is None and node.lanes_ready:
        waiting = (task for task in state.current_tasks(node) if task_wake_time(task))
        return next((task.error for task in waiting if task.error), None)
    return node.error


def revealed_node(state: State, node: Node) -> Json:
    plan = node.plan
    if isinstance(plan, Operation | Call | Compensation):
        last = state.tasks[node.task_ids[-1]] if node.task_ids else None
        stored = state.request_of(last) if last else plan.request
        result = result_view(stored, result_of(state, node))
        request = request_view(stored)
        return present(
            request=with_kept_arguments(request, last) if last else request, result=result
        )
    if isinstance(plan, Spawn | Join | Send | Receive):
        return revealed_ties(node)
    if isinstance(plan, Question) and (answer := result_of(state, node)):
        return {"result": masked(answer)}
    lanes = (plan.body,) if isinstance(plan, ForEach) else plan.lanes
    requests = [request_view(request) for lane in lanes for request in lane]
    return present(requests=requests or None, result=result_of(state, node))
