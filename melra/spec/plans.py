"""From a valid node to its plan."""

from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import astuple

from melra.core import plan
from melra.evidence.predicates import Predicate
from melra.spec import definition as d
from melra.spec.request import Request, encode_predicates, encode_request

_FIELDS_IN_FORMAT_1: dict[type, int] = {plan.ForEach: 6, plan.Compensation: 5}


def plan_of(node: d.Node, store: Callable[[Request], bytes] = encode_request) -> plan.NodePlan:
    """Without its dependencies, which are known only once the whole graph is."""

    def lane(requests: d.Requests) -> tuple[bytes, ...]:
        return tuple(map(store, requests))

    name = node.id
    match node:
        case d.OperationNode():
            return plan.Operation(name, (), store(node.request))
        case d.ApprovalNode():
            return plan.Gate(name, (), node.for_node_id)
        case d.ConditionNode():
            test, lists = encode_predicates((node.predicate,)), (node.when_true, node.when_false)
            return plan.Condition(name, (), node.source_node_id, test, *map(lane, lists))
        case d.ParallelNode():
            return plan.Parallel(name, (), tuple(map(lane, node.branches)))
        case d.LoopNode():
            until = encode_predicates((node.until,)) if node.until else None
            return plan.Loop(name, (), lane(node.body), node.max_iterations, until)
        case d.ForEachNode():
            limits, has_table = (node.max_items, node.concurrency), node.table is not None
            return plan.ForEach(name, (), lane(node.body), *limits, (), node.finish, has_table)
        case d.ReceiveNode():
            return plan.Receive(name, (), (node.topic,), node.timeout_ms)
        case d.SleepNode():
            at = round(node.until.timestamp() * 1000) if node.until else None
            return plan.Sleep(name, (), node.duration_ms or 0, at)
        case d.CheckpointNode():
            return plan.Checkpoint(name, ())
        case d.CompensationNode():
            when = (node.include_partial, node.spare_existing)
            return plan.Compensation(name, (), node.for_node_id, store(node.request), *when)
        case d.QuestionNode():
            return plan.Question(
                name, (), node.prompt, node.max_length, node.choices, node.timeout_ms
            )
        case d.DelegationNode():
            tests = encode_predicates(node.required_evidence) if node.required_evidence else None
            return plan.Delegation(name, (), node.assignee, node.goal, d.MAX_ANSWER_CHARS, tests)


def identity_of(its_plan: plan.NodePlan) -> object:
    """What a run's id is matched by: the same as in format 1, unless it has a later field."""
    if (count := _FIELDS_IN_FORMAT_1.get(type(its_plan))) is None:
        return its_plan
    known = astuple(its_plan)[:count]
    return (its_plan.kind, *known) if type(its_plan)(*known) == its_plan else its_plan


def parts_of(node: d.Node, path: str) -> Iterator[tuple[str, Request | Predicate]]:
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
        case d.ForEachNode():
            yield from each("body", node.body)
        case d.DelegationNode():
            yield from each("requiredEvidence", node.required_evidence)
