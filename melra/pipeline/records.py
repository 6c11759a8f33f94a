"""How a body's call and its result are kept in the log, and shown to those outside Python."""

from hashlib import sha256
from typing import Any

from msgspec import convert, json

from melra.core.defaults import with_defaults
from melra.core.state import Node, State
from melra.core.task import Task
from melra.core.values import CallShape, Value
from melra.effects.python.declaration import DeclaredStep
from melra.effects.python.signature import Arguments
from melra.errors import Unusable, UsageError
from melra.spec.stored import is_template
from melra.values import codec
from melra.values.codec import Tree
from melra.values.digits import read_keeping_digits
from melra.values.plain import as_plain

AS_GIVEN, _DIGEST = "asGiven", "digest"
# A read's argument beyond this is recorded by its digest.
LARGE_BYTES = 2048


class AsGiven(Value):
    """Kept with the call of a step that has other decorators, or whose check has."""

    shape: CallShape
    unsure_defaults: tuple[str, ...] = ()


def stored_request(name: str, arguments: Arguments, as_given: AsGiven | None = None) -> bytes:
    operation = {"kind": "python", "action": "call", "function": name, "kwargs": arguments}
    request = {"goal": name, "operation": operation}
    return json.encode({**request, AS_GIVEN: as_given} if as_given else request)


def digests_of_large(arguments: Arguments) -> Arguments:
    """So that a loop which passes on its whole history does not store all of that at each turn."""
    spelled = ((name, codec.canonical(tree)) for name, tree in arguments.items())
    return {
        name: _digest(arguments[name], text) for name, text in spelled if len(text) > LARGE_BYTES
    }


def comparable(recorded: Arguments, current: Arguments) -> tuple[Arguments, Arguments]:
    """Without those that were recorded by digest, and still have that digest."""
    same = {
        name
        for name, tree in recorded.items()
        if name in current and _is_digest(tree)
        if tree == _digest(current[name], codec.canonical(current[name]))
    }
    return _without(recorded, same), _without(current, same)


def _without(arguments: Arguments, names: set[str]) -> Arguments:
    return {name: tree for name, tree in arguments.items() if name not in names}


def _is_digest(tree: Tree) -> bool:
    return type(tree) is dict and tree.get(codec.TAG) == _DIGEST


def _digest(tree: Tree, canonical: bytes) -> Tree:
    if b'"$":"dict"' in canonical:  # The order of its pairs is no part of its value.
        canonical = codec.canonical(codec.comparable(tree, set()))
    return {codec.TAG: _DIGEST, "sha256": sha256(canonical).hexdigest(), "bytes": len(canonical)}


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
