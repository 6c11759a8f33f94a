"""Checking, at plan time, that an expression reads only what there will be."""

from collections import ChainMap
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

from melra.core.machines.node import NodeStatus
from melra.evidence.lookup import type_of
from melra.spec import hints, layouts, misreadings
from melra.spec.expressions import BadExpression, Expression
from melra.spec.layouts import Layout
from melra.spec.suggestions import nearest, suggest
from melra.spec.syntax import Path

# Whichever of `item`, `index` and `previous` exist where an expression stands.
Locals = Mapping[str, Layout]
# Among them, the results of the item's earlier requests, which are read by id as nodes are.
SIBLINGS = "nodes"


@dataclass(frozen=True)
class Declared:
    """What a definition says before it runs. It is read from the JSON, and so may have faults."""

    inputs: Mapping[str, str | None]  # each one's type, or None if that cannot be read
    nodes: Mapping[str, Mapping[str, Any]]
    secrets: frozenset[Path] = frozenset()  # secret inputs among them

    @cached_property
    def results(self) -> dict[str, Layout]:
        undone = {str(raw.get("forNodeId")) for raw in self.nodes.values() if _undoes(raw)}
        return {
            name: layouts.of_node(
                raw, may_stop_short=name in undone or raw.get("onFailure") == "continue"
            )
            for name, raw in self.nodes.items()
        }

    def text_field_of(self, node_id: str) -> str | None:
        """The field that has the node's output, for those whose output is only ever text."""
        match self.nodes.get(node_id):
            case {"type": "operation", "request": {"operation": {"kind": str(kind)}}}:
                return _TEXT_FIELDS.get(kind)
        return None

    def choices_of(self, node_id: str) -> list[Any]:
        match self.nodes.get(node_id):
            case {"type": "human_input", "choices": list(choices)}:
                return choices
        return []


_TEXT_FIELDS = {"http": "content", "file": "content", "terminal": "stdout"}
_EVERYWHERE = ("inputs", "nodes", "run")
_ONLY_IN = {
    "item": "the body of a for_each",
    "index": "the body of a for_each or a bounded_loop",
    "previous": "a request that follows another in its list",
}
_ENDINGS = (NodeStatus.VERIFIED_COMPLETE, NodeStatus.FAILED, NodeStatus.SKIPPED)
_STATUSES = [status.value for status in NodeStatus]
_MAX_CHOICES_SHOWN = 20
_LITERALS = {
    "string": ("a string", "in single quotes, as '5'"),
    "number": ("a number", "in backticks, as `5`"),
    "integer": ("a number", "in backticks, as `5`"),
    "boolean": ("a boolean", "in backticks, as `true`"),
}


def faults_in(expression: Expression, declared: Declared, local: Locals) -> Iterator[str]:
    roots = tuple(dict.fromkeys((*_EVERYWHERE, *local)))
    faults = chain(
        (_unknown(path, declared, roots) for path in expression.paths),
        (_out_of_reach(path, declared, local) for path in expression.filter_paths),
        (_never_equal(path, literal, declared) for path, literal in expression.equalities),
    )
    return (str(BadExpression(expression.text, fault)) for fault in faults if fault)


def misread_fields(expression: Expression, declared: Declared, local: Locals) -> Iterator[str]:
    results = ChainMap(siblings_in(local), declared.results)
    nodes: Layout = {name: {"result": results.get(name)} for name in nodes_named(expression)}
    for fault in misreadings.in_expression(expression.tree, {**local, "nodes": nodes}):
        yield str(BadExpression(expression.text, fault))


def never_a_list(expression: Expression, declared: Declared) -> str | None:
    match expression.whole_path:
        case ("nodes", name, "result", key) as path if key == declared.text_field_of(name):
            fault = f"is text, not a list. {hints.for_json(path)}"
            return str(BadExpression(expression.text, fault))
    return None


def would_work(expression: Expression, declared: Declared, local: Locals) -> bool:
    """Whether it reads something, and all of that is there."""
    has_its_nodes = all(name in declared.nodes for name in nodes_named(expression))
    return (
        bool(expression.paths) and has_its_nodes and not any(faults_in(expression, declared, local))
    )


def nodes_named(expression: Expression) -> list[str]:
    return [path[1] for path in expression.paths if len(path) > 1 and path[0] == "nodes"]


def siblings_in(local: Locals) -> dict[str, Layout]:
    return found if isinstance(found := local.get(SIBLINGS), dict) else {}


def _undoes(raw: Mapping[str, Any]) -> bool:
    return raw.get("type") == "compensation"


def _unknown(path: Path, declared: Declared, roots: tuple[str, ...]) -> str | None:
    match path:
        case ():
            return f"must begin with one of: {', '.join(roots)}"
        case ("secrets", name, *_) if path[:2] not in declared.secrets:
            known = [each[1] for each in declared.secrets if each[0] == "secrets"]
            best = nearest(name, known)
            remedy = f"Did you mean {best!r}?" if best else f"Add `secrets: [{name}]` at the top"
            return f"reads the secret {name!r}, which is not declared. {remedy}"
        case ("secrets", *_):
            return None
        case (root, *_) if root in _ONLY_IN and root not in roots:
            return f"reads `{root}`, which exists only in {_ONLY_IN[root]}"
        case (root, *_) if root not in roots:
            return f"reads `{root}`, which does not exist. {hints.for_root(path, roots)}"
        case ("inputs", name, *_) if name not in declared.inputs:
            remedy = (
                suggest(name, declared.inputs) if declared.inputs else "Declare it under `inputs`"
            )
            return f"reads the input {name!r}, which is not declared. {remedy}"
        case ("nodes",):
            return "must name one node, as in nodes.build.result"
        case ("nodes", _, key, *_) if key not in ("result", "status"):
            return f"reads {key!r} of a node, which has only `result` and `status`"
        case ("nodes", name, "result", "json" | "body" as key, *_) if (
            text := declared.text_field_of(name)
        ) and key not in (declared.results[name] or ()):
            remedy = hints.for_json((*path[:3], text))
            return f"reads {key!r}, which that result does not have. {remedy}"
        case ("run", key, *_) if key != "id":
            return f"reads run.{key}, and there is only run.id"
        case _:
            return None


def _out_of_reach(path: Path, declared: Declared, local: Collection[str]) -> str | None:
    """In a filter these would be null, and so would match nothing, without an error."""
    match path:
        case ("inputs", name, *_) if name in declared.inputs:
            pass
        case ("nodes", _, "result" | "status", *_):
            pass
        case (root, *_) if root in local and root != SIBLINGS:
            pass
        case _:
            return None
    return (
        f"reads `{path[0]}` in a filter, which sees only the element that it tests. "
        f"Compare with a literal, or write @.{path[0]} for the element's own field"
    )


def _never_equal(path: Path, literal: Any, declared: Declared) -> str | None:
    match path:
        case ("nodes", _, "status") if literal not in _STATUSES:
            return f"tests a status that no node has. Use one of: {', '.join(_ENDINGS)}"
        case ("nodes", _, "result") if isinstance(literal, str):
            return "compares a result, which is an object, with text. Use `status`, or a field"
        case ("nodes", name, "result", "value") if literal is not None:
            if (choices := declared.choices_of(name)) and literal not in choices:
                listed = ", ".join(map(repr, choices[:_MAX_CHOICES_SHOWN]))
                return f"tests an answer that is not among the choices. Use one of: {listed}"
        case ("inputs", name) if (
            literal is not None and (kind := declared.inputs.get(name)) in _LITERALS
        ):
            actual, spelling = _LITERALS[kind]
            if (given := type_of(literal)) != actual:
                return (
                    f"compares {actual} with {given}, and they are never equal. "
                    f"Write the value {spelling}, or change the input's type"
                )
    return None
