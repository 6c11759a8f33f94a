"""The exact operation, as whoever approves it is shown it: unredacted and uncut."""

import base64
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache
from itertools import count
from typing import Any, get_args, get_type_hints

from melra.api.views.actions import commands_that_check
from melra.core.state import State
from melra.core.task import Task
from melra.document import camel_case
from melra.pipeline.records import AsGiven, as_given, is_a_bodys_call
from melra.shown import Json
from melra.spec.stored import as_written
from melra.values.spelling import spelled


def operation_view(state: State, task: Task) -> Json:
    """Its fields by name, but for those at their defaults and those that its capability gives.

    Any command that runs as its check is among them.
    """
    whole = as_written(request := state.request_of(task))
    written = whole["operation"]
    if is_a_bodys_call(request):
        arguments = {name: spelled(tree) for name, tree in written["kwargs"].items()}
        written["kwargs"] = _by_what_is_sure(arguments, as_given(request))
    view = fields_of(written)
    del view["kind"], view["action"]
    view.pop("method", None)
    if (node := state.node_of(task)) and (undone := state.undone_result(node)):
        view["undoes the result"] = spelled(json.loads(undone).get("value"))
    checks = commands_that_check(whole)
    if state.run and state.run.created.needs and (checks or written["kind"] == "terminal"):
        from melra.engine.needs import needs_of

        view["its run may"] = "; ".join(needs.in_words() if (needs := needs_of(state)) else ())
    names = (f"check {number}" if checks[1:] else "check" for number in count(1))
    return view | dict(zip(names, checks, strict=False))


def fields_of(operation: Json) -> Json:
    """Those of an operation's JSON that are not at their defaults."""
    view: Json = _without_defaults(_models()[operation["kind"]], operation)
    if isinstance(spend := view.get("spend"), dict):
        account = f" (account {spend['account']})" if spend.get("account") else ""
        view["spend"] = f"{spend['amount']} {spend['currency']} at {spend['provider']}{account}"
    if view.get("encoding") == "base64" and "content" in view:
        with suppress(ValueError):  # It is not text.
            view["content, decoded"] = base64.b64decode(view["content"]).decode()
    if isinstance(view.get("kwargs"), dict):
        view |= {f"argument {name}": value for name, value in view.pop("kwargs").items()}
    return view


def _by_what_is_sure(arguments: Json, given: AsGiven | None) -> Json:
    """Where a decorator may shift them to other parameters, only their positions are known."""
    if given is None or arguments.keys().isdisjoint(given.unsure_defaults):
        return arguments
    names = list(arguments)
    labels = {name: str(at) for at, name in enumerate(names[: given.shape.positional], 1)}
    labels |= {name: f"{name}, unless given by position" for name in given.unsure_defaults}
    return {labels.get(name, name): value for name, value in arguments.items()}


def _without_defaults(model: type, written: Any) -> Any:
    """A key that the model does not know is kept, as is all of a value that it leaves free."""
    if isinstance(written, list):
        return [_without_defaults(model, each) for each in written]
    if not isinstance(written, dict):
        return written
    kept, types = dict(written), get_type_hints(model)
    for field in fields(model):
        if (key := camel_case(field.name)) not in kept:
            continue
        if kept[key] == ([] if field.default == () else field.default):
            del kept[key]
        elif inner := next(_documents_in(types[field.name]), None):
            kept[key] = _without_defaults(inner, kept[key])
    return kept


@cache
def _models() -> dict[str, type]:
    from melra.effects.operations import Operation  # Slow to import, and seldom needed.

    return {get_args(get_type_hints(each)["kind"])[0]: each for each in _documents_in(Operation)}


def _documents_in(annotation: Any) -> Iterator[type]:
    if isinstance(annotation, type) and is_dataclass(annotation):
        yield annotation
    for part in get_args(annotation):
        yield from _documents_in(part)
