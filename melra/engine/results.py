"""A node's result, as expressions and `--reveal` see it."""

from collections.abc import Callable

from msgspec import json

from melra.core.machines.node import NodeStatus
from melra.core.machines.run import COMPLETE
from melra.core.machines.task import TaskStatus
from melra.core.plan import ForEach, Parallel
from melra.core.state import Lane, Node, State
from melra.core.task import Task
from melra.evidence.inexact import INEXACT, InexactField, guarded
from melra.evidence.lookup import MISSING, parsed_body
from melra.shown import Json
from melra.values.plain import as_plain


def output_of(task: Task) -> Json | None:
    """The result, or whatever an attempt that was cut short had produced."""
    # A step leaves only its exception, in a form for a body to rebuild. Its `error` says the same.
    stored = task.result or (None if task.is_step else task.partial_result)
    return None if stored is None else dict(json.decode(stored))


def exact_output_of(task: Task) -> Json | None:
    """For what acts on it: a field that was cut or altered refuses to be read."""
    output = output_of(task)
    return output and guarded(output)


def parsed_output_of(task: Task) -> Json | None:
    """As `exact_output_of`, with a reply's `json`. That is not stored, since `content` is."""
    output = output_of(task)
    if output and task.assessment.classification.capability.startswith("http."):
        try:
            output |= {} if (parsed := parsed_body(output)) is MISSING else {"json": parsed}
        except InexactField:
            marks = output.get(INEXACT, {})
            output |= {"json": None, INEXACT: marks | {"json": marks.get("content", "was cut")}}
    return output and guarded(output)


def result_of(
    state: State, node: Node, read: Callable[[Task], Json | None] = output_of
) -> Json | None:
    if node.unprepared or node.status in (NodeStatus.PENDING, NodeStatus.SKIPPED):
        return None
    if isinstance(node.plan, Parallel | ForEach):
        lasts = (_last_task(state, lane) for lane in node.lanes.values())
        return {"results": [task and read(task) for task in lasts]}
    if node.task_ids:
        return read(state.tasks[node.task_ids[-1]])
    answer = state.result_of(node)
    return None if answer is None else dict(json.decode(answer))


def sources_of(state: State, node: Node) -> list[Task]:
    """The tasks that its result comes from."""
    return [task for lane in node.lanes.values() if (task := _last_task(state, lane))]


def is_lost(task: Task) -> bool:
    return task.status is TaskStatus.VERIFIED_SUCCESS and task.stored_result is None


def _last_task(state: State, lane: Lane) -> Task | None:
    task_id = lane.task_id or lane.last_success
    return state.tasks[task_id] if task_id else None


def outputs_of(state: State) -> tuple[Json | None, dict[str, str]]:
    """A complete run's outputs, and why any of them has no value."""
    run = state.the_run()
    if run.created.outputs and run.status in COMPLETE:
        from melra.engine.resolver import Resolver

        return Resolver().outputs(state)
    return {"result": as_plain(json.decode(run.result))} if run.result else None, {}
