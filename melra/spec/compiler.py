"""From a definition's JSON to the plan graph, with every problem that it has."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from melra.core import plan
from melra.errors import Problem
from melra.evidence.predicates import Predicate
from melra.spec import definition as d
from melra.spec.graph import Graph, Vertex
from melra.spec.request import Request, encode_predicates, encode_request
from melra.spec.shapes import children, find, join
from melra.spec.validation import validate, without_schema

_INVALID = "definition_invalid"

# Finds what is wrong with a request or a predicate beyond its shape, such as a denial.
Vet = Callable[[Request | Predicate, str], list[Problem]]


@dataclass(frozen=True)
class Compiled:
    header: d.Definition  # without its nodes
    plans: tuple[plan.NodePlan, ...]


def compile_definition(raw: Any, vet: Vet) -> tuple[Compiled | None, list[Problem]]:
    raw_nodes = raw.get("nodes") if isinstance(raw, dict) else None
    raw = without_schema(raw)
    if not isinstance(raw_nodes, list):
        return None, validate(d.Definition, raw, _INVALID)[1]

    # Nodes are validated one at a time, so that only their compiled form stays in memory.
    header, problems = validate(d.Definition, {**raw, "nodes": []}, _INVALID)
    if not 1 <= len(raw_nodes) <= d.MAX_NODES:
        message = f"has {len(raw_nodes):,} nodes; a definition takes from 1 to {d.MAX_NODES:,}"
        return None, [*problems, Problem(_INVALID, "nodes", message)]
    raw_nodes = [{"type": "operation", **n} if isinstance(n, dict) else n for n in raw_nodes]
    graph, plans = Graph(raw_nodes), []
    for index, raw_node in enumerate(raw_nodes):
        path = f"nodes[{index}]"
        node, faults = validate(d.Node, raw_node, _INVALID, path)
        if raw.get("schemaVersion") != "1.0.0":
            faults += _expressions(raw_node, path)
        for where, part in _parts(node, path) if node else _sound_parts(raw_node, path):
            faults += _request_key(part, where) + vet(part, where)
        if node is not None:
            plans.append(_plan(node, graph.vertices[node.id]))
        problems += (_naming_node(fault, raw_node) for fault in faults)
    problems += graph.problems
    return (None, problems) if problems else (Compiled(header, tuple(plans)), [])


def _plan(node: d.Node, vertex: Vertex) -> plan.NodePlan:
    def encode(requests: d.Requests) -> tuple[bytes, ...]:
        return tuple(map(encode_request, requests))

    name, needs = node.id, tuple(vertex.needs)
    match node:
        case d.OperationNode():
            return plan.Operation(name, needs, encode_request(node.request), vertex.gate)
        case d.ApprovalNode():
            return plan.Gate(name, needs, node.for_node_id)
        case d.ConditionNode():
            test, lists = encode_predicates((node.predicate,)), (node.when_true, node.when_false)
            return plan.Condition(name, needs, node.source_node_id, test, *map(encode, lists))
        case d.ParallelNode():
            return plan.Parallel(name, needs, tuple(map(encode, node.branches)))
        case d.LoopNode():
            until = encode_predicates((node.until,)) if node.until else None
            return plan.Loop(name, needs, encode(node.body), node.max_iterations, until)
        case d.CheckpointNode():
            return plan.Checkpoint(name, needs)
        case d.CompensationNode():
            undo = encode_request(node.request)
            return plan.Compensation(name, needs, node.for_node_id, undo, node.include_partial)
        case d.QuestionNode():
            return plan.Question(name, needs, node.prompt, node.max_length, node.choices)
        case d.DelegationNode():
            tests = encode_predicates(node.required_evidence) if node.required_evidence else None
            return plan.Delegation(name, needs, node.assignee, node.goal, d.MAX_ANSWER_CHARS, tests)


def _parts(node: d.Node, path: str) -> Iterator[tuple[str, Request | Predicate]]:
    """The node's requests and its own predicates, each with its path."""

    def each(key: str, items: tuple[Any, ...]) -> Iterator[tuple[str, Any]]:
        return ((f"{path}.{key}[{index}]", item) for index, item in enumerate(items))

    match node:
        case d.OperationNode() | d.CompensationNode():
            yield f"{path}.request", node.request
        case d.ConditionNode():
            yield f"{path}.predicate", node.predicate
            yield from each("whenTrue", node.when_true)
            yield from each("whenFalse", node.when_false)
        case d.ParallelNode():
            for number, branch in enumerate(node.branches):
                yield from each(f"branches[{number}]", branch)
        case d.LoopNode():
            yield from each("body", node.body)
            if node.until:
                yield f"{path}.until", node.until
        case d.DelegationNode():
            yield from each("requiredEvidence", node.required_evidence)


def _sound_parts(raw_node: Any, path: str) -> Iterator[tuple[str, Request | Predicate]]:
    """As `_parts`, for a node with a fault: a typo beside a request must not hide its denial."""
    for where, shape, raw in find((Request, Predicate), d.Node, raw_node, path):
        if part := validate(shape, raw, _INVALID)[0]:
            yield where, part


def _request_key(part: Request | Predicate, path: str) -> list[Problem]:
    if not isinstance(part, Request) or part.request_key is None:
        return []
    message = "is for a task on its own. To start a workflow only once, give its run an --id"
    return [Problem(_INVALID, f"{path}.requestKey", message)]


def _expressions(raw: Any, path: str) -> Iterator[Problem]:
    if isinstance(raw, str) and "${{" in raw:
        message = 'expressions are not supported; for a literal ${{, set "schemaVersion": "1.0.0"'
        yield Problem(_INVALID, path, message)
    for key, item in children(raw):
        yield from _expressions(item, join(path, key))


def _naming_node(problem: Problem, raw_node: Any) -> Problem:
    name = raw_node.get("id") if isinstance(raw_node, dict) else None
    if not isinstance(name, str):
        return problem
    return problem._replace(message=f"{problem.message} (node {name[:200]!r})")
