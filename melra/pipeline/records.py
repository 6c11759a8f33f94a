"""How a body's call and its result are kept in the log, and shown to those outside Python."""

from typing import Any

from msgspec import convert, json

from melra.core.state import Node, State, Task
from melra.core.values import CallShape, Value
from melra.effects.python.declaration import DeclaredStep
from melra.effects.python.signature import Arguments
from melra.errors import Unusable, UsageError
from melra.spec.stored import is_template
from melra.values.codec import Tree
from melra.values.digits import read_keeping_digits
from melra.values.plain import as_plain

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


def result_of(
    step: DeclaredStep, state: State, node: Node, why_lost: UsageError | None = None
) -> object:
    """A decoded copy of what a completed call returned."""
    task = state.tasks[with_defaults(state, node).task_ids[-1]]
    by_hand, stored = task.was_resolved_by_hand, task.result
    try:
        if stored is None and not by_hand:
            raise why_lost or UsageError("result_lost", "what it returned could not be stored")
        read = read_keeping_digits if by_hand else json.decode
        result = read(stored) if stored else {"value": None}
        # A body has already been given a result that is stored as `exact`, just as it stands.
        typed_by_hand = by_hand and not result.get("exact")
        return step.signature.decode_result(result["value"], node.id, typed_by_hand=typed_by_hand)
    except UsageError as error:
        raise _with_remedy(error, node, task) from None


def _with_remedy(error: UsageError, node: Node, task: Task) -> UsageError:
    if task.result is not None and not task.was_resolved_by_hand:
        return error
    is_untold = task.result is None and task.was_resolved_by_hand
    why = "it was resolved with no result, and it must return one" if is_untold else error.message
    return Unusable(
        "result_lost",
        f"{node.id} took effect and will not run again, but {why}. Supply its result with: "
        f"melra resolve {task.id} --as applied --result JSON",
        node.id,
    )
