"""What `--reveal` shows, as fields for a page. Values with the type of a secret stay masked."""

from msgspec import json

from melra.api.abridging import abridged
from melra.api.views.approvals import fields_view
from melra.api.views.operation import operation_view
from melra.api.views.runs import revealed_node
from melra.api.views.tasks import request_view, result_view, with_kept_arguments
from melra.api.views.ties import ties_view
from melra.core.state import Node, State
from melra.core.task import Task
from melra.engine.results import output_of, outputs_of
from melra.shown import Json, present
from melra.values.plain import as_plain


def revealed_task(state: State, task: Task) -> Json:
    request, operation = state.request_of(task), operation_view(state, task)
    if task.is_step and task.is_read and task.partial_result:
        recorded = request_view(request)["operation"]["kwargs"]
        whole = with_kept_arguments(request_view(request), task)["operation"]["kwargs"]
        operation |= {f"argument {k}": value for k, value in whole.items() if value != recorded[k]}
    result = abridged(request, result_view(request, output_of(task)) or {})
    error = task.revealed().error
    return present(
        operation=fields_view(operation),
        result=fields_view(result if task.is_step else _with_content(result)),
        stepKey=_step_key(state, task),
        error=error and str(error),
    )


def revealed_at_node(state: State, node: Node) -> Json:
    """For one that has no task: an answer, a message, or a child's arguments or result."""
    view = revealed_node(state, node)
    return {
        "operation": fields_view(view.get("request", {})),
        "result": fields_view(view.get("result", {})),
    }


def revealed_run(state: State) -> Json:
    run, (outputs, faults) = state.the_run(), outputs_of(state)
    arguments = as_plain(json.decode(run.program.arguments)) if run.program else {}
    inbox = ties_view(state, {}, reveal=True).get("inbox", {}).get("messages")
    given = {f"argument {name}": value for name, value in arguments.items()}
    return {
        "operation": fields_view(given | present(inbox=inbox)),
        "result": fields_view((outputs or {}) | faults),
    }


def _with_content(result: Json) -> Json:
    return {name: value for name, value in result.items() if value not in (None, [])}


def _step_key(state: State, task: Task) -> str | None:
    """Once another task has taken its place, the place may have another key."""
    is_current = task.place is None or state.lane_of(task) is not None
    was_given = task.is_step and task.attempts > 0 and is_current
    return state.step_key_of(task) or (state.step_keys(task.place).own if was_given else None)
