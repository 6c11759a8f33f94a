"""What the page is sent. It holds neither a phrase nor a digest.

Every value goes as text, since a browser would round a large number and reorder an object's keys.
"""

import json
from typing import Any

from melra.api.views.actions import headline
from melra.api.views.operation import fields_of, operation_view
from melra.api.views.places import place_of
from melra.api.views.tasks import request_view
from melra.core.machines.task import TaskStatus
from melra.core.state import State
from melra.core.task import Task
from melra.core.values import APPROVAL_REJECTED, Origin
from melra.shown import Json, present, timestamp

_MAX_INLINE_CHARS = 80
_MAX_GIST_CHARS = 300
_NAMING = ("kind", "action")
_ITEMISED = ("args", "env", "headers", "requiredEvidence", "reconciliation")
_SHOWN_ELSEWHERE = ("goal", "operation", "identity")


def is_waiting(state: State, task: Task) -> bool:
    return task.status is TaskStatus.AWAITING_APPROVAL and not (state.run and state.run.has_ended)


def entry(task: Task, origin: Origin) -> Json:
    task = task.revealed()
    operation = task.assessment.classification
    return present(
        id=task.id,
        capability=operation.capability,
        targets=[operation.target, *operation.other_targets],
        risk=operation.risk,
        workspace=origin.workspace,
        mode=origin.mode,
        goal=task.brief.goal,
        node=task.place and task.place.node,
        lane=task.place and task.place.lane,
        plannedAt=timestamp(task.created_at),
    )


def gist(request: bytes) -> str:
    """Its arguments on one line, cut short. It tells rows apart, and nothing is decided on it."""
    operation = request_view(request)["operation"]
    line, rest = headline(
        fields_of(operation) | {k: operation[k] for k in _NAMING if k in operation}
    )
    values = operation.get("kwargs", rest)
    pairs = [f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in values.items()]
    return " ".join(pairs if "kwargs" in operation else (line, *pairs))[:_MAX_GIST_CHARS]


def heading(state: State, task: Task) -> Json:
    origin, operation = state.the_origin(), task.assessment.classification
    return entry(task, origin) | present(
        goal=request_view(state.request_of(task))["goal"],
        workspace=state.workspace,
        principal=task.brief.principal,
        client=origin.client,
        effect=operation.effect,
        traits=operation.traits,
        sandbox=operation.sandbox or "none",
        run=state.run and state.id,
        name=state.run and state.run.created.name,
        place=place_of(state, task, exact=True) or None,
    )


def sheet(state: State, task: Task) -> Json:
    """All that an approval would cover, and what was decided if it is too late for one."""
    request = request_view(state.request_of(task))
    terms = {key: value for key, value in request.items() if value and key not in _SHOWN_ELSEWHERE}
    return heading(state, task) | present(
        operation=fields_view(operation_view(state, task)),
        terms=fields_view(terms),
        outcome=None if is_waiting(state, task) else decided(state, task),
    )


def decided(state: State, task: Task) -> Json:
    approval, error = task.approval, task.error
    if error and error.code == APPROVAL_REJECTED:
        verdict, summary = "rejected", error.message
    elif approval:
        reason = f": {approval.reason}" if approval.reason else ""
        verdict, summary = "approved", f"approved by {approval.by}{reason}"
    elif state.run and state.run.has_ended:
        verdict, summary = "withdrawn", f"its run is {state.run.status}"
    else:
        verdict, summary = "withdrawn", f"it is now {task.status}"
    return {"verdict": verdict, "summary": summary}


def fields_view(values: Json) -> list[Json]:
    return [{"name": name, "items": _items(name, value)} for name, value in values.items()]


def _items(name: str, value: Any) -> list[Json]:
    if name not in _ITEMISED or not (value and isinstance(value, dict | list | tuple)):
        return [_text(value)]
    labelled = value.items() if isinstance(value, dict) else enumerate(value, 1)
    return [{"label": str(label), **_text(item)} for label, item in labelled]


def _text(value: Any) -> Json:
    """`isJson` tells the number 1 from the text "1"."""
    if isinstance(value, str):
        return {"text": value, "isJson": False}
    text = json.dumps(value, ensure_ascii=False)
    if len(text) > _MAX_INLINE_CHARS:
        text = json.dumps(value, ensure_ascii=False, indent=2)
    return {"text": text, "isJson": True}
