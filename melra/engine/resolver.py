"""Giving expressions the run's data, and turning their values into commands for the core."""

from bisect import bisect_left
from collections.abc import Callable, Mapping
from functools import partial
from itertools import repeat
from typing import Any, NamedTuple
from uuid import uuid4

from msgspec import json

from melra.core import commands as cmd
from melra.core.due import Start, start_in_lane
from melra.core.machines.node import ACTIVE, NodeStatus
from melra.core.machines.task import TaskStatus
from melra.core.plan import Compensation, ForEach
from melra.core.state import Node, State
from melra.core.task import Task
from melra.core.values import (
    Assessment,
    Brief,
    Classification,
    Decision,
    Effect,
    Fault,
    Place,
    Risk,
    Ruling,
)
from melra.effects.file.table_model import Table
from melra.engine import batches, results
from melra.evidence.redaction import scrub
from melra.spec import resolving, stored
from melra.spec.expressions import BadExpression, Expression
from melra.spec.request import LOCAL_AGENT
from melra.spec.templates import sole_expression

_MAX_RESULTS_KEPT = 16
_Reader = Callable[[Task], Any]
_Read = tuple[Any, Task | None]  # a result, and a task that was given its part by a person


class Reading(NamedTuple):
    table: Table
    key: str | None


class ResultLost(Exception):
    def __init__(self, task: Task) -> None:
        self.task = task
        self.need = ""

    def blocking(self, node_id: str) -> cmd.BlockNode:
        return cmd.BlockNode(node_id, self.task.id, scrub(self.need))


class Resolver:
    """One drive's. Call it with the state locked."""

    def __init__(self) -> None:
        self._inputs: Mapping[str, Any] | None = None
        # Decoded once, though every item of a for_each may read them.
        self._results: dict[tuple[str, int, _Reader], Any] = {}
        self._expressions: dict[str, stored.NodeExpressions] = {}
        self._at_place: dict[
            Place | None, str
        ] = {}  # the last task at each, if an expression may read it
        self._tasks_seen: dict[str, int] = {}  # by node
        # For the work in hand: the results typed by a person that each expression has read.
        self._supplied: dict[str, dict[str, Task]] = {}

    def prepare(self, state: State, node_id: str) -> list[cmd.Command] | Reading:
        """A table is left for the caller to read, since that blocks."""
        node, context = state.nodes[node_id], partial(self._context, state, None)
        expressions = stored.decode_expressions(node.terms.expressions or b"")
        self._supplied.clear()
        try:
            is_retry = isinstance(node.plan, ForEach) and bool(node.lanes)
            if not (is_retry or resolving.is_wanted(expressions.when, context)):
                return [cmd.SkipNode(node_id)]
            if isinstance(node.plan, ForEach):
                if node.plan.items and not is_retry:  # A fork has its source's.
                    return [cmd.PrepareNode(node_id)]
                if isinstance(items := resolving.resolve_items(expressions, context), Table):
                    return Reading(items, expressions.key)
                keyed = partial(batches.keyed, zip(repeat(0), items), expressions.key)
                return batches.preparation(state, node, keyed)
            plan = resolving.resolve_plan(node.plan, expressions, context)
            return [cmd.PrepareNode(node_id, plan)]
        except resolving.Unresolvable as unresolvable:
            if block := self._if_mistyped(node_id, unresolvable):
                return [block]
            if not node.is_compensation:
                return [cmd.FailNode(node_id, unresolvable.fault)]
            # A failed compensation waits for `resolve`, which needs a task.
            start = start_in_lane(state, node, next(iter(node.lanes)), 0)
            assert isinstance(start, Start)
            return [cmd.PrepareNode(node_id, None), *never_dispatched(start, unresolvable.fault)]
        except ResultLost as lost:
            return [lost.blocking(node_id)]

    def request(self, state: State, start: Start) -> bytes | list[cmd.Command]:
        """The resolved request, or else the commands that record why there is none."""
        context = partial(self._context, state, place := start.place)
        self._supplied.clear()
        try:
            if place and start.task_id is None and not self._is_wanted(state, place, context):
                return [cmd.SkipRequest(place)]
            if not stored.is_template(start.request):
                return start.request
            return resolving.resolve_request(start.request, context)
        except resolving.Unresolvable as unresolvable:
            block = self._if_mistyped(start.node_id or "", unresolvable)
            return [block] if block else never_dispatched(start, unresolvable.fault)
        except ResultLost as lost:
            return [lost.blocking(start.node_id or "")]

    def outputs(self, state: State) -> tuple[dict[str, Any], dict[str, str]]:
        """Their values, and why any of them has none. Here null is a value like any other."""
        values: dict[str, Any] = {}
        faults = {}
        for name, text in json.decode(state.the_run().created.outputs or b"{}").items():
            expression, values[name] = sole_expression(text), None
            try:
                values[name] = expression.evaluate(self._context(state, None, [expression]))
            except BadExpression as bad:
                faults[name] = scrub(str(bad))
            except ResultLost as lost:
                resolve = f"melra resolve {lost.task.id} --as applied --result JSON"
                faults[name] = f"it needs a result that was lost; supply it with: {resolve}"
        # A copy, since parsed values are cached and the caller may change what it is given.
        return json.decode(json.encode(values)), faults

    def _is_wanted(self, state: State, place: Place, context: resolving.Context) -> bool:
        node = state.nodes[place.node]
        if not isinstance(node.plan, ForEach):
            return True
        dropped, guards = node.plan.dropped, self._own(node).whens
        if place.lane in dropped[(at := bisect_left(dropped, place.lane)) : at + 1]:
            return False
        return resolving.is_wanted(guards[place.step] if guards else None, context)

    def _own(self, node: Node) -> stored.NodeExpressions:
        if node.id not in self._expressions:
            self._expressions[node.id] = stored.decode_expressions(node.terms.expressions or b"")
        return self._expressions[node.id]

    def _if_mistyped(self, node_id: str, error: resolving.Unresolvable) -> cmd.BlockNode | None:
        """A slip in a result that a person typed must not fail the run, and undo its work."""
        read = (self._supplied.get(text, {}).values() for text in error.expressions)
        if not (tasks := [task for each in read for task in each]):
            return None
        first, message = tasks[0], error.fault.message
        if others := sorted({task.id for task in tasks} - {first.id}):
            message += f" (or the slip is in the result supplied for task {', '.join(others)})"
        return cmd.BlockNode(node_id, first.id, message, first.result)

    def _context(
        self, state: State, place: Place | None, expressions: list[Expression]
    ) -> dict[str, Any]:
        """Only what is read, so that its cost does not depend on the size of the run."""
        if self._inputs is None:
            self._inputs = json.decode(state.the_run().created.inputs or b"{}")
        context: dict[str, Any] = {"inputs": self._inputs, "run": {"id": state.id}, "nodes": {}}
        wants_json = any("json" in each.text.replace("from_json", "") for each in expressions)
        read = results.parsed_output_of if wants_json else results.exact_output_of
        for expression in expressions:
            try:
                self._add_what_it_reads(context, expression, state, place, read)
            except ResultLost as lost:
                lost.need = f"`{expression.text}`"
                raise
        return context

    def _add_what_it_reads(
        self,
        context: dict[str, Any],
        expression: Expression,
        state: State,
        place: Place | None,
        read: _Reader,
    ) -> None:
        for root, *rest in expression.paths:
            supplied = None
            if root == "nodes":
                view, wants_result = (
                    context["nodes"].setdefault(rest[0], {}),
                    rest[1:2] != ["status"],
                )
                if place and (beside := self._beside(state, place, rest[0])):
                    view["status"] = _status_of(task := self._task_at(state, beside))
                    if wants_result:
                        view["result"], supplied = _output(task, read)
                else:
                    view["status"] = (node := state.nodes[rest[0]]).status.value
                    if wants_result:
                        view["result"], supplied = self._result(state, node, read)
            elif root == "previous" and place:
                last = state.nodes[place.node].lanes[place.lane].last_success
                context[root], supplied = _output(state.tasks[last] if last else None, read)
            elif root in ("item", "index") and root not in context and place:
                context[root] = _item_or_index(state, place, root)
            if supplied:
                self._supplied.setdefault(expression.text, {})[supplied.id] = supplied

    def _beside(self, state: State, place: Place, name: str) -> Place | None:
        """That of the request with this id, in the same item."""
        batch = _holder_of_items(state, place)
        ids = (self._own(batch).ids if isinstance(batch.plan, ForEach) else None) or []
        return Place(batch.id, place.lane, ids.index(name)) if name in ids else None

    def _task_at(self, state: State, place: Place) -> Task | None:
        task_ids = state.nodes[place.node].task_ids
        for task in map(state.task, task_ids[self._tasks_seen.get(place.node, 0) :]):
            self._at_place[task.place] = task.id
        self._tasks_seen[place.node] = len(task_ids)
        return state.tasks.get(self._at_place.get(place, ""))

    def _result(self, state: State, node: Node, read: _Reader) -> _Read:
        if (key := (node.id, node.finished_sequence, read)) in self._results:
            return self._results[key], None
        supplied = _check_sources(results.sources_of(state, node))
        result = results.result_of(state, node, read)
        if supplied is None and node.status not in ACTIVE:  # The others may yet change.
            if len(self._results) >= _MAX_RESULTS_KEPT:
                self._results.clear()
            self._results[key] = result
        return result, supplied


def _output(task: Task | None, read: _Reader) -> _Read:
    if task is None:
        return None, None
    supplied = _check_sources([task])
    return read(task), supplied


def _status_of(sibling: Task | None) -> str:
    if sibling is None:
        return NodeStatus.SKIPPED.value
    has_succeeded = sibling.status is TaskStatus.VERIFIED_SUCCESS
    return (NodeStatus.VERIFIED_COMPLETE if has_succeeded else NodeStatus.FAILED).value


def _holder_of_items(state: State, place: Place) -> Node:
    match plan := state.nodes[place.node].plan:
        case Compensation(step=int()):
            return state.nodes[plan.target]
    return state.nodes[plan.id]


def _check_sources(tasks: list[Task]) -> Task | None:
    """Raises for one whose result is lost, and gives one whose result a person typed."""
    if lost := next(filter(results.is_lost, tasks), None):
        raise ResultLost(lost)
    return next((task for task in tasks if task.was_given_its_result), None)


def never_dispatched(start: Start, fault: Fault) -> list[cmd.Command]:
    """It still gets a task, so that there is a receipt, and `retry` and `resolve` have a handle."""
    written, task_id = stored.as_written(start.request), str(uuid4())
    capability = f"{written['operation']['kind']}.{written['operation']['action']}"
    operation = Classification(capability, "(unresolved)", Effect.MUTATE, Risk.LOW)
    assessment = Assessment(operation, Decision(Ruling.DENY, fault.code, ""), "")
    brief = Brief(scrub(written["goal"]), LOCAL_AGENT.chain, 0, 0, 0)
    return [
        cmd.PlanTask(task_id, brief, assessment, start.place),
        cmd.FailUnstarted(task_id, fault),
    ]


def _item_or_index(state: State, place: Place, name: str) -> Any:
    node = _holder_of_items(state, place)
    if not isinstance(node.plan, ForEach):
        return node.iteration - 1
    own = state.nodes[place.node].plan
    step = own.step or 0 if isinstance(own, Compensation) else place.step
    return place.lane if name == "index" else json.decode(node.plan.item(place.lane, step))
