"""Checking, at plan time, that an expression reads only what there will be."""

from collections.abc import Collection, Iterator, Mapping
from itertools import chain
from typing import Any

from melra.core.machines.node import NodeStatus
from melra.spec import hints
from melra.spec.expressions import BadExpression, Expression
from melra.spec.suggestions import suggest
from melra.spec.syntax import Path

# Each input's type, by name. None where its declaration has a fault.
InputTypes = Mapping[str, str | None]

_EVERYWHERE = ("inputs", "nodes", "run")
_ONLY_IN = {
    "item": "the body of a for_each",
    "index": "the body of a for_each or a bounded_loop",
    "previous": "a request that follows another in its list",
}
_ENDINGS = (NodeStatus.VERIFIED_COMPLETE, NodeStatus.FAILED, NodeStatus.SKIPPED)
_STATUSES = [status.value for status in NodeStatus]
_LITERALS = {
    "string": ("a string", "in single quotes, as '5'"),
    "number": ("a number", "in backticks, as `5`"),
    "integer": ("a number", "in backticks, as `5`"),
    "boolean": ("a boolean", "in backticks, as `true`"),
}


def faults_in(expression: Expression, inputs: InputTypes, local: Collection[str]) -> Iterator[str]:
    """`local` holds whichever of `item`, `index` and `previous` exist where it stands."""
    faults = chain(
        (_unknown(path, inputs, (*_EVERYWHERE, *local)) for path in expression.paths),
        (_out_of_reach(path, inputs, local) for path in expression.filter_paths),
        (_never_equal(path, literal, inputs) for path, literal in expression.equalities),
    )
    return (str(BadExpression(expression.text, fault)) for fault in faults if fault)


def nodes_named(expression: Expression) -> list[str]:
    return [path[1] for path in expression.paths if len(path) > 1 and path[0] == "nodes"]


def _unknown(path: Path, inputs: InputTypes, roots: tuple[str, ...]) -> str | None:
    match path:
        case ():
            return f"must begin with one of: {', '.join(roots)}"
        case (root, *_) if root in _ONLY_IN and root not in roots:
            return f"reads `{root}`, which exists only in {_ONLY_IN[root]}"
        case (root, *_) if root not in roots:
            return f"reads `{root}`, which does not exist. {hints.for_root(path, roots)}"
        case ("inputs", name, *_) if name not in inputs:
            remedy = suggest(name, inputs) if inputs else "Declare it under `inputs`"
            return f"reads the input {name!r}, which is not declared. {remedy}"
        case ("nodes",):
            return "must name one node, as in nodes.build.result"
        case ("nodes", _, key, *_) if key not in ("result", "status"):
            return f"reads {key!r} of a node, which has only `result` and `status`"
        case ("run", key, *_) if key != "id":
            return f"reads run.{key}, and there is only run.id"
        case _:
            return None


def _out_of_reach(path: Path, inputs: InputTypes, local: Collection[str]) -> str | None:
    """In a filter these would be null, and so would match nothing, without an error."""
    match path:
        case ("inputs", name, *_) if name in inputs:
            pass
        case ("nodes", _, "result" | "status", *_):
            pass
        case (root, *_) if root in local:
            pass
        case _:
            return None
    return (
        f"reads `{path[0]}` in a filter, which sees only the element that it tests. "
        f"Compare with a literal, or write @.{path[0]} for the element's own field"
    )


def _never_equal(path: Path, literal: Any, inputs: InputTypes) -> str | None:
    match path:
        case ("nodes", _, "status") if literal not in _STATUSES:
            return f"tests a status that no node has. Use one of: {', '.join(_ENDINGS)}"
        case ("nodes", _, "result") if isinstance(literal, str):
            return "compares a result, which is an object, with text. Use `status`, or a field"
        case ("inputs", name) if literal is not None and (kind := inputs.get(name)) in _LITERALS:
            declared, spelling = _LITERALS[kind]
            if (given := hints.type_of(literal)) != declared:
                return (
                    f"compares {declared} with {given}, and they are never equal. "
                    f"Write the value {spelling}, or change the input's type"
                )
    return None
