from collections.abc import Sequence

from msgspec import json

from melra.api.exits import exits_of_run
from melra.api.views import SCHEMA_VERSION
from melra.api.views.events import event_view
from melra.api.views.tasks import approval_view, exit_view, output_of, request_view, task_view
from melra.core.due import next_wake
from melra.core.events import Record, RunCreated, TaskEvent
from melra.core.machines.node import NodeStatus
from melra.core.plan import (
    Call,
    Compensation,
    Condition,
    Delegation,
    Gate,
    Loop,
    Operation,
    Parallel,
    Question,
)
from melra.core.state import Node, State
from melra.evidence.receipts import Json, present, timestamp
from melra.evidence.redaction import scrub


def run_view(state: State, *, reveal: bool = False, outputs: bool = False) -> Json:
    """`outputs` is for the caller who drives the run."""
    run = state.the_run()
    wake_at, error = next_wake(state), run.error or run.bug
    head = run_head(
        state.id, run.created, run.status, state.sequence, state.created_at, state.updated_at
    )
    return head | present(
        workspace=state.the_origin().workspace,
        nodes={node.id: _node_view(state, node, reveal) for node in state.nodes.values()},
        error=error and str(error),
        outputs={"result": json.decode(run.result)} if outputs and run.result else None,
        wakeAt=wake_at and timestamp(wake_at),
        next=[exit_view(each) for each in exits_of_run(state)],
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
    }


def wave_view(state: State, records: Sequence[Record]) -> Json:
    moved = {r.event.task_id: None for r in records if isinstance(r.event, TaskEvent)}
    return {
        "run": run_view(state),
        "tasks": [task_view(state, state.tasks[task_id]) for task_id in moved],
        "events": [event_view(state, record) for record in records],
    }


def _node_view(state: State, node: Node, reveal: bool) -> Json:
    plan = node.plan
    holder = state.nodes.get(plan.target, node) if isinstance(plan, Gate) else node
    view = present(
        type=plan.kind,
        status=node.status.value,
        taskIds=list(holder.task_ids),
        error=_error(state, node),
    )
    if node.status is NodeStatus.AWAITING_APPROVAL or holder is node:
        approvals = map(approval_view, state.current_tasks(holder))
        view |= present(approval=next(filter(None, approvals), None))
    if isinstance(plan, Loop):
        view["iterations"] = node.iteration - (not node.lanes_done)
    if isinstance(plan, Condition) and node.lanes:
        view["choice"] = 0 in node.lanes
    if isinstance(plan, Question | Delegation):
        view["prompt"] = plan.prompt if reveal else scrub(plan.prompt)
    if isinstance(plan, Question) and plan.choices:
        view["choices"] = [choice if reveal else scrub(choice) for choice in plan.choices]
    return view | _revealed(state, node) if reveal else view


def _error(state: State, node: Node) -> str | None:
    if node.error is None and node.status is NodeStatus.RECOVERY_REQUIRED:
        return next((str(task.error) for task in state.current_tasks(node) if task.error), None)
    return str(node.error) if node.error else None


def _revealed(state: State, node: Node) -> Json:
    requests = [request_view(request) for lane in node.plan.lanes for request in lane]
    if isinstance(node.plan, Operation | Call | Compensation):
        return present(request=requests[0], result=_result(state, node))
    return present(requests=requests or None, result=_result(state, node))


def _result(state: State, node: Node) -> Json | None:
    if isinstance(node.plan, Parallel):
        ends = (lane.task_id or lane.last_success for lane in node.lanes.values())
        return {"results": [output_of(state.tasks[end]) if end else None for end in ends]}
    if node.task_ids:
        return output_of(state.tasks[node.task_ids[-1]])
    answer = state.result_of(node)
    return None if answer is None else dict(json.decode(answer))
