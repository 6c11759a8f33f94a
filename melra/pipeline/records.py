"""How a body's call and its result are kept in the log, and shown to those outside Python."""

from typing import Any

from msgspec import convert, json

from melra.core.state import Node, State
from melra.core.values import CallShape, Value
from melra.pipeline.values.codec import Tree
from melra.pipeline.values.plain import as_plain
from melra.spec.stored import is_template

Arguments = dict[str, Tree]  # by parameter name
AS_GIVEN = "asGiven"


class AsGiven(Value):
    """Kept with the call of a step that has other decorators, or whose check has."""

    shape: CallShape
    unsure_defaults: tuple[str, ...] = ()


def stored_request(name: str, arguments: Arguments, as_given: AsGiven | None = None) -> bytes:
    operation = {"kind": "python", "action": "call", "function": name, "kwargs": arguments}
    request = {"goal": name, "operation": operation}
    return json.encode({**request, AS_GIVEN: as_given} if as_given else request)


def as_given(stored: bytes) -> AsGiven | None:
    found = json.decode(stored).get(AS_GIVEN)
    return convert(found, AsGiven) if found else None


def recorded_call(stored: bytes) -> tuple[str, Arguments] | None:
    """The step's name and arguments, unless the request came from `melra.effect`."""
    request = json.decode(stored)
    operation = request["operation"]
    # A request that was validated has all of its defaults spelled out.
    is_call = operation["kind"] == "python" and "budget" not in request
    return (operation["function"], operation["kwargs"]) if is_call else None


def is_a_bodys_call(stored: bytes) -> bool:
    return not is_template(stored) and recorded_call(stored) is not None


def defaults_id(node: Node) -> str:
    """Of the read that keeps its value with the defaults that were added to it."""
    # `retry` may give a call a new task, and so a new value.
    return f"{node.id}:defaults{len(node.task_ids)}"


def with_defaults(state: State, node: Node) -> Node:
    """The node whose value stands for this one's, which is usually itself."""
    while (later := state.nodes.get(defaults_id(node))) and state.result_of(later):
        node = later
    return node


def recorded_value(state: State, node: Node) -> Tree:
    result = state.result_of(node)
    assert result is not None
    return json.decode(result)["value"]


def plain_result(result: dict[str, Any]) -> dict[str, Any]:
    return {"value": as_plain(result["value"])} if "value" in result else result
