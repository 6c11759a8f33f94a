"""Compound events. Nearly every step is these two, so each builds its end state in one go."""

from msgspec.structs import replace

from melra.core import events as ev
from melra.core.compounds import CallCompleted, CallStarted
from melra.core.evolve.nodes import let_others_follow
from melra.core.evolve.tasks import shared
from melra.core.machines.node import NODE, UNBLOCKED, NodeStatus
from melra.core.machines.task import TASK, TaskStatus
from melra.core.plan import NO_TERMS, Call
from melra.core.state import End, Lane, Node, Run, State
from melra.core.task import Settlement, Task
from melra.core.values import Assessment, Place, Ruling
from melra.errors import IllegalMove

# A new node and a new task always make the same moves.
_NODE_READY = NODE.move(NODE.first, UNBLOCKED, NodeStatus.READY)
_NODE_RUNNING = NODE.move(_NODE_READY, ev.TaskStarted.type, NodeStatus.RUNNING)
_TASK_RUNNING = TASK.move(TASK.first, ev.TaskStarted.type, TaskStatus.RUNNING)


def start_call(state: State, run: Run, event: CallStarted, at: int) -> None:
    task_id, node_id, last = event.task_id, event.node_id, state.sequence
    is_new = node_id not in state.nodes and task_id not in state.tasks
    if not is_new or run.ending or event.decision.ruling is not Ruling.ALLOW:
        raise IllegalMove(f"{event.type} cannot start node {node_id}")
    assessment = Assessment(
        shared(event.classification), shared(event.decision), event.digest.hex()
    )
    state.tasks[task_id] = Task(
        *(task_id, shared(event.brief), assessment, Place(node_id), None, False, None),
        *(at, at, last - 1, last, _TASK_RUNNING),
        attempts=1,
        started_at=at,
        baseline=shared(event.baseline),
        host=state.owner_host,
    )
    state.nodes[node_id] = Node(
        node_id,
        Call(node_id, (), event.request, event.is_mutation),
        NO_TERMS,
        added_sequence=last - 2,
        status=_NODE_RUNNING,
        lanes={0: Lane(_TASK_RUNNING, 0, task_id)},
        tally={_TASK_RUNNING: 1},
        task_ids=[task_id],
        started_at=at,
    )
    state.running[task_id] = None
    state.is_local |= event.brief.is_local
    run.tally[_NODE_RUNNING] = run.tally.get(_NODE_RUNNING, 0) + 1
    run.incomplete, run.active, run.body_due = run.incomplete + 1, run.active + 1, True


def complete_call(state: State, run: Run, event: CallCompleted, at: int) -> None:
    task, node, last = state.tasks.get(event.task_id), state.nodes[event.node_id], state.sequence
    lane, was = node.lanes[0], node.status
    if task is None or lane.task_id != task.id or task.status is not TaskStatus.RUNNING:
        raise IllegalMove(f"{event.type} cannot complete node {node.id}")
    task.status = done = TASK.move(task.status, ev.TaskSettled.type, TaskStatus.VERIFIED_SUCCESS)
    task.settlements, task.stored_result = (Settlement(at, event.settlement(None)),), event.result
    task.updated_at, task.last_sequence = at, last - 1
    del state.running[task.id]

    node.status = NODE.move(was, ev.NodeChanged.type, NodeStatus.VERIFIED_COMPLETE)
    node.lanes[0] = replace(
        lane, status=done, step=1, task_id=None, last_success=task.id, fresh_tasks=0, retries=0
    )
    node.tally, node.finished_sequence, node.ended_at, node.error = {done: 1}, last, at, None
    run.tally[was] -= 1
    run.tally[node.status] = run.tally.get(node.status, 0) + 1
    run.active, run.body_due = run.active - 1, True
    if run.is_program:
        run.incomplete, run.ends[node.id] = run.incomplete - 1, End(last, at)
    else:
        let_others_follow(state, run, node)
