"""What needs a person in one stream, with the commands that settle it."""

from collections.abc import Iterator
from itertools import islice

from melra.api.exits import (
    Exit,
    exit_from_interruption,
    exits_of_node,
    exits_of_run,
    exits_of_task,
    is_overdue,
)
from melra.api.views.places import place_of
from melra.api.views.standing import node_standing
from melra.api.views.tasks import exit_view, judgement_views
from melra.core.machines.node import NodeStatus
from melra.core.machines.run import HALTED
from melra.core.machines.task import TaskStatus
from melra.core.plan import Delegation, Question, Receive
from melra.core.state import State
from melra.core.task import Task
from melra.engine.secrets import Secrets
from melra.errors import LogDamaged
from melra.evidence.receipts import policy_decision
from melra.evidence.redaction import scrub
from melra.log.store import StreamKind, StreamRow
from melra.shown import Json, present, timestamp

# Gravest first.
KINDS_OF_WAIT = (
    "damage",
    "doubt",
    "interruption",
    "approval",
    "judgement",
    "question",
    "stall",
    "halt",
)
# A program may well be what sends it, so these are listed only when they are asked for.
MESSAGE = "message"
UNDER_WAY = (TaskStatus.RUNNING, TaskStatus.VERIFYING)
WAITING_TASKS = {
    TaskStatus.RECOVERY_REQUIRED: "doubt",
    TaskStatus.AWAITING_APPROVAL: "approval",
    TaskStatus.WAITING_USER: "judgement",
}


def wait_views(state: State, most: int) -> Iterator[Json]:
    exits: dict[tuple[str | None, str | None], list[Exit]] = {}
    for each in exits_of_run(state) if state.run else ():
        exits.setdefault((each.node_id, each.task_id), []).append(each)
    asking = [node for node in state.nodes.values() if node.status is NodeStatus.AWAITING_INPUT]
    # A run's own exits stop at its first few waits, which need not be the gravest.
    for kinds in ((Question, Delegation), (Receive,)):
        some = islice((node for node in asking if isinstance(node.plan, kinds)), most)
        exits |= {(node.id, None): exits_of_node(state, node) for node in some}
    for status in WAITING_TASKS:
        waiting = (task for task in state.tasks.values() if task.status is status)
        for task in islice(waiting, most):
            exits[task.place.node if task.place else None, task.id] = exits_of_task(state, task)
    secrets = Secrets(state)
    for (node_id, task_id), its_exits in exits.items():
        if its_exits and (facts := _facts_of_wait(secrets, node_id, task_id)):
            yield _view(state, node_id, task_id, its_exits, facts)


def interruption_view(state: State) -> Json | None:
    """What waits if the stream's owner is dead."""
    task = next((each for each in state.tasks.values() if each.status in UNDER_WAY), None)
    if task is None:
        return None
    facts = _facts_of_task(task) | {"kind": "interruption"}
    node_id = task.place.node if task.place else None
    return _view(state, node_id, task.id, [exit_from_interruption(state)], facts)


def stall_view(state: State) -> Json:
    """What waits if nobody drives the stream. Its commands are those of its `driver`."""
    if state.run:
        return _view(state, None, None, [], {"kind": "stall", "what": state.run.created.name})
    return _view(
        state, None, state.id, [], _facts_of_task(state.task(state.id)) | {"kind": "stall"}
    )


def damage_view(row: StreamRow, damage: LogDamaged) -> Json:
    return {
        "kind": "damage",
        "workflowId" if row.kind == StreamKind.RUN else "taskId": row.id,
        "what": row.id,
        "error": str(damage),
        "updatedAt": timestamp(row.updated_at),
        "next": [],
    }


def _view(
    state: State, node_id: str | None, task_id: str | None, exits: list[Exit], facts: Json
) -> Json:
    return present(
        workflowId=state.id if state.run else None,
        workflowName=state.run.created.name if state.run else None,
        parentId=state.run and state.run.created.parent and state.run.created.parent.run_id,
        nodeId=node_id,
        taskId=task_id,
        place=(task_id and place_of(state, state.tasks[task_id], exact=False)) or None,
        updatedAt=timestamp((state.tasks[task_id] if task_id else state).updated_at),
        next=[exit_view(each, phrases=False) for each in exits],
        **facts,
    )


def _facts_of_wait(secrets: Secrets, node_id: str | None, task_id: str | None) -> Json | None:
    state, run = secrets.state, secrets.state.run
    if task_id:
        task = state.tasks[task_id]
        # What else a run that has ended offers is a retry, and nothing waits for that.
        is_waiting = task.status in WAITING_TASKS or not (run and run.has_ended)
        return _facts_of_task(task) if is_waiting else None
    if node_id and isinstance(plan := state.nodes[node_id].plan, Question | Delegation):
        return {
            "kind": "question",
            "what": scrub(secrets.for_node(state.nodes[node_id])(plan.prompt)),
            "standing": node_standing(state, state.nodes[node_id]),
            "isOverdue": (is_overdue(it := state.nodes[node_id]) and not it.answer) or None,
        }
    if node_id:
        # What a child needs is a wait of its own.
        if not isinstance(plan := state.nodes[node_id].plan, Receive):
            return None
        topics = list(map(scrub, plan.topics))
        return {"kind": MESSAGE, "what": ", ".join(topics), "topics": topics}
    if run and run.status in HALTED and not state.unusable_node:  # That is a wait of its own.
        error = run.bug or run.warning
        facts = {"what": run.created.name, "status": run.status.value}
        return {"kind": "halt", **facts, "error": error and str(error)}
    return None


def _facts_of_task(task: Task) -> Json:
    """One that is settled waits too, if its result was lost or it holds up a compensation."""
    operation = task.assessment.classification
    return {
        "kind": WAITING_TASKS.get(task.status, "doubt"),
        "what": task.brief.goal,
        "status": task.status.value,
        "capability": operation.capability,
        "target": operation.target,
        "policyDecision": policy_decision(task.assessment),
        "judgements": judgement_views(task) or None,
        "isOverdue": is_overdue(task) or None,
        "error": task.error and str(task.error),
    }
